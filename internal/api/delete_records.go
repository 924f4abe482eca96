package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition"
)

// pendingDeletion is a moved log start, and its place in the response.
type pendingDeletion struct {
	partition.Deletion
	topic  string
	result *kmsg.DeleteRecordsResponseTopicPartition
}

// deleteRecords moves every start before it waits for any, so that they are
// saved and reach the followers together.
func (a *API) deleteRecords(c call, request *kmsg.DeleteRecordsRequest) (kmsg.Response, deferred) {
	response := kmsg.NewPtrDeleteRecordsResponse()
	var pending []pendingDeletion
	for _, topic := range request.Topics {
		results := make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
		for i, asked := range topic.Partitions {
			deletion, err := a.beginDeletion(topic.Topic, asked)
			results[i].Partition, results[i].LowWatermark = asked.Partition, deletion.Start
			if err != nil {
				a.failDeletion(c, topic.Topic, &results[i], err)
			} else {
				pending = append(pending, pendingDeletion{Deletion: deletion, topic: topic.Topic, result: &results[i]})
			}
		}
		response.Topics = append(response.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic, Partitions: results})
	}
	if len(pending) == 0 {
		return response, nil
	}
	deadline := time.Now().Add(time.Duration(request.TimeoutMillis) * time.Millisecond)
	return nil, func(ctx context.Context) kmsg.Response {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		for _, d := range pending {
			if err := d.Await(ctx); err != nil {
				a.failDeletion(c, d.topic, d.result, err)
			}
		}
		return response
	}
}

func (a *API) beginDeletion(topic string, asked kmsg.DeleteRecordsRequestTopicPartition) (partition.Deletion, error) {
	p, err := a.Partitions.ByName(topic, asked.Partition)
	switch {
	case err != nil:
		return partition.Deletion{}, err
	case kafka.IsInternalTopic(topic):
		return partition.Deletion{}, kafka.InvalidTopic.Errorf("Clients cannot delete records of the internal topic %s.", topic)
	}
	return p.DeleteRecords(asked.Offset)
}

// failDeletion logs the reason, as the response has no room for one.
func (a *API) failDeletion(c call, topic string, result *kmsg.DeleteRecordsResponseTopicPartition, err error) {
	a.logRefusal(c, "could not delete records", err, zap.String("topic", topic), zap.Int32("partition", result.Partition))
	result.ErrorCode, result.LowWatermark = kafka.WireCode(err), kafka.NoOffset
}
