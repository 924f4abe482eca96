package group

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// The record types, which open each key.
const (
	legacyOffsetRecord = 0
	offsetRecord       = 1
	groupRecord        = 2
)

// The value versions, which open each value. They are those that Kafka writes.
const (
	offsetVersion = 4
	// expiringOffsetVersion is the only one with an expiry time. It has no topic id.
	expiringOffsetVersion = 1
	groupVersion          = 3
	// firstTimedGroupVersion is the first that says when the group entered its phase.
	firstTimedGroupVersion = 2
	newestReadableVersion  = 4
)

const (
	// keptBufferBytes bounds what a State holds on to between writes.
	keptBufferBytes = 16 << 10
	// tombstoneBatchBytes is where a batch of tombstones ends, if not sooner.
	tombstoneBatchBytes = 256 << 10
	// tombstoneOverhead is more than a tombstone takes besides its key.
	tombstoneOverhead = 16
)

type offsetKey struct {
	group     *group
	partition kafka.TopicPartition
}

// flush hands the records that were added to the Sink.
func (s *State) flush() error {
	defer s.discard()
	return s.sink.Append(s.batch.Batch())
}

func (s *State) discard() {
	if s.batch.Len() > keptBufferBytes {
		s.batch, s.key, s.value = record.Builder{}, nil, nil
	}
	s.batch.Reset()
}

func (s *State) encodeOffsetKey(groupID string, partition kafka.TopicPartition) []byte {
	key := kmsg.OffsetCommitKey{Version: offsetRecord, Group: groupID, Topic: partition.Topic, Partition: partition.Partition}
	s.key = key.AppendTo(s.key[:0])
	return s.key
}

func (s *State) addOffset(nowMs int64, groupID string, o *PartitionOffset) {
	value := kmsg.OffsetCommitValue{
		Version: offsetVersion, Offset: o.Offset.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: o.Metadata,
		CommitTimestamp: o.CommitTimeMs, ExpireTimestamp: o.ExpireTimeMs, TopicID: o.TopicID,
	}
	if o.ExpireTimeMs != kafka.NoTimestamp {
		value.Version = expiringOffsetVersion
	}
	s.value = value.AppendTo(s.value[:0])
	s.batch.Add(nowMs, s.encodeOffsetKey(groupID, o.TopicPartition), s.value)
}

func (s *State) encodeGroupKey(groupID string) []byte {
	key := kmsg.GroupMetadataKey{Version: groupRecord, Group: groupID}
	s.key = key.AppendTo(s.key[:0])
	return s.key
}

// storeTombstones deletes offsets, in as many batches as it takes.
func (s *State) storeTombstones(now time.Time, doomed []offsetKey) error {
	stored, err := s.writeTombstones(now, len(doomed), func(i int) []byte {
		return s.encodeOffsetKey(doomed[i].group.id, doomed[i].partition)
	})
	for _, key := range doomed[:stored] {
		key.group.applyOffsetTombstone(key.partition)
	}
	return err
}

// storeGroupTombstones deletes groups that have neither members nor offsets.
func (s *State) storeGroupTombstones(now time.Time, doomed []*group) error {
	var classic []*group
	for _, g := range doomed {
		wasConsumer := g.consumer != nil
		if err := s.deleteConsumerRecords(now, g); err != nil {
			return err
		}
		if wasConsumer {
			s.forget(g)
		} else {
			classic = append(classic, g)
		}
	}
	stored, err := s.writeTombstones(now, len(classic), func(i int) []byte { return s.encodeGroupKey(classic[i].id) })
	for _, g := range classic[:stored] {
		s.applyGroup(g, nil)
	}
	return err
}

// writeTombstones writes a tombstone for each of count keys, in batches that are
// sure to fit, and gives the number that the Sink took.
func (s *State) writeTombstones(now time.Time, count int, keyOf func(i int) []byte) (stored int, err error) {
	safe, _ := s.sink.BatchLimits()
	limit := min(safe, tombstoneBatchBytes)
	for stored < count {
		next := stored
		for ; next < count; next++ {
			key := keyOf(next)
			if next > stored && s.batch.Len()+tombstoneOverhead+len(key) > limit {
				break
			}
			s.batch.Add(now.UnixMilli(), key, nil)
		}
		if err := s.flush(); err != nil {
			return stored, err
		}
		stored = next
	}
	return stored, nil
}

// snapshot gives the record of the group as it is, for the caller to amend and store.
func (g *group) snapshot() *kmsg.GroupMetadataValue {
	value := &kmsg.GroupMetadataValue{
		Version: groupVersion, ProtocolType: g.protocolType, Generation: g.generation,
		CurrentStateTimestamp: g.phaseSince.UnixMilli(),
		Members:               make([]kmsg.GroupMetadataValueMember, len(g.members)),
	}
	if len(g.members) > 0 {
		value.Protocol, value.Leader = new(g.protocol), new(g.leader)
	}
	for i, m := range g.members {
		subscription, _ := m.metadata(g.protocol)
		value.Members[i] = kmsg.GroupMetadataValueMember{
			MemberID: m.id, InstanceID: m.instanceID, ClientID: m.clientID, ClientHost: m.clientHost,
			RebalanceTimeoutMillis: int32(m.rebalanceTimeout.Milliseconds()),
			SessionTimeoutMillis:   int32(m.sessionTimeout.Milliseconds()),
			Subscription:           subscription, Assignment: m.assignment,
		}
	}
	return value
}

// storeGroup writes a classic group's record and applies it.
func (s *State) storeGroup(now time.Time, g *group, value *kmsg.GroupMetadataValue) error {
	encoded := value.AppendTo(nil)
	s.batch.Add(now.UnixMilli(), s.encodeGroupKey(g.id), encoded)
	err := s.flush()
	if errors.Is(err, kafka.MessageTooLarge) {
		return kafka.MessageTooLarge.Errorf(
			"The group's %d members take %d bytes to store. Raise max.message.bytes of %s, or set offsets.topic.compression.codec.",
			len(g.members), len(encoded), kafka.OffsetsTopic)
	}
	if err == nil {
		s.applyGroup(g, value)
	}
	return err
}
