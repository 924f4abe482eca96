package cleaner

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// How wantTexts spells the markers.
const (
	abortText  = "\x00\x00\x00\x00=\x00\x00\x00\x00\x00\x00"
	commitText = "\x00\x00\x00\x01=\x00\x00\x00\x00\x00\x00"
)

func (p *compacted) appendOwn(b record.Batch) {
	p.t.Helper()
	_, err := p.Log.Log.AppendFrom(producer.Origin{Broker: true}, b, 0)
	succeed(p.t, err)
	p.history = append(p.history, p.entriesOf(b)...)
}

func (p *compacted) writeIn(id int64, texts string) {
	builder := batchOfTexts(strings.Fields(texts)...)
	builder.SetTransactional(id, 0)
	p.appendOwn(builder.Batch())
}

func (p *compacted) end(id int64, commit bool) {
	p.appendOwn(record.Marker{ProducerID: id, Commit: commit}.Batch(1))
}

// readCommitted is what a consumer gets that goes by the log's list of aborted transactions.
func (p *compacted) readCommitted() (entries []entry) {
	log := p.Log.Log
	_, stable := log.Bounds(log.End().Offset)
	for _, b := range p.batches() {
		if b.BaseOffset() >= stable || b.IsControl() {
			continue
		}
		list, err := log.Aborted(log.Layout(), b.BaseOffset(), b.NextOffset())
		succeed(p.t, err)
		if !slices.ContainsFunc(list, func(a producer.Aborted) bool { return a.ProducerID == b.ProducerID() }) {
			entries = append(entries, p.entriesOf(b)...)
		}
	}
	return entries
}

func TestAbortedRecordsGoAndReplaceNothing(t *testing.T) {
	p := newTable(t)
	p.Policy.DeleteRetentionMs = math.MaxInt64
	p.write("a=1 b=1 c=1")
	p.writeIn(1, "a=aborted b")
	p.writeIn(2, "c=2")
	p.end(2, true)
	p.writeSegment("d=1")
	p.end(1, false)
	p.cleanAgain()
	p.wantTexts("a=1 b=1", "", "c=2", commitText, "d=1", abortText, "x=1")
}

func TestNothingIsCleanedFromTheSegmentOfAnOpenTransactionOn(t *testing.T) {
	p := newTable(t)
	p.write("a=1", "a=2")
	p.writeSegment("a=3")
	p.writeIn(1, "a=4")
	p.writeSegment("a=5")
	p.cleanAgain()
	p.wantTexts("a=2", "a=3", "a=4", "a=5", "x=1")

	p.end(1, true)
	p.HighWatermark = p.Log.Log.End().Offset - 1
	p.clean()
	p.wantTexts("a=2", "a=3", "a=4", "a=5", "x=1", commitText)
}

func TestAMarkerGoesAfterItsRecordsAndOnceEveryReplicaHasIt(t *testing.T) {
	p := newTable(t)
	p.writeIn(1, "a=1")
	p.end(1, true)
	p.writeIn(1, "b=aborted")
	p.end(1, false)
	cleanOften := func() {
		for range 3 {
			p.cleanAgain()
		}
	}
	cleanOften()
	p.wantTexts("a=1", commitText, "", abortText, "x=1", "x=1")

	p.CleanedByAll = 2
	p.Log.Log.ExpireProducers(math.MaxInt64)
	p.write("a")
	cleanOften()
	p.wantTexts(abortText, "a", "x=1", "x=1")

	p.CleanedByAll = math.MaxInt64
	p.cleanAgain()
	p.wantTexts("x=1", "x=1")
}

// A version without transactions marked their batches as cleaned without mapping
// them, kept the tombstones after them, and left them out of its summaries.
func TestALogThatWasCleanedWithoutRegardForTransactionsIsCleanedAfresh(t *testing.T) {
	p := newTable(t)
	p.writeIn(1, "a=1")
	p.end(1, true)
	p.write("b=1")
	p.writeIn(1, "b=aborted")
	p.end(1, false)
	tombstone, err := p.codecs.NewThinner().Thin(batchOfTexts("a").Batch(), 1, func(record.Keyed) bool { return true })
	succeed(t, err)
	p.append(tombstone)
	p.writeSegment("x=1")
	p.Log.Log.SetCleanedTo(math.MaxInt64, p.Log.Log.End())
	succeed(t, p.dirs.Close(1))
	const path, plainBytes = "/data/table-0/00000000000000000000.summary", 72
	summary, err := vfs.ReadFile(p.disk, path)
	succeed(t, err)
	summary = append(make([]byte, 4), summary[4:plainBytes]...)
	succeed(t, vfs.ReplaceFile(p.disk, path, binary.BigEndian.AppendUint32(summary, crc32.Checksum(summary, crc32.MakeTable(crc32.Castagnoli)))))
	p.open(p.disk)

	p.writeSegment("x=1")
	if err := p.tryCleaning(p.backlog()); !errors.Is(err, commitlog.ErrOvertaken) {
		t.Fatalf("the first cleaning ends with %v", err)
	}
	p.Log.Log.ExpireProducers(math.MaxInt64)
	for range 3 {
		p.cleanAgain()
	}
	p.wantTexts("b=1", "x=1", "x=1")
}

func TestCleaningKeepsWhatIsCommittedAndShowsNothingElse(t *testing.T) {
	codecs := record.NewCodecs()
	rapid.Check(t, func(t *rapid.T) {
		p := newCompacted(t, "table", codecs)
		p.Policy.SegmentBytes = rapid.SampledFrom([]int{1, 400, 1 << 20}).Draw(t, "segment bytes")
		p.settings.DedupeBufferBytes = rapid.SampledFrom([]int64{60, 1 << 20}).Draw(t, "map bytes")
		open, committed := map[int64][]entry{}, []entry{}
		anyProducer := rapid.Int64Range(0, 2)
		text := func(t *rapid.T) string {
			return rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "key") + rapid.SampledFrom([]string{"", "=1", "=2"}).Draw(t, "value")
		}
		end := func(id int64, commit bool) {
			if p.end(id, commit); commit {
				committed = append(committed, open[id]...)
			}
			delete(open, id)
		}
		verify := func(*rapid.T) {
			_, stable := p.Log.Log.Bounds(p.Log.Log.End().Offset)
			wanted := slices.DeleteFunc(slices.Clone(committed), func(e entry) bool { return e.Offset >= stable })
			slices.SortFunc(wanted, func(a, b entry) int { return int(a.Offset - b.Offset) })
			read := p.readCommitted()
			if i := slices.IndexFunc(read, func(e entry) bool { return !slices.Contains(wanted, e) }); i >= 0 {
				t.Fatalf("%+v is read, and was not committed", read[i])
			}
			same(t, "the latest values", latestValues(read), latestValues(wanted))
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				id, from := anyProducer.Draw(t, "producer"), len(p.history)
				p.writeIn(id, text(t)+" "+text(t))
				open[id] = append(open[id], p.history[from:]...)
			},
			"roll": func(t *rapid.T) {
				p.writeSegment(text(t))
				committed = append(committed, p.history[len(p.history)-1])
			},
			"end":     func(t *rapid.T) { end(anyProducer.Draw(t, "producer"), rapid.Bool().Draw(t, "commit")) },
			"expire":  func(*rapid.T) { p.Log.Log.ExpireProducers(math.MaxInt64) },
			"clean":   func(*rapid.T) { p.clean() },
			"restart": func(*rapid.T) { p.restart() },
			"":        verify,
		})
		for id := range int64(3) {
			end(id, false)
		}
		p.Log.Log.ExpireProducers(math.MaxInt64)
		p.settings = defaultCompaction()
		p.write("a b c")
		for range 4 {
			p.cleanAgain()
		}
		p.wantTexts("x=1", "x=1")
		_, stable := p.Log.Log.Bounds(p.Log.Log.End().Offset)
		same(t, "the last stable offset", stable, p.Log.Log.End().Offset)
	})
}
