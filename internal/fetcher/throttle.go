package fetcher

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/quota"
)

// recheckInterval is how soon a replica that is held back notices a change of the throttle.
const recheckInterval = 250 * time.Millisecond

// Throttle limits what this broker fetches for replicas that are not in sync.
func (f *Fetchers) Throttle() *quota.Replication { return &f.throttle }

// brake is one fetcher's part in the broker's throttle. While that is in debt,
// the throttled replicas leave the session, so that the others go on at full speed.
type brake struct {
	throttle *quota.Replication
	// all holds the fetcher's replicas, and throttled those of them that are in covered.
	all       map[*partition.Partition]*replica
	throttled []*replica
	covered   *quota.Replicas
	held      []*replica
}

// apply comes before each request. It returns the longest that the request may wait.
func (b *brake) apply(s *session, wait time.Duration) time.Duration {
	if covered := b.throttle.Covered(); covered != b.covered {
		b.cover(s, covered)
	}
	if len(b.throttled) == 0 {
		return wait
	}
	share := int32(max(b.throttle.ReadBytes()/len(b.throttled), 1))
	pause := b.throttle.Spend(0, time.Now())
	if pause == 0 {
		b.release(s)
	}
	for _, r := range b.throttled {
		r.throttledBytes = share
		// One that has caught up is about to count as in sync, and writes would then wait for it.
		if pause > 0 && !r.caughtUp && s.replicas[keyOf(r)] == r {
			s.remove(r)
			b.held = append(b.held, r)
		}
	}
	if len(b.held) == 0 {
		return wait
	}
	return min(wait, pause+time.Millisecond, recheckInterval)
}

func (b *brake) cover(s *session, covered *quota.Replicas) {
	b.release(s)
	for _, r := range b.throttled {
		if r.throttledBytes = 0; s.replicas[keyOf(r)] == r {
			s.moved(r) // the leader remembers the smaller size
		}
	}
	b.covered, b.throttled = covered, nil
	for _, r := range b.all {
		b.consider(r)
	}
}

func (b *brake) consider(r *replica) {
	if b.covered != nil && (*b.covered)[quota.Replica{TopicID: r.TopicID(), Partition: r.Name().Partition}] {
		b.throttled = append(b.throttled, r)
	}
}

func (b *brake) release(s *session) {
	for _, r := range b.held {
		s.add(r)
	}
	b.held = nil
}

// charge comes after a replica has stored an answer.
func (b *brake) charge(r *replica, answer *kmsg.FetchResponseTopicPartition) {
	if r.throttledBytes > 0 {
		b.throttle.Spend(len(answer.RecordBatches), time.Now())
		r.caughtUp = r.EndOffset() >= answer.HighWatermark
	}
}

// maxBytes is how much to ask for, given the setting.
func (r *replica) maxBytes(setting int32) int32 {
	if r.throttledBytes > 0 {
		return min(setting, r.throttledBytes)
	}
	return setting
}
