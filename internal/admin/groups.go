package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Group is a consumer group of either protocol.
type Group struct {
	Name, State, Assignor string
	Coordinator           Broker
	Members               []Member
	// Classic groups have no epochs and no target assignments.
	Classic            bool
	Epoch, TargetEpoch int32
}

// Member is a consumer in a group.
type Member struct {
	ID, InstanceID, ClientID, Host string
	Epoch                          int32
	Assigned, Target               []TopicPartition
}

// Lag is how far a group has come in one partition.
type Lag struct {
	TopicPartition
	Committed, End int64   // or NoOffset
	LeaderEpoch    int32   // of the commit, or -1
	Owner          *Member // nil for none
}

// Records gives the number of records that are left, if both offsets are known.
func (l Lag) Records() (count int64, known bool) {
	return l.End - l.Committed, l.Committed != NoOffset && l.End != NoOffset
}

// Groups lists the consumer groups, leaving out those of Connect and the like.
func (c *Client) Groups(ctx context.Context) ([]kadm.ListedGroup, error) {
	listed, err := c.admin.ListGroups(ctx)
	return slices.DeleteFunc(listed.Sorted(), func(g kadm.ListedGroup) bool {
		return g.ProtocolType != "" && g.ProtocolType != "consumer"
	}), explained(err, "")
}

// Group fails with kerr.GroupIDNotFound if there is none of that name.
func (c *Client) Group(ctx context.Context, name string) (Group, error) {
	described, err := c.admin.DescribeGroups(ctx, name)
	classic, err := only(described.Sorted(), err)
	switch err = cmp.Or(err, explained(classic.Err, classic.ErrMessage)); {
	case err == nil && classic.State != "Dead":
		return classicGroup(classic), nil
	case err != nil && !errors.Is(err, kerr.GroupIDNotFound):
		return Group{}, err
	}
	if c.serves(ctx, kmsg.ConsumerGroupDescribe) {
		// kadm drops this request's error message.
		request := kmsg.NewPtrConsumerGroupDescribeRequest()
		request.Groups = []string{name}
		response, err := request.RequestWith(ctx, c.kafka)
		if err != nil {
			return Group{}, explained(err, "")
		}
		modern, err := only(response.Groups, nil)
		if err = cmp.Or(err, refused(modern.ErrorCode, modern.ErrorMessage)); !errors.Is(err, kerr.UnsupportedVersion) {
			return consumerGroup(modern, brokerOf(classic.Coordinator)), err
		}
	}
	return Group{}, &Refusal{kerr.GroupIDNotFound, fmt.Sprintf("Group %s not found.", name)}
}

func classicGroup(g kadm.DescribedGroup) Group {
	group := Group{Name: g.Group, State: g.State, Assignor: g.Protocol, Coordinator: brokerOf(g.Coordinator), Classic: true}
	for _, m := range g.Members {
		var assigned kadm.TopicsSet
		if assignment, ok := m.Assigned.AsConsumer(); ok {
			for _, topic := range assignment.Topics {
				assigned.Add(topic.Topic, topic.Partitions...)
			}
		}
		group.Members = append(group.Members, Member{
			ID: m.MemberID, InstanceID: orEmpty(m.InstanceID), ClientID: m.ClientID, Host: m.ClientHost, Assigned: flatten(assigned),
		})
	}
	return group
}

func consumerGroup(g kmsg.ConsumerGroupDescribeResponseGroup, coordinator Broker) Group {
	partitionsOf := func(assignment kmsg.Assignment) []TopicPartition {
		var set kadm.TopicsSet
		for _, topic := range assignment.TopicPartitions {
			set.Add(topic.Topic, topic.Partitions...)
		}
		return flatten(set)
	}
	group := Group{Name: g.Group, State: g.State, Assignor: g.AssignorName, Coordinator: coordinator, Epoch: g.Epoch, TargetEpoch: g.AssignmentEpoch}
	for _, m := range g.Members {
		group.Members = append(group.Members, Member{
			ID: m.MemberID, InstanceID: orEmpty(m.InstanceID), ClientID: m.ClientID, Host: m.ClientHost,
			Epoch: m.MemberEpoch, Assigned: partitionsOf(m.Assignment), Target: partitionsOf(m.TargetAssignment),
		})
	}
	return group
}

func brokerOf(b kadm.BrokerDetail) Broker {
	return Broker{ID: b.NodeID, Host: b.Host, Port: b.Port, Rack: b.Rack}
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

func flatten(set kadm.TopicsSet) (partitions []TopicPartition) {
	set.Each(func(topic string, partition int32) { partitions = append(partitions, TopicPartition{topic, partition}) })
	slices.SortFunc(partitions, TopicPartition.Compare)
	return partitions
}

// Lag covers each partition that the group has a commit or an owner for.
func (c *Client) Lag(ctx context.Context, group Group) ([]Lag, error) {
	committed, err := c.Committed(ctx, group.Name)
	if err != nil {
		return nil, err
	}
	owners := map[TopicPartition]*Member{}
	for p := range committed {
		owners[p] = nil
	}
	for i, member := range group.Members {
		for _, p := range member.Assigned {
			owners[p] = &group.Members[i]
		}
	}
	partitions := slices.SortedFunc(maps.Keys(owners), TopicPartition.Compare)
	// A partition without a leader must not hide the lag of the others.
	ends, err := listOffsets(ctx, c.admin.ListEndOffsets, partitions)
	if err != nil {
		c.warn(err.Error())
	}
	lags := make([]Lag, len(partitions))
	for i, p := range partitions {
		lags[i] = Lag{TopicPartition: p, Committed: NoOffset, End: NoOffset, LeaderEpoch: -1, Owner: owners[p]}
		if commit, found := committed[p]; found {
			lags[i].Committed, lags[i].LeaderEpoch = commit.At, commit.LeaderEpoch
		}
		if end, found := ends[p]; found {
			lags[i].End = end.Offset
		}
	}
	return lags, nil
}

// DeleteGroup deletes a group that has no members, and its offsets.
func (c *Client) DeleteGroup(ctx context.Context, name string) error {
	answer, err := c.admin.DeleteGroup(ctx, name)
	return explained(cmp.Or(err, answer.Err), answer.ErrMessage)
}

// DeleteOffsets deletes a group's commits, and gives the error of each partition that keeps its own.
func (c *Client) DeleteOffsets(ctx context.Context, group string, partitions []TopicPartition) (map[TopicPartition]error, error) {
	var set kadm.TopicsSet
	for _, p := range partitions {
		set.Add(p.Topic, p.Partition)
	}
	answers, err := c.admin.DeleteOffsets(ctx, group, set)
	failures := map[TopicPartition]error{}
	answers.EachError(func(topic string, partition int32, err error) {
		failures[TopicPartition{topic, partition}] = explained(err, "")
	})
	return failures, explained(err, "")
}
