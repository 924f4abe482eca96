package group

import (
	"errors"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// retryDelay spaces the attempts at a write that no client would repeat.
const retryDelay = time.Second

// rebalance moves the group on after a change of its members.
func (s *State) rebalance(now time.Time, g *group, cause Cause) {
	if g.phase != PreparingRebalance {
		s.beginRebalance(now, g, cause)
	}
	s.endJoiningIfComplete(now, g)
}

func (s *State) beginRebalance(now time.Time, g *group, cause Cause) {
	for _, m := range g.members {
		if m.syncTicket != 0 {
			s.release(now, g, m, kafka.RebalanceInProgress)
		}
		if g.phase == CompletingRebalance {
			// The generation that is abandoned assigned nothing.
			m.assignment = nil
			g.charge(m)
		}
	}
	wait := g.rebalanceTimeout()
	if g.phase == Empty {
		// Members tend to start together, and one rebalance is cheaper than many.
		g.gatherUntil, g.arrived = now.Add(wait), false
		wait = s.settings.InitialRebalanceDelay
	}
	g.enter(PreparingRebalance, now)
	g.cause = cause
	s.setDeadline(g, now.Add(wait))
}

func (s *State) endJoiningIfComplete(now time.Time, g *group) {
	if g.phase != PreparingRebalance {
		return
	}
	complete := g.joining == len(g.members) && len(g.invited) == 0
	if !g.gatherUntil.IsZero() {
		complete = s.settings.InitialRebalanceDelay == 0 || len(g.members) == 0
	}
	if complete {
		s.beginGeneration(now, g)
	}
}

// joiningTimedOut goes on without the members that did not rejoin.
func (s *State) joiningTimedOut(now time.Time, g *group) {
	if g.arrived && now.Before(g.gatherUntil) {
		g.arrived = false
		s.setDeadline(g, earlier(now.Add(s.settings.InitialRebalanceDelay), g.gatherUntil))
		return
	}
	s.expelAll(g, func(m *member) bool { return m.joinTicket == 0 && m.instanceID == nil })
	if g.joining == 0 && len(g.members) > 0 {
		// Only absent static members remain, and a generation needs a leader.
		s.setDeadline(g, now.Add(max(g.rebalanceTimeout(), retryDelay)))
		return
	}
	s.beginGeneration(now, g)
}

// beginGeneration answers the held joins, of which there is at least one unless
// the group has no members.
func (s *State) beginGeneration(now time.Time, g *group) {
	g.generation++
	g.protocol, g.gatherUntil = g.vote(), time.Time{}
	s.rebalanced(Rebalance{
		Group: g.id, Generation: g.generation, Members: len(g.members), Protocol: g.protocol,
		Cause: g.cause, Took: now.Sub(g.phaseSince),
	})
	g.cause = Cause{}
	if len(g.members) == 0 {
		g.leader = ""
		g.enter(Empty, now)
		s.storeEmpty(now, g)
		return
	}

	if leader := g.byID[g.leader]; leader == nil || leader.joinTicket == 0 {
		g.leader = g.members[slices.IndexFunc(g.members, (*member).held)].id
	}
	g.enter(CompletingRebalance, now)
	s.setDeadline(g, now.Add(g.rebalanceTimeout()))
	for _, m := range g.members {
		if m.joinTicket != 0 {
			s.sink.Answer(m.joinTicket, g.joined(m))
		}
		m.joinTicket, m.owesSync = 0, true
		s.renew(now, g, m)
	}
	g.joining = 0
}

func (s *State) storeEmpty(now time.Time, g *group) {
	g.deadline = time.Time{}
	if s.storeGroup(now, g, g.snapshot()) != nil {
		s.setDeadline(g, now.Add(retryDelay))
	}
}

// release refuses whichever request of m is held, and lets its session run again.
func (s *State) release(now time.Time, g *group, m *member, refusal error) {
	if m.held() {
		s.refuseHeld(g, m, refusal)
		s.renew(now, g, m)
	}
}

func (s *State) refuseHeld(g *group, m *member, refusal error) {
	if m.joinTicket != 0 {
		// As in Kafka, a member that is removed is not given its id back.
		reply := Reply{Err: refusal}
		if !errors.Is(refusal, kafka.UnknownMemberID) {
			reply.MemberID = m.id
		}
		s.sink.Answer(m.joinTicket, reply)
		g.joining--
	}
	if m.syncTicket != 0 {
		s.sink.Answer(m.syncTicket, Reply{Err: refusal})
	}
	m.joinTicket, m.syncTicket = 0, 0
}

// expel removes a member. The caller moves the group on.
func (s *State) expel(g *group, m *member) {
	s.refuseHeld(g, m, kafka.UnknownMemberID)
	g.remove(m)
}

// expelAll expels the members that match, and gives the first of them or nil.
func (s *State) expelAll(g *group, match func(*member) bool) (first *member) {
	for i := len(g.members) - 1; i >= 0; i-- {
		if m := g.members[i]; match(m) {
			s.expel(g, m)
			first = m
		}
	}
	return first
}
