package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func (a *API) describeTopicPartitions(c call, request *kmsg.DescribeTopicPartitionsRequest) kmsg.Response {
	cluster := a.clusterFor(c)
	response := kmsg.NewPtrDescribeTopicPartitionsResponse()
	var cursor kmsg.DescribeTopicPartitionsRequestCursor
	if request.Cursor != nil {
		cursor = *request.Cursor
	}
	x := a.accessOf(c)
	names := topicsToPage(cluster, x, request)
	first, listed := slices.BinarySearch(names, cursor.Topic)
	if cursor.Partition < 0 || request.Cursor != nil && len(request.Topics) > 0 && !listed {
		for _, asked := range request.Topics {
			response.Topics = append(response.Topics, undescribedTopic(asked.Topic, kafka.InvalidRequest))
		}
		return response
	}

	room := max(min(int(request.ResponsePartitionLimit), a.Config.MaxRequestPartitions), 1)
	for _, name := range names[first:] {
		if room == 0 {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		if err := x.require(acl.Describe, acl.Topic(name)); err != nil {
			response.Topics = append(response.Topics, undescribedTopic(name, err))
			continue
		}
		operations := topicOperations & int32(x.On(acl.Topic(name)))
		topic, err := cluster.findTopic(name)
		if err != nil {
			absent := undescribedTopic(name, err)
			absent.AuthorizedOperations = operations
			response.Topics = append(response.Topics, absent)
			continue
		}
		from := 0
		if name == cursor.Topic {
			from = min(int(cursor.Partition), len(topic.Partitions))
		}
		until := min(from+room, len(topic.Partitions))
		room -= until - from
		described := describePartitions(cluster, topic, from, until)
		described.AuthorizedOperations = operations
		response.Topics = append(response.Topics, described)
		if until < len(topic.Partitions) {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: int32(until)}
			break
		}
	}
	return response
}

// topicsToPage gives the request's topics, or all that the caller may see if it names none, in name order.
func topicsToPage(cluster clusterView, x access, request *kmsg.DescribeTopicPartitionsRequest) []string {
	var names []string
	if len(request.Topics) == 0 {
		for topic := range cluster.Topics() {
			if x.May(acl.Describe, acl.Topic(topic.Name)) {
				names = append(names, topic.Name)
			}
		}
		return names
	}
	for _, asked := range request.Topics {
		names = append(names, asked.Topic)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func undescribedTopic(name string, err error) kmsg.DescribeTopicPartitionsResponseTopic {
	topic := kmsg.NewDescribeTopicPartitionsResponseTopic()
	topic.Topic, topic.ErrorCode = &name, kafka.WireCode(err)
	return topic
}

func describePartitions(cluster clusterView, topic *metadata.Topic, from, until int) kmsg.DescribeTopicPartitionsResponseTopic {
	described := kmsg.DescribeTopicPartitionsResponseTopic{
		Topic:      &topic.Name,
		TopicID:    topic.ID,
		IsInternal: kafka.IsInternalTopic(topic.Name),
	}
	for index := from; index < until; index++ {
		state := &topic.Partitions[index]
		// This request shows a missing leader as -1 with no error.
		leader, _ := cluster.leaderOf(state)
		described.Partitions = append(described.Partitions, kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition:   int32(index),
			LeaderID:    leader,
			LeaderEpoch: state.LeaderEpoch,
			Replicas:    state.Replicas,
			ISR:         state.ISR,
			// Null would mean that the broker does not track eligible leaders.
			EligibleLeaderReplicas: append([]int32{}, state.ELR...),
			LastKnownELR:           append([]int32{}, state.LastKnownELR...),
			OfflineReplicas:        cluster.offlineReplicas(state),
		})
	}
	return described
}
