package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/assignor"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// firstEpoch is that of a group before anyone joins, so that a member's epoch is
// above 0 even before a target has been computed.
const firstEpoch = 1

// makeConsumerGroup creates a consumer group for one who joins, or converts a
// classic one, in a single batch. The members of that keep what they hold.
func (s *State) makeConsumerGroup(now time.Time, groupID string, joiner Identity) (*group, error) {
	g := s.groupNamed(groupID)
	defer s.forgetIfUnused(g)
	records, err := s.upgradeRecords(g, joiner)
	if err == nil {
		err = s.deleteConsumerRecords(now, g)
	}
	if err != nil {
		return nil, err
	}
	if g.hasRecord {
		s.batch.Add(now.UnixMilli(), s.encodeGroupKey(g.id), nil)
	}
	former := g.members
	if err := s.store(now, g, records...); err != nil {
		return nil, err
	}
	for _, m := range former {
		s.refuseHeld(g, m, kafka.RebalanceInProgress)
		s.renewConsumer(now, g, g.consumer.members[m.id])
	}
	for _, place := range g.invited {
		s.withdraw(place)
	}
	g.deadline, g.gatherUntil = time.Time{}, time.Time{}
	return g, nil
}

// upgradeRecords restates a classic group as a consumer group, or says why it cannot be one.
func (s *State) upgradeRecords(g *group, joiner Identity) ([]ConsumerRecord, error) {
	refuse := func(reason string) ([]ConsumerRecord, error) {
		return nil, kafka.GroupIDNotFound.Errorf("Classic group %.255q cannot become a consumer group, because %s.", g.id, reason)
	}
	epoch, size := int32(firstEpoch), len(g.members)+1
	if joiner.InstanceID != nil && g.byInstance[*joiner.InstanceID] != nil {
		size--
	}
	switch {
	case len(g.members) == 0:
	case !s.settings.Consumer.Upgrade:
		return refuse("group.consumer.migration.policy does not allow it")
	case g.protocolType != consumerProtocolType:
		return refuse("its members are not consumers")
	case size > s.settings.Consumer.MaxMembers:
		return nil, s.consumerGroupIsFull()
	default:
		epoch = max(epoch, g.generation)
	}
	records := []ConsumerRecord{
		{Type: groupEpochRecord, Value: &CurrentEpoch{Epoch: epoch}},
		{Type: targetEpochRecord, Value: &TargetEpoch{Epoch: epoch}},
	}
	taken := s.assignedIn(g)
	for _, m := range g.members {
		e, readable := s.readEmbedded(m.protocols)
		assigned, plain := s.readAssignment(m.assignment)
		if !readable || !plain {
			return refuse("a member's metadata is malformed, or its assignment carries data of a custom assignor")
		}
		holding := &Holding{Epoch: g.generation, PreviousEpoch: g.generation, Assigned: claimsOn(assigned, g.generation)}
		// A cooperative member goes on using what it owned at its join until it has
		// synced and joined again, so nobody else may have that yet. But a claim on what
		// the leader gave to another is stale, and Kafka cannot load two holders of a partition.
		surplus := slices.DeleteFunc(e.owned, func(p assignor.Partition) bool { return hasPartition(taken, p) })
		if len(surplus) > 0 {
			holding.State, holding.Revoked = Revoking, claimsOn(surplus, g.generation)
		}
		records = append(records, ConsumerRecord{subscriptionRecord, m.id, &Subscription{
			InstanceID: m.instanceID, RackID: e.rack, ClientID: m.clientID, ClientHost: m.clientHost, Topics: e.topics,
			RebalanceTimeoutMs: int32(m.rebalanceTimeout.Milliseconds()),
			Classic:            &ClassicMember{SessionTimeoutMs: int32(m.sessionTimeout.Milliseconds()), Protocols: m.protocols},
		}}, ConsumerRecord{targetRecord, m.id, &Target{assigned}}, ConsumerRecord{holdingRecord, m.id, holding})
	}
	return records, nil
}

// assignedIn gives the partitions that a classic group's leader gave to any member.
func (s *State) assignedIn(g *group) (all []assignor.Partition) {
	for _, m := range g.members {
		assigned, _ := s.readAssignment(m.assignment)
		all = append(all, assigned...)
	}
	return sortedPartitionSet(all)
}

// readAssignment reads what a classic leader gave a member. plain is false unless
// that is partitions and nothing else.
func (s *State) readAssignment(data []byte) (partitions []assignor.Partition, plain bool) {
	if len(data) == 0 {
		return nil, true
	}
	r := kbin.Reader{Src: data}
	r.Int16() // version
	partitions = s.readPartitions(&r)
	return partitions, len(r.NullableBytes()) == 0 && r.Ok()
}

// mayDowngrade reports whether c can be a classic group without leaver, which may be nil.
func (s *State) mayDowngrade(c *consumerGroup, leaver *consumer) bool {
	members, classic := len(c.members), c.classicMembers
	if leaver != nil {
		if members--; leaver.Classic != nil {
			classic--
		}
	}
	return s.settings.Consumer.Downgrade && members > 0 && classic == members && members <= s.settings.MaxMembers
}

// downgrade makes a classic group of all but leaver, in a single batch, and starts a
// rebalance. It is stored without a leader, which tells whoever loads it that this
// rebalance is still owed.
func (s *State) downgrade(now time.Time, g *group, leaver *consumer, cause Cause) error {
	c := g.consumer
	members := slices.DeleteFunc(c.ordered(), func(m *consumer) bool { return m == leaver })
	protocol, _ := c.firstCommon(members[0].Classic.Protocols)
	value := &kmsg.GroupMetadataValue{
		Version: groupVersion, ProtocolType: consumerProtocolType, Generation: c.Epoch, Protocol: &protocol, CurrentStateTimestamp: now.UnixMilli(),
	}
	// The record has room for one protocol of each member, and the rebalance votes on all.
	offered := make([][]Protocol, len(members))
	for i, m := range members {
		offered[i] = m.Classic.Protocols
		subscription, _ := metadataFor(m.Classic.Protocols, protocol)
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.id, InstanceID: m.InstanceID, ClientID: m.ClientID, ClientHost: m.ClientHost,
			RebalanceTimeoutMillis: m.RebalanceTimeoutMs, SessionTimeoutMillis: m.Classic.SessionTimeoutMs, Subscription: subscription,
			// All that it may be using, should the group be converted again before it rebalances.
			Assignment: s.encodeAssignment(m, m.held()),
		})
	}
	tombstones := c.tombstones()
	s.addConsumerRecords(now, g, tombstones)
	s.batch.Add(now.UnixMilli(), s.encodeGroupKey(g.id), value.AppendTo(nil))
	if err := s.flushConsumerRecords(g, tombstones); err != nil {
		return err
	}
	s.applyGroup(g, value)
	for i, m := range g.members {
		g.setProtocols(m, offered[i])
		s.renew(now, g, m)
	}
	s.beginRebalance(now, g, cause)
	return nil
}
