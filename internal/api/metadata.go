package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func (a *API) metadata(c call, request *kmsg.MetadataRequest) (kmsg.Response, deferred) {
	if err := checkMetadataRequest(request); err != nil {
		return refuseMetadata(request, err), nil
	}
	var missing []string
	// Before version 4 the request has no say in auto-creation.
	if a.Config.AutoCreateTopics && (request.AllowAutoTopicCreation || request.Version < 4) {
		missing = missingTopics(a.clusterFor(c), request)
	}
	x := a.accessOf(c)
	missing, judged := x.screenMetadata(request, missing)
	if len(missing) == 0 {
		return judged.apply(a.describeForClient(c, request)), nil
	}
	return nil, func(ctx context.Context) kmsg.Response {
		a.autoCreate(c.onBehalf(ctx), c, missing)
		return judged.apply(a.describeForClient(c, request))
	}
}

// checkMetadataRequest refuses topic ids in the versions that have the field
// but can't answer by id.
func checkMetadataRequest(request *kmsg.MetadataRequest) error {
	for _, topic := range request.Topics {
		byID := !kafka.UUID(topic.TopicID).IsZero()
		if byID && request.Version < 12 || !byID && topic.Topic == nil {
			return kafka.InvalidRequest
		}
	}
	return nil
}

func refuseMetadata(request *kmsg.MetadataRequest, err error) kmsg.Response {
	response := kmsg.NewPtrMetadataResponse()
	response.ErrorCode = kafka.WireCode(err)
	for _, asked := range request.Topics {
		name := asked.Topic
		if name == nil {
			name = new("")
		}
		response.Topics = append(response.Topics, absentTopic(name, asked.TopicID, err))
	}
	return response
}

func asksForAllTopics(request *kmsg.MetadataRequest) bool {
	return request.Topics == nil || request.Version == 0 && len(request.Topics) == 0
}

func asksByID(request *kmsg.MetadataRequest) bool {
	return slices.ContainsFunc(request.Topics, func(t kmsg.MetadataRequestTopic) bool { return !kafka.UUID(t.TopicID).IsZero() })
}

func missingTopics(cluster clusterView, request *kmsg.MetadataRequest) []string {
	if asksByID(request) {
		return nil
	}
	var missing []string
	for _, asked := range request.Topics {
		if _, err := cluster.findTopic(*asked.Topic); kafka.CodeOf(err) == kafka.UnknownTopicOrPartition {
			missing = append(missing, *asked.Topic)
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing)
}

func (a *API) describeForClient(c call, request *kmsg.MetadataRequest) kmsg.Response {
	cluster := a.clusterFor(c)
	response := kmsg.NewPtrMetadataResponse()
	response.ClusterID = new(cluster.ClusterID())
	response.ControllerID = cluster.controllerID(a.Config.ID)
	response.AuthorizedOperations = operationsIf(request.IncludeClusterAuthorizedOperations, clusterOperations)
	for _, b := range cluster.addresses() {
		if !b.fenced {
			response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: b.id, Host: b.host, Port: b.port, Rack: b.rack})
		}
	}
	if asksForAllTopics(request) {
		for topic := range cluster.Topics() {
			response.Topics = append(response.Topics, presentTopic(cluster, topic, request))
		}
	} else {
		response.Topics = askedTopics(cluster, request)
	}
	return response
}

// askedTopics describes each topic of the request once. As in Kafka, one id in
// the request makes it ignore all names.
func askedTopics(cluster clusterView, request *kmsg.MetadataRequest) []kmsg.MetadataResponseTopic {
	var topics []kmsg.MetadataResponseTopic
	byID := asksByID(request)
	seenIDs, seenNames := map[kafka.UUID]bool{{}: true}, map[string]bool{}
	for _, asked := range request.Topics {
		switch {
		case byID && !seenIDs[asked.TopicID]:
			seenIDs[asked.TopicID] = true
			if topic := cluster.TopicByID(asked.TopicID); topic != nil {
				topics = append(topics, presentTopic(cluster, topic, request))
			} else {
				topics = append(topics, absentTopic(nil, asked.TopicID, kafka.UnknownTopicID))
			}
		case !byID && !seenNames[*asked.Topic]:
			seenNames[*asked.Topic] = true
			if topic, err := cluster.findTopic(*asked.Topic); err == nil {
				topics = append(topics, presentTopic(cluster, topic, request))
			} else {
				absent := absentTopic(asked.Topic, kafka.UUID{}, err)
				absent.IsInternal = kafka.IsInternalTopic(*asked.Topic)
				absent.AuthorizedOperations = operationsIf(request.IncludeTopicAuthorizedOperations, topicOperations)
				topics = append(topics, absent)
			}
		}
	}
	return topics
}

func absentTopic(name *string, id kafka.UUID, err error) kmsg.MetadataResponseTopic {
	topic := kmsg.NewMetadataResponseTopic()
	topic.Topic, topic.TopicID, topic.ErrorCode = name, id, kafka.WireCode(err)
	return topic
}

func presentTopic(cluster clusterView, topic *metadata.Topic, request *kmsg.MetadataRequest) kmsg.MetadataResponseTopic {
	described := kmsg.MetadataResponseTopic{
		Topic:                &topic.Name,
		TopicID:              topic.ID,
		IsInternal:           kafka.IsInternalTopic(topic.Name),
		Partitions:           make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions)),
		AuthorizedOperations: operationsIf(request.IncludeTopicAuthorizedOperations, topicOperations),
	}
	for index := range topic.Partitions {
		state := &topic.Partitions[index]
		leader, err := cluster.leaderOf(state)
		if err != nil && request.Version < 6 {
			// Older clients know no finer reason.
			err = kafka.LeaderNotAvailable
		}
		described.Partitions[index] = kmsg.MetadataResponseTopicPartition{
			ErrorCode:       kafka.WireCode(err),
			Partition:       int32(index),
			Leader:          leader,
			LeaderEpoch:     state.LeaderEpoch,
			Replicas:        state.Replicas,
			ISR:             state.ISR,
			OfflineReplicas: cluster.offlineReplicas(state),
		}
	}
	return described
}
