package cli

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	fixtureTime = 1_700_000_000_000
	// The partition orders-0 has three segments of three batches, each of two records.
	ordersDir       = "data/orders-0"
	orderBatchBytes = 97
	recoveryPoints  = "data/recovery-point-offset-checkpoint"
	highWatermarks  = "data/replication-offset-checkpoint"
	cleanShutdown   = "data/.kafka_cleanshutdown"
	ordersEpochs    = ordersDir + "/leader-epoch-checkpoint"
	ordersEnd       = 18
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ordersFile(base int, suffix string) string {
	return fmt.Sprintf("%s/%020d%s", ordersDir, base, suffix)
}

// unsyncedDisk spares the tests the time that syncs take.
type unsyncedDisk struct{ vfs.OS }

type unsyncedFile struct{ vfs.File }

func (unsyncedDisk) SyncDir(string) error { return nil }
func (unsyncedFile) Sync() error          { return nil }

func (d unsyncedDisk) OpenFile(path string, flag int) (vfs.File, error) {
	file, err := d.OS.OpenFile(path, flag)
	return unsyncedFile{file}, err
}

func fixtureStore() (*commitlog.Store, commitlog.Settings) {
	store := commitlog.NewStore(commitlog.StoreOptions{
		Disk: unsyncedDisk{}, Codecs: record.NewCodecs(), Log: zap.NewNop(), Fatal: func(error) {},
		LowerCheckpoint: func(string, commitlog.Checkpoint) error { return nil },
	})
	return store, commitlog.Settings{
		SegmentBytes: 3 * orderBatchBytes, SegmentIndexBytes: 1 << 20, IndexIntervalBytes: 1,
		SegmentMs: math.MaxInt64, FlushMessages: math.MaxInt64, FlushMs: math.MaxInt64,
	}
}

// enterDataDirectory makes data/ in a new working directory, as a clean stop leaves it.
func enterDataDirectory(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	must(t, os.Mkdir("data", 0o777))
	store, settings := fixtureStore()
	log, err := store.Create(ordersDir, kafka.UUID{1}, settings)
	must(t, err)
	for i := range int32(ordersEnd / 2) {
		var b record.Builder
		b.SetProducer(7, 0, 2*i)
		for n := 2 * i; n < 2*i+2; n++ {
			b.Add(fixtureTime+int64(n), fmt.Appendf(nil, "k%02d", n), fmt.Appendf(nil, "order %02d", n))
		}
		_, err := log.Append(b.Batch(), i/4)
		must(t, err)
		store.Wait() // so that every roll leaves its snapshot
	}
	must(t, log.Close())
	store.Wait()
	recordCheckpoints(t, ordersEnd, ordersEnd)
	writeFile(t, cleanShutdown, `{"version":0,"brokerEpoch":1}`)
}

func recordCheckpoints(t *testing.T, recoveryPoint, highWatermark int64) {
	writeFile(t, recoveryPoints, fmt.Sprintf("0\n1\norders 0 %d\n", recoveryPoint))
	writeFile(t, highWatermarks, fmt.Sprintf("0\n1\norders 0 %d\n", highWatermark))
}

// crash leaves the files as a kill does: the active segment has no index yet.
func crash(t *testing.T) {
	remove(t, cleanShutdown, ordersFile(12, ".summary"), ordersFile(ordersEnd, ".snapshot"))
	writeFile(t, ordersFile(12, ".index"), "")
	writeFile(t, ordersFile(12, ".timeindex"), "")
	recordCheckpoints(t, 12, 14)
}

func remove(t *testing.T, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		if err != nil || len(paths) == 0 {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		for _, path := range paths {
			must(t, os.RemoveAll(path))
		}
	}
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(content), 0o666))
}

func overwrite(t *testing.T, path string, at int, with ...byte) {
	t.Helper()
	edit(t, path, func(content []byte) []byte {
		copy(content[at:], with)
		return content
	})
}

// sealBatch gives an edited batch its length and CRC.
func sealBatch(b []byte) []byte {
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[record.CRCFrom:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

// foreignBatch encodes, without package record, a batch that its builder cannot make.
func foreignBatch(t *testing.T, base int64, attributes int16, lastDelta int32, records ...kmsg.Record) []byte {
	var encoded []byte
	for _, r := range records {
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		encoded = r.AppendTo(encoded)
	}
	if kafka.Codec(attributes&7) == kafka.Gzip {
		var packed bytes.Buffer
		// Stored blocks have the same size under any version of the library.
		writer, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
		_, err := writer.Write(encoded)
		must(t, err)
		must(t, writer.Close())
		encoded = packed.Bytes()
	}
	b := kmsg.RecordBatch{
		FirstOffset: base, Magic: 2, Attributes: attributes, LastOffsetDelta: lastDelta, FirstTimestamp: fixtureTime, MaxTimestamp: fixtureTime,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: int32(len(records)), Records: encoded,
	}
	return sealBatch(b.AppendTo(nil))
}

// writeOddRecords makes a compacted segment with headers, a marker and bytes that are not text.
func writeOddRecords(t *testing.T, path string) {
	const gzipped, marker, horizon = 0x01, 0x30, 0x40
	writeFile(t, path, string(slices.Concat(
		foreignBatch(t, 0, gzipped|horizon, 9,
			kmsg.Record{OffsetDelta: 2, Key: []byte("\x1b[2J\a\x7f"), Value: []byte("é\"\\\n\u009b\u202e\U000e0001🌊"), Headers: []kmsg.Header{
				{Key: "trace", Value: []byte{0xff, 0}}, {Key: "none"}, {Key: "", Value: []byte{}},
			}},
			kmsg.Record{OffsetDelta: 5, Key: []byte{}}),
		foreignBatch(t, 20, 0, 3),
		foreignBatch(t, 24, marker, 0, kmsg.Record{Key: []byte{0, 0, 0, 1}, Value: make([]byte, 6)}),
	)))
}

func writeGroupRecords(t *testing.T, path string) {
	offsetKey := (&kmsg.OffsetCommitKey{Version: 1, Group: "bill\x1bing", Topic: "orders", Partition: 3}).AppendTo(nil)
	groupKey := (&kmsg.GroupMetadataKey{Version: 2, Group: "billing"}).AppendTo(nil)
	group := kmsg.GroupMetadataValue{
		Version: 3, ProtocolType: "consumer", Generation: 4, Protocol: new("range"), Leader: new("m1"), CurrentStateTimestamp: fixtureTime,
		Members: []kmsg.GroupMetadataValueMember{{
			MemberID: "m1", ClientID: "app", ClientHost: "/127.0.0.1", SessionTimeoutMillis: 45000, RebalanceTimeoutMillis: 300000,
			Subscription: (&kmsg.ConsumerMemberMetadata{Topics: []string{"orders"}}).AppendTo(nil),
			Assignment:   (&kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "orders", Partitions: []int32{0, 3}}}}).AppendTo(nil),
		}, {MemberID: "m2", Subscription: []byte{1}, Assignment: []byte{}}},
	}
	var b record.Builder
	for _, r := range [][2][]byte{
		{offsetKey, (&kmsg.OffsetCommitValue{Version: 4, Offset: 42, LeaderEpoch: 1, Metadata: "m", CommitTimestamp: fixtureTime, TopicID: kafka.UUID{1}}).AppendTo(nil)},
		{groupKey, group.AppendTo(nil)},
		{offsetKey, nil},
		{groupKey, nil},
		{[]byte("\x00\x03\x00\x01g"), []byte{0, 0, 0, 0, 0, 7, 0}},
		{[]byte("\x00\x63"), nil},
		{offsetKey, []byte{0, 9, 1}},
		{offsetKey, []byte{0, 4, 1}},
		{nil, []byte("stray")},
		{[]byte("\x00\x05\x00\x01g\x00\x01m"), []byte("\x00\x00\x00\x00\x04app\x03/h\x02\x07orders\x03o*\x00\x00\x03\xe8\x00\x00")},
		{[]byte("\x00\x08\x00\x01g\x00\x01m"), []byte("\x00\x00\x00\x00\x00\x07\x00\x00\x00\x06\x01\x01\x02topic-id-sixteen\x02\x00\x00\x00\x03\x00\x00")},
	} {
		b.Add(fixtureTime, r[0], r[1])
	}
	writeFile(t, path, string(b.Batch()))
}
