package conformance

import (
	"fmt"
	"testing"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

func (c *client) startOffset(log topic) int64 {
	c.t.Helper()
	earliest := c.listOffset(listOffsetsVersion, log, 0, earliestTimestamp)
	wantCode(c.t, "list the earliest offset", int16(earliest.Code), none)
	return earliest.Offset
}

func (c *client) awaitStart(log topic, want int64) {
	c.t.Helper()
	eventually(c.t, "the log start", func() error {
		if got := c.listOffset(listOffsetsVersion, log, 0, earliestTimestamp); got.Code != none || got.Offset != want {
			return fmt.Errorf("got %+v, want offset %d", got, want)
		}
		return nil
	})
}

// awaitRetentionRound returns once every log has been checked: it waits for
// deletions in three rounds, of which the middle one began and ended meanwhile.
func (c *client) awaitRetentionRound() {
	c.t.Helper()
	witness := c.createTopic(1, "retention.ms=1000")
	for end := range int64(3) {
		c.produce(witness, 0, batchAt(recently()))
		c.awaitStart(witness, end+1)
	}
}

// segmentAt is a batch so large that a segment of 1 MiB holds only one.
func segmentAt(timestamps ...int64) batch.Batch {
	b := batchAt(timestamps...)
	b.Records[0].Value = make([]byte, 600_000)
	for i := range b.Records {
		b.Records[i].Key = fmt.Append(nil, "key", i)
	}
	return b
}

func TestRetentionOnANodeOfItsOwn(t *testing.T) {
	t.Parallel()
	node := startNode(t, map[string]string{
		"log.retention.check.interval.ms": "50",
		"log.initial.task.delay.ms":       "0",
		// Kafka leaves the retention of compacted topics to its compaction thread.
		"log.cleaner.backoff.ms": "100",
	})
	c := connectTo(t, node.Addr)
	young := recently()
	old := young - 2*hourMs
	const hour = "retention.ms=3600000"
	size := len(segmentAt(young).Bytes())

	cases := []struct {
		name     string
		settings []string
		segments [][]int64
		start    int64
		log      topic
	}{
		{name: "old segments go from the front only", settings: []string{hour}, segments: [][]int64{{old}, {old}, {young}, {old}, {young}}, start: 2},
		{name: "one young record keeps its segment", settings: []string{hour}, segments: [][]int64{{old}, {old, young, old}, {old}}, start: 1},
		{name: "an expired active segment goes", settings: []string{hour}, segments: [][]int64{{old}, {old, old}}, start: 3},
		{name: "without timestamps the file's time counts", settings: []string{hour}, segments: [][]int64{{-1}, {-1}}},
		{name: "no limit", settings: []string{"retention.ms=-1"}, segments: [][]int64{{1}, {1}}},
		{name: "only compacted", settings: []string{hour, "cleanup.policy=compact"}, segments: [][]int64{{old}, {old}}},
		{name: "compacted and deleted", settings: []string{hour, "cleanup.policy=compact,delete"}, segments: [][]int64{{old}, {young}}, start: 1},
		{name: "the rest reach the size exactly", settings: []string{fmt.Sprint("retention.bytes=", 2*size)}, segments: [][]int64{{young}, {young}, {young}, {young}}, start: 2},
		{name: "the rest would be a byte short", settings: []string{fmt.Sprint("retention.bytes=", 2*size+1)}, segments: [][]int64{{young}, {young}, {young}, {young}}, start: 1},
		{name: "a size of zero", settings: []string{"retention.bytes=0"}, segments: [][]int64{{young}, {young}}, start: 2},
	}
	for i := range cases {
		test := &cases[i]
		test.log = c.createTopic(1, append(test.settings, "segment.bytes=1048576")...)
		for _, timestamps := range test.segments {
			c.produce(test.log, 0, segmentAt(timestamps...))
		}
	}
	trimmed := c.createTopic(1, "retention.ms=-1", "segment.bytes=1048576")
	c.produce(trimmed, 0, segmentAt(young), segmentAt(young, young, young))
	wantEqual(t, "deletion", c.deleteRecords(deleteRecordsVersion, trimmed, 0, 2), lowWatermark{Offset: 2})
	for _, test := range cases {
		c.awaitStart(test.log, test.start)
	}
	c.awaitRetentionRound()

	check := func(t *testing.T) {
		c := connectTo(t, node.Addr)
		for _, test := range cases {
			c.awaitTopic(test.log.name, 1)
			wantEqual(t, test.name, c.startOffset(test.log), test.start)
		}
		c.awaitTopic(trimmed.name, 1)
		wantEqual(t, "a start inside a batch", c.startOffset(trimmed), 2)
		wantEqual(t, "bytes left", c.logSizes(1, nil)[trimmed.name][0], int64(len(segmentAt(young, young, young).Bytes())))
	}
	t.Run("at first", check)
	if err := node.Stop(); err != nil {
		t.Fatal(err)
	}
	if err := node.Restart(); err != nil {
		t.Fatal(err)
	}
	t.Run("after a restart", check)

	c, emptied := connectTo(t, node.Addr), cases[2].log
	wantEqual(t, "the end of an emptied log", c.endOffset(emptied, 0), 3)
	wantEqual(t, "its next offset", c.produce(emptied, 0, batchOf("next")), 3)
}
