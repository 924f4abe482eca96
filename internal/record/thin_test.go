package record

import (
	"bytes"
	"math"
	"runtime"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// storedRecords lie at offsets 100 to 104. The third is a tombstone.
func storedRecords() []kmsg.Record {
	return []kmsg.Record{
		{TimestampDelta64: 0, Key: []byte("a"), Value: []byte("first")},
		{TimestampDelta64: 7, Key: []byte{}, Value: []byte{}, Headers: []kmsg.Header{{Key: "h", Value: []byte("v")}, {Key: ""}}},
		{TimestampDelta64: -300, Key: []byte("gone")},
		{TimestampDelta64: 900, Value: []byte("no key")},
		{TimestampDelta64: 5, Key: bytes.Repeat([]byte("k"), 70_000), Value: bytes.Repeat([]byte("v"), 70_000)},
	}
}

func storedBatch() Batch {
	return edited(batchOf(storedRecords()...), func(b Batch) {
		b.SetBaseOffset(100)
		b.SetLeaderEpoch(3)
		b.putInt64(producerIDAt, 9)
		b.putInt32(baseSequenceAt, 40)
	})
}

func keepAll(Keyed) bool { return true }

// wantThinned compares, byte for byte, with the chosen records as kmsg encodes them.
func wantThinned(t *testing.T, got, original Batch, baseTimestamp int64, chosen ...int) {
	t.Helper()
	var want []byte
	maxTimestamp := int64(math.MinInt64)
	for _, i := range chosen {
		r := storedRecords()[i]
		maxTimestamp = max(maxTimestamp, now+r.TimestampDelta64)
		r.OffsetDelta, r.TimestampDelta64 = int32(i), now+r.TimestampDelta64-baseTimestamp
		want = append(want, encodeRecord(r)...)
	}
	if !bytes.Equal(must(inflated(got)), want) {
		t.Errorf("the records are not numbers %v", chosen)
	}
	summary := func(b Batch, count int32, base, greatest int64) []int64 {
		return []int64{
			b.BaseOffset(), b.LastOffset(), int64(b.LeaderEpoch()), int64(b.Codec()), b.ProducerID(), int64(b.BaseSequence()),
			int64(count), base, greatest,
		}
	}
	if diff := cmp.Diff(summary(original, int32(len(chosen)), baseTimestamp, maxTimestamp),
		summary(got, got.Count(), got.BaseTimestamp(), got.MaxTimestamp())); diff != "" {
		t.Errorf("the header (-want +got):\n%s", diff)
	}
	must(0, got.CheckCRC())
}

func TestThinKeepsTheChosenRecordsInEveryCodec(t *testing.T) {
	for path, codecs := range bothPaths() {
		thinner := codecs.NewThinner()
		for _, form := range allForms {
			t.Run(path+"/"+form.name, func(t *testing.T) {
				b := form.of(storedBatch())
				if same := must(thinner.Thin(b, NoDeleteHorizon, keepAll)); &same[0] != &b[0] {
					t.Error("a batch that loses nothing was made anew")
				}
				got := must(thinner.Thin(b, now+5000, func(r Keyed) bool { return r.Offset == 101 || r.Offset == 104 }))
				wantThinned(t, got, b, now+7, 1, 4)
				if _, has := got.DeleteHorizon(); has {
					t.Error("a batch without a tombstone got a delete horizon")
				}
			})
		}
	}
}

func TestThinSetsTheDeleteHorizonOnce(t *testing.T) {
	thinner, b := NewCodecs().NewThinner(), gzipForm.of(storedBatch())
	for _, horizon := range []int64{now + 86_400_000, math.MaxInt64} {
		stamped := Batch(bytes.Clone(must(thinner.Thin(b, horizon, keepAll))))
		wantThinned(t, stamped, b, horizon, 0, 1, 2, 3, 4)
		again := must(thinner.Thin(stamped, now+1, func(r Keyed) bool { return r.IsTombstone }))
		wantThinned(t, again, b, horizon, 2)
		if ms, has := again.DeleteHorizon(); !has || ms != horizon {
			t.Errorf("got horizon %d, %v, want %d", ms, has, horizon)
		}
	}
}

func TestThinLeavesABareHeader(t *testing.T) {
	codecs, b := NewCodecs(), goZstd.of(storedBatch())
	got := must(codecs.NewThinner().Thin(b, now, func(Keyed) bool { return false }))
	want := edited(withPayload(b, kafka.Uncompressed, nil), func(b Batch) {
		b.putInt32(countAt, 0)
		b.putInt64(baseTimestampAt, kafka.NoTimestamp)
	})
	if !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestThinKeepsTheAppendTime(t *testing.T) {
	codecs, b := NewCodecs(), storedBatch()
	b.SetLogAppendTime(now + 33)
	got := must(collect(codecs, must(codecs.NewThinner().Thin(b, now+5000, func(r Keyed) bool { return r.IsTombstone }))))
	if diff := cmp.Diff([]Record{{Offset: 102, Timestamp: now + 33, Key: []byte("gone")}}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEachKeyTellsNullFromEmpty(t *testing.T) {
	want := []Keyed{
		{Offset: 100, Key: []byte("a")}, {Offset: 101, Key: []byte{}}, {Offset: 102, Key: []byte("gone"), IsTombstone: true},
		{Offset: 103}, {Offset: 104, Key: storedRecords()[4].Key},
	}
	for path, codecs := range bothPaths() {
		var got []Keyed
		must(0, codecs.EachKey(javaLZ4.of(storedBatch()), func(r Keyed) bool {
			r.Key = bytes.Clone(r.Key)
			got = append(got, r)
			return true
		}))
		if !cmp.Equal(got, want) {
			t.Errorf("%s: got other keys", path)
		}
	}
}

func TestThinStreamsHugeRecords(t *testing.T) {
	huge := make([]byte, maxHeldKey+1)
	b := javaLZ4.of(batchOf(kmsg.Record{Key: []byte("old")}, kmsg.Record{Key: huge, Value: huge}))
	thinner := streamingCodecs().NewThinner()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := must(thinner.Thin(b, now, func(r Keyed) bool { return r.HasHugeKey }))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; got.Count() != 1 || used > 4<<20 {
		t.Errorf("%d records are left, and that took %d bytes", got.Count(), used)
	}
}

func FuzzThin(f *testing.F) {
	f.Add([]byte(threeRecords()[HeaderSize:]), int32(3), uint8(5))
	f.Add([]byte(threeRecords()[HeaderSize:40+HeaderSize]), int32(3), uint8(2))
	paths := bothPaths()
	f.Fuzz(func(t *testing.T, records []byte, count int32, chosen uint8) {
		b := edited(withPayload(threeRecords(), kafka.Snappy, rawSnappy.compress(records)), func(b Batch) { b.putInt32(countAt, count) })
		for _, codecs := range paths {
			keep := func(r Keyed) bool { return chosen>>(r.Offset&7)&1 == 1 }
			thinned, err := codecs.NewThinner().Thin(b, now, keep)
			if err != nil {
				wantRefusal(t, err, kafka.CorruptMessage, "")
				continue
			}
			if err := codecs.EachKey(thinned, keep); err != nil {
				t.Fatalf("the thinned batch cannot be read: %v", err)
			}
		}
	})
}
