package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func screenCreateTopics(x access, request *kmsg.CreateTopicsRequest) verdict {
	refused := sift(&request.Topics, func(t kmsg.CreateTopicsRequestTopic) error {
		return x.requireHereOrOnCluster(acl.Create, acl.Topic(t.Topic))
	}, func(t kmsg.CreateTopicsRequestTopic, err error) kmsg.CreateTopicsResponseTopic {
		result := kmsg.NewCreateTopicsResponseTopic()
		result.Topic, result.ErrorCode, result.Configs = t.Topic, kafka.WireCode(err), []kmsg.CreateTopicsResponseTopicConfig{}
		return result
	})
	return amending(func(response *kmsg.CreateTopicsResponse) {
		for i := range response.Topics {
			if t := &response.Topics[i]; t.ErrorCode == 0 && !x.May(acl.DescribeConfigs, acl.Topic(t.Topic)) {
				t.ConfigErrorCode, t.Configs = int16(kafka.TopicAuthorizationFailed), []kmsg.CreateTopicsResponseTopicConfig{}
				t.NumPartitions, t.ReplicationFactor = -1, -1
			}
		}
		response.Topics = append(response.Topics, refused...)
	})
}

func screenDeleteTopics(x access, request *kmsg.DeleteTopicsRequest) verdict {
	if x.May(acl.Delete, acl.Cluster()) {
		return verdict{}
	}
	image := x.api.imageFor(x.call)
	byName := func(name string) error {
		// Whoever may describe a topic may learn that it is missing.
		if x.May(acl.Describe, acl.Topic(name)) && !x.May(acl.Delete, acl.Topic(name)) && image.Topic(name) == nil {
			return kafka.UnknownTopicOrPartition
		}
		if err := x.require(acl.Describe, acl.Topic(name)); err != nil {
			return err
		}
		return x.require(acl.Delete, acl.Topic(name))
	}
	refused := sift(&request.TopicNames, byName, func(name string, err error) kmsg.DeleteTopicsResponseTopic {
		return kmsg.DeleteTopicsResponseTopic{Topic: &name, ErrorCode: kafka.WireCode(err)}
	})
	refused = append(refused, sift(&request.Topics, func(t kmsg.DeleteTopicsRequestTopic) error {
		switch named, byID := t.Topic != nil, !kafka.UUID(t.TopicID).IsZero(); {
		case named == byID:
			return kafka.InvalidRequest
		case named:
			return byName(*t.Topic)
		}
		return x.requireOnTopic(acl.Delete, "", t.TopicID)
	}, func(t kmsg.DeleteTopicsRequestTopic, err error) kmsg.DeleteTopicsResponseTopic {
		if topic := image.TopicByID(t.TopicID); t.Topic == nil && topic != nil && x.May(acl.Describe, acl.Topic(topic.Name)) {
			t.Topic = &topic.Name
		}
		return kmsg.DeleteTopicsResponseTopic{Topic: t.Topic, TopicID: t.TopicID, ErrorCode: kafka.WireCode(err)}
	})...)
	return amending(func(response *kmsg.DeleteTopicsResponse) { response.Topics = append(response.Topics, refused...) })
}

func screenCreatePartitions(x access, request *kmsg.CreatePartitionsRequest) verdict {
	refused := sift(&request.Topics, func(t kmsg.CreatePartitionsRequestTopic) error {
		return x.require(acl.Alter, acl.Topic(t.Topic))
	}, func(t kmsg.CreatePartitionsRequestTopic, err error) kmsg.CreatePartitionsResponseTopic {
		return kmsg.CreatePartitionsResponseTopic{Topic: t.Topic, ErrorCode: kafka.WireCode(err)}
	})
	return amending(func(response *kmsg.CreatePartitionsResponse) { response.Topics = append(response.Topics, refused...) })
}

func screenListOffsets(x access, request *kmsg.ListOffsetsRequest) verdict {
	refused := sift(&request.Topics, func(t kmsg.ListOffsetsRequestTopic) error {
		return x.require(acl.Describe, acl.Topic(t.Topic))
	}, func(t kmsg.ListOffsetsRequestTopic, err error) kmsg.ListOffsetsResponseTopic {
		return kmsg.ListOffsetsResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions,
			func(p kmsg.ListOffsetsRequestTopicPartition) kmsg.ListOffsetsResponseTopicPartition {
				result := kmsg.NewListOffsetsResponseTopicPartition()
				result.Partition, result.ErrorCode = p.Partition, kafka.WireCode(err)
				return result
			})}
	})
	return amending(func(response *kmsg.ListOffsetsResponse) { response.Topics = append(response.Topics, refused...) })
}

func screenOffsetForLeaderEpoch(x access, request *kmsg.OffsetForLeaderEpochRequest) verdict {
	if x.May(acl.ClusterAction, acl.Cluster()) {
		return verdict{}
	}
	refused := sift(&request.Topics, func(t kmsg.OffsetForLeaderEpochRequestTopic) error {
		return x.require(acl.Describe, acl.Topic(t.Topic))
	}, func(t kmsg.OffsetForLeaderEpochRequestTopic, err error) kmsg.OffsetForLeaderEpochResponseTopic {
		return kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions,
			func(p kmsg.OffsetForLeaderEpochRequestTopicPartition) kmsg.OffsetForLeaderEpochResponseTopicPartition {
				return kmsg.OffsetForLeaderEpochResponseTopicPartition{
					Partition: p.Partition, ErrorCode: kafka.WireCode(err), LeaderEpoch: kafka.NoEpoch, EndOffset: kafka.NoOffset,
				}
			})}
	})
	return amending(func(response *kmsg.OffsetForLeaderEpochResponse) {
		response.Topics = append(response.Topics, refused...)
	})
}

func screenDeleteRecords(x access, request *kmsg.DeleteRecordsRequest) verdict {
	refused := sift(&request.Topics, func(t kmsg.DeleteRecordsRequestTopic) error {
		return x.require(acl.Delete, acl.Topic(t.Topic))
	}, func(t kmsg.DeleteRecordsRequestTopic, err error) kmsg.DeleteRecordsResponseTopic {
		return kmsg.DeleteRecordsResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions,
			func(p kmsg.DeleteRecordsRequestTopicPartition) kmsg.DeleteRecordsResponseTopicPartition {
				return kmsg.DeleteRecordsResponseTopicPartition{Partition: p.Partition, LowWatermark: kafka.NoOffset, ErrorCode: kafka.WireCode(err)}
			})}
	})
	return amending(func(response *kmsg.DeleteRecordsResponse) { response.Topics = append(response.Topics, refused...) })
}

func screenDescribeProducers(x access, request *kmsg.DescribeProducersRequest) verdict {
	refused := sift(&request.Topics, func(t kmsg.DescribeProducersRequestTopic) error {
		return x.require(acl.Read, acl.Topic(t.Topic))
	}, func(t kmsg.DescribeProducersRequestTopic, err error) kmsg.DescribeProducersResponseTopic {
		return kmsg.DescribeProducersResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions, func(p int32) kmsg.DescribeProducersResponseTopicPartition {
			return kmsg.DescribeProducersResponseTopicPartition{Partition: p, ErrorCode: kafka.WireCode(err)}
		})}
	})
	return amending(func(response *kmsg.DescribeProducersResponse) { response.Topics = append(response.Topics, refused...) })
}

// screenMetadata gives those of the missing topics that the caller may have created.
func (x access) screenMetadata(request *kmsg.MetadataRequest, missing []string) (creatable []string, _ verdict) {
	if x.IsUnlimited() {
		return missing, verdict{}
	}
	uncreatable := map[string]error{}
	for _, name := range missing {
		if !x.May(acl.Describe, acl.Topic(name)) {
			continue
		}
		if uncreatable[name] = x.requireHereOrOnCluster(acl.Create, acl.Topic(name)); uncreatable[name] == nil {
			creatable = append(creatable, name)
		}
	}
	return creatable, amending(func(response *kmsg.MetadataResponse) {
		x.narrowOnCluster(&response.AuthorizedOperations)
		if asksForAllTopics(request) {
			response.Topics = slices.DeleteFunc(response.Topics, func(t kmsg.MetadataResponseTopic) bool { return !x.May(acl.Describe, acl.Topic(*t.Topic)) })
		}
		byID := asksByID(request)
		for i := range response.Topics {
			t := &response.Topics[i]
			if t.Topic == nil {
				continue
			}
			switch err := cmp.Or(uncreatable[*t.Topic], x.require(acl.Describe, acl.Topic(*t.Topic))); {
			case err == nil:
				x.narrow(&t.AuthorizedOperations, acl.Topic(*t.Topic))
			case byID:
				*t = absentTopic(nil, t.TopicID, err)
			default:
				*t = absentTopic(t.Topic, kafka.UUID{}, err)
			}
		}
	})
}

// screenOfFetch gives what decides on each topic of a fetch, or nil if all are allowed.
func (x access) screenOfFetch(request *kmsg.FetchRequest) func(string, kafka.UUID) error {
	switch {
	case x.IsUnlimited():
		return nil
	case request.ReplicaID < 0 && request.ReplicaState.ID < 0:
		return x.readerScreen()
	case x.require(acl.ClusterAction, acl.Cluster()) != nil:
		return func(string, kafka.UUID) error { return kafka.TopicAuthorizationFailed }
	}
	return nil
}

// readerScreen stands apart, so that only a fetch that needs it moves x to the heap.
func (x access) readerScreen() func(string, kafka.UUID) error {
	return func(topic string, id kafka.UUID) error { return x.requireOnTopic(acl.Read, topic, id) }
}
