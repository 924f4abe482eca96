package group

import (
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/assignor"
)

// reconcile takes m one step towards its target. owned is what the member says it
// uses, or nil if it does not say. This is the only place where a member gains a
// partition, and it gains none that another holds.
func (s *State) reconcile(now time.Time, g *group, m *consumer, owned []assignor.Partition) error {
	c := g.consumer
	if c.isSettled(m) && !c.isAssigning() || mayOwnAny(owned, m.Revoked) {
		return nil
	}
	next := c.nextHolding(m, s.wantedTarget(c, m), owned)
	if next.Epoch == m.Epoch && next.State == m.State && len(m.Revoked) == 0 && slices.Equal(next.Assigned, m.Assigned) {
		return nil
	}
	if err := s.store(now, g, ConsumerRecord{holdingRecord, m.id, &next}); err != nil {
		return err
	}
	if m.deadline = (time.Time{}); m.State == Revoking {
		s.awaitStep(now, g, m)
	}
	return nil
}

// mayOwnAny reports whether a member has yet to deny that it uses any of claims.
func mayOwnAny(owned []assignor.Partition, claims []Claim) bool {
	return slices.ContainsFunc(claims, func(claim Claim) bool { return owned == nil || hasPartition(owned, claim.Partition) })
}

// wantedTarget is m's target without the topics that it has dropped since that was computed.
func (s *State) wantedTarget(c *consumerGroup, m *consumer) []assignor.Partition {
	if !c.isAssigning() {
		return m.target
	}
	var wanted bool
	var target []assignor.Partition
	for i, p := range m.target {
		if i == 0 || p.Topic != m.target[i-1].Topic {
			topic := s.topics.TopicByID(p.Topic)
			wanted = topic != nil && c.subscribes(m, topic.Name)
		}
		if wanted {
			target = append(target, p)
		}
	}
	return target
}

// nextHolding is for a member that has given up all that it was told to.
func (c *consumerGroup) nextHolding(m *consumer, target []assignor.Partition, owned []assignor.Partition) Holding {
	var kept, surplus []Claim
	for _, claim := range m.Assigned {
		if hasPartition(target, claim.Partition) {
			kept = append(kept, claim)
		} else {
			surplus = append(surplus, claim)
		}
	}
	if mayOwnAny(owned, surplus) {
		// It stays in its epoch, and gains nothing, until it has given these up.
		return Holding{Epoch: m.Epoch, PreviousEpoch: m.Epoch, State: Revoking, Assigned: kept, Revoked: surplus}
	}
	next := Holding{Epoch: c.target.Epoch, PreviousEpoch: m.Epoch}
	for _, p := range target {
		if claim, has := findClaim(kept, p); has {
			next.Assigned = append(next.Assigned, claim)
		} else if c.isHeldByAnother(m, p) {
			next.State = Awaiting
		} else {
			next.Assigned = append(next.Assigned, Claim{p, next.Epoch})
		}
	}
	return next
}

// isHeldByAnother is for a partition that is not assigned to m.
func (c *consumerGroup) isHeldByAnother(m *consumer, p assignor.Partition) bool {
	if hasClaim(m.Revoked, p) {
		return c.holders[p] > 1
	}
	return c.holders[p] > 0
}
