package record

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// anyField is null, empty, short, or now and then longer than a block or a stream's buffer.
var anyField = rapid.Custom(func(t *rapid.T) []byte {
	switch rapid.IntRange(0, 19).Draw(t, "kind") {
	case 0:
		return nil
	case 13:
		field := make([]byte, rapid.IntRange(65_000, 140_000).Draw(t, "length"))
		for i := range field {
			field[i] = byte(i * i >> 9)
		}
		return field
	}
	return append([]byte{}, rapid.SliceOfN(rapid.Byte(), 0, 100).Draw(t, "bytes")...)
})

var anyRecord = rapid.Custom(func(t *rapid.T) kmsg.Record {
	r := kmsg.Record{
		TimestampDelta64: rapid.Int64Range(-now, 3_600_000).Draw(t, "timestamp delta"),
		Key:              anyField.Draw(t, "key"),
		Value:            anyField.Draw(t, "value"),
	}
	for range rapid.IntRange(0, 2).Draw(t, "headers") {
		r.Headers = append(r.Headers, kmsg.Header{Key: rapid.String().Draw(t, "name"), Value: anyField.Draw(t, "header")})
	}
	return r
})

func drawForm(t *rapid.T) form { return allForms[rapid.IntRange(0, len(allForms)-1).Draw(t, "form")] }

func TestRecordsSurviveEveryForm(t *testing.T) {
	paths := bothPaths()
	rapid.Check(t, func(t *rapid.T) {
		records := rapid.SliceOfN(anyRecord, 1, 20).Draw(t, "records")
		var want []Record
		for i, r := range records {
			want = append(want, Record{Offset: 500 + int64(i), Timestamp: now + r.TimestampDelta64, Key: r.Key, Value: r.Value})
		}
		sent := drawForm(t).of(batchOf(records...))
		sameBytes := cmp.Comparer(func(a, b []byte) bool { return string(a) == string(b) && (a == nil) == (b == nil) })
		for path, c := range paths {
			sent.SetBaseOffset(0)
			b := must(c.Validate(sent, defaultRules(), now))
			b.SetBaseOffset(500)
			if diff := cmp.Diff(want, must(collect(c, b)), sameBytes); diff != "" {
				t.Fatalf("%s: %s", path, diff)
			}
		}
	})
}

func TestEachStopsWhenAsked(t *testing.T) {
	visits := 0
	err := NewCodecs().Each(gzipForm.of(threeRecords()), func(Record) bool { visits++; return visits < 2 })
	if err != nil || visits != 2 {
		t.Fatalf("%d visits, error %v", visits, err)
	}
}

func TestEachReadsTheOffsetsThatCompactionLeft(t *testing.T) {
	b := withPayload(batchOf(kmsg.Record{}), kafka.Uncompressed, encodeRecord(kmsg.Record{OffsetDelta: 7}))
	b.putInt32(lastOffsetDeltaAt, 9)
	if got := must(collect(NewCodecs(), b)); len(got) != 1 || got[0].Offset != 7 {
		t.Fatalf("got %v", got)
	}
}

func TestDamageInAStoredBatchIsCorruption(t *testing.T) {
	c, good := NewCodecs(), threeRecords()
	for mention, b := range map[string]Batch{
		"a batch needs":     good[:len(good)-1],
		"malformed":         withPayload(good, kafka.Uncompressed, good[HeaderSize:len(good)-1]),
		"do not decompress": withPayload(good, kafka.Zstd, good[HeaderSize:]),
	} {
		_, err := collect(c, b)
		wantRefusal(t, err, kafka.CorruptMessage, mention)
		_, _, _, err = c.FindTimestamp(b, now+100, 0)
		wantRefusal(t, err, kafka.CorruptMessage, mention)
	}
}

func TestEachBoundsAStreamedRecord(t *testing.T) {
	c, b := NewCodecs(), javaZstd.of(batchOf(kmsg.Record{Value: make([]byte, maxHeldRecord)}))
	_, err := collect(c, b)
	wantRefusal(t, err, kafka.CorruptMessage, "can be read")
	if _, _, found, err := c.FindTimestamp(b, now, 0); !found || err != nil {
		t.Fatalf("a lookup by time needs no record in memory, but gave %v, %v", found, err)
	}
}

func TestFindTimestamp(t *testing.T) {
	for path, c := range bothPaths() {
		for _, f := range allForms {
			b := f.of(threeRecords()) // at now, now+20 and now-5
			b.SetBaseOffset(10)
			for _, test := range []struct{ atLeast, from, offset, timestamp int64 }{
				{0, 0, 10, now},
				{now, 10, 10, now},
				{now + 1, 0, 11, now + 20},
				{now - 5, 12, 12, now - 5},
				{now, 12, -1, -1},
				{now + 21, 0, -1, -1},
			} {
				offset, timestamp, found, err := c.FindTimestamp(b, test.atLeast, test.from)
				if err != nil || offset != test.offset || timestamp != test.timestamp || found != (test.offset >= 0) {
					t.Errorf("%s, %s, %+v: got %d, %d, %v, %v", path, f.name, test, offset, timestamp, found, err)
				}
			}
		}
	}
}
