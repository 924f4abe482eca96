package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// asMember guards a request by which a member takes part in its group.
func asMember[Request kmsg.Request](groupOf func(Request) string) guard {
	return allOrNothing(func(x access, request Request) error { return x.require(acl.Read, acl.Group(groupOf(request))) }, refuseWhole[Request])
}

func joinedGroup(r *kmsg.JoinGroupRequest) string    { return r.Group }
func syncedGroup(r *kmsg.SyncGroupRequest) string    { return r.Group }
func heartbeatGroup(r *kmsg.HeartbeatRequest) string { return r.Group }
func leftGroup(r *kmsg.LeaveGroupRequest) string     { return r.Group }

func screenFindCoordinator(x access, request *kmsg.FindCoordinatorRequest) verdict {
	check := func(key string) error {
		switch request.CoordinatorType {
		case groupKey:
			return x.require(acl.Describe, acl.Group(key))
		case transactionKey:
			return x.require(acl.Describe, acl.Transaction(key))
		}
		return x.require(acl.ClusterAction, acl.Cluster())
	}
	if request.Version < 4 {
		if err := check(request.CoordinatorKey); err != nil {
			return verdict{refusal: &kmsg.FindCoordinatorResponse{ErrorCode: kafka.WireCode(err), NodeID: kafka.NoNode, Port: -1}}
		}
		return verdict{}
	}
	refused := sift(&request.CoordinatorKeys, check, func(key string, err error) kmsg.FindCoordinatorResponseCoordinator {
		return kmsg.FindCoordinatorResponseCoordinator{Key: key, ErrorCode: kafka.WireCode(err), NodeID: kafka.NoNode, Port: -1}
	})
	if len(request.CoordinatorKeys) == 0 { // the handler would create the coordinator's topic
		return verdict{refusal: &kmsg.FindCoordinatorResponse{Coordinators: refused}}
	}
	return amending(func(response *kmsg.FindCoordinatorResponse) {
		response.Coordinators = append(response.Coordinators, refused...)
	})
}

func screenOffsetCommit(x access, request *kmsg.OffsetCommitRequest) verdict {
	groupErr := x.require(acl.Read, acl.Group(request.Group))
	refused := sift(&request.Topics, func(t kmsg.OffsetCommitRequestTopic) error {
		if groupErr != nil {
			return groupErr
		}
		return x.requireOnTopic(acl.Read, t.Topic, t.TopicID)
	}, func(t kmsg.OffsetCommitRequestTopic, err error) kmsg.OffsetCommitResponseTopic {
		return kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: each(t.Partitions,
			func(p kmsg.OffsetCommitRequestTopicPartition) kmsg.OffsetCommitResponseTopicPartition {
				return kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: kafka.WireCode(err)}
			})}
	})
	switch {
	case len(request.Topics) == 0:
		return verdict{refusal: &kmsg.OffsetCommitResponse{Topics: refused}}
	case len(refused) == 0:
		return verdict{}
	}
	return amending(func(response *kmsg.OffsetCommitResponse) { response.Topics = append(response.Topics, refused...) })
}

// screenOffsetFetch takes only groups out of the request. Reading offsets changes
// nothing, so those of forbidden topics are blanked in the answer.
func screenOffsetFetch(x access, request *kmsg.OffsetFetchRequest) verdict {
	if request.Version < 8 {
		return screenSoleOffsetFetch(x, request)
	}
	refused := sift(&request.Groups, func(g kmsg.OffsetFetchRequestGroup) error {
		return x.require(acl.Describe, acl.Group(g.Group))
	}, func(g kmsg.OffsetFetchRequestGroup, err error) kmsg.OffsetFetchResponseGroup {
		return kmsg.OffsetFetchResponseGroup{Group: g.Group, ErrorCode: kafka.WireCode(err)}
	})
	wantsAll := map[string]bool{}
	for _, g := range request.Groups {
		wantsAll[g.Group] = wantsAll[g.Group] || g.Topics == nil
	}
	return amending(func(response *kmsg.OffsetFetchResponse) {
		for i := range response.Groups {
			x.hideOffsets(&response.Groups[i], wantsAll[response.Groups[i].Group])
		}
		response.Groups = append(response.Groups, refused...)
	})
}

func screenSoleOffsetFetch(x access, request *kmsg.OffsetFetchRequest) verdict {
	asked := soleGroupOf(request)
	if err := x.require(acl.Describe, acl.Group(request.Group)); err != nil {
		refused := kmsg.OffsetFetchResponseGroup{ErrorCode: kafka.WireCode(err)}
		if request.Version < 2 { // these versions have no error but the partitions'
			refused.Topics = askedFetchedTopics(asked.Topics, askedOffsets(asked.Topics))
			for _, t := range refused.Topics {
				blankOffsets(t.Partitions, err)
			}
		}
		response := &kmsg.OffsetFetchResponse{Groups: []kmsg.OffsetFetchResponseGroup{refused}}
		liftSoleGroup(response)
		return verdict{refusal: response}
	}
	return amending(func(response *kmsg.OffsetFetchResponse) {
		x.hideOffsets(&response.Groups[0], asked.Topics == nil)
		response.Topics = nil
		liftSoleGroup(response)
	})
}

func (x access) hideOffsets(g *kmsg.OffsetFetchResponseGroup, isListing bool) {
	g.Topics = slices.DeleteFunc(g.Topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool {
		if isListing {
			if topic := x.api.image().TopicByID(t.TopicID); t.Topic == "" && topic != nil {
				t.Topic = topic.Name
			}
			return !x.May(acl.Describe, acl.Topic(t.Topic))
		}
		if err := x.requireOnTopic(acl.Describe, t.Topic, t.TopicID); err != nil {
			blankOffsets(t.Partitions, err)
		}
		return false
	})
}

func blankOffsets(partitions []kmsg.OffsetFetchResponseGroupTopicPartition, err error) {
	for i, p := range partitions {
		partitions[i] = kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition: p.Partition, Offset: kafka.NoOffset, LeaderEpoch: kafka.NoEpoch, Metadata: new(""), ErrorCode: kafka.WireCode(err),
		}
	}
}

func screenOffsetDelete(x access, request *kmsg.OffsetDeleteRequest) verdict {
	if err := x.require(acl.Delete, acl.Group(request.Group)); err != nil {
		return verdict{refusal: refuseWhole(request, err)}
	}
	refused := sift(&request.Topics, func(t kmsg.OffsetDeleteRequestTopic) error {
		return x.require(acl.Read, acl.Topic(t.Topic))
	}, func(t kmsg.OffsetDeleteRequestTopic, err error) kmsg.OffsetDeleteResponseTopic {
		return kmsg.OffsetDeleteResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions,
			func(p kmsg.OffsetDeleteRequestTopicPartition) kmsg.OffsetDeleteResponseTopicPartition {
				return kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: kafka.WireCode(err)}
			})}
	})
	return amending(func(response *kmsg.OffsetDeleteResponse) {
		if response.ErrorCode == 0 {
			response.Topics = append(response.Topics, refused...)
		}
	})
}

func screenListGroups(x access, _ *kmsg.ListGroupsRequest) verdict {
	if x.May(acl.Describe, acl.Cluster()) {
		return verdict{}
	}
	return amending(func(response *kmsg.ListGroupsResponse) {
		response.Groups = slices.DeleteFunc(response.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return !x.May(acl.Describe, acl.Group(g.Group)) })
	})
}

func screenDescribeGroups(x access, request *kmsg.DescribeGroupsRequest) verdict {
	request.Groups = withFewRepeats(request.Groups)
	refused := sift(&request.Groups, func(id string) error {
		return x.require(acl.Describe, acl.Group(id))
	}, func(id string, err error) kmsg.DescribeGroupsResponseGroup {
		return kmsg.DescribeGroupsResponseGroup{Group: id, ErrorCode: kafka.WireCode(err), AuthorizedOperations: operationsNotAsked}
	})
	return amending(func(response *kmsg.DescribeGroupsResponse) {
		for i := range response.Groups {
			x.narrow(&response.Groups[i].AuthorizedOperations, acl.Group(response.Groups[i].Group))
		}
		response.Groups = append(response.Groups, refused...)
	})
}

func screenDeleteGroups(x access, request *kmsg.DeleteGroupsRequest) verdict {
	refused := sift(&request.Groups, func(id string) error {
		return x.require(acl.Delete, acl.Group(id))
	}, func(id string, err error) kmsg.DeleteGroupsResponseGroup {
		return kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: kafka.WireCode(err)}
	})
	return amending(func(response *kmsg.DeleteGroupsResponse) { response.Groups = append(response.Groups, refused...) })
}

func checkConsumerGroupHeartbeat(x access, request *kmsg.ConsumerGroupHeartbeatRequest) error {
	if err := x.require(acl.Read, acl.Group(request.Group)); err != nil {
		return err
	}
	for _, topic := range request.SubscribedTopicNames {
		if err := x.require(acl.Describe, acl.Topic(topic)); err != nil {
			return err
		}
	}
	return nil
}

func screenConsumerGroupDescribe(x access, request *kmsg.ConsumerGroupDescribeRequest) verdict {
	refuse := func(id string, err error) kmsg.ConsumerGroupDescribeResponseGroup {
		return kmsg.ConsumerGroupDescribeResponseGroup{Group: id, ErrorCode: kafka.WireCode(err), AuthorizedOperations: operationsNotAsked}
	}
	request.Groups = withFewRepeats(request.Groups)
	refused := sift(&request.Groups, func(id string) error { return x.require(acl.Describe, acl.Group(id)) }, refuse)
	return amending(func(response *kmsg.ConsumerGroupDescribeResponse) {
		for i := range response.Groups {
			g := &response.Groups[i]
			if err := x.requireOnAssignedTopics(g.Members); err != nil {
				*g = refuse(g.Group, err)
			}
			x.narrow(&g.AuthorizedOperations, acl.Group(g.Group))
		}
		response.Groups = append(response.Groups, refused...)
	})
}

func (x access) requireOnAssignedTopics(members []kmsg.ConsumerGroupDescribeResponseGroupMember) error {
	for _, m := range members {
		for _, t := range slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions) {
			if err := x.require(acl.Describe, acl.Topic(t.Topic)); err != nil {
				return err
			}
		}
	}
	return nil
}
