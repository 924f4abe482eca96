package group

import (
	"github.com/tidemark-broker/tidemark/internal/assignor"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// ConsumerDescription is a consumer group in full.
type ConsumerDescription struct {
	Phase              Phase
	Epoch, TargetEpoch int32
	Assignor           string
	Members            []Consumer
}

// Consumer describes a member of a consumer group. What its Subscription refers to is never changed.
type Consumer struct {
	ID string
	Subscription
	Epoch int32
	// Held includes what the member has yet to give up.
	Held, Target []TopicPartitions
}

// TopicPartitions is some partitions of one topic.
type TopicPartitions struct {
	ID         kafka.UUID
	Name       string
	Partitions []int32
}

// DescribeConsumerGroup gives kafka.GroupIDNotFound for a classic group too.
func (s *State) DescribeConsumerGroup(groupID string) (ConsumerDescription, error) {
	g := s.groups[groupID]
	if g == nil || g.consumer == nil {
		return ConsumerDescription{}, noConsumerGroup(groupID, g)
	}
	c := g.consumer
	description := ConsumerDescription{Phase: c.phase(), Epoch: c.Epoch, TargetEpoch: c.target.Epoch, Assignor: s.assignorOf(c)}
	for _, m := range c.ordered() {
		description.Members = append(description.Members, Consumer{
			ID: m.id, Subscription: m.Subscription, Epoch: m.Epoch, Held: s.named(m.held()), Target: s.named(claimsOn(m.target, 0)),
		})
	}
	return description, nil
}

// named gathers claims by topic, and leaves out the topics that are gone.
func (s *State) named(claims []Claim) (topics []TopicPartitions) {
	for _, ofTopic := range ClaimsByTopic(claims) {
		if topic := s.topics.TopicByID(ofTopic[0].Topic); topic != nil {
			topics = append(topics, TopicPartitions{ID: topic.ID, Name: topic.Name, Partitions: Indexes(ofTopic)})
		}
	}
	return topics
}

// checkCommitter is for a commit that names a member, or that a group with members gets.
func (c *consumerGroup) checkCommitter(commit *Commit) error {
	m := c.members[commit.MemberID]
	switch {
	case m == nil:
		return kafka.UnknownMemberID
	case m.Classic == nil && commit.PredatesMemberEpochs:
		return kafka.UnsupportedVersion.Errorf("A member of the consumer protocol must commit with OffsetCommit version 9 or later.")
	case commit.Generation == m.Epoch:
		return nil
	case commit.Generation > m.Epoch:
		return m.staleEpoch(commit.Generation)
	}
	// A commit can be overtaken by the heartbeat that raises the epoch. It is no
	// zombie's if the partitions have been the member's ever since.
	for i := range commit.Offsets {
		if o := &commit.Offsets[i]; o.Code == kafka.None && !m.hasHeld(assignor.Partition{Topic: o.TopicID, Index: o.Partition}, commit.Generation) {
			return m.staleEpoch(commit.Generation)
		}
	}
	return nil
}

func (m *consumer) hasHeld(p assignor.Partition, epoch int32) bool {
	claim, found := findClaim(m.Assigned, p)
	if !found {
		claim, found = findClaim(m.Revoked, p)
	}
	return found && claim.Since <= epoch
}

func (m *consumer) staleEpoch(given int32) error {
	code := kafka.StaleMemberEpoch
	if m.Classic != nil {
		code = kafka.IllegalGeneration
	}
	return code.Errorf("The member's epoch is %d, not %d.", m.Epoch, given)
}

func (c *consumerGroup) checkFetcher(who *MemberAtEpoch) error {
	m := c.members[who.ID]
	if m == nil {
		return kafka.UnknownMemberID
	}
	if who.Epoch != m.Epoch {
		return m.staleEpoch(who.Epoch)
	}
	return nil
}
