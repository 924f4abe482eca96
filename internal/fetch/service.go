// Package fetch serves Fetch requests: their sessions, long polls and byte limits.
//
// A session looks only at partitions that have changed or still hold unread
// data, so the idle ones cost a request nothing. A fetch without a session
// runs on a session that lasts for that one request. A follower's fetch is also
// how its leader learns what it holds.
package fetch

import (
	"container/list"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/quota"
)

const (
	// A request's session epoch either counts up from 1 or is one of these.
	openingEpoch   = 0
	noSessionEpoch = -1

	// cacheBytes bounds what all sessions together remember. Clients beyond it
	// fetch without a session.
	cacheBytes = 64 << 20
	// evictableAfter is how long a session is safe from newcomers since its last use.
	evictableAfter = 2 * time.Minute
	// shortestPoll is how long a follower's poll may wait just after the metadata has changed.
	shortestPoll = 2 * time.Millisecond
)

// Partitions finds the partitions that a request names.
type Partitions interface {
	ByName(topic string, index int32) (*partition.Partition, error)
	ByID(id kafka.UUID, index int32) (*partition.Partition, error)
}

// Options are a broker's limits and choices.
type Options struct {
	// MaxBytes bounds the records in one response, and Slots the sessions.
	MaxBytes, Slots int
	// NearestRack sends each consumer to a replica in its own rack, if there is one.
	NearestRack bool
}

// Service starts polls and keeps the sessions between them.
type Service struct {
	partitions Partitions
	options    Options
	throttle   quota.Replication
	// news is replaced by Interrupt.
	news atomic.Pointer[news]

	// mu is never held together with a session's lock.
	mu       sync.Mutex
	sessions map[int32]*slot
	// byLastUse holds every *slot, the least recently used first.
	byLastUse list.List
	bytes     int
}

// news is the latest change of the metadata.
type news struct {
	at time.Time
	// outdated is closed by the next.
	outdated chan struct{}
}

// slot is the cache's record of one session.
type slot struct {
	id        int32
	session   *session
	nextEpoch int32
	bytes     int
	lastUse   time.Time
	place     *list.Element
}

// NewService returns a service with no sessions.
func NewService(partitions Partitions, options Options) *Service {
	s := &Service{partitions: partitions, options: options, sessions: map[int32]*slot{}}
	s.news.Store(&news{outdated: make(chan struct{})})
	return s
}

// Interrupt ends the polls of followers, because the metadata has changed. One
// may have asked for a partition that this broker has only now come to lead.
// One that hears of the change later adds its new partitions between two polls,
// so the next polls are short too, and grow with the age of the change.
func (s *Service) Interrupt() {
	close(s.news.Swap(&news{at: time.Now(), outdated: make(chan struct{})}).outdated)
}

// Start begins a request. The caller must end the poll with Collect. An error
// is one of the session errors, which fail the request as a whole.
func (s *Service) Start(request *kmsg.FetchRequest) (*Poll, error) {
	poll := newPoll(request, s.options)
	reader := readerOf(request)
	if reader.isFollower() {
		latest, now := s.news.Load(), time.Now()
		poll.interrupted, poll.throttle = latest.outdated, &s.throttle
		if longest := max(now.Sub(latest.at)/2, shortestPoll); longest < poll.deadline.Sub(now) {
			poll.deadline = now.Add(longest)
		}
	}

	if request.SessionEpoch == openingEpoch || request.SessionEpoch == noSessionEpoch {
		s.end(request.SessionID)
		poll.session = newSession(s.partitions, reader)
		bytes := poll.session.update(request)
		if request.SessionEpoch == openingEpoch {
			poll.sessionID = s.keep(poll.session, bytes)
		}
		return poll, nil
	}

	resumed, err := s.resume(request.SessionID, request.SessionEpoch, reader)
	if err != nil {
		return nil, err
	}
	bytes := resumed.update(request)
	switch {
	case !s.resize(request.SessionID, bytes):
		s.end(request.SessionID)
		return nil, kafka.FetchSessionIDNotFound
	case bytes == 0:
		// The client has forgotten its last partition.
		s.end(request.SessionID)
	default:
		poll.sessionID = request.SessionID
	}
	poll.session = resumed
	return poll, nil
}

// keep gives a session an id, or returns 0 if there is no room for it.
func (s *Service) keep(opened *session, bytes int) int32 {
	var evicted []*session
	defer func() {
		for _, old := range evicted {
			old.close()
		}
	}()
	s.mu.Lock()
	defer s.mu.Unlock()

	for len(s.sessions) >= s.options.Slots || s.bytes+bytes > cacheBytes {
		oldest := s.byLastUse.Front()
		// A follower without a session would list all its partitions for every write.
		if oldest == nil || time.Since(oldest.Value.(*slot).lastUse) < evictableAfter && !opened.isFollower() {
			return 0
		}
		evicted = append(evicted, s.forget(oldest.Value.(*slot)))
	}
	kept := &slot{session: opened, nextEpoch: 1, bytes: bytes, lastUse: time.Now()}
	// Random ids keep a client from resuming a stranger's session after a restart.
	for kept.id == 0 || s.sessions[kept.id] != nil {
		kept.id = rand.Int32()
	}
	kept.place = s.byLastUse.PushBack(kept)
	s.sessions[kept.id] = kept
	s.bytes += bytes
	return kept.id
}

func (s *Service) resume(id, epoch int32, by reader) (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := s.sessions[id]
	switch {
	case kept == nil:
		return nil, kafka.FetchSessionIDNotFound
	case epoch != kept.nextEpoch:
		return nil, kafka.InvalidFetchSessionEpoch
	case by.byID != kept.session.byID:
		return nil, kafka.FetchSessionTopicIDError
	case by.follower != kept.session.follower:
		return nil, kafka.FetchSessionIDNotFound
	}
	kept.nextEpoch = epoch%math.MaxInt32 + 1
	kept.lastUse = time.Now()
	s.byLastUse.MoveToBack(kept.place)
	return kept.session, nil
}

// resize records a session's new size, and reports whether it may stay.
func (s *Service) resize(id int32, bytes int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := s.sessions[id]
	if kept == nil {
		return false
	}
	s.bytes += bytes - kept.bytes
	kept.bytes = bytes
	return s.bytes <= cacheBytes
}

// end closes a session, if there is one with that id.
func (s *Service) end(id int32) {
	s.mu.Lock()
	kept := s.sessions[id]
	if kept != nil {
		s.forget(kept)
	}
	s.mu.Unlock()
	if kept != nil {
		kept.session.close()
	}
}

func (s *Service) forget(kept *slot) *session {
	delete(s.sessions, kept.id)
	s.byLastUse.Remove(kept.place)
	s.bytes -= kept.bytes
	return kept.session
}
