package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) offsetCommit(c call, request *kmsg.OffsetCommitRequest) kmsg.Response {
	commit := group.Commit{
		Group:       request.Group,
		Identity:    group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		Generation:  request.Generation,
		RetentionMs: request.RetentionTimeMillis,
		ByTopicID:   request.Version >= 10,
		Offsets:     committedOffsets(request),

		PredatesMemberEpochs: request.Version < 9,
	}
	err := a.Groups.Commit(c.ctx, &commit)
	shared := kafka.CodeOf(err)
	if shared == kafka.GroupIDNotFound && request.Version < 9 {
		shared = kafka.IllegalGeneration
	}

	response := &kmsg.OffsetCommitResponse{Topics: make([]kmsg.OffsetCommitResponseTopic, 0, len(request.Topics))}
	results := make([]kmsg.OffsetCommitResponseTopicPartition, len(commit.Offsets))
	for i := range commit.Offsets {
		o := &commit.Offsets[i]
		results[i].Partition, results[i].ErrorCode = o.Partition, int16(cmp.Or(o.Code, shared))
		if err == nil && o.Code != kafka.None {
			err = o.Code.Errorf("Partition %d of topic %.249q was refused.", o.Partition, o.Topic)
		}
	}
	for _, topic := range request.Topics {
		if count := len(topic.Partitions); count > 0 {
			response.Topics = append(response.Topics, kmsg.OffsetCommitResponseTopic{
				Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results[:count],
			})
			results = results[count:]
		}
	}
	a.logGroupRefusal(c, "refused to commit offsets", request.Group, err)
	return response
}

// committedOffsets lists a request's partitions, in its order.
func committedOffsets(request *kmsg.OffsetCommitRequest) []group.PartitionOffset {
	var count int
	for _, topic := range request.Topics {
		count += len(topic.Partitions)
	}
	offsets := make([]group.PartitionOffset, 0, count)
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			offset := group.Offset{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, CommitTimeMs: p.Timestamp, TopicID: topic.TopicID}
			if p.Metadata != nil {
				offset.Metadata = *p.Metadata
			}
			offsets = append(offsets, group.PartitionOffset{
				TopicPartition: kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}, Offset: offset,
			})
		}
	}
	return offsets
}
