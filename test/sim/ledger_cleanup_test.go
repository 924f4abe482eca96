package sim

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// cleanup says how a topic may lose records.
type cleanup int

const (
	keepsAll cleanup = iota
	compacts
	deletes
)

const unlimited = math.MaxInt64

// limits is the most that retention has been allowed to take. A node may be slow
// to hear of a new setting, so one that was asked for is never taken back.
type limits struct {
	ms, bytes int64
	// below is the highest offset that DeleteRecords was asked for.
	below int64
}

// wear is what has been removed from a partition, and what may be.
type wear struct {
	allowed limits
	// end and start are the highest that any replica has had.
	end, start int64
	// expired means that retention has moved the start, and not only DeleteRecords.
	expired   bool
	cleanings int
	trims     []trim
}

// trim is an acknowledged log start. Offsets from end on were written after the acknowledgement.
type trim struct{ start, end int64 }

// wearOf needs mu.
func (l *ledger) wearOf(tp kafka.TopicPartition) *wear {
	if l.wear[tp] == nil {
		l.wear[tp] = &wear{allowed: limits{ms: unlimited, bytes: unlimited}}
	}
	return l.wear[tp]
}

func (l *ledger) cleanupOf(tp kafka.TopicPartition) cleanup {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cleanups[tp.Topic]
}

func (l *ledger) allowCompaction(topic string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cleanups[topic] = compacts
}

// allowDeletion comes before the request that may cause it.
func (l *ledger) allowDeletion(tp kafka.TopicPartition, more limits) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cleanups[tp.Topic] = deletes
	w := l.wearOf(tp)
	w.allowed = limits{min(w.allowed.ms, more.ms), min(w.allowed.bytes, more.bytes), max(w.allowed.below, more.below)}
}

func below(offset int64) limits { return limits{ms: unlimited, bytes: unlimited, below: offset} }

// cleaned counts a segment that has replaced others.
func (l *ledger) cleaned(tp kafka.TopicPartition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wearOf(tp).cleanings++
}

func (l *ledger) logStart(tp kafka.TopicPartition) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wearOf(tp).start
}

// started takes a replica's log start, and demands a reason for all that lies below it.
func (l *ledger) started(tp kafka.TopicPartition, node int32, start int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := l.wearOf(tp)
	if start <= w.start {
		return
	}
	if w.start = start; start <= w.allowed.below {
		return
	}
	w.expired = true
	// Where leaders wrote rival batches, the node gets the benefit of the doubt.
	var ageMs, keptBytes int64
	for at, e := range l.batches {
		switch {
		case at.TopicPartition != tp:
		case at.offset >= start:
			keptBytes += int64(len(e.batch))
		case e.batch.NextOffset() == start:
			ageMs = max(ageMs, time.Now().UnixMilli()-e.batch.MaxTimestamp())
		}
	}
	if ageMs < w.allowed.ms && keptBytes < w.allowed.bytes {
		l.failf(policyIsKept, "node%d starts %v at %d: the record before is %d ms old, %d bytes follow, and the limits are %+v",
			node, tp, start, ageMs, keptBytes, w.allowed)
	}
}

// trimmed takes the answer to a DeleteRecords.
func (l *ledger) trimmed(tp kafka.TopicPartition, start int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := l.wearOf(tp)
	w.trims = append(w.trims, trim{start, w.end})
}

// leads holds a leader to the acknowledged log starts. One that was deposed
// unawares is excused, and is known by committing nothing that was written since.
func (l *ledger) leads(tp kafka.TopicPartition, node int32, start, highWatermark int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range l.wearOf(tp).trims {
		if start < t.start && highWatermark > t.end {
			l.failf(startHolds, "node%d leads %v from %d, after %d was acknowledged", node, tp, start, t.start)
		}
	}
}

// awaitingCleanup lists the topics from which retention or compaction has yet to remove anything.
func (c *cluster) awaitingCleanup() []string {
	l := c.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	idle := maps.Clone(l.cleanups)
	for tp, w := range l.wear {
		if w.expired || w.cleanings > 0 {
			delete(idle, tp.Topic)
		}
	}
	return slices.Sorted(maps.Keys(idle))
}
