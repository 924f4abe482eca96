package txnlink

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/pace"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/txn"
)

const (
	// markerTimeout is long, because in the original protocol a marker that is given
	// up on and still arrives can end the producer's next transaction.
	markerTimeout = 30 * time.Second
	// leaderCheckInterval is how soon a silent leader's successor is noticed.
	leaderCheckInterval = 50 * time.Millisecond

	firstMarkerRetryDelay = 5 * time.Millisecond
	maxMarkerRetryDelay   = 250 * time.Millisecond
	// A change of leader is over well before markers are reported as late.
	markersLateAfter = 5 * time.Second

	writeMarkersVersion = 2
)

// MarkerClient is the client id under which a coordinator sends its markers.
const MarkerClient = "tidemark-txn-markers"

// share is the part of a transaction's markers that one broker is to write.
type share struct {
	leader     int32
	partitions []kafka.TopicPartition
	letter     *letter[kmsg.WriteTxnMarkersRequestMarker]
	// outcomes has an entry for each partition, unless err stands for all.
	outcomes []error
	err      error
}

// WriteMarkers returns once every partition that still exists has the marker on
// all its in-sync replicas. It fails only when ctx ends.
func (l *Link) WriteMarkers(ctx context.Context, marker txn.Marker, coordinatorEpoch int32) error {
	began := time.Now()
	for delay := firstMarkerRetryDelay; ctx.Err() == nil; delay = min(2*delay, maxMarkerRetryDelay) {
		left, cause := l.unwritten(marker.Producer, l.offer(ctx, marker, coordinatorEpoch))
		if len(left) == 0 {
			return nil
		}
		marker.Partitions = left
		if pace.Sleep(ctx, delay) && time.Since(began) > markersLateAfter {
			began = time.Now()
			l.options.Troubles.Warn("a transaction is waiting for its markers to be written", zap.Int64("producer", marker.Producer.ID),
				zap.Int("partitions", len(left)), zap.Stringer("last_partition", left[len(left)-1]), zap.Error(cause))
		}
	}
	return ctx.Err()
}

// offer gives the marker to each partition's leader once.
func (l *Link) offer(ctx context.Context, marker txn.Marker, coordinatorEpoch int32) []*share {
	ctx, cancel := context.WithTimeout(ctx, markerTimeout)
	defer cancel()
	cluster := l.view.Load()
	shares := cluster.divide(marker.Partitions)
	var own *share
	for _, s := range shares {
		if s.leader == l.options.Config.ID {
			own = s
			continue
		}
		var to destination
		if to, s.err = cluster.destination(s.leader); s.err == nil {
			s.letter, s.err = l.markers.send(ctx, to, onWire(marker, coordinatorEpoch, s.partitions), requestBytes(s.partitions))
		}
	}
	if own != nil {
		body := onWire(marker, coordinatorEpoch, own.partitions)
		request := &kmsg.WriteTxnMarkersRequest{Version: writeMarkersVersion, Markers: []kmsg.WriteTxnMarkersRequestMarker{body}}
		var outcomes [][]error
		if outcomes, own.err = markerOutcomes(request, l.local.WriteMarkers(ctx, request)); own.err == nil {
			own.outcomes = outcomes[0]
		}
	}
	for _, s := range shares {
		if s.letter != nil {
			s.outcomes, s.err = l.awaitShare(ctx, s)
		}
	}
	return shares
}

// divide groups partitions by leader, and leaves out those that were deleted.
func (v *view) divide(partitions []kafka.TopicPartition) []*share {
	var shares []*share
	for _, partition := range partitions {
		state := v.Partition(partition)
		if state == nil {
			continue
		}
		at := slices.IndexFunc(shares, func(s *share) bool { return s.leader == state.Leader })
		if at < 0 {
			at, shares = len(shares), append(shares, &share{leader: state.Leader})
		}
		shares[at].partitions = append(shares[at].partitions, partition)
	}
	return shares
}

// awaitShare waits for a broker's answer, for as long as it leads any of the partitions.
func (l *Link) awaitShare(ctx context.Context, s *share) ([]error, error) {
	stillLed := func(partition kafka.TopicPartition) bool {
		state := l.view.Load().Partition(partition)
		return state != nil && state.Leader == s.leader
	}
	for {
		select {
		case <-s.letter.answered:
			return s.letter.outcomes, s.letter.err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(leaderCheckInterval):
			if !slices.ContainsFunc(s.partitions, stillLed) {
				return nil, kafka.NotLeaderOrFollower
			}
		}
	}
}

// unwritten gives the partitions to try again, and the last one's reason.
func (l *Link) unwritten(producer txn.Producer, shares []*share) (left []kafka.TopicPartition, cause error) {
	for _, s := range shares {
		for i, partition := range s.partitions {
			err := s.err
			if err == nil {
				err = s.outcomes[i]
			}
			switch {
			case errors.Is(err, kafka.InvalidProducerEpoch):
				// Epochs only rise, so the partition will never take this marker.
				l.options.Troubles.Warn("a partition refused a marker because it has seen a later epoch of the producer",
					zap.Stringer("partition", partition), zap.Int64("producer", producer.ID), zap.Int16("epoch", producer.Epoch))
			case err != nil:
				left, cause = append(left, partition), err
			}
		}
	}
	return left, cause
}

func onWire(marker txn.Marker, coordinatorEpoch int32, partitions []kafka.TopicPartition) kmsg.WriteTxnMarkersRequestMarker {
	return kmsg.WriteTxnMarkersRequestMarker{
		ProducerID: marker.Producer.ID, ProducerEpoch: marker.Producer.Epoch, Committed: marker.Commit,
		CoordinatorEpoch: coordinatorEpoch, TransactionVersion: int8(marker.Protocol),
		Topics: txn.ByTopic(partitions, func(topic string, indexes []int32) kmsg.WriteTxnMarkersRequestMarkerTopic {
			return kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: topic, Partitions: indexes}
		}),
	}
}

func exchangeMarkers(ctx context.Context, conn *peer.Conn, markers []kmsg.WriteTxnMarkersRequestMarker) ([][]error, error) {
	request := &kmsg.WriteTxnMarkersRequest{Version: writeMarkersVersion, Markers: markers}
	response, err := conn.Request(ctx, request)
	if err != nil {
		return nil, err
	}
	return markerOutcomes(request, response.(*kmsg.WriteTxnMarkersResponse))
}

// markerOutcomes reads an answer that has the order of its request.
func markerOutcomes(request *kmsg.WriteTxnMarkersRequest, response *kmsg.WriteTxnMarkersResponse) ([][]error, error) {
	if !slices.EqualFunc(request.Markers, response.Markers, answersMarker) {
		return nil, errMismatchedAnswer
	}
	outcomes := make([][]error, len(response.Markers))
	for i, marker := range response.Markers {
		for _, topic := range marker.Topics {
			for _, partition := range topic.Partitions {
				outcomes[i] = append(outcomes[i], kafka.ErrorFromWire(partition.ErrorCode, nil))
			}
		}
	}
	return outcomes, nil
}

func answersMarker(asked kmsg.WriteTxnMarkersRequestMarker, answer kmsg.WriteTxnMarkersResponseMarker) bool {
	samePartition := func(index int32, p kmsg.WriteTxnMarkersResponseMarkerTopicPartition) bool {
		return index == p.Partition
	}
	sameTopic := func(a kmsg.WriteTxnMarkersRequestMarkerTopic, b kmsg.WriteTxnMarkersResponseMarkerTopic) bool {
		return a.Topic == b.Topic && slices.EqualFunc(a.Partitions, b.Partitions, samePartition)
	}
	return asked.ProducerID == answer.ProducerID && slices.EqualFunc(asked.Topics, answer.Topics, sameTopic)
}
