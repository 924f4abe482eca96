package node_test

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// probeAssignmentInterval lets members join until one gets no epoch of its own.
func probeAssignmentInterval(c *cluster) {
	m := c.sole("group.consumer.assignment.interval.ms=0")
	ask[*kmsg.FindCoordinatorResponse](m, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	epochOf := func(member string) int32 {
		time.Sleep(time.Second)
		return ask[*kmsg.ConsumerGroupHeartbeatResponse](m, &kmsg.ConsumerGroupHeartbeatRequest{
			Group: "g", MemberID: member, RebalanceTimeoutMillis: 60_000,
			SubscribedTopicNames: []string{"t"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		}).MemberEpoch
	}
	first, second := epochOf("a"), epochOf("b")
	m.alter(m, "group.consumer.assignment.interval.ms=15000")
	if third := epochOf("c"); second != first+1 || third != second {
		c.t.Errorf("the members got epochs %d and %d, and %d after the change", first, second, third)
	}
}
