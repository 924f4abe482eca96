package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// alterReplicaLogDirs answers once the moves are under way. Of several mentions of a partition, the last counts.
func (a *API) alterReplicaLogDirs(c call, request *kmsg.AlterReplicaLogDirsRequest) kmsg.Response {
	return answerReplicaLogDirs(request, func(name kafka.TopicPartition, dir string) error { return a.placeReplica(c, name, dir) })
}

func refuseAlterReplicaLogDirs(request *kmsg.AlterReplicaLogDirsRequest, err error) *kmsg.AlterReplicaLogDirsResponse {
	return answerReplicaLogDirs(request, func(kafka.TopicPartition, string) error { return err })
}

func answerReplicaLogDirs(request *kmsg.AlterReplicaLogDirsRequest, place func(name kafka.TopicPartition, dir string) error) *kmsg.AlterReplicaLogDirsResponse {
	var names []kafka.TopicPartition
	targets := map[kafka.TopicPartition]string{}
	for _, dir := range request.Dirs {
		for _, topic := range dir.Topics {
			for _, index := range topic.Partitions {
				name := kafka.TopicPartition{Topic: topic.Topic, Partition: index}
				if _, repeated := targets[name]; !repeated {
					names = append(names, name)
				}
				targets[name] = dir.Dir
			}
		}
	}
	response, places := kmsg.NewPtrAlterReplicaLogDirsResponse(), map[string]int{}
	for _, name := range names {
		if _, listed := places[name.Topic]; !listed {
			places[name.Topic] = len(response.Topics)
			response.Topics = append(response.Topics, kmsg.AlterReplicaLogDirsResponseTopic{Topic: name.Topic})
		}
		topic := &response.Topics[places[name.Topic]]
		topic.Partitions = append(topic.Partitions, kmsg.AlterReplicaLogDirsResponseTopicPartition{
			Partition: name.Partition, ErrorCode: kafka.WireCode(place(name, targets[name])),
		})
	}
	return response
}

func (a *API) placeReplica(c call, name kafka.TopicPartition, dir string) error {
	err := a.Partitions.Place(name, dir)
	switch {
	case errors.Is(err, kafka.LogDirNotFound):
		// The answer has no room for a message.
		a.logRefusal(c, "refused to move a replica", err, zap.Strings("log.dirs", a.Config.LogDirs))
	case errors.Is(err, kafka.ReplicaNotAvailable):
		if topic := a.Broker.Image().Topic(name.Topic); topic == nil || int(name.Partition) >= len(topic.Partitions) {
			return kafka.UnknownTopicOrPartition
		}
	}
	return err
}
