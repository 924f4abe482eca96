package group

import (
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// placeOf finds the member whose place one who joins takes: itself, or the holder
// of its instance id. It gives nil for a newcomer that there is room for.
func (s *State) placeOf(c *consumerGroup, who Identity) (*consumer, error) {
	m := c.members[who.MemberID]
	if who.InstanceID != nil {
		if holder := c.byInstance[*who.InstanceID]; holder != nil {
			if m != nil && m != holder {
				return nil, kafka.FencedInstanceID.Errorf("The member id and the instance id belong to different members.")
			}
			return holder, nil
		}
	}
	if m == nil && len(c.members) >= s.settings.Consumer.MaxMembers {
		return nil, s.consumerGroupIsFull()
	}
	return m, nil
}

func (s *State) consumerGroupIsFull() error {
	return kafka.GroupMaxSizeReached.Errorf("The group already has the %d members that group.consumer.max.size allows.", s.settings.Consumer.MaxMembers)
}

// subscribe stores what the member named id asks for, and renews its session.
// before is that member, or the one whose place it takes, or nil.
func (s *State) subscribe(now time.Time, g *group, before *consumer, id string, sub Subscription) (*consumer, error) {
	if before != nil && before.id == id && before.equal(&sub) {
		s.renewConsumer(now, g, before)
		return before, nil
	}
	c := g.consumer
	growth := consumerBytes(g.id, id, &sub)
	records := []ConsumerRecord{{subscriptionRecord, id, new(sub)}}
	cause := Cause{Event: "a member joined", Member: id}
	if before != nil {
		growth -= consumerBytes(g.id, id, &before.Subscription)
		if before.id != id {
			inherited := before.Holding
			inherited.Epoch, inherited.PreviousEpoch = joinEpoch, joinEpoch
			records = append(memberTombstones(before.id), records[0],
				ConsumerRecord{targetRecord, id, &Target{before.target}}, ConsumerRecord{holdingRecord, id, &inherited})
		}
		if before.Regex != sub.Regex {
			records = append(records, c.regexTombstone(before)...)
		}
		cause.Event = "a member changed its subscription"
	}
	if err := s.memory.check(growth); err != nil {
		return nil, err
	}
	var err error
	if before == nil || !slices.Equal(before.Topics, sub.Topics) || before.Regex != sub.Regex || before.Assignor != sub.Assignor {
		err = s.raiseEpoch(now, g, cause, records...)
	} else {
		err = s.store(now, g, records...)
	}
	if err != nil {
		return nil, err
	}
	s.renewConsumer(now, g, c.members[id])
	return c.members[id], nil
}

func (sub *Subscription) equal(other *Subscription) bool {
	sameClassic := sub.Classic == other.Classic || sub.Classic != nil && other.Classic != nil &&
		sub.Classic.SessionTimeoutMs == other.Classic.SessionTimeoutMs && sameProtocols(sub.Classic.Protocols, other.Classic.Protocols)
	return sameClassic && sameText(sub.InstanceID, other.InstanceID) && sameText(sub.RackID, other.RackID) &&
		sub.ClientID == other.ClientID && sub.ClientHost == other.ClientHost && sub.RebalanceTimeoutMs == other.RebalanceTimeoutMs &&
		sub.Regex == other.Regex && sub.Assignor == other.Assignor && slices.Equal(sub.Topics, other.Topics)
}

func sameText(a, b *string) bool { return a == b || a != nil && b != nil && *a == *b }

// raiseEpoch stores records that call for another target.
func (s *State) raiseEpoch(now time.Time, g *group, cause Cause, records ...ConsumerRecord) error {
	c := g.consumer
	first := !c.isAssigning() || len(c.members) == 0
	err := s.store(now, g, append(records, ConsumerRecord{Type: groupEpochRecord, Value: &CurrentEpoch{c.Epoch + 1, c.TopicsHash}})...)
	if err == nil && first {
		c.cause, c.causedAt = cause, now
	}
	return err
}

// removeConsumer frees a member's partitions. If only classic members remain, the
// group becomes classic, so g.consumer may be nil afterwards.
func (s *State) removeConsumer(now time.Time, g *group, m *consumer, cause Cause) error {
	c := g.consumer
	// A group that cannot be converted serves its classic members as it is.
	if s.mayDowngrade(c, m) && s.downgrade(now, g, m, cause) == nil {
		return nil
	}
	err := s.raiseEpoch(now, g, cause, append(memberTombstones(m.id), c.regexTombstone(m)...)...)
	if err == nil && len(c.members) == 0 {
		s.rebalanced(Rebalance{Group: g.id, Generation: c.Epoch, Cause: cause})
	}
	return err
}

func (s *State) renewConsumer(now time.Time, g *group, m *consumer) {
	if m.Classic != nil {
		m.sessionEnd = now.Add(time.Duration(m.Classic.SessionTimeoutMs) * time.Millisecond)
	} else {
		m.sessionEnd = now.Add(s.timing(g.id).SessionTimeout)
	}
	s.alarms.RingBy(g, m.sessionEnd)
}

// awaitStep gives m its rebalance timeout to do what it was told.
func (s *State) awaitStep(now time.Time, g *group, m *consumer) {
	m.deadline = now.Add(m.rebalanceTimeout())
	s.alarms.RingBy(g, m.deadline)
}

// expireConsumers removes the members whose time is up. The classic ones go
// first, so that none of them lives on because the group became classic.
func (s *State) expireConsumers(now time.Time, g *group) {
	var classic, others []*consumer
	for _, m := range g.consumer.ordered() {
		switch {
		case !reached(earlier(m.sessionEnd, m.deadline), now):
		case m.Classic != nil:
			classic = append(classic, m)
		default:
			others = append(others, m)
		}
	}
	for _, m := range append(classic, others...) {
		if g.consumer == nil {
			return
		}
		cause := Cause{Event: "a member's session timed out", Member: m.id}
		if !reached(m.sessionEnd, now) {
			cause.Event = "a member did not rebalance in time"
		}
		if s.removeConsumer(now, g, m, cause) != nil {
			m.postpone(now)
		}
	}
}

// postpone moves the deadlines that have passed, for another try at removing m.
func (m *consumer) postpone(now time.Time) {
	for _, deadline := range []*time.Time{&m.sessionEnd, &m.deadline} {
		if reached(*deadline, now) {
			*deadline = now.Add(retryDelay)
		}
	}
}
