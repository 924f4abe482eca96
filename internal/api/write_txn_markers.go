package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// markerTimeout bounds the wait for replicas, as the request names no time.
const markerTimeout = 30 * time.Second

// pendingMarker is an appended marker, and its place in the response.
type pendingMarker struct {
	partition   *partition.Partition
	end         int64
	leaderEpoch int32
	result      *kmsg.WriteTxnMarkersResponseMarkerTopicPartition
}

// writeTxnMarkers serves coordinators, and operators who abort a hanging transaction.
func (a *API) writeTxnMarkers(c call, request *kmsg.WriteTxnMarkersRequest) kmsg.Response {
	return a.WriteMarkers(c.ctx, request)
}

// WriteMarkers answers once the markers have replicated, or ctx ends. It appends
// them all before it waits for any, so that they reach the followers together.
func (a *API) WriteMarkers(ctx context.Context, request *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	response := kmsg.NewPtrWriteTxnMarkersResponse()
	var pending []pendingMarker
	for _, asked := range request.Markers {
		marker := record.Marker{
			ProducerID: asked.ProducerID, ProducerEpoch: asked.ProducerEpoch, Commit: asked.Committed,
			CoordinatorEpoch: asked.CoordinatorEpoch, TransactionVersion: asked.TransactionVersion,
		}
		answer := kmsg.WriteTxnMarkersResponseMarker{ProducerID: asked.ProducerID}
		for _, topic := range asked.Topics {
			results := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(topic.Partitions))
			for i, index := range topic.Partitions {
				name := kafka.TopicPartition{Topic: topic.Topic, Partition: index}
				appended, err := a.appendMarker(ctx, name, marker)
				appended.result = &results[i]
				results[i].Partition, results[i].ErrorCode = index, kafka.WireCode(err)
				if err == nil {
					pending = append(pending, appended)
				} else {
					a.logMarkerRefusal(name, marker, err)
				}
			}
			answer.Topics = append(answer.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic, Partitions: results})
		}
		response.Markers = append(response.Markers, answer)
	}
	awaitMarkers(ctx, pending)
	return response
}

func (a *API) appendMarker(ctx context.Context, name kafka.TopicPartition, marker record.Marker) (m pendingMarker, err error) {
	if m.partition, err = a.Partitions.ByName(name.Topic, name.Partition); err != nil {
		return m, err
	}
	switch {
	case marker.ProducerID < 0:
		err = kafka.InvalidRequest.Errorf("A marker needs a producer id.")
	case name.Topic == kafka.OffsetsTopic:
		m.end, m.leaderEpoch, err = a.Groups.AppendMarker(ctx, name.Partition, marker.ProducerID, marker.Commit,
			func(leaderEpoch int32) (int64, error) { return m.partition.AppendMarker(marker, leaderEpoch) })
	default:
		m.leaderEpoch, _ = m.partition.LeaderEpoch()
		m.end, err = m.partition.AppendMarker(marker, m.leaderEpoch)
	}
	return m, err
}

func awaitMarkers(ctx context.Context, pending []pendingMarker) {
	// Syncs come first, so that one partition's slow replica does not hold back another's high watermark.
	for _, m := range pending {
		m.result.ErrorCode = kafka.WireCode(m.partition.Settle(m.end))
	}
	ctx, cancel := context.WithTimeout(ctx, markerTimeout)
	defer cancel()
	for _, m := range pending {
		if m.result.ErrorCode == 0 {
			m.result.ErrorCode = kafka.WireCode(m.partition.AwaitReplicated(ctx, m.end, m.leaderEpoch))
		}
	}
}

// logMarkerRefusal gives the reasons that the response has no room for. A moved leader needs none.
func (a *API) logMarkerRefusal(name kafka.TopicPartition, marker record.Marker, cause error) {
	if code := kafka.CodeOf(cause); code != kafka.NotLeaderOrFollower && code != kafka.UnknownTopicOrPartition {
		a.Refusals.Warn("refused a transaction marker", zap.Stringer("partition", name), zap.Int64("producer", marker.ProducerID), zap.Error(cause))
	}
}
