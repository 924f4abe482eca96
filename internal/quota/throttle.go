package quota

import (
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Unlimited is the rate of a Throttle that holds nothing back.
const Unlimited = math.MaxInt64

// throttleWindow is how much of its rate a Throttle can save up.
const throttleWindow = time.Second

// Throttle holds all of a broker's copying of one kind to a rate. The zero
// value is unlimited. It is safe for concurrent use.
type Throttle struct {
	mu     sync.Mutex
	rate   float64 // 0 for no limit
	bucket bucket
}

// SetRate takes bytes a second. A rate of 0 counts as 1.
func (t *Throttle) SetRate(bytesPerSecond int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rate = float64(max(bytesPerSecond, 1)); bytesPerSecond == Unlimited {
		t.rate, t.bucket = 0, bucket{}
	}
}

// Spend records bytes that were copied, and returns how long to wait before
// copying more. Spending 0 only asks.
func (t *Throttle) Spend(bytes int, now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rate == 0 {
		return 0
	}
	if t.bucket.at.IsZero() {
		t.bucket = newBucket(t.rate, now)
	}
	return t.bucket.spend(float64(bytes), t.rate, throttleWindow, now)
}

// ReadBytes is the most that one read should ask for.
func (t *Throttle) ReadBytes() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rate == 0 {
		return math.MaxInt32
	}
	return sliceOf(t.rate)
}

// Replica names a partition whose copying may be throttled.
type Replica struct {
	TopicID   kafka.UUID
	Partition int32
}

// Replicas is a set that never changes once a Replication has it.
type Replicas map[Replica]bool

// Replication is a Throttle for some replicas: those that a broker sends as
// their leader, or those that it receives as a follower.
type Replication struct {
	Throttle
	covered atomic.Pointer[Replicas]
}

// Cover replaces the set of throttled replicas.
func (r *Replication) Cover(replicas Replicas) {
	switch old := r.covered.Load(); {
	case len(replicas) == 0:
		r.covered.Store(nil)
	case old == nil || !maps.Equal(*old, replicas):
		r.covered.Store(&replicas)
	}
}

// Covered returns the throttled replicas, or nil if there are none. The pointer
// changes only when the set does.
func (r *Replication) Covered() *Replicas { return r.covered.Load() }

// Covers reports whether a replica is throttled.
func (r *Replication) Covers(replica Replica) bool {
	covered := r.Covered()
	return covered != nil && (*covered)[replica]
}
