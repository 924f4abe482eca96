package fetch

import (
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/partition/partitiontest"
)

func TestAnEpochThatEndedInAGapCutsFollowersButNotConsumers(t *testing.T) {
	r := newTrio(t, 2)
	// Offsets 2 to 4 were compacted away before this replica copied them.
	r.set(2, 1, 2, 1, 2, 3)
	copied, _ := r.Get("t", 0).Following()
	batch := partitiontest.Batch(10)
	batch.SetBaseOffset(5)
	batch.SetLeaderEpoch(1)
	if err := copied.Extend(batch, partition.Marks{HighWatermark: 6}); err != nil {
		t.Fatal(err)
	}
	r.set(1, 2, 3, 1, 2, 3)

	consumer, follower := request(0, noSessionEpoch, 4), r.as(3, 4)
	consumer.Topics[0].Partitions[0].LastFetchedEpoch, follower.Topics[0].Partitions[0].LastFetchedEpoch = 0, 0
	if got := run(t, r.Service, consumer).Partitions[0]; got.DivergingEpoch != kafka.NoEpoch || got.Records.Length != len(batch) {
		t.Errorf("the consumer got %+v, want the batch after the gap", got)
	}
	if got := run(t, r.Service, follower).Partitions[0]; got.DivergingEnd != 2 {
		t.Errorf("the follower diverges at %d, want 2", got.DivergingEnd)
	}
}
