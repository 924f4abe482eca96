package group

import "time"

// NextDeadline gives the time by which Expire must be called; zero means never.
// It may be early, when the session that it stood for was renewed.
func (s *State) NextDeadline() time.Time {
	return earlier(s.alarms.Next(), earlier(s.sweepAt, s.checkAt))
}

// Expire acts on every deadline up to now.
func (s *State) Expire(now time.Time) {
	for g, ringing := s.alarms.Ringing(now); ringing; g, ringing = s.alarms.Ringing(now) {
		s.expireIn(now, g)
	}
	if reached(s.sweepAt, now) {
		s.DeleteStaleOffsets(now)
	}
	if reached(s.checkAt, now) {
		s.checkRetention(now)
	}
}

func (s *State) expireIn(now time.Time, g *group) {
	if g.consumer != nil {
		s.expireConsumers(now, g)
	}
	for _, place := range g.invited {
		if reached(place.Value.(*invitation).end, now) {
			s.withdraw(place)
		}
	}
	if silent := s.expelAll(g, func(m *member) bool { return !m.held() && reached(m.sessionEnd, now) }); silent != nil {
		s.rebalance(now, g, Cause{Event: "a member's session timed out", Member: silent.id})
	}
	s.endJoiningIfComplete(now, g)

	if reached(g.deadline, now) {
		switch g.phase {
		case PreparingRebalance:
			s.joiningTimedOut(now, g)
		case Empty:
			s.storeEmpty(now, g)
		default:
			s.syncingTimedOut(now, g)
		}
	}
	s.alarms.Set(g, g.earliestDeadline())
	s.forgetIfUnused(g)
}

func (g *group) earliestDeadline() time.Time {
	earliest := g.deadline
	for _, place := range g.invited {
		earliest = earlier(earliest, place.Value.(*invitation).end)
	}
	for _, m := range g.members {
		if !m.held() {
			earliest = earlier(earliest, m.sessionEnd)
		}
	}
	if g.consumer != nil {
		for _, m := range g.consumer.members {
			earliest = earlier(earliest, earlier(m.sessionEnd, m.deadline))
		}
	}
	return earliest
}

func (s *State) setDeadline(g *group, deadline time.Time) {
	g.deadline = deadline
	s.alarms.RingBy(g, deadline)
}

// earlier and reached take the zero time to mean never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func reached(deadline, now time.Time) bool { return !deadline.IsZero() && !deadline.After(now) }
