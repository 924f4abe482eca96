package controller

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func TestARequestCannotKeepTheControllerBusyWithRepeats(t *testing.T) {
	c := newCluster(t, 3).assign(ids{1, 2})
	for count, want := range map[int]kafka.ErrorCode{maxPerRequest: kafka.None, maxPerRequest + 1: kafka.PolicyViolation} {
		for _, request := range []kmsg.Request{
			&kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Topic: subject, Partitions: make([]int32, count)}}},
			&kmsg.ElectLeadersRequest{Topics: make([]kmsg.ElectLeadersRequestTopic, count)},
			&kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
				{Topic: subject, Partitions: make([]kmsg.AlterPartitionAssignmentsRequestTopicPartition, count)},
			}},
		} {
			if _, _, err := c.controller.Handle(request); kafka.CodeOf(err) != want {
				t.Errorf("a %T with %d entries gives %v, want %v", request, count, err, want)
			}
		}
	}
}

func (c *cluster) grow(topic string, count int32) kafka.ErrorCode {
	response := c.handle(&kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: count}}})
	return kafka.ErrorCode(response.(*kmsg.CreatePartitionsResponse).Topics[0].ErrorCode)
}

func TestABrokerIsGivenNoMoreThanItsLimit(t *testing.T) {
	c := newCluster(t, 2, func(s *Settings) { s.MaxBrokerPartitions = 10 }).assign(ids{1})
	c.placed("even", 8, 2)
	wantSame(t, "two more on each", c.grow("even", 10), kafka.PolicyViolation)
	c.placed("uneven", 3, 1) // one for broker 1, and two for broker 2

	response := c.handle(&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "more", NumPartitions: 1, ReplicationFactor: 1}}})
	refused := response.(*kmsg.CreateTopicsResponse).Topics[0]
	wantSame(t, "the code", kafka.ErrorCode(refused.ErrorCode), kafka.PolicyViolation)
	wantSame(t, "the message", *refused.ErrorMessage,
		"A broker may have 10 partitions, and broker 1 would have 11; add brokers, or raise tidemark.max.broker.partitions.")
	wantSame(t, "a move to a full broker", c.reassign(2), kafka.PolicyViolation)
	wantSame(t, "the replicas after it", len(c.state().Replicas), 1)

	// Brokers above the limit keep what they have, and a new one takes what comes.
	c.placed(kafka.OffsetsTopic, 5, 2)
	c.must(c.reassign(1))
	c.join(c.registration(3))
	c.placed("more", 9, 1)
	wantSame(t, "the new broker's replicas", c.image.Load(3).Replicas, 9)

	moves := c.handle(&kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: "even", Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: ids{1, 3}}, {Partition: 1, Replicas: ids{1, 3}}},
	}}}).(*kmsg.AlterPartitionAssignmentsResponse).Topics[0].Partitions
	wantSame(t, "the move that fits", kafka.ErrorCode(moves[0].ErrorCode), kafka.None)
	wantSame(t, "the next in its request", kafka.ErrorCode(moves[1].ErrorCode), kafka.PolicyViolation)
}

func TestATopicGrowsOnlyToItsLimit(t *testing.T) {
	c := newCluster(t, 1).assign(ids{1})
	for count := int32(maxPerRequest); count <= maxPerTopic; count += maxPerRequest {
		c.must(c.grow(subject, count))
	}
	wantSame(t, "one more", c.grow(subject, maxPerTopic+1), kafka.PolicyViolation)
}
