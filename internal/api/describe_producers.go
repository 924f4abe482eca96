package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// describeProducers is answered by any replica. It lists the producers of a
// partition once, however often that is named, since the list may be long.
func (a *API) describeProducers(_ call, request *kmsg.DescribeProducersRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeProducersResponse()
	answered := map[kafka.TopicPartition]bool{}
	for _, topic := range request.Topics {
		answer := kmsg.DescribeProducersResponseTopic{Topic: topic.Topic}
		for _, index := range topic.Partitions {
			name := kafka.TopicPartition{Topic: topic.Topic, Partition: index}
			if answered[name] {
				continue
			}
			answered[name] = true
			producers, err := a.producersOf(name)
			answer.Partitions = append(answer.Partitions, kmsg.DescribeProducersResponseTopicPartition{
				Partition: index, ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err), ActiveProducers: producers,
			})
		}
		response.Topics = append(response.Topics, answer)
	}
	return response
}

func (a *API) producersOf(name kafka.TopicPartition) (described []kmsg.DescribeProducersResponseTopicPartitionActiveProducer, err error) {
	if err := kafka.CheckTopicName(name.Topic); err != nil {
		return nil, err
	}
	p, err := a.Partitions.ByName(name.Topic, name.Partition)
	if err != nil {
		return nil, err
	}
	for _, active := range p.Producers() {
		described = append(described, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: active.ID, ProducerEpoch: int32(active.Epoch), LastSequence: active.LastSequence, LastTimestamp: active.LastTimestamp,
			CoordinatorEpoch: active.CoordinatorEpoch, CurrentTxnStartOffset: active.TransactionFrom,
		})
	}
	return described, nil
}
