package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// table is a compacted topic. Its records' times start half a day ago, and a leap in them rolls the segment.
type table struct {
	*client
	topic  topic
	timeMs int64
}

// createTable gives a topic that is compacted as soon as anything is dirty, unless configs say otherwise.
func (c *client) createTable(configs ...string) *table {
	c.t.Helper()
	if !slices.ContainsFunc(configs, func(config string) bool { return strings.HasPrefix(config, "min.cleanable") }) {
		configs = append(configs, "min.cleanable.dirty.ratio=0")
	}
	return &table{c, c.createTopic(1, append(configs, "cleanup.policy=compact", "segment.ms=600000")...), recently() - 12*hourMs}
}

// records makes a batch from text such as "a=1 b= c", where b's value is empty and c's is null.
func (tb *table) records(text string) batch.Batch {
	var records []batch.Record
	for field := range strings.FieldsSeq(text) {
		tb.timeMs += 10
		key, value, hasValue := strings.Cut(field, "=")
		record := batch.Record{Timestamp: tb.timeMs, Key: []byte(key)}
		if hasValue {
			record.Value = []byte(value)
		}
		records = append(records, record)
	}
	return batch.New(records...)
}

// write sends a batch for each text.
func (tb *table) write(texts ...string) {
	tb.t.Helper()
	for _, text := range texts {
		tb.produce(tb.topic, 0, tb.records(text))
	}
}

// roll is write, into a new segment.
func (tb *table) roll(texts ...string) {
	tb.t.Helper()
	tb.timeMs += hourMs
	tb.write(texts...)
}

// textsOf spells batches as write takes them. A bare header is "".
func textsOf(batches []batch.Batch) (texts []string) {
	for _, b := range batches {
		var fields []string
		for _, record := range b.Records {
			if fields = append(fields, string(record.Key)); record.Value != nil {
				fields[len(fields)-1] += "=" + string(record.Value)
			}
		}
		texts = append(texts, strings.Join(fields, " "))
	}
	return texts
}

// await returns the log once it holds these batches.
func (tb *table) await(texts ...string) (batches []batch.Batch) {
	tb.t.Helper()
	eventually(tb.t, fmt.Sprintf("the log to be %q", texts), func() error {
		if batches = tb.readLog(tb.topic, 0); !slices.Equal(textsOf(batches), texts) {
			return fmt.Errorf("it is %q", textsOf(batches))
		}
		return nil
	})
	return batches
}

// wantLeftAs checks the log after the cleaner has had its chance, which cleanings of another topic show.
func (tb *table) wantLeftAs(texts ...string) {
	tb.t.Helper()
	witness := tb.createTable()
	witness.write("a=1")
	for range 2 {
		witness.write("a=1")
		witness.roll("a=1")
		witness.await("a=1", "a=1")
	}
	wantEqual(tb.t, "the log", textsOf(tb.readLog(tb.topic, 0)), texts)
}

func TestCompaction(t *testing.T) {
	t.Parallel()
	node := startNode(t, map[string]string{"log.cleaner.backoff.ms": "20"})
	for name, check := range map[string]func(*client){
		"only replaced records go":        checkOnlyReplacedRecordsGo,
		"thinned batches":                 checkThinnedBatches,
		"emptied batches":                 checkEmptiedBatches,
		"gaps":                            checkReadsInGaps,
		"the active segment":              checkActiveSegmentIsNotCompacted,
		"min.cleanable.dirty.ratio":       checkDirtyRatio,
		"min.compaction.lag.ms":           checkMinCompactionLag,
		"max.compaction.lag.ms":           checkMaxCompactionLag,
		"a tombstone's clock starts late": checkDeleteHorizon,
		"an expired tombstone goes":       checkTombstonesExpire,
	} {
		t.Run(name, func(t *testing.T) { check(connectTo(t, node.Addr)) })
	}

	t.Run("across a restart", func(t *testing.T) {
		tb := connectTo(t, node.Addr).createTable()
		tb.produce(tb.topic, 0, tb.records("a=1 a=2").From(1, 0, 0))
		tb.write("a=3 b=1")
		tb.roll("c=1")
		tb.await("", "a=3 b=1", "c=1")
		for _, step := range []func() error{node.Stop, node.Restart} {
			if err := step(); err != nil {
				t.Fatal(err)
			}
		}
		tb.client = connectTo(t, node.Addr)
		tb.awaitTopic(tb.topic.name, 1)
		tb.wantWritten("a gap in the sequence", tb.topic, tb.records("b=2").From(1, 0, 3), refusedWith(outOfOrderSequenceNumber))
		tb.wantWritten("the next in the sequence", tb.topic, tb.records("b=2").From(1, 0, 2), written{Offset: 5})
		tb.roll("d=1")
		tb.await("a=3", "c=1", "b=2", "d=1")
	})
}

func checkOnlyReplacedRecordsGo(c *client) {
	tb := c.createTable()
	last := tb.records("a=2 b= c=1")
	last.Records[0].Headers = []batch.Header{{Key: "h", Value: []byte("v")}, {Key: "null"}}
	tb.write("a=1 b=1")
	tb.produce(tb.topic, 0, last)
	before := tb.readLog(tb.topic, 0)
	tb.roll("c=2")
	wantEqual(c.t, "the batch that stays", tb.await("a=2 b= c=1", "c=2")[0], before[1])
	wantEqual(c.t, "the log start", c.listOffset(listOffsetsVersion, tb.topic, 0, earliestTimestamp).Offset, 0)

	tb.roll("d=1")
	wantEqual(c.t, "what stays of it later", tb.await("a=2 b=", "c=2", "d=1")[0].Records, before[1].Records[:2])
}

func checkThinnedBatches(c *client) {
	for _, codec := range batch.Codecs() {
		tb := c.createTable()
		tb.produce(tb.topic, 0, tb.records("a=1 b=1 a=2 c=1 d=1").Compressed(codec).From(1, 3, 0))
		tb.write("b=2 d=2")
		want := tb.readLog(tb.topic, 0)[0]
		want.Records, want.Count = want.Records[2:4], 2
		want.BaseTimestamp, want.MaxTimestamp = want.Records[0].Timestamp, want.Records[1].Timestamp
		tb.roll("x=1")
		wantEqual(c.t, "the batch in "+codec.String(), tb.await("a=2 c=1", "b=2 d=2", "x=1")[0], want)
	}
}

func checkEmptiedBatches(c *client) {
	tb := c.createTable()
	tb.write("a=1")
	tb.produce(tb.topic, 0, tb.records("a=2").From(1, 0, 0), tb.records("a=3 a=4").Compressed(batch.Gzip).From(1, 0, 1))
	tb.write("a=5")
	want := tb.readLog(tb.topic, 0)[2]
	want.Records, want.Count, want.Codec, want.BaseTimestamp = nil, 0, 0, -1
	tb.roll("x=1")
	wantEqual(c.t, "the producer's last batch", tb.await("", "a=5", "x=1")[0], want)

	tb.produce(tb.topic, 0, tb.records("b=1").From(1, 0, 3))
	tb.roll("y=1")
	tb.await("a=5", "x=1", "b=1", "y=1")
}

func checkReadsInGaps(c *client) {
	// Each large value starts a segment. One cleaning thins the first and empties the third.
	tb := c.createTable("segment.bytes=1048576", "min.cleanable.dirty.ratio=1")
	large := "=" + strings.Repeat("v", 600_000)
	tb.write("a"+large, "c=1", "b"+large, "c=2", "c"+large, "c"+large)
	before := tb.readLog(tb.topic, 0)
	tb.roll("x=1")
	c.edit(topicResource(tb.topic.name), "min.cleanable.dirty.ratio=0")
	tb.await("a"+large, "b"+large, "c"+large, "x=1")
	for offset, next := range map[int64]int64{1: 2, 3: 5, 4: 5} {
		fetched := parseBatches(c.t, c.fetchOne(fetchVersion, fetchRequest(upTo(1, from(tb.topic, 0, offset)))).RecordBatches)
		wantEqual(c.t, fmt.Sprint("a fetch at ", offset), only(c.t, fetched).BaseOffset, next)
	}
	c.wantListed(tb.topic, before[1].MaxTimestamp, listed{Offset: 2, Timestamp: before[2].MaxTimestamp})
	c.wantListed(tb.topic, before[3].MaxTimestamp, differs(c.t, difference[listed]{
		kafka: noOffset(none), tidemark: listed{Offset: 5, Timestamp: before[5].MaxTimestamp},
		because: "A search by time goes on past a segment that compaction has emptied. Kafka's misses the records after it.",
	}))
}

func checkActiveSegmentIsNotCompacted(c *client) {
	tb := c.createTable()
	tb.write("a=1", "a=2")
	tb.roll("a=3", "a=4")
	tb.await("a=2", "a=3", "a=4")
	tb.wantLeftAs("a=2", "a=3", "a=4")
}

func checkDirtyRatio(c *client) {
	tb := c.createTable("min.cleanable.dirty.ratio=0.5")
	tb.write("a=1", "a=2", "b=1", "c=1")
	tb.roll("a=3")
	tb.await("a=2", "b=1", "c=1", "a=3")
	tb.roll("b=2", "c=2", "d=1")
	tb.wantLeftAs("a=2", "b=1", "c=1", "a=3", "b=2", "c=2", "d=1")
	tb.roll("x=1")
	tb.await("a=3", "b=2", "c=2", "d=1", "x=1")
}

func checkMinCompactionLag(c *client) {
	tb := c.createTable(fmt.Sprint("min.compaction.lag.ms=", 2*hourMs))
	tb.write("a=1", "a=2")
	tb.timeMs = recently() - 2*hourMs
	tb.roll("a=3", "a=4")
	tb.roll("x=1")
	tb.await("a=2", "a=3", "a=4", "x=1")
	tb.wantLeftAs("a=2", "a=3", "a=4", "x=1")
}

func checkMaxCompactionLag(c *client) {
	tb := c.createTable("max.compaction.lag.ms=1000", "min.cleanable.dirty.ratio=1")
	tb.write("a=1", "a=2")
	tb.timeMs += 2000 // far less than segment.ms
	tb.write("x=1")
	tb.await("a=2", "x=1")
}

func checkDeleteHorizon(c *client) {
	tb := c.createTable(fmt.Sprint("delete.retention.ms=", hourMs))
	tb.write("a=1", "b=1 a")
	want := tb.readLog(tb.topic, 0)[1]
	earliest := time.Now().UnixMilli() + hourMs
	tb.roll("b=2")
	got := tb.await("b=1 a", "b=2")[0]
	if latest := time.Now().UnixMilli() + hourMs; got.BaseTimestamp < earliest || got.BaseTimestamp > latest {
		c.t.Errorf("the delete horizon is %d, want it from %d to %d", got.BaseTimestamp, earliest, latest)
	}
	want.Flags, want.BaseTimestamp = batch.DeleteHorizon, got.BaseTimestamp
	wantEqual(c.t, "the tombstone's batch", got, want)

	want.Records, want.Count = want.Records[1:], 1
	tb.roll("x=1")
	wantEqual(c.t, "the same after another cleaning", tb.await("a", "b=2", "x=1")[0], want)
	c.wantListed(tb.topic, want.MaxTimestamp, listed{Offset: 2, Timestamp: want.MaxTimestamp})
}

func checkTombstonesExpire(c *client) {
	tb := c.createTable("delete.retention.ms=0")
	tb.write("a=1 b=1", "a b=")
	tb.roll("x=1")
	tb.await("a b=", "x=1")
	tb.wantLeftAs("a b=", "x=1")
	tb.roll("y=1")
	tb.await("b=", "x=1", "y=1")
}
