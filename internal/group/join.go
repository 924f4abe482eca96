package group

import (
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Join asks to enter a group, or its next generation. The State keeps its bytes.
type Join struct {
	Group string
	Identity
	ClientID, ClientHost string
	SessionTimeout       time.Duration
	RebalanceTimeout     time.Duration
	ProtocolType         string
	Protocols            []Protocol
	// Reason is the client's account of why it joins.
	Reason string
	// CanTakeIDFirst is set for clients that understand kafka.MemberIDRequired.
	CanTakeIDFirst bool
	// CanSkipAssignment is set for clients that understand Reply.SkipAssignment.
	CanSkipAssignment bool
}

// Check makes the refusals that need no state. Call it before State.Join.
func (j *Join) Check(settings Settings) error {
	if err := CheckID(j.Group); err != nil {
		return err
	}
	if j.SessionTimeout < settings.MinSessionTimeout || j.SessionTimeout > settings.MaxSessionTimeout {
		return kafka.InvalidSessionTimeout.Errorf(
			"A session timeout of %v is outside group.min.session.timeout.ms (%v) and group.max.session.timeout.ms (%v).",
			j.SessionTimeout, settings.MinSessionTimeout, settings.MaxSessionTimeout)
	}
	if len(j.Protocols) > maxProtocols {
		return kafka.InvalidRequest.Errorf("A member may offer %d protocols, and this one offers %d.", maxProtocols, len(j.Protocols))
	}
	longest := len(j.ProtocolType)
	if j.InstanceID != nil {
		longest = max(longest, len(*j.InstanceID))
	}
	for _, p := range j.Protocols {
		longest = max(longest, len(p.Name))
	}
	if longest > maxStringBytes {
		return kafka.InvalidRequest.Errorf("Instance ids and protocol names have at most %d bytes.", maxStringBytes)
	}
	return nil
}

// CheckID refuses an id that no group with members can have.
func CheckID(id string) error {
	if id == "" || len(id) > maxStringBytes {
		return kafka.InvalidGroupID.Errorf("A group id has 1 to %d bytes, and this one has %d.", maxStringBytes, len(id))
	}
	return nil
}

// Join answers ticket at once, or when the rebalance that the member enters ends.
func (s *State) Join(now time.Time, ticket uint64, j *Join) {
	j.Protocols = withoutRepeats(j.Protocols)
	if err := s.join(now, ticket, j); err != nil {
		s.sink.Answer(ticket, Reply{Err: err, MemberID: j.MemberID})
	}
}

func withoutRepeats(protocols []Protocol) []Protocol {
	seen := map[string]bool{}
	return slices.DeleteFunc(protocols, func(p Protocol) bool {
		repeated := seen[p.Name]
		seen[p.Name] = true
		return repeated
	})
}

// join leaves the ticket unanswered when it returns an error.
func (s *State) join(now time.Time, ticket uint64, j *Join) error {
	g := s.groups[j.Group]
	if g.hasConsumers() {
		return s.joinAsClassic(now, ticket, g, j)
	}
	if (g == nil || g.consumer != nil) && j.MemberID != "" {
		return kafka.UnknownMemberID
	}
	if err := checkProtocols(g, j); err != nil {
		return err
	}
	if err := s.memory.check(g.growth(j)); err != nil {
		return err
	}
	if g != nil && g.consumer != nil {
		// An empty group takes the type of whoever joins it.
		if err := s.deleteConsumerRecords(now, g); err != nil {
			return err
		}
		s.forgetIfNothingIsStored(g)
	}
	if j.MemberID == "" {
		return s.joinWithoutID(now, ticket, g, j)
	}
	if place := g.invited[j.MemberID]; place != nil && j.InstanceID == nil {
		s.withdraw(place)
		if err := s.checkRoom(g, nil); err != nil {
			s.endJoiningIfComplete(now, g)
			return err
		}
		s.admit(now, ticket, g, j.MemberID, j)
		return nil
	}
	m, err := g.identify(j.Identity)
	if err != nil {
		return err
	}
	if err := s.checkRoom(g, m); err != nil {
		s.expel(g, m)
		s.endJoiningIfComplete(now, g)
		return err
	}
	s.rejoin(now, ticket, g, m, j)
	return nil
}

func checkProtocols(g *group, j *Join) error {
	if j.ProtocolType == "" || len(j.Protocols) == 0 {
		return kafka.InconsistentGroupProtocol.Errorf("A member needs a protocol type and at least one protocol.")
	}
	if g == nil || g.phase == Empty {
		return nil
	}
	if j.ProtocolType != g.protocolType {
		return kafka.InconsistentGroupProtocol.Errorf("The group's protocol type is %.100q, not %.100q.", g.protocolType, j.ProtocolType)
	}
	if _, found := g.firstCommon(j.Protocols); !found {
		return kafka.InconsistentGroupProtocol.Errorf("None of the member's protocols is offered by all of the group, which uses %.100q.", g.protocol)
	}
	return nil
}

// checkRoom applies the size limit to m, which is nil for a newcomer. While a
// rebalance is prepared the places go to those who ask first, so that a group
// shrinks when the limit is lowered.
func (s *State) checkRoom(g *group, m *member) error {
	var full bool
	switch {
	case g == nil:
	case g.phase == PreparingRebalance:
		full = g.joining >= s.settings.MaxMembers && (m == nil || m.joinTicket == 0)
	default:
		full = len(g.members) >= s.settings.MaxMembers && m == nil
	}
	if full {
		return kafka.GroupMaxSizeReached.Errorf("The group already has the %d members that group.max.size allows.", s.settings.MaxMembers)
	}
	return nil
}

func (j *Join) idPrefix() string {
	if j.InstanceID != nil {
		return *j.InstanceID
	}
	return j.ClientID
}

func (s *State) joinWithoutID(now time.Time, ticket uint64, g *group, j *Join) error {
	var predecessor *member
	if j.InstanceID != nil && g != nil {
		predecessor = g.byInstance[*j.InstanceID]
	}
	if err := s.checkRoom(g, predecessor); err != nil {
		return err
	}
	id, err := s.newMemberID(j.idPrefix())
	if err != nil {
		return err
	}
	switch g = s.groupNamed(j.Group); {
	case predecessor != nil:
		return s.replace(now, ticket, g, predecessor, id, j)
	case j.InstanceID == nil && j.CanTakeIDFirst:
		s.invite(now, g, id, j.SessionTimeout)
		s.sink.Answer(ticket, Reply{Err: kafka.MemberIDRequired, MemberID: id})
	default:
		s.admit(now, ticket, g, id, j)
	}
	return nil
}

func (s *State) admit(now time.Time, ticket uint64, g *group, id string, j *Join) {
	m := &member{id: id, instanceID: j.InstanceID, clientID: j.ClientID, clientHost: j.ClientHost}
	g.protocolType = j.ProtocolType
	g.add(m)
	g.arrived = true
	s.holdJoin(now, ticket, g, m, j, "a member joined")
}

func (s *State) rejoin(now time.Time, ticket uint64, g *group, m *member, j *Join) {
	switch {
	case !sameProtocols(m.protocols, j.Protocols):
		s.holdJoin(now, ticket, g, m, j, "a member changed its metadata")
	case g.phase == PreparingRebalance, g.phase == Stable && m.id == g.leader:
		// A leader rejoins when it sees partitions that nobody was assigned.
		s.holdJoin(now, ticket, g, m, j, "the leader rejoined")
	default:
		s.renew(now, g, m)
		s.sink.Answer(ticket, g.joined(m))
	}
}

// replace gives a static member's place to its next incarnation, named id.
func (s *State) replace(now time.Time, ticket uint64, g *group, m *member, id string, j *Join) error {
	if g.phase == Stable && g.keepsProtocol(m, j.Protocols) {
		return s.replaceQuietly(now, ticket, g, m, id, j)
	}
	s.release(now, g, m, kafka.FencedInstanceID)
	g.rename(m, id)
	s.holdJoin(now, ticket, g, m, j, "a static member was replaced")
	return nil
}

// keepsProtocol reports whether the vote would stand if m offered protocols.
func (g *group) keepsProtocol(m *member, protocols []Protocol) bool {
	defer g.setProtocols(m, m.protocols)
	g.setProtocols(m, protocols)
	return g.vote() == g.protocol
}

// replaceQuietly replaces a member of a stable group without a rebalance.
func (s *State) replaceQuietly(now time.Time, ticket uint64, g *group, m *member, id string, j *Join) error {
	formerLeader := g.leader
	value := g.snapshot()
	if m.id == g.leader {
		value.Leader = &id
	}
	successor := &value.Members[slices.Index(g.members, m)]
	successor.MemberID = id
	successor.Subscription, _ = metadataFor(j.Protocols, g.protocol)
	successor.SessionTimeoutMillis = int32(j.SessionTimeout.Milliseconds())
	successor.RebalanceTimeoutMillis = int32(j.RebalanceTimeout.Milliseconds())
	if err := s.storeGroup(now, g, value); err != nil {
		return err
	}
	m = g.byID[id]
	g.setProtocols(m, j.Protocols)
	s.renew(now, g, m)

	reply := g.joined(m)
	if j.CanSkipAssignment {
		reply.SkipAssignment = id == g.leader
	} else {
		// A client that saw itself as the leader would assign, to no effect.
		reply.Leader, reply.Members = formerLeader, nil
	}
	s.sink.Answer(ticket, reply)
	return nil
}

// holdJoin enters m into the rebalance, which event starts if none is under way.
func (s *State) holdJoin(now time.Time, ticket uint64, g *group, m *member, j *Join, event string) {
	s.release(now, g, m, kafka.RebalanceInProgress)
	g.setProtocols(m, j.Protocols)
	m.sessionTimeout, m.rebalanceTimeout = j.SessionTimeout, j.RebalanceTimeout
	m.joinTicket = ticket
	g.joining++
	s.rebalance(now, g, Cause{Event: event, Member: m.id, Reason: j.Reason})
}

// joined is the answer to m's Join in the current generation.
func (g *group) joined(m *member) Reply {
	reply := Reply{MemberID: m.id, Generation: g.generation, Leader: g.leader, ProtocolType: g.protocolType, Protocol: g.protocol}
	if m.id == g.leader {
		reply.Members = g.describeMembers(true)
	}
	return reply
}
