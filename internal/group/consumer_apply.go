package group

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/assignor"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (s *State) replayConsumer(key, value []byte) (understood bool, err error) {
	groupID, r, readable, err := decodeConsumerRecord(key, value)
	if err != nil {
		return false, fmt.Errorf("read a consumer group: %w", err)
	}
	if readable && (r.Value != nil || s.groups[groupID] != nil) {
		g := s.groupNamed(groupID)
		s.applyConsumer(g, r)
		s.forgetIfNothingIsStored(g)
	}
	return readable, nil
}

// applyConsumer is the effect of one of a consumer group's records. Compaction
// can leave them in any order, so each makes what it belongs to if that is missing.
func (s *State) applyConsumer(g *group, r ConsumerRecord) {
	if r.Value == nil {
		if g.consumer != nil {
			g.applyConsumerTombstone(r)
		}
		return
	}
	c := s.consumerGroupOf(g)
	switch value := r.Value.(type) {
	case *CurrentEpoch:
		c.CurrentEpoch = *value
	case *LegacyTopics:
		c.hasTopicsRecord = true
	case *TargetEpoch:
		c.target = *value
	case *Matches:
		g.setMatches(r.Name, value)
	default:
		g.applyToMember(c.memberNamed(r.Name), r)
	}
}

// applyToMember is the effect of a member's record or tombstone. The member exists
// for as long as any of its records does.
func (g *group) applyToMember(m *consumer, r ConsumerRecord) {
	c, value := g.consumer, r.Value
	if m.records |= 1 << r.Type; value == nil {
		m.records &^= 1 << r.Type
		value = newConsumerValue(r.Type)
	}
	switch value := value.(type) {
	case *Subscription:
		c.setSubscription(m, *value)
	case *Target:
		m.target = value.Partitions
	case *Holding:
		c.setHolding(m, *value)
	}
	if g.chargeConsumer(m); m.records == 0 {
		delete(c.members, m.id)
		g.memory.add(-m.charged)
	}
}

// applyConsumerTombstone lets the group go with its epoch, which is always deleted
// last, or with its last other record if compaction has taken that tombstone.
func (g *group) applyConsumerTombstone(r ConsumerRecord) {
	c := g.consumer
	switch r.Type {
	case legacyTopicsRecord:
		c.hasTopicsRecord = false
	case targetEpochRecord:
		c.target = TargetEpoch{}
	case matchesRecord:
		g.setMatches(r.Name, nil)
	case subscriptionRecord, targetRecord, holdingRecord:
		if m := c.members[r.Name]; m != nil {
			g.applyToMember(m, r)
		}
	}
	bare := c.Epoch == 0 && c.target.Epoch == 0 && len(c.members) == 0 && len(c.regexes) == 0 && !c.hasTopicsRecord
	if r.Type == groupEpochRecord || bare {
		g.dropConsumerGroup()
	}
}

// consumerGroupOf makes g a consumer group, if it is not.
func (s *State) consumerGroupOf(g *group) *consumerGroup {
	if g.consumer == nil {
		g.consumer = &consumerGroup{
			members: map[string]*consumer{}, regexes: map[string]*resolvedRegex{}, byInstance: map[string]*consumer{},
			holders: map[assignor.Partition]int32{}, offers: map[string]int{},
		}
	}
	if g.hasRecord || g.phase != Empty || g.generation != 0 {
		s.applyGroup(g, nil)
	}
	g.stored, g.consumer.superseded = true, false
	return g.consumer
}

func (g *group) dropConsumerGroup() {
	for _, m := range g.consumer.members {
		g.memory.add(-m.charged)
	}
	for regex := range g.consumer.regexes {
		g.setMatches(regex, nil)
	}
	g.consumer = nil
}

func (c *consumerGroup) memberNamed(id string) *consumer {
	m := c.members[id]
	if m == nil {
		m = &consumer{id: id, Holding: Holding{PreviousEpoch: kafka.NoEpoch}}
		c.members[id] = m
	}
	return m
}

func (c *consumerGroup) setSubscription(m *consumer, sub Subscription) {
	if m.InstanceID != nil && c.byInstance[*m.InstanceID] == m {
		delete(c.byInstance, *m.InstanceID)
	}
	c.countClassic(m, -1)
	m.Subscription, m.interest = sub, sub.digest()
	c.countClassic(m, 1)
	if m.InstanceID != nil {
		c.byInstance[*m.InstanceID] = m
	}
}

func (c *consumerGroup) countClassic(m *consumer, change int) {
	if m.Classic != nil {
		c.classicMembers += change
		countOffers(c.offers, m.Classic.Protocols, change)
	}
}

func (c *consumerGroup) setHolding(m *consumer, holding Holding) {
	c.countHolder(m, -1)
	m.Holding = holding
	c.countHolder(m, 1)
}

func (c *consumerGroup) countHolder(m *consumer, change int32) {
	for _, claims := range [][]Claim{m.Assigned, m.Revoked} {
		for _, claim := range claims {
			if c.holders[claim.Partition] += change; c.holders[claim.Partition] == 0 {
				delete(c.holders, claim.Partition)
			}
		}
	}
}

func (s *State) addConsumerRecords(now time.Time, g *group, records []ConsumerRecord) {
	for _, r := range records {
		s.key = r.appendKey(s.key[:0], g.id)
		s.batch.Add(now.UnixMilli(), s.key, r.encodeValue())
	}
}

// store writes records in one batch, after any that were added before, and applies them.
func (s *State) store(now time.Time, g *group, records ...ConsumerRecord) error {
	_, most := s.sink.BatchLimits()
	// Every record repeats the group id, so the batch is not built further than it could fit.
	for i := 0; i < len(records) && s.batch.Len() <= most; i++ {
		s.addConsumerRecords(now, g, records[i:i+1])
	}
	return s.flushConsumerRecords(g, records)
}

// storeInParts is store for records of which any first few make sense alone.
func (s *State) storeInParts(now time.Time, g *group, records []ConsumerRecord) error {
	safe, _ := s.sink.BatchLimits()
	first := 0
	for i, r := range records {
		key, value := r.appendKey(nil, g.id), r.encodeValue()
		if i > first && s.batch.Len()+2*tombstoneOverhead+len(key)+len(value) > safe {
			if err := s.flushConsumerRecords(g, records[first:i]); err != nil {
				return err
			}
			first = i
		}
		s.batch.Add(now.UnixMilli(), key, value)
	}
	return s.flushConsumerRecords(g, records[first:])
}

func (s *State) flushConsumerRecords(g *group, records []ConsumerRecord) error {
	size := s.batch.Len()
	if err := s.flush(); errors.Is(err, kafka.MessageTooLarge) {
		return kafka.MessageTooLarge.Errorf(
			"The change to the group takes %d bytes or more to store. Raise max.message.bytes of %s, or set offsets.topic.compression.codec.",
			size, kafka.OffsetsTopic)
	} else if err != nil {
		return err
	}
	for _, r := range records {
		s.applyConsumer(g, r)
	}
	return nil
}

// memberTombstones are in the order that Kafka's replay insists on.
func memberTombstones(id string) []ConsumerRecord {
	return []ConsumerRecord{{Type: holdingRecord, Name: id}, {Type: targetRecord, Name: id}, {Type: subscriptionRecord, Name: id}}
}

// tombstones delete every record of the consumer group.
func (c *consumerGroup) tombstones() (records []ConsumerRecord) {
	for _, m := range c.ordered() {
		records = append(records, memberTombstones(m.id)...)
	}
	records = append(records, ConsumerRecord{Type: targetEpochRecord})
	for _, regex := range slices.Sorted(maps.Keys(c.regexes)) {
		records = append(records, ConsumerRecord{Type: matchesRecord, Name: regex})
	}
	if c.hasTopicsRecord {
		records = append(records, ConsumerRecord{Type: legacyTopicsRecord})
	}
	return append(records, ConsumerRecord{Type: groupEpochRecord})
}

// deleteConsumerRecords deletes those of an empty consumer group, or those that
// a classic group superseded. It leaves the offsets, and g itself.
func (s *State) deleteConsumerRecords(now time.Time, g *group) error {
	records := g.leftovers
	if g.consumer != nil {
		records = g.consumer.tombstones()
	}
	if len(records) == 0 {
		return nil
	}
	err := s.storeInParts(now, g, records)
	if err == nil {
		g.leftovers = nil
	}
	return err
}

// startConsumers ends the replay of a consumer group.
func (s *State) startConsumers(now time.Time, g *group) {
	if g.consumer.superseded {
		// A release without consumer groups let classic members in, and left the records.
		g.leftovers = g.consumer.tombstones()
		g.dropConsumerGroup()
		if s.deleteConsumerRecords(now, g) == nil {
			s.forgetIfNothingIsStored(g)
		}
		return
	}
	for _, m := range g.consumer.members {
		s.renewConsumer(now, g, m)
		if m.State == Revoking && m.Classic == nil {
			s.awaitStep(now, g, m)
		}
	}
}
