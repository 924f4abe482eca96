package record

import (
	"bytes"
	"errors"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func TestAccessorsNeedOnlyTheHeader(t *testing.T) {
	header := kmsg.RecordBatch{
		FirstOffset: 1 << 40, Length: 500, PartitionLeaderEpoch: 7, Magic: 2, Attributes: 0x3c, LastOffsetDelta: 9,
		FirstTimestamp: 11, MaxTimestamp: 12, ProducerID: 13, ProducerEpoch: 14, FirstSequence: math.MaxInt32 - 2, NumRecords: 4,
	}
	b := Batch(header.AppendTo(nil))
	got := []any{
		len(b), b.BaseOffset(), b.LastOffset(), b.NextOffset(), b.Size(), b.LeaderEpoch(), b.Magic(),
		b.Codec(), b.TimestampType(), b.IsTransactional(), b.IsControl(), b.BaseTimestamp(), b.MaxTimestamp(),
		b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.LastSequence(), b.Count(), b.CheckHeader(),
	}
	want := []any{
		HeaderSize, int64(1 << 40), int64(1<<40 + 9), int64(1<<40 + 10), 512, int32(7), int8(2),
		kafka.Zstd, kafka.LogAppendTime, true, true, int64(11), int64(12),
		int64(13), int16(14), int32(math.MaxInt32 - 2), int32(6), int32(4), nil,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
	if got := threeRecords().LastSequence(); got != kafka.NoSequence {
		t.Fatalf("a batch without a producer has last sequence %d", got)
	}
}

func TestStampsKeepTheCRCTrue(t *testing.T) {
	b := threeRecords()
	b.SetBaseOffset(100)
	b.SetLeaderEpoch(3)
	b.SetLogAppendTime(42)
	if err := b.CheckCRC(); err != nil || b.LeaderEpoch() != 3 {
		t.Fatalf("error %v, leader epoch %d", err, b.LeaderEpoch())
	}
	for i, r := range must(collect(NewCodecs(), b)) {
		if r.Offset != 100+int64(i) || r.Timestamp != 42 {
			t.Errorf("record %d has offset %d and timestamp %d", i, r.Offset, r.Timestamp)
		}
	}
}

func TestCRCCoversEverythingFromTheAttributes(t *testing.T) {
	b := threeRecords()
	for at := crcAt; at < len(b); at++ {
		b[at] ^= 1
		wantRefusal(t, b.CheckCRC(), kafka.CorruptMessage, "CRC")
		b[at] ^= 1
	}
}

func TestNext(t *testing.T) {
	first, second := threeRecords(), events(100)
	batch, rest, err := Next(append(bytes.Clone(first), second...))
	if err != nil || !bytes.Equal(batch, first) || !bytes.Equal(rest, second) {
		t.Fatalf("got %d and %d bytes, error %v", len(batch), len(rest), err)
	}
	for n := range first {
		if _, _, err := Next(first[:n]); !errors.Is(err, ErrTruncated) || !errors.Is(err, kafka.CorruptMessage) {
			t.Fatalf("the first %d bytes give %v", n, err)
		}
	}
	for _, damage := range []struct {
		at      int
		value   int32
		mention string
	}{
		{magicAt, 1 << 24, "magic 1"},
		{lengthAt, 48, "impossible length"},
		{lengthAt, -1, "impossible length"},
		{lengthAt, math.MaxInt32, "impossible length"},
		{lastOffsetDeltaAt, -1, "negative last offset delta"},
	} {
		b := threeRecords()
		b.putInt32(damage.at, damage.value)
		_, _, err := Next(b)
		wantRefusal(t, err, kafka.CorruptMessage, damage.mention)
	}
}

func TestBuilderAgreesWithKmsg(t *testing.T) {
	var builder Builder
	rapid.Check(t, func(t *rapid.T) {
		builder.Reset()
		if builder.Count() != 0 || builder.Len() != HeaderSize {
			t.Fatalf("an empty builder has %d records in %d bytes", builder.Count(), builder.Len())
		}
		records := rapid.SliceOfN(anyRecord, 1, 80).Draw(t, "records")
		records[0].TimestampDelta64 = 0
		for i, r := range records {
			records[i].Headers = nil
			builder.Add(now+r.TimestampDelta64, r.Key, r.Value)
		}
		want := batchOf(records...)
		if rapid.Bool().Draw(t, "idempotent") {
			builder.SetProducer(5, 6, 7)
			want = edited(want, func(b Batch) { copy(b[producerIDAt:], "\x00\x00\x00\x00\x00\x00\x00\x05\x00\x06\x00\x00\x00\x07") })
		}
		if builder.Count() != len(records) || builder.Len() != len(want) || !bytes.Equal(builder.Batch(), want) {
			t.Fatalf("built %d records\n%x, want %d\n%x", builder.Count(), builder.Batch(), len(records), want)
		}
	})
}

func BenchmarkBuilder(b *testing.B) {
	var builder Builder
	key, value := make([]byte, 40), make([]byte, 24)
	b.ReportAllocs()
	for b.Loop() {
		builder.Reset()
		builder.Add(now, key, value)
		builder.Batch()
	}
}
