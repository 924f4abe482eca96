package group

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/assignor"
)

// refreshTarget computes the members' targets if they are behind the group or its
// topics. It runs when a member calls, as nobody could be told any sooner.
func (s *State) refreshTarget(now time.Time, g *group) error {
	c := g.consumer
	if err := s.followTopics(now, g); err != nil || !c.isAssigning() {
		return err
	}
	// A time in the future is from another clock, and holds up nothing.
	if age := now.Sub(time.UnixMilli(c.target.TimeMs)); age >= 0 && age < s.timing(g.id).AssignmentInterval {
		return nil
	}
	seen := s.topicsVersion()
	members, name := c.ordered(), s.assignorOf(c)
	input := s.assignorInput(c, members)

	var records []ConsumerRecord
	var growth int
	for i, partitions := range assignor.Named(name)(input) {
		if m := members[i]; !slices.Equal(partitions, m.target) {
			records = append(records, ConsumerRecord{targetRecord, m.id, &Target{partitions}})
			growth += (len(partitions) - len(m.target)) * (targetBytes + claimBytes)
		}
	}
	if err := s.memory.check(growth); err != nil {
		return err
	}
	// The epoch comes last, so a target that is stored only in part is computed again.
	records = append(records,
		ConsumerRecord{Type: groupEpochRecord, Value: &CurrentEpoch{c.Epoch, hashTopics(input.Topics)}},
		ConsumerRecord{Type: targetEpochRecord, Value: &TargetEpoch{c.Epoch, now.UnixMilli()}})
	if err := s.storeInParts(now, g, records); err != nil {
		return err
	}
	if c.causedAt.IsZero() {
		c.cause, c.causedAt = Cause{Event: "the group changed under another coordinator"}, now
	}
	s.rebalanced(Rebalance{Group: g.id, Generation: c.Epoch, Members: len(members), Protocol: name, Cause: c.cause, Took: now.Sub(c.causedAt)})
	c.topicsSeen, c.cause, c.causedAt = seen, Cause{}, time.Time{}
	return nil
}

func (s *State) topicsVersion() seenVersion { return seenVersion{true, s.topics.Version()} }

// followTopics raises the epoch if a subscribed topic has come, gone or grown since the last target.
func (s *State) followTopics(now time.Time, g *group) error {
	c, current := g.consumer, s.topicsVersion()
	if c.isAssigning() || c.topicsSeen == current {
		return nil
	}
	if topics, _ := s.existingTopics(c); hashTopics(topics) != c.TopicsHash {
		return s.raiseEpoch(now, g, Cause{Event: "the subscribed topics changed"})
	}
	c.topicsSeen = current
	return nil
}

// existingTopics gives the subscribed topics that exist in order of id, and their indexes by name.
func (s *State) existingTopics(c *consumerGroup) (topics []assignor.Topic, indexes map[string]int) {
	type named struct {
		assignor.Topic
		name string
	}
	var found []named
	for name := range c.subscribedTopics() {
		if topic := s.topics.Topic(name); topic != nil {
			found = append(found, named{assignor.Topic{ID: topic.ID, Partitions: len(topic.Partitions)}, name})
		}
	}
	slices.SortFunc(found, func(a, b named) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	topics, indexes = make([]assignor.Topic, len(found)), make(map[string]int, len(found))
	for i, topic := range found {
		topics[i], indexes[topic.name] = topic.Topic, i
	}
	return topics, indexes
}

// hashTopics is not Kafka's hash, so a group that Kafka stored gets one more
// target, which moves nothing if the last was balanced.
func hashTopics(topics []assignor.Topic) int64 {
	var data []byte
	for _, topic := range topics {
		data = binary.BigEndian.AppendUint32(append(data, topic.ID[:]...), uint32(topic.Partitions))
	}
	sum := sha256.Sum256(data)
	return int64(binary.BigEndian.Uint64(sum[:]))
}

func (s *State) assignorInput(c *consumerGroup, members []*consumer) assignor.Group {
	topics, indexes := s.existingTopics(c)
	input := assignor.Group{Topics: topics, Members: make([]assignor.Member, len(members))}
	subscriptions := map[[sha256.Size]byte]int{}
	for i, m := range members {
		number, known := subscriptions[m.interest]
		if !known {
			var wanted []int
			for _, names := range c.topicLists(m) {
				for _, name := range names {
					if index, exists := indexes[name]; exists {
						wanted = append(wanted, index)
					}
				}
			}
			slices.Sort(wanted)
			number = len(input.Subscriptions)
			subscriptions[m.interest], input.Subscriptions = number, append(input.Subscriptions, slices.Compact(wanted))
		}
		input.Members[i] = assignor.Member{Subscription: number, Current: m.target}
	}
	return input
}

// assignorOf gives the assignor that most members name. The order of the setting settles a tie.
func (s *State) assignorOf(c *consumerGroup) string {
	votes := map[string]int{}
	for _, m := range c.members {
		votes[m.Assignor]++
	}
	return slices.MaxFunc(s.settings.Consumer.Assignors, func(a, b string) int { return votes[a] - votes[b] })
}
