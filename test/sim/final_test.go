package sim

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

const allTopics = ""

// logs is what the partitions hold when all is over. A compacted one is given as
// it would be without compaction, once each replica has been checked against that.
type logs map[kafka.TopicPartition][]batch.Batch

// each visits the records of a partition.
func (l logs) each(tp kafka.TopicPartition, visit func(offset int64, r batch.Record)) {
	eachRecord(l[tp], visit)
}

func eachRecord(batches []batch.Batch, visit func(offset int64, r batch.Record)) {
	for _, b := range batches {
		for _, r := range b.Records {
			visit(b.BaseOffset+int64(r.OffsetDelta), r)
		}
	}
}

// finalLogs is for a cluster without faults or writers.
func (c *cluster) finalLogs() logs {
	final, ends := logs{}, map[kafka.TopicPartition]int64{}
	for tp, s := range c.awaitRest(allTopics) {
		final[tp], ends[tp] = c.node(s.leader).storedBatches(tp), c.node(s.leader).logEnd(tp)
		if c.ledger.cleanupOf(tp) == compacts {
			final[tp] = c.uncompacted(tp, s.leader)
			for _, m := range c.nodesOf(s.replicas) {
				m.checkCompacted(tp, final[tp])
			}
		}
	}
	c.ledger.checkEnds(ends)
	return final
}

// awaitRest waits until the replicas of each partition of a topic agree,
// each has served all of it, and no other broker keeps a copy.
func (c *cluster) awaitRest(topic string) map[kafka.TopicPartition]state {
	for deadline := time.Now().Add(patience); ; c.sleep(describeInterval) {
		states := c.node(1).sight().states
		unrest := c.unrest(topic, states)
		if unrest == nil {
			return states
		}
		if time.Now().After(deadline) {
			c.failf(makesProgress, "after %v of quiet, %v", patience, unrest)
		}
	}
}

func (c *cluster) unrest(topic string, states map[kafka.TopicPartition]state) error {
	for _, m := range c.brokerNodes() {
		if own := m.sight().states; own == nil || len(own) != len(states) {
			return fmt.Errorf("%v knows %d partitions, and node1 %d", m, len(own), len(states))
		}
	}
	for tp, s := range states {
		if topic != allTopics && topic != tp.Topic {
			continue
		}
		if !s.whole() {
			return fmt.Errorf("%v has %v", tp, s)
		}
		leaders, _ := c.node(s.leader).storedLog(tp)
		end := c.node(s.leader).logEnd(tp)
		for _, m := range c.brokerNodes() {
			sight := m.sight()
			switch own, exists := m.storedLog(tp); {
			case !s.equal(sight.states[tp]):
				return fmt.Errorf("%v says of %v: %v; and node1: %v", m, tp, sight.states[tp], s)
			case exists != slices.Contains(s.replicas, m.id):
				return fmt.Errorf("%v has replicas %v, yet that %v has a copy is %t", tp, s.replicas, m, exists)
			case exists && (m.logEnd(tp) != end || !agree(c.ledger.cleanupOf(tp), own, leaders)):
				return fmt.Errorf("%v's %d bytes of %v differ from the leader's %d", m, len(own), tp, len(leaders))
			case exists && sight.audited[tp] != end:
				return fmt.Errorf("%v serves %v up to %d, and the log ends at %d", m, tp, sight.audited[tp], end)
			}
		}
	}
	return nil
}

// agree compares two logs with the same end. Replicas clean up each at its own pace.
func agree(kind cleanup, a, b []byte) bool {
	switch kind {
	case compacts:
		return true // checkCompacted holds each to the log as it was written
	case deletes:
		return bytes.HasSuffix(a, b) || bytes.HasSuffix(b, a)
	default:
		return bytes.Equal(a, b)
	}
}
