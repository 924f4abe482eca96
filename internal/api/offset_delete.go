package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) offsetDelete(c call, request *kmsg.OffsetDeleteRequest) kmsg.Response {
	var count int
	for _, topic := range request.Topics {
		count += len(topic.Partitions)
	}
	partitions := make([]group.PartitionOffset, 0, count)
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			partitions = append(partitions, group.PartitionOffset{TopicPartition: kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}})
		}
	}
	response := kmsg.NewPtrOffsetDeleteResponse()
	if err := a.Groups.DeleteOffsets(c.ctx, request.Group, partitions); err != nil {
		a.logGroupRefusal(c, "refused to delete offsets", request.Group, err)
		response.ErrorCode = kafka.WireCode(err)
		return response
	}
	for i, p := range partitions {
		if i == 0 || p.Topic != partitions[i-1].Topic {
			response.Topics = append(response.Topics, kmsg.OffsetDeleteResponseTopic{Topic: p.Topic})
		}
		topic := &response.Topics[len(response.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: int16(p.Code)})
	}
	return response
}
