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

// logs is what the partitions hold when all is over.
type logs map[kafka.TopicPartition][]batch.Batch

// each visits the records of a partition.
func (l logs) each(tp kafka.TopicPartition, visit func(offset int64, r batch.Record)) {
	for _, b := range l[tp] {
		for _, r := range b.Records {
			visit(b.BaseOffset+int64(r.OffsetDelta), r)
		}
	}
}

// finalLogs is for a cluster without faults or writers.
func (c *cluster) finalLogs() logs {
	final, ends := logs{}, map[kafka.TopicPartition]int64{}
	for tp, s := range c.awaitRest(allTopics) {
		stored, _ := c.node(s.leader).storedLog(tp)
		batches, err := batch.Parse(stored)
		c.must(err)
		final[tp], ends[tp] = batches, c.node(s.leader).logEnd(tp)
	}
	c.ledger.checkEnds(ends)
	return final
}

// awaitRest waits until the replicas of each partition of a topic are equal byte
// for byte, each has served all of it, and no other broker keeps a copy.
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
			case exists && !bytes.Equal(own, leaders):
				return fmt.Errorf("%v's %d bytes of %v differ from the leader's %d", m, len(own), tp, len(leaders))
			case exists && sight.audited[tp] != end:
				return fmt.Errorf("%v serves %v up to %d, and the log ends at %d", m, tp, sight.audited[tp], end)
			}
		}
	}
	return nil
}
