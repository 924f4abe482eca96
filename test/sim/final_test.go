package sim

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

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

// finalLogs waits until a cluster without faults or writers has come to rest:
// the replicas of each partition are equal byte for byte, each has served all
// of it, and no other broker keeps a copy.
func (c *cluster) finalLogs() logs {
	deadline := time.Now().Add(patience)
	for unrest := c.unrest(); unrest != nil; unrest = c.unrest() {
		if time.Now().After(deadline) {
			c.failf(makesProgress, "after %v of quiet, %v", patience, unrest)
		}
		c.sleep(describeInterval * describesPerAudit)
	}
	final, ends := logs{}, map[kafka.TopicPartition]int64{}
	for tp, s := range c.node(1).sight().states {
		stored, _ := c.node(s.leader).storedLog(tp)
		batches, err := batch.Parse(stored)
		c.must(err)
		final[tp], ends[tp] = batches, c.node(s.leader).logEnd(tp)
	}
	c.ledger.checkEnds(ends)
	return final
}

func (c *cluster) unrest() error {
	for _, m := range c.machines {
		if !m.seesWhole() {
			return fmt.Errorf("%v is not ready, or finds a replica out of sync", m)
		}
	}
	states := c.node(1).sight().states
	for _, m := range c.brokerNodes() {
		if own := m.sight().states; len(own) != len(states) {
			return fmt.Errorf("%v knows %d partitions, and node1 %d", m, len(own), len(states))
		}
	}
	for tp, s := range states {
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
