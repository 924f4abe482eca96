package sim

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// ledger holds what any node has claimed, and fails the run when two claims
// contradict each other. It knows nothing of workloads.
type ledger struct {
	*history
	mayLoseRecords bool
	minISR         int

	mu      sync.Mutex
	leaders map[epochOf]int32
	batches map[batchOf]evidence
	// committed holds the batches that some replica has served to a consumer.
	committed map[offsetOf]evidence
	// states holds the latest news of each partition.
	states map[kafka.TopicPartition]state
	// copies holds the batch that each node last wrote in front of an offset.
	copies map[copyOf]batchOf
	// cleanups holds the topics that don't keep all their records.
	cleanups map[string]cleanup
	wear     map[kafka.TopicPartition]*wear
	// decisions holds the prepare records of transactions, oldest first.
	decisions map[verdict][]decision
}

type copyOf struct {
	offsetOf
	node int32
}

type epochOf struct {
	kafka.TopicPartition
	epoch int32
}

type offsetOf struct {
	kafka.TopicPartition
	offset int64
}

func (o offsetOf) String() string { return fmt.Sprintf("%v@%d", o.TopicPartition, o.offset) }

type batchOf struct {
	epochOf
	offset int64
}

// evidence is a batch, and the node on which it was first seen.
type evidence struct {
	batch record.Batch
	node  int32
	// follows is the batch that its leader had in front of it.
	follows batchOf
}

func (e evidence) String() string {
	b := e.batch
	return fmt.Sprintf("node%d's offsets %d-%d of epoch %d (producer %d, sequence %d)",
		e.node, b.BaseOffset(), b.LastOffset(), b.LeaderEpoch(), b.ProducerID(), b.BaseSequence())
}

func newLedger(h *history, s shape) *ledger {
	return &ledger{
		history: h, mayLoseRecords: s.mayLoseRecords, minISR: s.minISR, decisions: map[verdict][]decision{},
		leaders: map[epochOf]int32{}, batches: map[batchOf]evidence{}, committed: map[offsetOf]evidence{},
		states: map[kafka.TopicPartition]state{}, copies: map[copyOf]batchOf{},
		cleanups: map[string]cleanup{kafka.OffsetsTopic: compacts}, wear: map[kafka.TopicPartition]*wear{},
	}
}

// claimLead needs mu.
func (l *ledger) claimLead(at epochOf, node int32, how string) {
	if earlier, claimed := l.leaders[at]; claimed && earlier != node {
		l.failf(oneLeader, "node%d led %v in epoch %d, and node%d %s", earlier, at.TopicPartition, at.epoch, node, how)
	}
	l.leaders[at] = node
}

// written takes a batch on its way to a disk. The first node to write it acted as leader.
func (l *ledger) written(tp kafka.TopicPartition, node int32, batch record.Batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := placeOfBatch(tp, batch)
	earlier, copied := l.batches[at]
	l.decided(tp, node, batch, !copied)
	switch {
	case !copied:
		l.batches[at] = evidence{slices.Clone(batch), node, l.copies[copyOf{offsetOf{tp, at.offset}, node}]}
		l.claimLead(at.epochOf, node, "wrote a batch of its own in it")
		w := l.wearOf(tp)
		w.end = max(w.end, batch.NextOffset())
	case !l.isCopy(tp, batch, earlier.batch):
		l.failf(oneLeader, "%v has two batches in one place: %v and %v", tp, earlier, evidence{batch: batch, node: node})
	}
	l.copies[copyOf{offsetOf{tp, batch.NextOffset()}, node}] = at
}

func placeOfBatch(tp kafka.TopicPartition, batch record.Batch) batchOf {
	return batchOf{epochOf{tp, batch.LeaderEpoch()}, batch.BaseOffset()}
}

// isCopy needs mu.
func (l *ledger) isCopy(tp kafka.TopicPartition, batch, original record.Batch) bool {
	return bytes.Equal(batch, original) || l.cleanups[tp.Topic] == compacts && isThinned(batch, original)
}

// served takes a batch that a replica, leader or not, holds below its high watermark.
func (l *ledger) served(tp kafka.TopicPartition, node int32, batch record.Batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	original := l.batches[placeOfBatch(tp, batch)].batch
	if original == nil || !l.isCopy(tp, batch, original) {
		l.failf(readsAreFinal, "%v: no leader wrote %v", tp, evidence{batch: batch, node: node})
		return
	}
	at := offsetOf{tp, batch.BaseOffset()}
	switch earlier, known := l.committed[at]; {
	case !known:
		l.committed[at] = evidence{batch: original, node: node}
	case !bytes.Equal(earlier.batch, original) && !l.mayLoseRecords:
		l.failf(replicasAgree, "%v: first %v, then %v", tp, earlier, evidence{batch: batch, node: node})
	}
}

// checkEnds finds committed batches that the final logs stop short of.
func (l *ledger) checkEnds(ends map[kafka.TopicPartition]int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for at, e := range l.committed {
		if end, exists := ends[at.TopicPartition]; exists && at.offset >= end && !l.mayLoseRecords {
			l.failf(replicasAgree, "%v ends at %d, without the committed %v", at.TopicPartition, end, e)
		}
	}
}

// described takes a change in one node's picture of a partition.
func (l *ledger) described(tp kafka.TopicPartition, node int32, s state) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.leader != kafka.NoNode {
		l.claimLead(epochOf{tp, s.epoch}, s.leader, fmt.Sprintf("does so according to node%d", node))
	}
	if latest, known := l.states[tp]; !known || s.epoch >= latest.epoch && !s.equal(latest) {
		l.states[tp] = s
		l.notef("metadata", "%v: %v (says node%d)", tp, s, node)
	}
}

// state is the latest news of a partition from any node. It may be a moment old.
func (c *cluster) state(tp kafka.TopicPartition) state {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	return c.ledger.states[tp]
}
