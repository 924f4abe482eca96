package admin

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/insight"
)

// PartitionState is how far a partition and each of its replicas have come. What is not known is NoOffset.
type PartitionState struct {
	TopicPartition
	Leader        int32 // -1 for none
	Replicas, ISR []int32
	MinISR        int // 0 if not known

	Start, LastStable, HighWatermark int64
	Bytes                            int64
	// Ends has the log end offset of each of Replicas.
	Ends []int64
}

// UnderMinimum reports whether too few replicas are in sync for the high watermark to move.
func (s *PartitionState) UnderMinimum() bool { return len(s.ISR) < s.MinISR }

// PartitionStates covers those of the topics that exist and that the caller may see, or all if
// none is named. unknown says in words what could not be found out, as against Kafka.
func (c *Client) PartitionStates(ctx context.Context, topics ...string) (states []PartitionState, unknown []string, err error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, nil, err
	}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			states = append(states, PartitionState{
				TopicPartition: TopicPartition{orEmpty(topic.Topic), p.Partition}, Leader: p.Leader, Replicas: p.Replicas, ISR: p.ISR,
				Start: NoOffset, LastStable: NoOffset, HighWatermark: NoOffset, Bytes: NoOffset, Ends: slices.Repeat([]int64{NoOffset}, len(p.Replicas)),
			})
		}
	}
	slices.SortFunc(states, func(a, b PartitionState) int { return a.Compare(b.TopicPartition) })

	answers, err := askAll(ctx, c, answerTimeout, insight.DescribeReplicas{Topics: topics})
	switch {
	case errors.Is(err, ErrNotTidemark):
		c.fillInByKafkasRequests(ctx, states)
		unknown = append(unknown, "Where each replica's log ends, and its size: only Tidemark tells.")
	case err != nil:
		unknown = append(unknown, "The offsets on "+err.Error())
	}
	for broker, answer := range answers {
		for i := range answer.Replicas {
			r := &answer.Replicas[i]
			if place, found := slices.BinarySearchFunc(states, TopicPartition{r.Topic, r.Partition}, PartitionState.Compare); found {
				states[place].learn(broker, r)
			}
		}
	}
	return states, unknown, nil
}

// learn prefers the leader's view of a follower to the follower's own, as it is of the same moment as the high watermark.
func (s *PartitionState) learn(broker int32, r *insight.Replica) {
	s.MinISR = r.MinISR
	leads := r.Leading && broker == s.Leader
	if leads {
		s.Start, s.LastStable, s.HighWatermark, s.Bytes = r.Start, r.LastStable, r.HighWatermark, r.Bytes
	}
	for i, id := range s.Replicas {
		if end, known := r.Followers[id]; known && leads {
			s.Ends[i] = end
		} else if id == broker && s.Ends[i] == NoOffset {
			s.Ends[i] = r.End
		}
	}
}

// fillInByKafkasRequests leaves unknown whatever is refused.
func (c *Client) fillInByKafkasRequests(ctx context.Context, states []PartitionState) {
	var led []TopicPartition
	var topics kadm.TopicsSet
	for _, s := range states {
		if topics.Add(s.Topic); s.Leader >= 0 {
			led = append(led, s.TopicPartition)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 3*answerTimeout)
	defer cancel()
	minimums := map[string]int{}
	described, _ := c.admin.DescribeTopicConfigs(ctx, topics.Topics()...)
	for _, topic := range described {
		for _, setting := range topic.Configs {
			if setting.Key == "min.insync.replicas" {
				minimums[topic.Name], _ = strconv.Atoi(setting.MaybeValue())
			}
		}
	}
	offsetsBy := func(list offsetLister) func(TopicPartition) int64 {
		offsets, _ := listOffsets(ctx, list, led)
		return func(p TopicPartition) int64 {
			if listed, found := offsets[p]; found {
				return listed.Offset
			}
			return NoOffset
		}
	}
	start, stable, high := offsetsBy(c.admin.ListStartOffsets), offsetsBy(c.admin.ListCommittedOffsets), offsetsBy(c.admin.ListEndOffsets)
	for i := range states {
		s := &states[i]
		s.Start, s.LastStable, s.HighWatermark = start(s.TopicPartition), stable(s.TopicPartition), high(s.TopicPartition)
		s.MinISR = min(minimums[s.Topic], len(s.Replicas))
	}
}
