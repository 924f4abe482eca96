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
	newestReadableVersion = 4
)

const (
	// keptBufferBytes bounds what a State holds on to between writes.
	keptBufferBytes = 16 << 10
	// tombstoneBatchBytes is where a batch of tombstones ends, if not sooner.
	tombstoneBatchBytes = 256 << 10
	// tombstoneOverhead is more than a tombstone takes besides its group and topic.
	tombstoneOverhead = 32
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

// storeTombstones deletes offsets, in as many batches as it takes.
func (s *State) storeTombstones(now time.Time, doomed []offsetKey) error {
	safe, _ := s.sink.BatchLimits()
	limit := min(safe, tombstoneBatchBytes)
	for len(doomed) > 0 {
		for _, key := range doomed {
			size := tombstoneOverhead + len(key.group.id) + len(key.partition.Topic)
			if s.batch.Count() > 0 && s.batch.Len()+size > limit {
				break
			}
			s.batch.Add(now.UnixMilli(), s.encodeOffsetKey(key.group.id, key.partition), nil)
		}
		count := s.batch.Count()
		if err := s.flush(); err != nil {
			return err
		}
		for _, key := range doomed[:count] {
			key.group.applyOffset(key.partition, nil)
		}
		doomed = doomed[count:]
	}
	return nil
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

// storeGroup writes a group's record, a tombstone if value is nil, and applies it.
func (s *State) storeGroup(now time.Time, g *group, value *kmsg.GroupMetadataValue) error {
	key := kmsg.GroupMetadataKey{Version: groupRecord, Group: g.id}
	var encoded []byte
	if value != nil {
		encoded = value.AppendTo(nil)
	}
	s.batch.Add(now.UnixMilli(), key.AppendTo(nil), encoded)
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
