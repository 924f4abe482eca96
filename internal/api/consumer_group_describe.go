package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// The values of a described member's type.
const (
	classicMemberType  = 0
	consumerMemberType = 1
)

func (a *API) consumerGroupDescribe(c call, request *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	ids := withFewRepeats(request.Groups)
	var descriptions []group.ConsumerDescription
	var outcomes []error
	if err := a.checkConsumerProtocol(); err != nil {
		outcomes = slices.Repeat([]error{err}, len(ids))
	} else {
		descriptions, outcomes = a.Groups.DescribeConsumerGroups(c.ctx, ids)
	}
	response := &kmsg.ConsumerGroupDescribeResponse{Groups: make([]kmsg.ConsumerGroupDescribeResponseGroup, len(ids))}
	for i, err := range outcomes {
		// No refusal is logged, as admin clients ask this of every group to learn its type.
		result := &response.Groups[i]
		result.Group, result.ErrorCode, result.ErrorMessage = ids[i], kafka.WireCode(err), kafka.WireMessage(err)
		result.AuthorizedOperations = operationsIf(request.IncludeAuthorizedOperations && err == nil, groupOperations)
		if err != nil {
			continue
		}
		g := &descriptions[i]
		result.State, result.Epoch, result.AssignmentEpoch, result.AssignorName = string(g.Phase), g.Epoch, g.TargetEpoch, g.Assignor
		for j := range g.Members {
			result.Members = append(result.Members, describedConsumer(&g.Members[j]))
		}
	}
	return response
}

func describedConsumer(m *group.Consumer) kmsg.ConsumerGroupDescribeResponseGroupMember {
	described := kmsg.ConsumerGroupDescribeResponseGroupMember{
		MemberID: m.ID, InstanceID: m.InstanceID, RackID: m.RackID, MemberEpoch: m.Epoch, ClientID: m.ClientID, ClientHost: m.ClientHost,
		SubscribedTopics: m.Topics, SubscribedTopicRegex: &m.Regex, MemberType: consumerMemberType,
		Assignment: describedAssignment(m.Held), TargetAssignment: describedAssignment(m.Target),
	}
	if m.Classic != nil {
		described.MemberType = classicMemberType
	}
	return described
}

func describedAssignment(topics []group.TopicPartitions) (assignment kmsg.Assignment) {
	for _, topic := range topics {
		assignment.TopicPartitions = append(assignment.TopicPartitions,
			kmsg.AssignmentTopicPartition{TopicID: topic.ID, Topic: topic.Name, Partitions: topic.Partitions})
	}
	return assignment
}
