package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/assignor"
	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func (a *API) consumerGroupHeartbeat(c call, request *kmsg.ConsumerGroupHeartbeatRequest) kmsg.Response {
	var reply group.ConsumerReply
	err := a.checkConsumerProtocol()
	if err == nil {
		// An older coordinator would take the group for an empty classic one.
		err = checkBrokersSupport(a.image(), "the consumer protocol")
	}
	if err == nil {
		rights := a.accessOf(c)
		reply, err = a.Groups.ConsumerHeartbeat(c.ctx, &group.ConsumerHeartbeat{
			Group:    request.Group,
			Identity: group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
			Epoch:    request.MemberEpoch,
			ClientID: c.clientID, ClientHost: "/" + c.client.Host,
			RebalanceTimeoutMs: request.RebalanceTimeoutMillis,
			RackID:             request.RackID, Regex: request.SubscribedTopicRegex, Assignor: request.ServerAssignor,
			Topics: request.SubscribedTopicNames, Owned: ownedPartitions(request.Topics),
			BringsID: request.Version >= 1,
		}, func(topic string) bool { return rights.May(acl.Describe, acl.Topic(topic)) })
	}
	if err != nil {
		a.logGroupRefusal(c, "refused a consumer's heartbeat", request.Group, err)
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)}
	}
	response := &kmsg.ConsumerGroupHeartbeatResponse{
		MemberID: &reply.MemberID, MemberEpoch: reply.Epoch, HeartbeatIntervalMillis: int32(reply.Interval.Milliseconds()),
	}
	if reply.HasAssignment {
		response.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for _, claims := range group.ClaimsByTopic(reply.Assigned) {
			response.Assignment.Topics = append(response.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: claims[0].Topic, Partitions: group.Indexes(claims)})
		}
	}
	return response
}

// checkConsumerProtocol refuses if the operator has turned consumer groups off.
func (a *API) checkConsumerProtocol() error {
	switch {
	case !a.Config.ConsumerProtocol:
		return kafka.UnsupportedVersion.Errorf("group.coordinator.rebalance.protocols does not include consumer on this broker.")
	case a.image().Feature(metadata.GroupVersion) < 1:
		return kafka.UnsupportedVersion.Errorf("The feature %s is at level 0 in this cluster.", metadata.GroupVersion)
	}
	return nil
}

// ownedPartitions keeps null, which says nothing, apart from an empty list.
func ownedPartitions(topics []kmsg.ConsumerGroupHeartbeatRequestTopic) []assignor.Partition {
	if topics == nil {
		return nil
	}
	owned := []assignor.Partition{}
	for _, topic := range topics {
		for _, index := range topic.Partitions {
			owned = append(owned, assignor.Partition{Topic: topic.TopicID, Index: index})
		}
	}
	return owned
}
