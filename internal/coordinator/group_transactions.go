package coordinator

import (
	"context"
	"time"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Clearance confirms that a transaction's coordinator will send a marker to a
// partition of the offsets topic. checkGuard fails once that marker has come.
type Clearance func(kafka.TopicPartition) (checkGuard func() error, err error)

// CommitInTransaction stages offsets, as Commit stores them. clearance runs under no lock.
func (c *Groups) CommitInTransaction(ctx context.Context, request *group.Commit, clearance Clearance) error {
	if !request.Resolve(&c.topics) {
		return nil
	}
	s, err := c.shardOf(request.Group)
	if err != nil {
		return err
	}
	checkGuard, err := clearance(s.log.Name())
	if err != nil {
		return err
	}
	err = s.do(ctx, func(state *group.State, now time.Time) error {
		// Markers go through the shard, so none comes between these two steps.
		if err := checkGuard(); err != nil {
			return err
		}
		return state.Commit(now, request)
	})
	if err == nil {
		c.commits.Inc()
	}
	return err
}

// AppendMarker ends a transaction in a partition of the offsets topic. write
// appends the marker, in the leader epoch that it is given, while the shard stands
// still. The caller waits for end to replicate in leaderEpoch.
func (c *Groups) AppendMarker(
	ctx context.Context, index int32, producerID int64, commit bool, write func(leaderEpoch int32) (end int64, err error),
) (end int64, leaderEpoch int32, err error) {
	s, err := c.runtime.shard(index)
	if err != nil {
		return 0, 0, kafka.NotLeaderOrFollower
	}
	var refusal error
	end, err = s.run(ctx, &patience{}, func(state *group.State, _ time.Time) {
		var after int64
		switch after, refusal = write(s.epoch); kafka.CodeOf(refusal) {
		case kafka.None:
			s.end = max(s.end, after)
			state.ApplyMarker(producerID, commit)
		case kafka.InvalidProducerEpoch, kafka.TransactionCoordinatorFenced, kafka.InvalidTxnState, kafka.NotEnoughReplicas, kafka.NotLeaderOrFollower:
			// Nothing was written.
		default:
			s.failure = refusal
		}
	})
	if err != nil {
		// The senders of markers know no codes of coordinators, and retry this one.
		return 0, 0, kafka.NotLeaderOrFollower
	}
	return end, s.epoch, refusal
}
