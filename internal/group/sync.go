package group

import (
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Sync asks for a member's assignment. The State keeps its bytes.
type Sync struct {
	Group string
	Identity
	Generation int32
	// ProtocolType and Protocol must be the group's, unless they are nil.
	ProtocolType, Protocol *string
	// Assignments is by member id, and counts only from the leader.
	Assignments map[string][]byte
}

// Sync answers ticket at once, or when the leader's assignment is stored.
func (s *State) Sync(now time.Time, ticket uint64, request *Sync) {
	// A follower's request lives on while it is held, and nothing counts these.
	assignments := request.Assignments
	request.Assignments = nil

	g := s.groups[request.Group]
	if g.hasConsumers() {
		s.sink.Answer(ticket, s.syncAsClassic(now, g, request))
		return
	}
	m, err := g.identifyCurrent(request.Identity, request.Generation)
	switch {
	case err != nil:
	case differs(request.ProtocolType, g.protocolType), differs(request.Protocol, g.protocol):
		err = kafka.InconsistentGroupProtocol.Errorf("The group uses protocol %.100q of type %.100q.", g.protocol, g.protocolType)
	case g.phase == PreparingRebalance:
		err = kafka.RebalanceInProgress
	}
	if err != nil {
		s.sink.Answer(ticket, Reply{Err: err})
		return
	}

	s.release(now, g, m, kafka.RebalanceInProgress)
	m.syncTicket, m.owesSync = ticket, false
	switch {
	case g.phase == Stable:
		s.answerSync(now, g, m)
	case m.id == g.leader:
		s.assign(now, g, assignments)
	}
}

func differs(claimed *string, actual string) bool { return claimed != nil && *claimed != actual }

// assign stores the leader's assignment and hands it out.
func (s *State) assign(now time.Time, g *group, assignments map[string][]byte) {
	value := g.snapshot()
	value.CurrentStateTimestamp = now.UnixMilli()
	growth := 0
	for i, m := range g.members {
		value.Members[i].Assignment = assignments[m.id]
		growth += len(assignments[m.id]) - len(m.assignment)
	}
	err := s.memory.check(growth)
	if err == nil {
		err = s.storeGroup(now, g, value)
	}
	if err != nil {
		for _, m := range g.members {
			s.release(now, g, m, err)
		}
		s.rebalance(now, g, Cause{Event: "the assignment could not be stored", Member: g.leader})
		return
	}
	for _, m := range g.members {
		if m.syncTicket != 0 {
			s.answerSync(now, g, m)
		}
	}
}

func (s *State) answerSync(now time.Time, g *group, m *member) {
	s.sink.Answer(m.syncTicket, Reply{ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: m.assignment})
	m.syncTicket = 0
	s.renew(now, g, m)
}

// syncingTimedOut removes the members that joined and never asked for their assignment.
func (s *State) syncingTimedOut(now time.Time, g *group) {
	g.deadline = time.Time{}
	if late := s.expelAll(g, func(m *member) bool { return m.owesSync }); late != nil {
		s.rebalance(now, g, Cause{Event: "a member did not sync in time", Member: late.id})
	}
}
