package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) offsetForLeaderEpoch(_ call, request *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	response := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, topic := range request.Topics {
		results := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		for _, asked := range topic.Partitions {
			result := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: asked.Partition, LeaderEpoch: kafka.NoEpoch, EndOffset: kafka.NoOffset}
			if view, err := a.viewOf(topic.Topic, asked.Partition, asked.CurrentLeaderEpoch); err != nil {
				result.ErrorCode = kafka.WireCode(err)
			} else {
				result.LeaderEpoch, result.EndOffset = view.LatestEpochEnd(asked.LeaderEpoch)
			}
			results.Partitions = append(results.Partitions, result)
		}
		response.Topics = append(response.Topics, results)
	}
	return response
}
