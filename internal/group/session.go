package group

import (
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Heartbeat renews a member's session, and gives kafka.RebalanceInProgress when
// the member must rejoin.
func (s *State) Heartbeat(now time.Time, groupID string, who Identity, generation int32) error {
	g := s.groups[groupID]
	if g.hasConsumers() {
		return s.heartbeatAsClassic(now, g, who, generation)
	}
	m, err := g.identifyCurrent(who, generation)
	if err != nil {
		return err
	}
	s.renew(now, g, m)
	if g.phase == PreparingRebalance {
		return kafka.RebalanceInProgress
	}
	return nil
}

func (s *State) renew(now time.Time, g *group, m *member) {
	m.sessionEnd = now.Add(m.sessionTimeout)
	s.alarms.RingBy(g, m.sessionEnd)
}

// Leaver is a member that leaves. A static one may go by its instance id alone.
type Leaver struct {
	Identity
	Reason string
	// Code is set by Leave.
	Code kafka.ErrorCode
}

// Leave removes members, each on its own merits.
func (s *State) Leave(now time.Time, groupID string, leavers []Leaver) {
	g := s.groups[groupID]
	if g == nil {
		for i := range leavers {
			leavers[i].Code = kafka.UnknownMemberID
		}
		return
	}
	leavers = s.leaveAsClassic(now, g, leavers)
	var cause Cause
	for i := range leavers {
		leaver := &leavers[i]
		if place := g.invited[leaver.MemberID]; place != nil {
			s.withdraw(place)
			continue
		}
		m, err := g.identifyLeaver(leaver.Identity)
		if leaver.Code = kafka.CodeOf(err); err == nil {
			s.expel(g, m)
			cause = Cause{Event: "a member left", Member: m.id, Reason: leaver.Reason}
		}
	}
	if cause.Event != "" {
		s.rebalance(now, g, cause)
	}
	s.endJoiningIfComplete(now, g)
	s.forgetIfUnused(g)
}

func (g *group) identifyLeaver(who Identity) (*member, error) {
	if who.MemberID == "" && who.InstanceID != nil {
		if m := g.byInstance[*who.InstanceID]; m != nil {
			return m, nil
		}
	}
	return g.identify(who)
}
