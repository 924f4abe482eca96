package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition"
)

// listOffsets answers each topic and each partition once, however often it is named.
func (a *API) listOffsets(_ call, request *kmsg.ListOffsetsRequest) kmsg.Response {
	mentions := map[kafka.TopicPartition]int{}
	for _, topic := range request.Topics {
		for _, asked := range topic.Partitions {
			mentions[kafka.TopicPartition{Topic: topic.Topic, Partition: asked.Partition}]++
		}
	}
	response := kmsg.NewPtrListOffsetsResponse()
	places := map[string]int{}
	for _, topic := range request.Topics {
		for _, asked := range topic.Partitions {
			name := kafka.TopicPartition{Topic: topic.Topic, Partition: asked.Partition}
			times := mentions[name]
			if times == 0 {
				continue
			}
			delete(mentions, name)
			place, listed := places[topic.Topic]
			if !listed {
				place = len(response.Topics)
				places[topic.Topic] = place
				response.Topics = append(response.Topics, kmsg.ListOffsetsResponseTopic{Topic: topic.Topic})
			}
			results := &response.Topics[place]
			results.Partitions = append(results.Partitions, a.listOffset(request, topic.Topic, &asked, times > 1))
		}
	}
	return response
}

func (a *API) listOffset(request *kmsg.ListOffsetsRequest, topic string, asked *kmsg.ListOffsetsRequestTopicPartition, repeated bool) kmsg.ListOffsetsResponseTopicPartition {
	result := kmsg.NewListOffsetsResponseTopicPartition()
	result.Partition = asked.Partition
	isolation := kafka.Isolation(request.IsolationLevel)
	var err error = kafka.InvalidRequest
	if !repeated && (isolation == kafka.ReadUncommitted || isolation == kafka.ReadCommitted) {
		err = a.lookUpOffset(request.Version, isolation, topic, asked, &result)
	}
	if kafka.CodeOf(err) == kafka.OffsetNotAvailable && request.Version < 5 {
		err = kafka.LeaderNotAvailable
	}
	result.ErrorCode = kafka.WireCode(err)
	return result
}

func (a *API) lookUpOffset(version int16, isolation kafka.Isolation, topic string, asked *kmsg.ListOffsetsRequestTopicPartition, result *kmsg.ListOffsetsResponseTopicPartition) error {
	if !knowsTimestamp(version, asked.Timestamp) {
		return kafka.UnsupportedVersion
	}
	view, err := a.viewOf(topic, asked.Partition, asked.CurrentLeaderEpoch)
	if err != nil {
		return err
	}
	if version == 0 {
		offsets, err := view.OffsetsBefore(asked.Timestamp)
		result.OldStyleOffsets = offsets[:min(len(offsets), int(max(asked.MaxNumOffsets, 0)))]
		return err
	}
	found, err := view.FindOffset(asked.Timestamp, isolation)
	result.Offset, result.Timestamp, result.LeaderEpoch = found.Offset, found.Timestamp, found.LeaderEpoch
	return err
}

// knowsTimestamp reports whether a version of ListOffsets gives a timestamp any meaning.
func knowsTimestamp(version int16, timestamp int64) bool {
	switch timestamp {
	case partition.MaxTimestampOffset:
		return version >= 7
	case partition.EarliestLocalOffset:
		return version >= 8
	case partition.LatestTieredOffset:
		return version >= 9
	case partition.EarliestPendingUpload:
		return version >= 11
	}
	return timestamp >= partition.EarliestOffset
}

func (a *API) viewOf(topic string, index, clientEpoch int32) (partition.View, error) {
	p, err := a.Partitions.ByName(topic, index)
	if err != nil {
		return partition.View{}, err
	}
	return p.View(clientEpoch)
}
