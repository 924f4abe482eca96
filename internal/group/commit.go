package group

import (
	"errors"
	"math"
	"time"
	"unicode/utf16"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Offset is what a group has committed for one partition.
type Offset struct {
	Offset      int64
	LeaderEpoch int32
	Metadata    string
	// CommitTimeMs is kafka.NoTimestamp, in a Commit, to take the broker's time.
	CommitTimeMs int64
	// ExpireTimeMs is kafka.NoTimestamp unless the client asked for a retention.
	ExpireTimeMs int64
	// TopicID tells a topic from an earlier one of the same name.
	TopicID kafka.UUID
}

// PartitionOffset is one partition of a request about offsets, and its outcome.
type PartitionOffset struct {
	kafka.TopicPartition
	Offset
	// Code is a refusal of this partition alone.
	Code kafka.ErrorCode
}

// Commit asks to store offsets.
type Commit struct {
	Group string
	Identity
	// Generation is negative from a client that is not a member. In a consumer
	// group it is the member's epoch.
	Generation int32
	// PredatesMemberEpochs is set for clients that do not know kafka.StaleMemberEpoch.
	PredatesMemberEpochs bool
	// RetentionMs is -1 to leave it to the broker.
	RetentionMs int64
	// ByTopicID says that Offsets have topic ids and no names.
	ByTopicID bool
	Offsets   []PartitionOffset
	// StagedBy is set for offsets that count only if a transaction commits.
	StagedBy *Producer
}

// Resolve gives each partition its topic's name and id, or refuses it. It
// reports whether any is left to commit.
func (c *Commit) Resolve(topics Topics) bool {
	var anyLeft bool
	for i := range c.Offsets {
		o := &c.Offsets[i]
		o.resolve(topics, c.ByTopicID)
		anyLeft = anyLeft || o.Code == kafka.None
	}
	return anyLeft
}

func (o *PartitionOffset) resolve(topics Topics, byID bool) {
	topic := findTopic(topics, o.Topic, o.TopicID, byID)
	switch {
	case topic == nil && byID:
		o.Code = kafka.UnknownTopicID
	case topic == nil || o.Partition < 0 || int(o.Partition) >= len(topic.Partitions):
		o.Code = kafka.UnknownTopicOrPartition
	default:
		o.Topic, o.TopicID = topic.Name, topic.ID
	}
}

// Commit stores, in one batch, the offsets that it does not mark as refused. An
// error applies to all of those; it is kafka.GroupIDNotFound for a member of a
// group that does not exist.
func (s *State) Commit(now time.Time, c *Commit) error {
	if !c.Resolve(s.topics) {
		return nil
	}
	if err := s.checkCommitter(now, c); err != nil {
		return err
	}
	nowMs := now.UnixMilli()
	_, most := s.sink.BatchLimits()
	for i := range c.Offsets {
		o := &c.Offsets[i]
		if o.Code == kafka.None && s.metadataTooLong(o.Metadata) {
			o.Code = kafka.OffsetMetadataTooLarge
		}
		if o.Code == kafka.None {
			o.stamp(nowMs, c.RetentionMs)
			s.addOffset(nowMs, c.Group, o)
		}
		// Every record repeats the group id, so a batch can be far larger than its request.
		if s.batch.Len() > most {
			s.discard()
			return c.tooLarge()
		}
	}
	if s.batch.Count() == 0 {
		return nil
	}
	if c.StagedBy != nil {
		s.batch.SetTransactional(c.StagedBy.ID, c.StagedBy.Epoch)
	}
	if err := s.flush(); errors.Is(err, kafka.MessageTooLarge) {
		return c.tooLarge()
	} else if err != nil {
		return err
	}
	g := s.groupNamed(c.Group)
	for i := range c.Offsets {
		if o := &c.Offsets[i]; o.Code == kafka.None {
			s.applyCommit(c.StagedBy, g, o.TopicPartition, &o.Offset)
		}
	}
	return nil
}

func (c *Commit) tooLarge() error {
	return kafka.InvalidCommitOffsetSize.Errorf("A commit of %d partitions exceeds max.message.bytes of %s.", len(c.Offsets), kafka.OffsetsTopic)
}

func (s *State) checkCommitter(now time.Time, c *Commit) error {
	g := s.groups[c.Group]
	switch {
	case len(c.Group) > maxStringBytes:
		// The empty id is legal here: old clients commit under it by default.
		return CheckID(c.Group)
	case c.Generation < 0 && (g == nil || g.isEmpty()):
		return nil
	case g == nil:
		return kafka.GroupIDNotFound
	case c.StagedBy != nil && c.Generation < 0 && c.MemberID == "" && c.InstanceID == nil:
		// Producers that name no member rely on their own epoch to fence zombies.
		return nil
	case g.consumer != nil:
		return g.consumer.checkCommitter(c)
	}
	m, err := g.identifyCurrent(c.Identity, c.Generation)
	if err != nil || c.StagedBy != nil {
		return err
	}
	if g.phase == CompletingRebalance {
		return kafka.RebalanceInProgress
	}
	s.renew(now, g, m)
	return nil
}

// metadataTooLong counts as Kafka does, in UTF-16 units despite the setting's name.
func (s *State) metadataTooLong(metadata string) bool {
	if len(metadata) > maxStringBytes {
		return true
	}
	limit := s.settings.MaxOffsetMetadataChars
	return len(metadata) > limit && len(utf16.Encode([]rune(metadata))) > limit
}

func (o *Offset) stamp(nowMs, retentionMs int64) {
	if o.CommitTimeMs == kafka.NoTimestamp {
		o.CommitTimeMs = nowMs
	}
	o.ExpireTimeMs = kafka.NoTimestamp
	if retentionMs != -1 {
		// The sum saturates, as some clients ask for the greatest retention there is.
		o.ExpireTimeMs = nowMs + min(retentionMs, math.MaxInt64-nowMs)
	}
}
