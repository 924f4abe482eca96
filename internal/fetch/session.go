package fetch

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// markDelay is how long news of the high watermark waits for records to travel
// with. Sent alone, it would double a follower's round trips.
const markDelay = 5 * time.Millisecond

// session is the set of partitions that one client follows.
type session struct {
	partitions Partitions
	reader

	// mu guards the cursors. It comes before any partition's lock.
	mu      sync.Mutex
	cursors map[target]*cursor
	// active holds the cursors that may have something to report. Every other
	// one has read all there is, and the client knows it.
	active []*cursor
	// nextTurn is the place at the back of the order in which partitions are served.
	nextTurn uint64
	bytes    int
	closed   bool

	// changesMu is taken under a partition's lock, so nothing is locked under it.
	changesMu sync.Mutex
	changed   []*cursor
	// waiter wakes the newest poll that waits.
	waiter chan struct{}

	alarm alarm
}

func newSession(partitions Partitions, r reader) *session {
	return &session{partitions: partitions, reader: r, cursors: map[target]*cursor{}}
}

// update applies a request's additions, moves and removals, and gives the
// session's size in memory.
func (s *session) update(request *kmsg.FetchRequest) (bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range request.Topics {
		topic := &request.Topics[i]
		for j := range topic.Partitions {
			wanted := &topic.Partitions[j]
			c := s.cursorFor(target{topic.Topic, topic.TopicID, wanted.Partition})
			c.offset = wanted.FetchOffset
			c.maxBytes = int(max(wanted.PartitionMaxBytes, 0))
			c.leaderEpoch = max(wanted.CurrentLeaderEpoch, kafka.NoEpoch)
			c.lastFetchedEpoch = wanted.LastFetchedEpoch
			if s.isFollower() {
				c.start, c.cleanedTo = max(wanted.LogStartOffset, 0), wire.Cleaned(&wanted.UnknownTags)
			}
			s.activate(c)
		}
	}
	if request.SessionEpoch > openingEpoch && len(request.ForgottenTopics) > 0 {
		s.forget(request.ForgottenTopics)
	}
	return s.bytes
}

func (s *session) cursorFor(t target) *cursor {
	c := s.cursors[t]
	if c == nil {
		c = &cursor{session: s, target: t}
		s.sendToBack(c)
		s.cursors[t] = c
		s.bytes += c.bytes()
	}
	return c
}

func (s *session) forget(topics []kmsg.FetchRequestForgottenTopic) {
	for _, topic := range topics {
		for _, index := range topic.Partitions {
			if c := s.cursors[target{topic.Topic, topic.TopicID, index}]; c != nil {
				c.unwatch()
				c.forgotten = true
				delete(s.cursors, c.target)
				s.bytes -= c.bytes()
			}
		}
	}
	s.active = slices.DeleteFunc(s.active, func(c *cursor) bool { return c.forgotten })
}

func (s *session) sendToBack(c *cursor) {
	c.turn = s.nextTurn
	s.nextTurn++
}

func (s *session) activate(c *cursor) {
	if !c.active && !c.forgotten {
		c.active = true
		s.active = append(s.active, c)
	}
}

// due returns the cursors that need a look, in the order of their turns.
func (s *session) due() []*cursor {
	s.changesMu.Lock()
	for _, c := range s.changed {
		c.queued.Store(false)
		c.markQueued = false
		s.activate(c)
	}
	clear(s.changed)
	s.changed = s.changed[:0]
	s.changesMu.Unlock()

	slices.SortFunc(s.active, func(a, b *cursor) int { return cmp.Compare(a.turn, b.turn) })
	return s.active
}

// noteChange is called from the goroutine that changed c's partition.
func (s *session) noteChange(c *cursor) {
	s.changesMu.Lock()
	defer s.changesMu.Unlock()
	s.changed = append(s.changed, c)
	select {
	case s.waiter <- struct{}{}:
	default:
	}
}

// noteCommit is noteChange for a follower's high watermark, which wakes nobody.
func (s *session) noteCommit(c *cursor) {
	s.changesMu.Lock()
	defer s.changesMu.Unlock()
	if !c.markQueued {
		c.markQueued = true
		s.changed = append(s.changed, c)
	}
	s.alarm.hurry(markDelay)
}

// subscribe returns a channel that signals later changes.
func (s *session) subscribe() <-chan struct{} {
	s.changesMu.Lock()
	defer s.changesMu.Unlock()
	s.waiter = make(chan struct{}, 1)
	return s.waiter
}

// close stops the watching. A poll that still holds the session can finish.
func (s *session) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.alarm.release()
	for _, c := range s.cursors {
		c.unwatch()
	}
}
