package group

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Replay applies one stored record, whose value is nil for a tombstone, and keeps
// none of its bytes. understood is false, and nothing changes, for a record type
// or value version that this package does not know.
func (s *State) Replay(key, value []byte) (understood bool, err error) {
	return s.replay(nil, key, value)
}

// ReplayStaged is Replay for a record of p's transaction, which ApplyMarker ends.
// Only offsets are committed in transactions.
func (s *State) ReplayStaged(p Producer, key, value []byte) (understood bool, err error) {
	if len(key) >= 2 && (value == nil || binary.BigEndian.Uint16(key) > offsetRecord) {
		return false, nil
	}
	return s.replay(&p, key, value)
}

func (s *State) replay(stagedBy *Producer, key, value []byte) (understood bool, err error) {
	if len(key) < 2 {
		return false, errors.New("the key is too short to name a record type")
	}
	if isConsumerRecord(key) {
		return s.replayConsumer(key, value)
	}
	recordType := binary.BigEndian.Uint16(key)
	if recordType > groupRecord || len(value) >= 2 && binary.BigEndian.Uint16(value) > newestReadableVersion {
		return false, nil
	}
	switch recordType {
	case legacyOffsetRecord, offsetRecord:
		err = s.replayOffset(stagedBy, key, value)
	case groupRecord:
		err = s.replayGroup(key, value)
	}
	return err == nil, err
}

func (s *State) replayOffset(stagedBy *Producer, rawKey, rawValue []byte) error {
	var key kmsg.OffsetCommitKey
	if err := key.ReadFrom(rawKey); err != nil {
		return fmt.Errorf("read an offset's key: %w", err)
	}
	partition := kafka.TopicPartition{Topic: key.Topic, Partition: key.Partition}
	if rawValue == nil {
		if g := s.groups[key.Group]; g != nil {
			g.applyOffsetTombstone(partition)
			s.forgetIfNothingIsStored(g)
		}
		return nil
	}
	value := kmsg.OffsetCommitValue{LeaderEpoch: kafka.NoEpoch, ExpireTimestamp: kafka.NoTimestamp}
	if err := value.ReadFrom(rawValue); err != nil {
		return fmt.Errorf("read the offset of group %q for %q: %w", key.Group, partition, err)
	}
	s.applyCommit(stagedBy, s.groupNamed(key.Group), partition, &Offset{
		Offset: value.Offset, LeaderEpoch: value.LeaderEpoch, Metadata: value.Metadata,
		CommitTimeMs: value.CommitTimestamp, ExpireTimeMs: value.ExpireTimestamp, TopicID: value.TopicID,
	})
	return nil
}

func (s *State) replayGroup(rawKey, rawValue []byte) error {
	var key kmsg.GroupMetadataKey
	if err := key.ReadFrom(rawKey); err != nil {
		return fmt.Errorf("read a group's key: %w", err)
	}
	if rawValue == nil {
		s.applyGroup(s.groupNamed(key.Group), nil)
		return nil
	}
	var value kmsg.GroupMetadataValue
	if err := value.ReadFrom(rawValue); err != nil {
		return fmt.Errorf("read group %q: %w", key.Group, err)
	}
	if value.Version < firstTimedGroupVersion {
		value.CurrentStateTimestamp = kafka.NoTimestamp
	}
	for i := range value.Members {
		m := &value.Members[i]
		m.Subscription, m.Assignment = bytes.Clone(m.Subscription), bytes.Clone(m.Assignment)
		if value.Version == 0 {
			m.RebalanceTimeoutMillis = m.SessionTimeoutMillis
		}
	}
	s.applyGroup(s.groupNamed(key.Group), &value)
	return nil
}

// applyCommit is the effect of an offset's record. stagedBy is nil outside a transaction.
func (s *State) applyCommit(stagedBy *Producer, g *group, partition kafka.TopicPartition, offset *Offset) {
	s.noteOffsetTopic(partition.Topic)
	if stagedBy != nil {
		s.applyStaged(*stagedBy, g, partition, offset)
		return
	}
	g.setOffset(partition, offset, g.staged[partition])
}

// applyOffsetTombstone drops what is staged too, so that no marker brings it back.
func (g *group) applyOffsetTombstone(partition kafka.TopicPartition) {
	delete(g.offsets, partition)
	delete(g.staged, partition)
}

// applyGroup is the effect of a group's record, or of its tombstone if value is
// nil. Members that stay keep what is not stored: their sessions, their held
// requests and their other protocols.
func (s *State) applyGroup(g *group, value *kmsg.GroupMetadataValue) {
	for _, m := range g.members {
		g.refund(m)
	}
	if g.hasRecord = value != nil; !g.hasRecord {
		if !g.holdsOffsets() && g.consumer == nil {
			s.forget(g)
			return
		}
		// The record goes and the offsets stay when a group changes its type.
		value = &kmsg.GroupMetadataValue{}
	} else if g.consumer != nil {
		g.consumer.superseded = true
	}
	g.stored = true
	g.generation, g.protocolType = value.Generation, value.ProtocolType
	g.protocol, g.leader = orEmpty(value.Protocol), orEmpty(value.Leader)
	phase := Stable
	if len(value.Members) == 0 {
		phase = Empty
	}
	g.enter(phase, time.UnixMilli(value.CurrentStateTimestamp))

	former := g.byID
	g.members, g.byID, g.byInstance, g.offers = nil, nil, nil, nil
	for _, stored := range value.Members {
		m := former[stored.MemberID]
		if m == nil {
			m = &member{id: stored.MemberID}
		}
		m.instanceID, m.clientID, m.clientHost = stored.InstanceID, stored.ClientID, stored.ClientHost
		m.sessionTimeout = time.Duration(stored.SessionTimeoutMillis) * time.Millisecond
		m.rebalanceTimeout = time.Duration(stored.RebalanceTimeoutMillis) * time.Millisecond
		m.assignment = stored.Assignment
		if metadata, offered := m.metadata(g.protocol); !offered || !bytes.Equal(metadata, stored.Subscription) {
			m.protocols = []Protocol{{Name: g.protocol, Metadata: stored.Subscription}}
		}
		g.add(m)
	}
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
