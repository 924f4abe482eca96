package commitlog

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/record"
)

// Segment size, index interval and restarts never change what a fetch or a
// time lookup returns, but for where one answer ends and the next begins.
func TestLayoutAndRestartsChangeNoAnswer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plain, varied := newRig(t, defaultSettings()), newRig(t, defaultSettings())
		for range rapid.IntRange(1, 25).Draw(t, "batches") {
			varied.settings.SegmentBytes = rapid.IntRange(100, 1500).Draw(t, "segment.bytes")
			varied.settings.IndexIntervalBytes = rapid.IntRange(0, 500).Draw(t, "index.interval.bytes")
			varied.Configure(varied.settings)
			b := drawNextBatch(t, plain.End().Offset)
			plain.replicate(b)
			varied.replicate(b)
			switch rapid.IntRange(0, 9).Draw(t, "restart") {
			case 9:
				varied.restart(func() {})
			case 8:
				varied.kill(func() {})
			}
		}
		start, maxBytes := rapid.Int64Range(0, plain.End().Offset).Draw(t, "start"), rapid.IntRange(1, 1000).Draw(t, "max bytes")
		plain.AdvanceStart(start)
		check(t, varied.DeleteBelow(start))

		for offset := start; offset <= plain.End().Offset; offset++ {
			equal(t, fmt.Sprint("what a consumer gets from offset ", offset), varied.consume(offset, maxBytes), plain.consume(offset, maxBytes))
		}
		for timestamp := range int64(latestDrawnTime + 2) {
			equal(t, fmt.Sprint("the record at time ", timestamp), fmt.Sprint(varied.FindTimestamp(timestamp)), fmt.Sprint(plain.FindTimestamp(timestamp)))
		}
		equal(t, "the latest record", fmt.Sprint(varied.FindMaxTimestamp()), fmt.Sprint(plain.FindMaxTimestamp()))
	})
}

const latestDrawnTime = 30

// drawNextBatch gives times in any order, and now and then what cleaning leaves.
func drawNextBatch(t *rapid.T, end int64) record.Batch {
	timestamps := rapid.SliceOfN(rapid.Int64Range(-1, latestDrawnTime), 1, 3).Draw(t, "timestamps")
	b := modelBatch{Batch: batchOf(rapid.IntRange(0, 100).Draw(t, "value bytes"), timestamps...), timestamps: timestamps}
	b.SetLeaderEpoch(int32(end / 10))
	if b.SetBaseOffset(end); rapid.IntRange(0, 3).Draw(t, "cleaned") == 3 {
		b.SetBaseOffset(end + rapid.Int64Range(0, 3).Draw(t, "gap"))
		b = drawThinned(t, b)
	}
	return b.Batch
}

// consume fetches as a client does, each time at the offset after the last batch that it got.
func (r *rig) consume(offset int64, maxBytes int) string {
	var all []byte
	for offset < r.End().Offset {
		data, _ := r.read(r.locate(offset), maxBytes, true)
		if len(data) == 0 {
			r.t.Fatalf("the answer at offset %d is empty", offset)
		}
		for all = slices.Concat(all, data); len(data) > 0; data = data[len(firstBatch(data)):] {
			offset = firstBatch(data).NextOffset()
		}
	}
	return string(all)
}
