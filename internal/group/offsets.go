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
	// Member is set by one who wants to be told if it is no longer in its consumer group.
	Member *MemberAtEpoch
	// All asks for every offset; Offsets is then replaced, sorted by topic and partition.
	All bool
	// ByTopicID says that Offsets have topic ids and no names.
	ByTopicID bool
	// RequireStable refuses the partitions for which a transaction has staged an offset.
	RequireStable bool
	Offsets       []PartitionOffset
}

// MemberAtEpoch is who a Fetch is from.
type MemberAtEpoch struct {
	ID    string
	Epoch int32
}

// Fetch fills in f.Offsets, with kafka.NoOffset where nothing is committed.
func (s *State) Fetch(f *Fetch) error {
	var committed map[kafka.TopicPartition]Offset
	var unstable map[kafka.TopicPartition][]stagedOffset
	if g := s.groups[f.Group]; g != nil {
		if g.consumer != nil && f.Member != nil {
			if err := g.consumer.checkFetcher(f.Member); err != nil {
				return err
			}
		}
		if committed = g.offsets; f.RequireStable {
			unstable = g.staged
		}
	}
	if f.All {
		f.Offsets = make([]PartitionOffset, 0, len(committed))
		for _, partition := range sortedPartitions(committed) {
			if offset := committed[partition]; isCurrent(s.topics.Topic(partition.Topic), partition, &offset) {
				o := PartitionOffset{TopicPartition: partition, Offset: offset}
				if len(unstable[partition]) > 0 {
					o.Offset, o.Code = noOffset(offset.TopicID), kafka.UnstableOffsetCommit
				}
				f.Offsets = append(f.Offsets, o)
			}
		}
		return nil
	}
	for i := range f.Offsets {
		o := &f.Offsets[i]
		o.Offset = noOffset(o.TopicID)
		topic := findTopic(s.topics, o.Topic, o.TopicID, f.ByTopicID)
		if topic == nil {
			if f.ByTopicID {
				o.Code = kafka.UnknownTopicID
			}
			continue
		}
		o.Topic = topic.Name
		if len(unstable[o.TopicPartition]) > 0 {
			o.Code = kafka.UnstableOffsetCommit
		} else if offset, found := committed[o.TopicPartition]; found && isCurrent(topic, o.TopicPartition, &offset) {
			o.Offset = offset
		}
	}
	return nil
}

func noOffset(topicID kafka.UUID) Offset {
	return Offset{Offset: kafka.NoOffset, LeaderEpoch: kafka.NoEpoch, TopicID: topicID}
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
	return slices.SortedFunc(maps.Keys(offsets), kafka.TopicPartition.Compare)
}

func compareOffsetKeys(a, b offsetKey) int {
	return cmp.Or(cmp.Compare(a.group.id, b.group.id), a.partition.Compare(b.partition))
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
		} else if _, found := g.offsets[p.TopicPartition]; found || g.isStaged(p.TopicPartition) {
			doomed[offsetKey{g, p.TopicPartition}] = true
		}
	}
	return s.storeTombstones(now, slices.SortedFunc(maps.Keys(doomed), compareOffsetKeys))
}

// subscribedTopics gives the topics that the members of a group of consumers read.
// known is false when any of them could be reading anything.
func (g *group) subscribedTopics() (topics map[string]bool, known bool) {
	if g.consumer != nil {
		return g.consumer.subscribedTopics(), true
	}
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

func (s *State) noteOffsetTopic(name string) {
	if !s.offsetTopics[name] {
		s.offsetTopics[name] = true
	}
}

// TopicsDeleted is DeleteStaleOffsets, but looks through the groups only if one has used these topics.
func (s *State) TopicsDeleted(now time.Time, names []string) {
	if slices.ContainsFunc(names, func(name string) bool { return s.offsetTopics[name] }) {
		s.DeleteStaleOffsets(now)
	}
}

// DeleteStaleOffsets deletes, in every group, the offsets of topics that no longer
// exist, even if others have their names. If the Sink refuses, Expire tries again.
func (s *State) DeleteStaleOffsets(now time.Time) {
	var doomed []offsetKey
	clear(s.offsetTopics)
	for _, g := range s.groups {
		for partition, offset := range g.offsets {
			s.noteOffsetTopic(partition.Topic)
			hadID := !offset.TopicID.IsZero()
			if s.isStale(partition, &offset) && !g.isStaged(partition) {
				doomed = append(doomed, offsetKey{g, partition})
			} else if !hadID {
				g.offsets[partition] = offset
			}
		}
		for partition := range g.staged {
			s.noteOffsetTopic(partition.Topic)
			if s.isAllStale(g, partition) {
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

// isStale reports whether an offset belongs to a deleted topic. Older record
// versions have no topic id and can only mean the topic of today, whose id they get.
func (s *State) isStale(partition kafka.TopicPartition, offset *Offset) bool {
	topic := s.topics.Topic(partition.Topic)
	if topic != nil && offset.TopicID.IsZero() {
		offset.TopicID = topic.ID
	}
	return !isCurrent(topic, partition, offset)
}

// isAllStale is isStale for all the offsets of a partition, which one tombstone deletes.
func (s *State) isAllStale(g *group, partition kafka.TopicPartition) bool {
	committed, found := g.offsets[partition]
	stale := !found || s.isStale(partition, &committed)
	for i := range g.staged[partition] {
		stale = s.isStale(partition, &g.staged[partition][i].Offset) && stale
	}
	return stale
}
