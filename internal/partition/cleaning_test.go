package partition_test

import (
	"math"
	"slices"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/partition/partitiontest"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func TestTheStartNeverPassesTheHighWatermark(t *testing.T) {
	host := partitiontest.New(t)
	id := host.Create("t", 1)
	host.Write("t", 0, 1)
	host.Commit(led(id, 1, 0, 1, 2))
	host.Write("t", 0, 1)

	_, err := host.Get("t", 0).DeleteRecords(2)
	wantError(t, err, kafka.OffsetOutOfRange)
	log := host.Logs()[0]
	if log.AdvanceStart(2); log.Log.StartOffset() != 1 {
		t.Errorf("the log starts at %d, want 1", log.Log.StartOffset())
	}
}

func TestANewLeaderJudgesNoDeletionByAMarkThatMayTrail(t *testing.T) {
	host := partitiontest.New(t)
	id := host.Create("t", 1)
	host.Commit(led(id, 1, 0, 1, 2))
	host.Write("t", 0, 1)
	host.Commit(led(id, 1, 1, 1, 2))
	for _, offset := range []int64{1, partition.UpToHighWatermark} {
		_, err := host.Get("t", 0).DeleteRecords(offset)
		wantError(t, err, kafka.LeaderNotAvailable)
	}
}

func TestAChangeOfLeaderFailsADeletion(t *testing.T) {
	host := partitiontest.New(t)
	id := host.Create("t", 1)
	host.Write("t", 0, 1)
	deletion, err := host.Get("t", 0).DeleteRecords(1)
	wantError(t, err, nil)
	host.Commit(led(id, 2, 1, 1, 2))
	wantError(t, deletion.Await(t.Context()), kafka.NotLeaderOrFollower)
}

func TestAReplayOutlastsASwapAndHoldsTombstones(t *testing.T) {
	host := partitiontest.New(t)
	host.Create("t", 1, "internal.segment.bytes", "100")
	for range 4 {
		host.Write("t", 0, 1)
	}
	var got []int64
	_, err := host.Get("t", 0).Replay(t.Context(), func(batch record.Batch) error {
		if got = append(got, batch.BaseOffset()); len(got) > 1 {
			return nil
		}
		log := host.Logs()[0]
		if log.CleanedByAll != 0 {
			t.Errorf("tombstones below %d may go during a replay", log.CleanedByAll)
		}
		emptied, err := log.Log.Rewrite(0, 2, log.Log.End())
		wantError(t, err, nil)
		return emptied.Commit()
	})
	if err != nil || !slices.Equal(got, []int64{0, 2, 3}) || host.Logs()[0].CleanedByAll != math.MaxInt64 {
		t.Errorf("replayed %v (%v), and tombstones below %d may go afterwards", got, err, host.Logs()[0].CleanedByAll)
	}
}

func TestAStartInsideAFollowersFirstBatchIsDurableWhenReported(t *testing.T) {
	host := partitiontest.New(t)
	host.Commit(led(host.Create("t", 1), 2, 1, 1, 2))
	follower, _ := host.Get("t", 0).Following()
	wantError(t, follower.RestartAt(7), nil)
	_, err := follower.SaveFront()
	wantError(t, err, nil)

	var builder record.Builder
	builder.Reset()
	for range 5 {
		builder.Add(1000, nil, nil)
	}
	batch := builder.Batch()
	batch.SetBaseOffset(5)
	batch.SetLeaderEpoch(1)
	wantError(t, follower.Extend(batch, partition.Marks{Start: 7, HighWatermark: 10}), nil)
	front, err := follower.SaveFront()
	wantError(t, err, nil)
	saved, err := vfs.ReadFile(host.Disk.Crash(nil), "/data/log-start-offset-checkpoint")
	if front.Start != 7 || string(saved) != "0\n1\nt 0 7\n" {
		t.Errorf("the follower reports the start %d, and a power loss leaves %q (%v)", front.Start, saved, err)
	}
}
