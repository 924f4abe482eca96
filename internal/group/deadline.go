package group

import (
	"container/heap"
	"time"
)

// NextDeadline gives the time by which Expire must be called; zero means never.
// It may be early, when the session that it stood for was renewed.
func (s *State) NextDeadline() time.Time {
	next := earlier(s.sweepAt, s.checkAt)
	if len(s.alarms) == 0 {
		return next
	}
	return earlier(s.alarms[0].alarm, next)
}

// Expire acts on every deadline up to now.
func (s *State) Expire(now time.Time) {
	for len(s.alarms) > 0 && reached(s.alarms[0].alarm, now) {
		s.expireIn(now, s.alarms[0])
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
	s.alarms.set(g, g.earliestDeadline())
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
	s.alarms.ringBy(g, deadline)
}

// earlier and reached take the zero time to mean never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func reached(deadline, now time.Time) bool { return !deadline.IsZero() && !deadline.After(now) }

// alarms is a heap of the groups that have a deadline, earliest first. A renewed
// session leaves its group's alarm alone, so heartbeats and commits never touch
// the heap; the alarm rings early, about once a session, and is then set anew.
type alarms []*group

// ringBy makes sure that g's alarm rings no later than deadline.
func (a *alarms) ringBy(g *group, deadline time.Time) {
	if g.alarm.IsZero() || deadline.Before(g.alarm) {
		a.set(g, deadline)
	}
}

func (a *alarms) set(g *group, alarm time.Time) {
	if !g.alarm.IsZero() {
		heap.Remove(a, g.alarmIndex)
	}
	if g.alarm = alarm; !alarm.IsZero() {
		heap.Push(a, g)
	}
}

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].alarm.Before(a[j].alarm) }

func (a alarms) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].alarmIndex, a[j].alarmIndex = i, j
}

func (a *alarms) Push(x any) {
	g := x.(*group)
	g.alarmIndex = len(*a)
	*a = append(*a, g)
}

func (a *alarms) Pop() any {
	last := len(*a) - 1
	g := (*a)[last]
	(*a)[last] = nil
	*a = (*a)[:last]
	return g
}
