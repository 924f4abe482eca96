package group

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// consumerProtocolType is the one protocol type whose metadata names topics.
const consumerProtocolType = "consumer"

// Fetch asks for a group's offsets.
type Fetch struct {
	Group string
	// All asks for every offset; Offsets is then replaced, sorted by topic and partition.
	All bool
	// ByTopicID says that Offsets have topic ids and no names.
	ByTopicID bool
	Offsets   []PartitionOffset
}

// Fetch fills in f.Offsets, with kafka.NoOffset where nothing is committed.
func (s *State) Fetch(f *Fetch) {
	var committed map[kafka.TopicPartition]Offset
	if g := s.groups[f.Group]; g != nil {
		committed = g.offsets
	}
	if f.All {
		f.Offsets = make([]PartitionOffset, 0, len(committed))
		for _, partition := range sortedPartitions(committed) {
			if offset := committed[partition]; isCurrent(s.topics.Topic(partition.Topic), partition, &offset) {
				f.Offsets = append(f.Offsets, PartitionOffset{TopicPartition: partition, Offset: offset})
			}
		}
		return
	}
	for i := range f.Offsets {
		o := &f.Offsets[i]
		o.Offset = Offset{Offset: kafka.NoOffset, LeaderEpoch: kafka.NoEpoch, TopicID: o.TopicID}
		topic := findTopic(s.topics, o.Topic, o.TopicID, f.ByTopicID)
		if topic == nil {
			if f.ByTopicID {
				o.Code = kafka.UnknownTopicID
			}
			continue
		}
		o.Topic = topic.Name
		if offset, found := committed[o.TopicPartition]; found && isCurrent(topic, o.TopicPartition, &offset) {
			o.Offset = offset
		}
	}
}

func findTopic(topics Topics, name string, id kafka.UUID, byID bool) *metadata.Topic {
	if byID {
		return topics.TopicByID(id)
	}
	return topics.Topic(name)
}

// isCurrent reports whether an offset belongs to topic, which may be nil, and not
// to a deleted one. Reads check it, because tombstones may lag behind a deletion.
func isCurrent(topic *metadata.Topic, partition kafka.TopicPartition, offset *Offset) bool {
	return topic != nil && topic.ID == offset.TopicID && int(partition.Partition) < len(topic.Partitions)
}

func sortedPartitions(offsets map[kafka.TopicPartition]Offset) []kafka.TopicPartition {
	return slices.SortedFunc(maps.Keys(offsets), comparePartitions)
}

func comparePartitions(a, b kafka.TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

func compareOffsetKeys(a, b offsetKey) int {
	return cmp.Or(cmp.Compare(a.group.id, b.group.id), comparePartitions(a.partition, b.partition))
}

// DeleteOffsets deletes the offsets of the partitions that it does not mark as refused.
func (s *State) DeleteOffsets(now time.Time, groupID string, partitions []PartitionOffset) error {
	g := s.groups[groupID]
	if g == nil {
		return kafka.GroupIDNotFound
	}
	if g.phase != Empty && g.protocolType != consumerProtocolType {
		return kafka.NonEmptyGroup
	}
	subscribed, known := g.subscribedTopics()
	// A set, as each tombstone repeats the group id and a request may repeat a partition.
	doomed := map[offsetKey]bool{}
	for i := range partitions {
		p := &partitions[i]
		if p.resolve(s.topics, false); p.Code != kafka.None {
			continue
		}
		if !known || subscribed[p.Topic] {
			p.Code = kafka.GroupSubscribedToTopic
		} else if _, found := g.offsets[p.TopicPartition]; found {
			doomed[offsetKey{g, p.TopicPartition}] = true
		}
	}
	return s.storeTombstones(now, slices.SortedFunc(maps.Keys(doomed), compareOffsetKeys))
}

// subscribedTopics gives the topics that the members of a consumer group read.
// known is false when any of them could be reading anything.
func (g *group) subscribedTopics() (topics map[string]bool, known bool) {
	topics = map[string]bool{}
	for _, m := range g.members {
		subscription, _ := m.metadata(g.protocol)
		if !readSubscription(subscription, topics) {
			return nil, false
		}
	}
	return topics, true
}

// readSubscription adds the topics in a consumer's metadata to a set. It reads no
// further, because some clients omit later fields of the version that they claim.
func readSubscription(data []byte, topics map[string]bool) bool {
	const versionBytes, countBytes, lengthBytes = 2, 4, 2
	if len(data) < versionBytes+countBytes {
		return false
	}
	count := binary.BigEndian.Uint32(data[versionBytes:])
	data = data[versionBytes+countBytes:]
	for range count {
		if len(data) < lengthBytes {
			return false
		}
		end := lengthBytes + int(binary.BigEndian.Uint16(data))
		if len(data) < end {
			return false
		}
		topics[string(data[lengthBytes:end])] = true
		data = data[end:]
	}
	return true
}

// DeleteStaleOffsets deletes, in every group, the offsets of topics that no longer
// exist, even if others have their names. If the Sink refuses, Expire tries again.
func (s *State) DeleteStaleOffsets(now time.Time) {
	var doomed []offsetKey
	for _, g := range s.groups {
		for partition, offset := range g.offsets {
			topic := s.topics.Topic(partition.Topic)
			if topic != nil && offset.TopicID.IsZero() {
				// Older record versions have no id, and can only mean the topic of today.
				offset.TopicID = topic.ID
				g.offsets[partition] = offset
			}
			if !isCurrent(topic, partition, &offset) {
				doomed = append(doomed, offsetKey{g, partition})
			}
		}
	}
	slices.SortFunc(doomed, compareOffsetKeys)
	s.sweepAt = time.Time{}
	if s.storeTombstones(now, doomed) != nil {
		s.sweepAt = now.Add(retryDelay)
	}
}
