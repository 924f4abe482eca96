package admin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Topic is a topic and where its partitions are.
type Topic struct {
	Name       string
	ID         kafka.UUID
	Internal   bool
	Partitions []Partition
}

// Partition is the state of one partition.
type Partition struct {
	Index         int32
	Leader        int32 // -1 for none
	Replicas, ISR []int32

	// AddDetails fills in the rest. KnowsELR stays false on a cluster that can't tell.
	KnowsELR          bool
	ELR, LastKnownELR []int32
	Adding, Removing  []int32 // by a reassignment
}

// NewTopic is a topic to create.
type NewTopic struct {
	Name string
	// Partitions and ReplicationFactor are the cluster's defaults when 0.
	Partitions        int32
	ReplicationFactor int16
	// Assignment lists each partition's replicas, in place of those two.
	Assignment [][]int32
	Configs    map[string]string
}

// Topics lists all topics, internal ones too.
func (c *Client) Topics(ctx context.Context) ([]Topic, error) {
	return c.topics(ctx, kmsg.NewPtrMetadataRequest())
}

// Topic describes one topic.
func (c *Client) Topic(ctx context.Context, name string) (Topic, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	return only(c.topics(ctx, request))
}

func (c *Client) topics(ctx context.Context, request *kmsg.MetadataRequest) ([]Topic, error) {
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	var topics []Topic
	for _, listed := range response.Topics {
		if err := refused(listed.ErrorCode, nil); err != nil && request.Topics != nil {
			return nil, err
		}
		if listed.Topic == nil {
			continue
		}
		topic := Topic{Name: *listed.Topic, ID: listed.TopicID, Internal: listed.IsInternal}
		for _, p := range listed.Partitions {
			topic.Partitions = append(topic.Partitions, Partition{Index: p.Partition, Leader: p.Leader, Replicas: p.Replicas, ISR: p.ISR})
		}
		slices.SortFunc(topic.Partitions, func(a, b Partition) int { return cmp.Compare(a.Index, b.Index) })
		topics = append(topics, topic)
	}
	slices.SortFunc(topics, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics, nil
}

// AddDetails fills in the topics' eligible leaders and running reassignments.
func (c *Client) AddDetails(ctx context.Context, topics []Topic) error {
	partitions := map[TopicPartition]*Partition{}
	for _, topic := range topics {
		for i, p := range topic.Partitions {
			partitions[TopicPartition{topic.Name, p.Index}] = &topic.Partitions[i]
		}
	}
	if len(partitions) == 0 {
		return nil
	}
	if c.serves(ctx, kmsg.DescribeTopicPartitions) {
		if err := c.addEligible(ctx, topics, partitions); err != nil {
			return err
		}
	}
	response, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, c.kafka)
	if err != nil {
		return err
	}
	// Who may describe a topic need not be allowed to see reassignments.
	if err := refused(response.ErrorCode, response.ErrorMessage); err != nil && !errors.Is(err, kerr.ClusterAuthorizationFailed) {
		return err
	}
	for _, topic := range response.Topics {
		for _, moving := range topic.Partitions {
			if p := partitions[TopicPartition{topic.Topic, moving.Partition}]; p != nil {
				p.Adding, p.Removing = moving.AddingReplicas, moving.RemovingReplicas
			}
		}
	}
	return nil
}

func (c *Client) addEligible(ctx context.Context, topics []Topic, partitions map[TopicPartition]*Partition) error {
	request := kmsg.NewPtrDescribeTopicPartitionsRequest()
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: topic.Name})
	}
	for {
		response, err := request.RequestWith(ctx, c.kafka)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			if topic.Topic == nil {
				continue
			}
			for _, described := range topic.Partitions {
				if p := partitions[TopicPartition{*topic.Topic, described.Partition}]; p != nil {
					p.KnowsELR, p.ELR, p.LastKnownELR = true, described.EligibleLeaderReplicas, described.LastKnownELR
				}
			}
		}
		if response.NextCursor == nil {
			return nil
		}
		request.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: response.NextCursor.Topic, Partition: response.NextCursor.Partition}
	}
}

// CreateTopic fails with kerr.TopicAlreadyExists if there is one of that name.
func (c *Client) CreateTopic(ctx context.Context, topic NewTopic) error {
	wanted := kmsg.NewCreateTopicsRequestTopic()
	wanted.Topic, wanted.NumPartitions, wanted.ReplicationFactor = topic.Name, cmp.Or(topic.Partitions, -1), cmp.Or(topic.ReplicationFactor, -1)
	for i, replicas := range topic.Assignment {
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: replicas})
	}
	for _, key := range slices.Sorted(maps.Keys(topic.Configs)) {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: new(topic.Configs[key])})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, wanted)
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return err
	}
	answer, err := only(response.Topics, nil)
	return cmp.Or(err, refused(answer.ErrorCode, answer.ErrorMessage))
}

// GrowTopic raises a topic's partitions to count. The assignment, if any, lists the replicas of the added ones.
func (c *Client) GrowTopic(ctx context.Context, name string, count int32, assignment [][]int32) error {
	wanted := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: count}
	for _, replicas := range assignment {
		wanted.Assignment = append(wanted.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = append(request.Topics, wanted)
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return err
	}
	answer, err := only(response.Topics, nil)
	return cmp.Or(err, refused(answer.ErrorCode, answer.ErrorMessage))
}

// DeleteTopic deletes a topic and its records.
func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	answer, err := c.admin.DeleteTopic(ctx, name)
	return explained(err, answer.ErrMessage)
}
