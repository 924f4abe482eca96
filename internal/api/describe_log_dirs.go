package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/logdir"
)

// describeLogDirs lists every directory, with those of the partitions asked for
// that it holds. A null list asks for all of them.
func (a *API) describeLogDirs(_ call, request *kmsg.DescribeLogDirsRequest) kmsg.Response {
	asked := map[kafka.TopicPartition]bool{}
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			asked[kafka.TopicPartition{Topic: topic.Topic, Partition: index}] = true
		}
	}
	response := kmsg.NewPtrDescribeLogDirsResponse()
	for _, usage := range a.Partitions.Usage() {
		dir := kmsg.NewDescribeLogDirsResponseDir()
		dir.Dir = usage.Path
		if usage.Err != nil {
			dir.ErrorCode = int16(kafka.StorageError)
		} else {
			dir.TotalBytes, dir.UsableBytes = usage.TotalBytes, usage.UsableBytes
			dir.Topics = sizesOf(usage.Partitions, func(name kafka.TopicPartition) bool { return request.Topics == nil || asked[name] })
		}
		response.Dirs = append(response.Dirs, dir)
	}
	return response
}

func sizesOf(partitions []logdir.PartitionUsage, wanted func(kafka.TopicPartition) bool) (topics []kmsg.DescribeLogDirsResponseDirTopic) {
	places := map[string]int{}
	for _, p := range partitions {
		if !wanted(p.TopicPartition) {
			continue
		}
		if _, listed := places[p.Topic]; !listed {
			places[p.Topic] = len(topics)
			topics = append(topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: p.Topic})
		}
		topic := &topics[places[p.Topic]]
		topic.Partitions = append(topic.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{
			Partition: p.Partition, Size: p.Bytes, OffsetLag: p.Lag, IsFuture: p.IsFuture,
		})
	}
	return topics
}
