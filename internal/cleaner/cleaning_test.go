package cleaner

import (
	"bytes"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func newTable(t *testing.T) *compacted { return newCompacted(t, "table", record.NewCodecs()) }

// cleanAgain gives the cleaner something to do, and has it done.
func (p *compacted) cleanAgain() {
	p.t.Helper()
	p.writeSegment("x=1")
	p.clean()
}

func TestCleaningLeavesWholeBatchesAsTheyWere(t *testing.T) {
	p := newTable(t)
	p.writeSegment("a=1 b=1", "c=1 d=", "a=2")
	before := p.batches()
	p.cleanAgain()
	p.wantTexts("b=1", "c=1 d=", "a=2", "x=1")
	if after := p.batches(); !bytes.Equal(after[1], before[1]) || !bytes.Equal(after[2], before[2]) {
		t.Error("a batch that lost no record was changed")
	}
}

func TestCleaningWritesNothingWhereNothingGoes(t *testing.T) {
	p := newTable(t)
	p.Policy.SegmentBytes = 1
	p.writeSegment("a=1 b=1")
	p.writeSegment("c=1")
	p.writeSegment("a=2")
	p.restart()
	defer atEachChange(p.disk, func(op vfs.Op) error {
		if op == vfs.OpWrite {
			t.Error("the cleaning wrote")
		}
		return nil
	})()
	p.clean()
	same(t, "cleaned to", p.Log.Log.CleanedTo(), 3)
}

func TestSmallSegmentsAreMerged(t *testing.T) {
	p := newTable(t)
	for _, text := range []string{"a=1", "b=1", "c=1", "d=1", "e=1", "f=1"} {
		p.writeSegment(text)
	}
	p.Policy.SegmentBytes = 2 * len(p.batches()[0])
	p.clean()
	same(t, "the segments", p.Log.Log.SegmentOffsets(), []int64{0, 2, 4, 5})
	p.check()
}

func TestAFullMapCleansAsFarAsItGot(t *testing.T) {
	p := newTable(t)
	p.settings.DedupeBufferBytes, p.settings.Threads = 2*3*slotBytes, 2 // two keys for each thread
	p.writeSegment("a=1 a=2 b=1", "b a=3 c=1 a=4")
	p.cleanAgain()
	same(t, "cleaned to", p.Log.Log.CleanedTo(), 5)
	p.wantTexts("b a=3 c=1 a=4", "x=1")
	if _, has := p.batches()[0].DeleteHorizon(); has {
		t.Error("the clock started for a batch that is not wholly cleaned")
	}
	p.clean()
	p.wantTexts("b c=1 a=4", "x=1")
}

func TestAProducersLastBatchStaysAsAHeaderWhileItIsTheLast(t *testing.T) {
	p := newTable(t)
	produce := func(sequence int32, text string) {
		builder := batchOfTexts(text)
		builder.SetProducer(7, 0, sequence)
		p.append(builder.Batch())
	}
	produce(0, "a=1")
	produce(1, "a=2")
	p.write("a=3")
	p.cleanAgain()
	p.wantTexts("", "a=3", "x=1")
	produce(2, "b=1")
	p.cleanAgain()
	p.wantTexts("a=3", "x=1", "b=1", "x=1")
}

func TestRecordsWithoutKeysGoButTheRangeKeepsItsEnd(t *testing.T) {
	p := newTable(t)
	for range 2 {
		var builder record.Builder
		builder.Add(1, nil, []byte("from before the topic was compacted"))
		p.append(builder.Batch())
	}
	p.cleanAgain()
	p.wantTexts("", "x=1")
	same(t, "the bare header's offset", p.batches()[0].BaseOffset(), 1)
}

func TestATombstoneWaitsForItsHorizonAndForEveryReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newTable(t)
		p.Policy.DeleteRetentionMs = time.Minute.Milliseconds()
		p.writeSegment("a=1 b=1", "a b")
		time.Sleep(time.Hour)
		p.cleanAgain()
		time.Sleep(time.Minute - time.Millisecond)
		p.cleanAgain()
		p.wantTexts("a b", "x=1", "x=1")

		time.Sleep(time.Millisecond)
		p.CleanedByAll = 3
		p.cleanAgain()
		p.wantTexts("b", "x=1", "x=1")
		p.CleanedByAll = 4
		p.cleanAgain()
		p.wantTexts("x=1", "x=1")
	})
}

func TestATruncationVoidsTheCleaningThatItOvertakes(t *testing.T) {
	p := newTable(t)
	p.writeSegment("a=1")
	p.writeSegment("a=2")
	p.writeSegment("x=1")
	c := newCleaning(p.backlog(), p.settings, p.codecs, &throttle{}, newMetrics(nil))
	succeed(t, c.mapKeys(t.Context()))
	succeed(t, p.Log.Log.TruncateTo(1))
	p.history = p.history[:1]
	p.writeSegment("b=1")
	p.writeSegment("x=2")
	if err := c.cleanGroups(t.Context()); !errors.Is(err, commitlog.ErrOvertaken) {
		t.Errorf("got %v, want the cleaning overtaken", err)
	}
	p.wantTexts("a=1", "b=1", "x=2")
	same(t, "cleaned to", p.Log.Log.CleanedTo(), 0)
}

func TestWhenALogIsDue(t *testing.T) {
	const never = math.MaxInt64
	for name, test := range map[string]struct {
		ratio                         float64
		minLag, maxLag, highWatermark int64
		wantDue                       bool
		wantUntil                     int64
	}{
		"more dirty than the ratio":    {0.49, 0, never, never, true, 4},
		"as dirty as the ratio":        {0.5, 0, never, never, false, 4},
		"a young segment waits":        {0.3, 1001, never, never, true, 3},
		"and does not count as dirty":  {0.4, 1001, never, never, false, 3},
		"all are young":                {0, 2001, never, never, false, 2},
		"a dirty record is too old":    {1, 0, 1999, never, true, 4},
		"only clean records are":       {1, 0, 2000, never, false, 4},
		"the high watermark is behind": {0, 0, never, 3, true, 3},
		"nothing dirty is committed":   {0, 0, 1, 2, false, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				// Two clean segments, two dirty ones of 2 s and 1 s, and the active one.
				p := newTable(t)
				p.Policy.SegmentBytes = 1
				for i, text := range []string{"a=1", "b=1", "c=1", "d=1", "e=1"} {
					time.Sleep(time.Second)
					if p.writeSegment(text); i == 2 {
						p.clean()
					}
				}
				p.Policy.MinDirtyRatio, p.Policy.MinCompactionLagMs, p.Policy.MaxCompactionLagMs = test.ratio, test.minLag, test.maxLag
				p.HighWatermark = test.highWatermark
				b := p.backlog()
				same(t, "due", b.isDue(), test.wantDue)
				same(t, "the end of what may be cleaned", b.until, test.wantUntil)
			})
		})
	}
}
