package fetcher

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// leaderStart asks where the leader's log starts. It fails unless that broker
// still leads in the replica's epoch.
func (f *fetcher) leaderStart(ctx context.Context, r *replica) (int64, error) {
	asked := kmsg.NewListOffsetsRequestTopicPartition()
	asked.Partition, asked.CurrentLeaderEpoch, asked.Timestamp = r.Name().Partition, r.Epoch, partition.EarliestOffset
	request := kmsg.NewPtrListOffsetsRequest()
	request.Version, request.ReplicaID = 7, f.Config.ID
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: r.Name().Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}}}
	response, err := f.questions.Request(ctx, request)
	if err != nil {
		return 0, err
	}
	for _, topic := range response.(*kmsg.ListOffsetsResponse).Topics {
		if len(topic.Partitions) == 1 {
			return topic.Partitions[0].Offset, kafka.ErrorFromWire(topic.Partitions[0].ErrorCode, nil)
		}
	}
	return 0, errors.New("the leader did not say where its log starts")
}

// checkUnchanged makes sure that batches are the ones that the leader meant to
// send. They travel as ranges of its file, which it may cut and refill once it
// is deposed. If the new bytes begin an earlier leader's epoch, they can pass
// every other check and yet not belong after our last batch. A leader never
// cuts, so it is enough that it still leads now that they have arrived.
func (f *fetcher) checkUnchanged(ctx context.Context, r *replica, batches []byte) error {
	if !beginsEpochBelow(batches, r.lastEpoch, r.Epoch) {
		return nil
	}
	_, err := f.leaderStart(ctx, r)
	return err
}

// beginsEpochBelow reports whether batches, put after one of epoch last, go on to an epoch below limit.
func beginsEpochBelow(batches []byte, last, limit int32) bool {
	for last < limit && len(batches) > 0 {
		batch, rest, err := record.Next(batches)
		if err != nil {
			break // the log takes nothing from here on
		}
		epoch := batch.LeaderEpoch()
		if last != kafka.NoEpoch && epoch > last && epoch < limit {
			return true
		}
		last, batches = epoch, rest
	}
	return false
}
