package conformance

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// variedBatch has everything that a broker could lose: nulls, empties, headers and times out of order.
func variedBatch() batch.Batch {
	now := recently()
	return batch.New(
		batch.Record{Timestamp: now, Key: []byte("key"), Value: bytes.Repeat([]byte("value"), 30_000)},
		batch.Record{Timestamp: now + 9, Key: []byte{}, Value: []byte{}},
		batch.Record{Timestamp: now - 9, Headers: []batch.Header{{Key: "null"}, {Value: []byte{}}, {Key: "null", Value: []byte("not")}}},
	)
}

// storedAt returns a batch's bytes as a log in its first epoch holds them.
func storedAt(offset int64, sent []byte) []byte {
	stored := slices.Clone(sent)
	binary.BigEndian.PutUint64(stored, uint64(offset))
	binary.BigEndian.PutUint32(stored[batch.LeaderEpochAt:], 0)
	return stored
}

// roundTrip writes one batch's bytes to partition 0, and returns what a fetch gets for it.
func (c *client) roundTrip(log topic, sent []byte) (offset int64, stored []byte) {
	c.t.Helper()
	result := c.tryProduce(log, sent)
	wantCode(c.t, "produce", result.ErrorCode, none)
	return result.BaseOffset, c.fetchOne(fetchVersion, fetchRequest(from(log, 0, result.BaseOffset))).RecordBatches
}

func wantSameBytes(t *testing.T, what string, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Errorf("%s: got %d bytes that begin %.64x, want %d that begin %.64x", what, len(got), got, len(want), want)
	}
}

func TestProduceStoresTheBatchAsSent(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, b := c.createTopic(1), variedBatch()
	b.LeaderEpoch = 77
	forms := map[string][]byte{"xerial": b.Compressed(batch.Snappy).WithPayload(batch.Xerial(b.RecordBytes(), 32<<10))}
	for _, codec := range batch.Codecs() {
		forms[codec.String()] = b.Compressed(codec).Bytes()
	}
	for name, sent := range forms {
		offset, stored := c.roundTrip(log, sent)
		wantSameBytes(t, name, stored, storedAt(offset, sent))
	}
	wantEqual(t, "end", c.endOffset(log, 0), int64(len(forms)*len(b.Records)))
}

func TestProduceRefusesBrokenBatches(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1)
	for _, codec := range batch.Codecs() {
		good := batchOf("a", "b").Compressed(codec)
		whole, records := good.Bytes(), good.RecordBytes()
		with := func(change func(*batch.Batch)) []byte {
			b := good
			change(&b)
			return b.Bytes()
		}
		patched := func(at int, patch ...byte) []byte { return slices.Concat(whole[:at], patch, whole[at+len(patch):]) }
		for want, cases := range map[code]map[string][]byte{
			invalidRecord: {
				"no batch":              {},
				"two batches":           slices.Concat(whole, whole),
				"a cut length":          whole[:5],
				"a cut header":          whole[:batch.HeaderSize-1],
				"a cut record":          whole[:len(whole)-1],
				"magic 0":               batch.Legacy(0, []byte("a")),
				"magic 1":               batch.Legacy(1, []byte("a")),
				"no records":            with(func(b *batch.Batch) { b.Records, b.Count, b.LastOffsetDelta = nil, 0, -1 }),
				"a negative count":      with(func(b *batch.Batch) { b.Count, b.LastOffsetDelta = -1, -2 }),
				"a base offset":         with(func(b *batch.Batch) { b.BaseOffset = 1 }),
				"a wrong last delta":    with(func(b *batch.Batch) { b.LastOffsetDelta++ }),
				"the control bit":       with(func(b *batch.Batch) { b.Flags = batch.Control }),
				"a negative sequence":   good.From(1, 0, -1).Bytes(),
				"too few records":       with(func(b *batch.Batch) { b.Count, b.LastOffsetDelta = 3, 2 }),
				"too many records":      with(func(b *batch.Batch) { b.Count, b.LastOffsetDelta = 1, 0 }),
				"an overrunning record": good.WithPayload(batch.Compress(codec, records[:len(records)-2])),
			},
			corruptMessage: {
				"a wrong CRC":       patched(batch.CRCAt, ^whole[batch.CRCAt]),
				"a flipped byte":    patched(len(whole)-1, ^whole[len(whole)-1]),
				"magic 3":           patched(batch.MagicAt, 3),
				"a length of 0":     patched(batch.LengthAt, 0, 0, 0, 0),
				"a negative length": patched(batch.LengthAt, 0xff, 0xff, 0xff, 0xff),
			},
		} {
			for name, data := range cases {
				wantEqual(t, fmt.Sprintf("%s, %s", codec, name), writtenOf(c.tryProduce(log, data)), refusedWith(want))
			}
		}
	}
	wantEqual(t, "end", c.endOffset(log, 0), 0)
}

func TestProduceRefusesWhatKafkaMishandles(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, good, misnumbered := c.createTopic(1), batchOf("a", "b"), batchOf("a", "b")
	misnumbered.Records[0].OffsetDelta = 1
	const unclear = "A malformed compressed batch gets INVALID_RECORD and not UNKNOWN_SERVER_ERROR, as it is the client's fault."
	for name, test := range map[string]struct {
		data    []byte
		kafka   code
		because string
	}{
		"wrong deltas":             {misnumbered.Bytes(), none, "A batch with wrong offset deltas is refused, as two records would share an offset."},
		"the start of a second":    {append(good.Bytes(), good.Bytes()[:30]...), none, "A batch with part of another after it is refused, as success would cover bytes that were dropped."},
		"wrong deltas, compressed": {misnumbered.Compressed(batch.Gzip).Bytes(), unknownServerError, unclear},
		"an unknown codec":         {good.Compressed(5).Bytes(), unknownServerError, unclear},
		"not gzip":                 {good.Compressed(batch.Gzip).WithPayload(good.RecordBytes()), unknownServerError, unclear},
		"not lz4":                  {good.Compressed(batch.LZ4).WithPayload(good.RecordBytes()), unknownServerError, unclear},
	} {
		want := differs(t, difference[code]{kafka: test.kafka, tidemark: invalidRecord, because: test.because})
		wantEqual(t, name, code(c.tryProduce(log, test.data).ErrorCode), want)
	}
}

func TestProduceOfNullRecords(t *testing.T) {
	t.Parallel()
	c := connect(t)
	sent := send(c, produceVersion, produceRequest(c.createTopic(1), 0, nil))
	if differs(t, difference[bool]{kafka: false, tidemark: true, because: "Null records get INVALID_RECORD. Kafka never answers."}) {
		wantEqual(t, "result", writtenByPartition(t, sent.await()), map[int32]written{0: refusedWith(invalidRecord)})
	} else {
		c.wantSilence()
	}
}

func TestProduceTakesZstdFromVersion7(t *testing.T) {
	t.Parallel()
	log := connect(t).createTopic(1)
	eachVersion(t, oldestProduceVersion, produceVersion, func(t *testing.T, c *client, version int16) {
		response := call(c, version, produceRequest(log, 0, batchOf("a").Compressed(batch.Zstd).Bytes()))
		wantEqual(t, "code", writtenByPartition(t, response)[0].Code, since(7, version, none, unsupportedCompressionType))
	})
}

func TestProduceSizeLimits(t *testing.T) {
	t.Parallel()
	zeros := func(n int) string { return strings.Repeat("\x00", n) }
	t.Run("max.message.bytes counts the batch as sent", func(t *testing.T) {
		c := connect(t)
		log := c.createTopic(1, "max.message.bytes=2000")
		c.wantWritten("at the limit", log, batchOfSize(t, 2000), written{})
		c.wantWritten("a byte more", log, batchOfSize(t, 2001), refusedWith(messageTooLarge))
		c.wantWritten("small once compressed", log, batchOf(zeros(8<<20)).Compressed(batch.Zstd), written{Offset: 1})
	})
	t.Run("max.message.bytes counts the batch as stored", func(t *testing.T) {
		c := connect(t)
		log := c.createTopic(1, "max.message.bytes=2000", "compression.type=uncompressed")
		c.wantWritten("too large once inflated", log, batchOf(zeros(2000)).Compressed(batch.Gzip), refusedWith(messageTooLarge))
	})
	t.Run("segment.bytes", func(t *testing.T) {
		c := connect(t)
		log := c.createTopic(1, "max.message.bytes=2000000", "segment.bytes=1048576")
		c.wantWritten("at the limit", log, batchOfSize(t, 1<<20), written{})
		c.wantWritten("a byte more", log, batchOfSize(t, 1<<20+1), refusedWith(recordListTooLarge))
	})
	t.Run("max.decompressed.message.bytes bounds each compressed record", func(t *testing.T) {
		c := connect(t)
		log := c.createTopic(1, "max.decompressed.message.bytes=1000")
		c.wantWritten("uncompressed", log, batchOf(zeros(1100)), written{})
		for _, codec := range batch.Codecs()[1:] {
			c.produce(log, 0, batchOf(zeros(900), zeros(900)).Compressed(codec))
			c.wantWritten(codec.String(), log, batchOf("a", zeros(1100)).Compressed(codec), refusedWith(invalidRecord))
		}
	})
}

func TestProduceRecompressesToTheTopicsCodec(t *testing.T) {
	t.Parallel()
	for _, stored := range batch.Codecs() {
		t.Run(stored.String(), func(t *testing.T) {
			c := connect(t)
			log := c.createTopic(1, "compression.type="+stored.String())
			for i, codec := range batch.Codecs() {
				b := variedBatch().From(7, 3, int32(3*i))
				sent := b.Compressed(codec).Bytes()
				offset, data := c.roundTrip(log, sent)
				b.BaseOffset, b.LeaderEpoch, b.Codec = int64(3*i), 0, stored
				wantEqual(t, "from "+codec.String(), parseBatches(t, data), []batch.Batch{b})
				switch {
				case codec == stored:
					wantSameBytes(t, "a batch already in the codec", data, storedAt(offset, sent))
				case stored == batch.Snappy:
					wantEqual(t, "framing", string(data[batch.HeaderSize:][:len(batch.XerialHeader)]), batch.XerialHeader)
				}
			}
		})
	}
}

// recordsAtFault lists the positions that a refusal blames.
func recordsAtFault(result kmsg.ProduceResponseTopicPartition) (positions []int32) {
	for _, fault := range result.ErrorRecords {
		positions = append(positions, fault.RelativeOffset)
	}
	return positions
}

func TestProduceToACompactedTopicNeedsKeys(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"compact", "delete,compact"} {
		log := connect(t).createTopic(1, "cleanup.policy="+policy)
		keyed, empty, null := batch.Record{Key: []byte("k")}, batch.Record{Key: []byte{}}, batch.Record{}
		eachVersion(t, 7, 9, func(t *testing.T, c *client, version int16) {
			for _, codec := range []batch.Codec{batch.Uncompressed, batch.LZ4} {
				r := produceRequest(log, 0, batch.New(keyed, null, empty, null).Compressed(codec).Bytes())
				result := only(t, only(t, call(c, version, r).Topics).Partitions)
				wantEqual(t, "result", writtenOf(result), refusedWith(invalidRecord))
				wantEqual(t, "records at fault", recordsAtFault(result), since(8, version, []int32{1, 3}, nil))
				c.produce(log, 0, batch.New(keyed, empty).Compressed(codec))
			}
		})
	}
}
