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
