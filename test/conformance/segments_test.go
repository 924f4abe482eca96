package conformance

import (
	"fmt"
	"testing"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// segmentStarts gives the first offset of each segment of partition 0. A
// response never spans two segments, so they are where unlimited fetches begin.
func (c *client) segmentStarts(log topic) (starts []int64) {
	c.t.Helper()
	for offset, end := int64(0), c.endOffset(log, 0); offset < end; {
		starts = append(starts, offset)
		batches := parseBatches(c.t, c.fetchOne(fetchVersion, fetchRequest(from(log, 0, offset))).RecordBatches)
		if len(batches) == 0 {
			c.t.Fatalf("got no batch at offset %d, below the end %d", offset, end)
		}
		last := batches[len(batches)-1]
		offset = last.BaseOffset + int64(last.Count)
	}
	return starts
}

func TestSegmentsRollBySize(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1, "segment.bytes=1048576")
	// The first two fill a segment exactly, and the next two are a byte too many.
	var stored [][]byte
	for _, size := range []int{1<<20 - 1000, 1000, 1<<20 - 1000, 1001, 100_000} {
		b := batchOfSize(t, size)
		stored = append(stored, storedAt(c.produce(log, 0, b), b.Bytes()))
	}
	wantEqual(t, "segments", c.segmentStarts(log), []int64{0, 2, 3})
	for offset, want := range stored {
		p := c.fetchOne(fetchVersion, fetchRequest(upTo(1, from(log, 0, int64(offset)))))
		wantSameBytes(t, fmt.Sprint("offset ", offset), p.RecordBatches, want)
	}
}

// timeRolledLog has segments at offsets 0, 4 and 8. Its greatest time is in the middle of a batch.
func (c *client) timeRolledLog() (log topic, timestamps []int64) {
	c.t.Helper()
	log = c.createTopic(1, "segment.ms=600000")
	start := recently() - 2*hourMs
	for i, after := range [][2]int64{{0, 0}, {5, 600_000}, {600_001, 7}, {3, 9}, {8, 1_300_000}, {1_300_000, 1_299_000}} {
		times := []int64{start + after[0], start + after[1]}
		c.produce(log, 0, batchAt(times...).Compressed(batch.Codecs()[i%5]).From(1, 0, int32(2*i)))
		timestamps = append(timestamps, times...)
	}
	return log, timestamps
}

func TestSegmentsRollByTheRecordsTimes(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, timestamps := c.timeRolledLog()
	wantEqual(t, "segments", c.segmentStarts(log), []int64{0, 4, 8})
	c.wantLookupsToMatch(log, timestamps)
	c.wantWritten("a retry from the first segment", log, sequenced(0, 2, 2), written{Offset: 2})
}

func TestSegmentsHoldTheGreatestTimeAnywhere(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, now := c.createTopic(1, "segment.bytes=1048576"), recently()
	var all []int64
	for _, times := range [][]int64{{now, now + 1}, {now + 2, now + 9, now + 3}, {now + 9}, {now + 4}} {
		b := batchAt(times...)
		b.Records[0].Value = make([]byte, 600_000)
		c.produce(log, 0, b)
		all = append(all, times...)
	}
	wantEqual(t, "segments", c.segmentStarts(log), []int64{0, 2, 5, 6})
	c.wantLookupsToMatch(log, all)
}

func TestSegmentsRollUnderAWaitingFetch(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, consumer, now := c.createTopic(1, "segment.ms=600000"), c.another(), recently()
	c.produce(log, 0, batchAt(now-hourMs))
	poll := send(consumer, fetchVersion, longPoll(1, from(log, 0, 1)))
	consumer.wantSilence()
	c.produce(log, 0, batchAt(now))
	wantServed(t, "partitions", poll.await(), map[int32]served{0: servedUpTo(2, 1)})
	wantEqual(t, "segments", c.segmentStarts(log), []int64{0, 1})
}
