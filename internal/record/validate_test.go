package record

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func TestValidateKeepsABatchAsSent(t *testing.T) {
	c := NewCodecs()
	for _, f := range allForms {
		sent := f.of(threeRecords())
		for _, codec := range []kafka.Codec{kafka.ProducerCodec, f.codec} {
			rules := defaultRules()
			rules.Codec = codec
			data := bytes.Clone(sent)
			got, err := c.Validate(data, rules, now)
			if err != nil || !bytes.Equal(got, sent) || &got[0] != &data[0] {
				t.Errorf("%s on a topic in %v: error %v, or the batch was changed or copied", f.name, codec, err)
			}
		}
	}
}

func TestValidateRefusesBadHeaders(t *testing.T) {
	good := threeRecords()
	set := func(at int, v int32) Batch { return edited(good, func(b Batch) { b.putInt32(at, v) }) }
	setByte := func(at int, v byte) Batch { return edited(good, func(b Batch) { b[at] = v }) }
	wrongCRC, tinyLength := Batch(bytes.Clone(good)), Batch(bytes.Clone(good))
	wrongCRC[len(good)-1]++
	tinyLength.putInt32(lengthAt, 20)
	for _, test := range []struct {
		data    []byte
		code    kafka.ErrorCode
		mention string
	}{
		{nil, kafka.InvalidRecord, "no batch"},
		{good[:10], kafka.InvalidRecord, "cut short"},
		{good[:len(good)-1], kafka.InvalidRecord, "cut short"},
		{slices.Concat(good, good), kafka.InvalidRecord, "one batch"},
		{slices.Concat(good, Batch{0}), kafka.InvalidRecord, "one batch"},
		{setByte(magicAt, 1)[:34], kafka.InvalidRecord, "old magic 1"},
		{setByte(magicAt, 3), kafka.CorruptMessage, "unknown magic 3"},
		{tinyLength, kafka.CorruptMessage, "impossible size"},
		{wrongCRC, kafka.CorruptMessage, "CRC"},
		{set(baseOffsetAt+4, 1), kafka.InvalidRecord, "base offset 1"},
		{batchOf(), kafka.InvalidRecord, "at least one"},
		{set(countAt, -1), kafka.InvalidRecord, "at least one"},
		{set(lastOffsetDeltaAt, 3), kafka.InvalidRecord, "last offset delta"},
		{set(lastOffsetDeltaAt, -1), kafka.InvalidRecord, "last offset delta"},
		{setByte(flagsAt, controlBit), kafka.InvalidRecord, "control"},
		{set(producerIDAt, 0), kafka.InvalidRecord, "negative sequence"},
		{setByte(flagsAt, 5), kafka.InvalidRecord, "no such codec"},
	} {
		_, err := NewCodecs().Validate(test.data, defaultRules(), now)
		wantRefusal(t, err, test.code, test.mention)
	}
}

func TestValidateRefusesMalformedRecords(t *testing.T) {
	// Lengths are zigzag: 2n stands for n, and 1 for -1.
	const first, second = "\x0c\x00\x00\x00\x01\x01\x00", "\x0c\x00\x00\x02\x01\x01\x00"
	header := batchOf(kmsg.Record{}, kmsg.Record{})
	tests := []struct{ records, mention string }{
		{first, "fewer than it states"},
		{first + second + second, "after the last"},
		{first + second + "\x00", "after the last"},
		{first + first, "record 1 has offset delta 0"},
		{second + first, "record 0 has offset delta 1"},
		{first + second[:6], "past the end of the batch"},
		{first + "\x7e\x00\x00\x02\x01\x40abc", "past the end of the batch"},
		{"\x0a\x00\x00\x00\x01\x01\x00" + second, "past its stated length"},
		{"\x0c\x00\x00\x00\x08\x01\x00" + second, "past its stated length"},
		{"\x14\x00\x00\x00\x01\x01\xfe\xff\xff\xff\x0f" + second, "past its stated length"},
		{"\x00" + second, "past its stated length"},
		{"\x0e\x00\x00\x00\x01\x01\x00\x00" + second, "before its stated length"},
		{"\x01" + second, "negative"},
		{"\x0c\x00\x00\x00\x03\x01\x00" + second, "negative"},
		{"\x0c\x00\x00\x00\x01\x01\x01" + second, "negative"},
		{"\x10\x00\x00\x00\x01\x01\x02\x01\x01" + second, "negative"},
		{"\xfe\xff\xff\xff\x7f" + second, "too large"},
		{"\x8c\x80\x80\x80\x80\x00" + first[1:] + second, "too large"},
		{"\x20\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x00\x01\x01\x00" + second, "too large"},
	}
	for _, c := range bothPaths() {
		for _, f := range []form{plainForm, gzipForm, xerialForm, javaLZ4, javaZstd} {
			must(c.Validate(withPayload(header, f.codec, f.compress([]byte(first+second))), defaultRules(), now))
			for _, test := range tests {
				_, err := c.Validate(withPayload(header, f.codec, f.compress([]byte(test.records))), defaultRules(), now)
				wantRefusal(t, err, kafka.InvalidRecord, test.mention)
			}
		}
	}
}

func TestLimitsAreInclusive(t *testing.T) {
	plain := batchOf(kmsg.Record{Value: make([]byte, 93)}, kmsg.Record{Value: make([]byte, 50)})
	for _, c := range bothPaths() {
		for _, f := range compressedForms {
			b := f.of(plain)
			exact := *defaultRules()
			exact.MaxBatchBytes, exact.MaxRecordBytes, exact.MaxInflatedBytes = len(b), 100, int64(len(plain)-HeaderSize)
			must(c.Validate(b, &exact, now))

			batch, record, total := exact, exact, exact
			batch.MaxBatchBytes--
			record.MaxRecordBytes--
			total.MaxInflatedBytes--
			_, err := c.Validate(b, &batch, now)
			wantRefusal(t, err, kafka.MessageTooLarge, "max.message.bytes")
			_, err = c.Validate(b, &record, now)
			wantRefusal(t, err, kafka.InvalidRecord, "max.decompressed.message.bytes")
			_, err = c.Validate(b, &total, now)
			wantRefusal(t, err, kafka.InvalidRecord, "tidemark.max.inflated.batch.bytes")
		}
	}
}

func TestInflationLimitsSpareUncompressedBatches(t *testing.T) {
	rules := defaultRules()
	rules.MaxRecordBytes, rules.MaxInflatedBytes = 1, 1
	if _, err := NewCodecs().Validate(threeRecords(), rules, now); err != nil {
		t.Fatal(err)
	}
}

func TestRefuseZstdConcernsOnlyWhatWasSent(t *testing.T) {
	c, rules := NewCodecs(), defaultRules()
	rules.RefuseZstd, rules.Codec = true, kafka.Zstd
	_, err := c.Validate(goZstd.of(threeRecords()), rules, now)
	wantRefusal(t, err, kafka.UnsupportedCompressionType, "zstd")
	if b := must(c.Validate(threeRecords(), rules, now)); b.Codec() != kafka.Zstd {
		t.Fatalf("stored as %v", b.Codec())
	}
}

func TestValidateRepairsTheTimestampFields(t *testing.T) {
	c := NewCodecs()
	for _, f := range allForms {
		want := f.of(threeRecords())
		for _, sent := range []Batch{
			edited(want, func(b Batch) { b.putInt64(maxTimestampAt, -1) }),
			edited(want, func(b Batch) { b.putInt64(maxTimestampAt, math.MaxInt64) }),
			edited(want, func(b Batch) { b[flagsAt] |= logAppendTimeBit }),
		} {
			if got, err := c.Validate(sent, defaultRules(), now); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s: error %v, or the header is wrong: %x", f.name, err, got)
			}
		}
	}
}

func TestOnlyTheBrokerStampsLogAppendTime(t *testing.T) {
	b, rules := threeRecords(), defaultRules()
	b.SetLogAppendTime(now)
	rules.TimestampType = kafka.LogAppendTime
	_, err := NewCodecs().Validate(b, rules, now)
	wantRefusal(t, err, kafka.InvalidTimestamp, "LogAppendTime")
}

func TestRecordFaults(t *testing.T) {
	at := func(delta int64) kmsg.Record { return kmsg.Record{TimestampDelta64: delta, Key: []byte{}} }
	narrow := func(r *Rules) { r.TimestampBeforeMaxMs, r.TimestampAfterMaxMs, r.RequireKeys = 10, 20, true }
	firstHundred := make([]int32, maxListedFaults)
	for i := range firstHundred {
		firstHundred[i] = int32(i)
	}
	for name, test := range map[string]struct {
		rules   func(*Rules)
		records []kmsg.Record
		code    kafka.ErrorCode
		mention string
		indexes []int32
	}{
		"both ends, an empty key and no timestamp": {rules: narrow, records: []kmsg.Record{at(-10), at(20), at(-1 - now)}},
		"the widest range": {
			rules:   func(r *Rules) { r.TimestampAfterMaxMs = math.MaxInt64 },
			records: []kmsg.Record{at(-2 - now), at(math.MaxInt64 - now)},
		},
		"the broker's clock": {
			rules:   func(r *Rules) { narrow(r); r.TimestampType = kafka.LogAppendTime },
			records: []kmsg.Record{at(-11), at(21)},
		},
		"too early":    {narrow, []kmsg.Record{at(0), at(-11)}, kafka.InvalidTimestamp, "before.max.ms", []int32{1}},
		"too late":     {narrow, []kmsg.Record{at(21), at(0), at(99)}, kafka.InvalidTimestamp, "after.max.ms", []int32{0, 2}},
		"null key":     {narrow, []kmsg.Record{at(0), {}}, kafka.InvalidRecord, "key is null", []int32{1}},
		"both in one":  {narrow, []kmsg.Record{{TimestampDelta64: 21}}, kafka.InvalidRecord, "key is null", []int32{0}},
		"one of each":  {narrow, []kmsg.Record{{}, at(21)}, kafka.InvalidTimestamp, "2 of", []int32{0, 1}},
		"a great many": {narrow, append(make([]kmsg.Record, 999), at(21)), kafka.InvalidTimestamp, "1000 of", firstHundred},
	} {
		t.Run(name, func(t *testing.T) {
			rules := defaultRules()
			test.rules(rules)
			for _, f := range []form{plainForm, javaLZ4} {
				_, err := NewCodecs().Validate(f.of(batchOf(test.records...)), rules, now)
				if test.code == kafka.None {
					must(0, err)
					continue
				}
				wantRefusal(t, err, test.code, test.mention)
				var indexes []int32
				if refusal, ok := errors.AsType[*RecordsError](err); ok {
					for _, fault := range refusal.Records {
						indexes = append(indexes, fault.Index)
					}
				}
				if !slices.Equal(indexes, test.indexes) {
					t.Errorf("records %v are at fault, want %v", indexes, test.indexes)
				}
			}
		})
	}
}

func BenchmarkValidate(b *testing.B) {
	run := func(name string, f form, plain Batch, codec kafka.Codec) {
		b.Run(name, func(b *testing.B) {
			c, rules, batch := NewCodecs(), defaultRules(), f.of(plain)
			rules.Codec, rules.MaxBatchBytes = codec, math.MaxInt32
			b.SetBytes(int64(len(plain)))
			b.ReportAllocs()
			for b.Loop() {
				must(c.Validate(batch, rules, now))
			}
		})
	}
	run("one record", plainForm, events(1), kafka.ProducerCodec)
	run("bulk", plainForm, batchOf(slices.Repeat([]kmsg.Record{{Value: make([]byte, 1000)}}, 1000)...), kafka.ProducerCodec)
	for _, f := range []form{plainForm, gzipForm, xerialForm, goLZ4, javaLZ4, goZstd, javaZstd} {
		run("16 KiB/"+f.name, f, events(16<<10), kafka.ProducerCodec)
	}
	for _, f := range []form{goLZ4, javaZstd} {
		run("1 MB/"+f.name, f, events(1e6), kafka.ProducerCodec)
		run("16 MB/"+f.name, f, events(16e6), kafka.ProducerCodec)
	}
	for _, codec := range allCodecs[1:] {
		run("16 KiB into "+codec.String(), plainForm, events(16<<10), codec)
	}
}
