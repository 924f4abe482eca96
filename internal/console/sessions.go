package console

import (
	"net/http"
	"sync"
	"time"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

const (
	maxSessions        = 64
	maxSessionsPerUser = 8
	// A session ends when it has gone unused for maxIdle, or has lasted for maxAge.
	maxIdle = 30 * time.Minute
	maxAge  = 8 * time.Hour
	// maxSharedIdle is shorter, as the session of a cluster without a login comes back unasked.
	maxSharedIdle = time.Minute
	// sharedID is that session's. A login's id is never empty.
	sharedID = ""
)

// session is a login, with the Kafka client that holds its credentials.
type session struct {
	id, user string
	// principal is empty if only the brokers know it.
	principal string
	client    *admin.Client
	readers   readerCache

	began  time.Time
	expiry *time.Timer
}

func (s *session) timeLeft() time.Duration {
	if s.id == sharedID {
		return maxSharedIdle
	}
	return min(maxIdle, maxAge-time.Since(s.began))
}

// sessions owns the sessions, and closes their clients. The zero value has none.
type sessions struct {
	mu      sync.Mutex
	byID    map[string]*session
	closed  bool
	closing sync.WaitGroup
}

// use gives the session of an id, or nil, and puts off its end.
func (all *sessions) use(id string) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.byID[id]
	if s != nil {
		s.expiry.Reset(s.timeLeft())
	}
	return s
}

// add takes over a session, unless it fails. A user with too many loses the
// oldest, so that no one user can take every place, or another's.
func (all *sessions) add(s *session) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	var oldest *session
	var own int
	for _, other := range all.byID {
		if other.user != s.user {
			continue
		}
		if own++; oldest == nil || other.began.Before(oldest.began) {
			oldest = other
		}
	}
	if own >= maxSessionsPerUser {
		all.endLocked(oldest)
	}
	switch {
	case all.closed:
		return failf(http.StatusServiceUnavailable, "the console is closing")
	case len(all.byID) >= maxSessions:
		return failf(http.StatusServiceUnavailable, "the console has its %d sessions; try again when one has ended", maxSessions)
	case all.byID == nil:
		all.byID = map[string]*session{}
	}
	s.began = time.Now()
	s.expiry = time.AfterFunc(s.timeLeft(), func() { all.end(s) })
	all.byID[s.id] = s
	return nil
}

func (all *sessions) end(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.endLocked(s)
}

func (all *sessions) endLocked(s *session) {
	if all.byID[s.id] == s {
		delete(all.byID, s.id)
		s.expiry.Stop()
		all.closing.Go(s.disconnect)
	}
}

func (s *session) disconnect() {
	if s.client != nil {
		s.client.Close()
	}
}

func (all *sessions) close() {
	defer all.closing.Wait()
	all.mu.Lock()
	defer all.mu.Unlock()
	all.closed = true
	for _, s := range all.byID {
		all.endLocked(s)
	}
}
