package txn

import "time"

const (
	// retryDelay is the wait after a record that no client asked for was refused.
	retryDelay = 250 * time.Millisecond
	// maxExpiredAtOnce lets requests in between the steps of a large expiry.
	maxExpiredAtOnce = 256
)

// NextDeadline gives the time at which Expire is due; zero means never.
func (s *State) NextDeadline() time.Time { return s.alarms.Next() }

// Expire aborts transactions that have timed out and deletes ids that are idle.
// If there are many, NextDeadline stays in the past.
func (s *State) Expire(now time.Time) {
	for range maxExpiredAtOnce {
		e, ringing := s.alarms.Ringing(now)
		if !ringing {
			return
		}
		s.attend(now, e)
	}
}

func (s *State) schedule(e *entry) {
	switch {
	case e.Phase == Ongoing:
		s.alarms.Set(e, time.UnixMilli(e.StartedMs+int64(e.TimeoutMs)))
	case e.Phase.prepared():
		// Only Marked moves it on.
		s.alarms.Clear(e)
	default:
		s.alarms.Set(e, time.UnixMilli(e.UpdatedMs+s.expiration.Milliseconds()))
	}
}

// attend takes the step that an entry takes without its producer.
func (s *State) attend(now time.Time, e *entry) {
	var err error
	switch before := e.Transaction; {
	case e.Phase == Ongoing:
		if err = s.abort(now, e, true); err == nil {
			s.sink.TimedOut(e.id, before)
		}
	case e.Phase.prepared():
		err = s.complete(now, e.id, e.Transaction)
	default:
		err = s.store(now, e.id, nil)
	}
	if err != nil {
		s.alarms.Set(e, now.Add(retryDelay).Truncate(time.Millisecond))
	}
}
