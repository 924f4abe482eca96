package coordinator

import (
	"context"
	"time"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// maxTransactionChecks bounds how often a commit asks again because a marker came in between.
const maxTransactionChecks = 4

// CommitInTransaction stages offsets, as Commit stores them. Before a
// transaction's first offsets in a partition of the offsets topic, check must
// confirm that its coordinator will send a marker there. It runs under no lock.
func (c *Groups) CommitInTransaction(ctx context.Context, request *group.Commit, check func(kafka.TopicPartition) error) error {
	if !request.Resolve(&c.topics) {
		return nil
	}
	s, err := c.shardOf(request.Group)
	if err != nil {
		return err
	}
	var checked group.MarkerCount
	for range maxTransactionChecks {
		var admitted bool
		var outcome error
		var p patience
		end, err := s.run(ctx, &p, func(state *group.State, now time.Time) {
			// After a marker, what check confirmed may be a transaction that has ended.
			markers := state.Markers(request.StagedBy.ID)
			if admitted = markers == checked || state.InTransaction(*request.StagedBy); admitted {
				outcome = state.Commit(now, request)
			}
			checked = markers
		})
		if err == nil && admitted {
			err = s.confirm(ctx, &p, end)
		}
		if err != nil {
			return err
		}
		if admitted {
			if outcome == nil {
				c.commits.Inc()
			}
			return outcome
		}
		if err := check(s.log.Name()); err != nil {
			return err
		}
	}
	return kafka.CoordinatorNotAvailable.Errorf("Transactions kept ending while this one was being checked.")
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
