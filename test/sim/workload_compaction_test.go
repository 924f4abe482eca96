package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

const (
	accountsTopic = "accounts"
	// tickKey is for records that only make segments roll.
	tickKey = "tick"
)

// compaction opens, updates and deletes accounts in a compacted topic, whose
// settings it keeps changing. A deleted key is seldom used again, for that would hide its return.
type compaction struct {
	*scribe
	crew   *crew
	rng    *rand.Rand
	tail   *reader
	serial int
	open   []string
}

func (c *compaction) start(r *run) {
	c.crew, c.rng = r.newCrew(), random(r.seed, "compaction")
	r.ledger.allowCompaction(accountsTopic)
	tp := r.create(r.newTopic(accountsTopic, 1, "cleanup.policy", "compact", "segment.ms", "1000",
		"delete.retention.ms", oneOf(c.rng, "0", "300", "1000"), "min.cleanable.dirty.ratio", "0.1"))[0]
	codec := oneOf(c.rng, kgo.NoCompression(), kgo.NoCompression(), kgo.SnappyCompression())
	c.scribe, c.tail = newScribe(r, tp, kgo.ProducerBatchCompression(codec), kgo.ConsumeTopics(accountsTopic)), newReader(r, accountsTopic)
	c.crew.add(func(ctx context.Context) {
		for pause(ctx, between(c.rng, 0, 400*time.Millisecond)) {
			var records []*kgo.Record
			for range 1 + c.rng.IntN(6) {
				records = append(records, c.nextRecord())
			}
			c.write(ctx, records...)
			c.tail.take(pollNow(c.client))
		}
	})
	c.crew.add(func(ctx context.Context) {
		for rng := random(r.seed, "compaction settings"); pause(ctx, between(rng, time.Second, 8*time.Second)); {
			r.alter(ctx, c.client, accountsTopic, oneOf(rng,
				[]string{"segment.ms", oneOf(rng, "400", "1000", "2000")},
				[]string{"delete.retention.ms", oneOf(rng, "0", "300", "2000")},
				[]string{"min.cleanable.dirty.ratio", oneOf(rng, "0", "0.1", "0.5")},
				[]string{"min.compaction.lag.ms", oneOf(rng, "0", "1500")})...)
		}
	})
}

func (c *compaction) nextRecord() *kgo.Record {
	c.serial++
	value := fmt.Appendf(nil, "%d %*s", c.serial, c.rng.IntN(30), "")
	choice := c.rng.IntN(20)
	switch {
	case choice == 0:
		return &kgo.Record{Key: fmt.Append(nil, "dormant", c.serial), Value: oneOf(c.rng, value, []byte{})}
	case choice < 3:
		return &kgo.Record{Key: []byte("revolving"), Value: oneOf(c.rng, value, nil)}
	case choice < 8 && len(c.open) < 20 || len(c.open) == 0:
		c.open = append(c.open, fmt.Sprint("account", c.serial))
		return &kgo.Record{Key: []byte(c.open[len(c.open)-1]), Value: value}
	}
	index := c.rng.IntN(len(c.open))
	key := []byte(c.open[index])
	if choice < 12 {
		c.open = slices.Delete(c.open, index, index+1)
		return &kgo.Record{Key: key}
	}
	return &kgo.Record{Key: key, Value: value, Headers: []kgo.RecordHeader{{Key: "serial", Value: fmt.Append(nil, c.serial)}}}
}

// finish demands that every replica sheds all old values and tombstones.
func (c *compaction) finish() {
	c.crew.dismiss()
	c.mustWrite()
	c.mustAlterLast(c.client, accountsTopic, "segment.ms", "100", "delete.retention.ms", "0", "min.cleanable.dirty.ratio", "0", "min.compaction.lag.ms", "0")
	c.await("every replica of "+accountsTopic+" is fully compacted", func() bool {
		c.sleep(cleanupInterval)
		c.mustWrite(&kgo.Record{Key: []byte(tickKey), Value: []byte{}})
		return !slices.ContainsFunc(c.replicas(), func(m *machine) bool { return m.holdsWaste(c.partition) })
	})
	c.await("the consumer of "+accountsTopic+" has reached the end", func() bool {
		c.tail.take(pollNow(c.client))
		return c.tail.hasSeen(offsetOf{c.partition, c.end() - 1})
	})
}

// holdsWaste reports whether the replica has a tombstone, or a key twice.
func (m *machine) holdsWaste(tp kafka.TopicPartition) (found bool) {
	seen := map[string]bool{}
	eachRecord(m.storedBatches(tp), func(_ int64, r batch.Record) {
		found = found || r.Value == nil || seen[string(r.Key)]
		seen[string(r.Key)] = string(r.Key) != tickKey
	})
	return found
}

func (c *compaction) check(final logs) {
	c.checkHeld("the log", final[c.partition], 0)
	written := map[offsetOf]string{}
	final.each(c.partition, func(offset int64, r batch.Record) { written[offsetOf{c.partition, offset}] = contentOf(r.Key, r.Value) })
	if len(written) != c.sent {
		c.failf(onceAndInOrder, "%d records were sent to %v, and %d stored", c.sent, c.partition, len(written))
	}
	for at, content := range c.tail.seen {
		if written[at] != content {
			c.failf(readsAreFinal, "a consumer read %q at %v, where %q was written", content, at, written[at])
		}
	}
	latest := table{}
	for _, r := range c.receipts() {
		latest.apply(r.Offset, r.Key, r.Value)
	}
	for key, e := range latest {
		if at := (offsetOf{c.partition, e.offset}); !c.tail.hasSeen(at) {
			c.failf(readsAreFinal, "a consumer skipped %v, the latest of %q", at, key)
		}
	}
	c.checkTable("a new consumer", c.restore(c.partition, c.end()), latest)
}

// restore reads a partition from its start to end, with a new consumer.
func (c *cluster) restore(tp kafka.TopicPartition, end int64) table {
	consumer, restored, position := c.client("restorer", kgo.ConsumeTopics(tp.Topic)), table{}, int64(0)
	c.await(fmt.Sprintf("a new consumer has read %v up to %d", tp, end), func() bool {
		pollNow(consumer).EachRecord(func(r *kgo.Record) {
			restored.apply(r.Offset, r.Key, r.Value)
			position = r.Offset + 1
		})
		return position >= end
	})
	return restored
}
