package partition_test

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/partition/partitiontest"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func wantHighWatermark(t *testing.T, p *partition.Partition, want int64) {
	t.Helper()
	view, err := p.View(kafka.NoEpoch)
	wantError(t, err, nil)
	if view.HighWatermark() != want {
		t.Fatalf("high watermark is %d, want %d", view.HighWatermark(), want)
	}
}

func led(id kafka.UUID, leader, epoch int32, isr ...int32) metadata.Record {
	return &metadata.SetPartition{TopicID: id, State: metadata.Partition{Replicas: []int32{1, 2}, ISR: isr, Leader: leader, LeaderEpoch: epoch}}
}

func TestAWriteLandsOnlyInTheEpochItNames(t *testing.T) {
	host := partitiontest.New(t)
	id := host.Create("t", 1)
	p := host.Get("t", 0)
	host.Commit(&metadata.SetPartition{TopicID: id, State: partitiontest.Alone(1)})

	_, err := p.AppendInternal(partitiontest.Batch(1), 0)
	wantError(t, err, kafka.NotLeaderOrFollower)
	_, err = p.AppendInternal(partitiontest.Batch(1), 1)
	wantError(t, err, nil)
	wantHighWatermark(t, p, 1)

	_, err = p.View(0)
	wantError(t, err, kafka.FencedLeaderEpoch)
	_, err = p.View(2)
	wantError(t, err, kafka.UnknownLeaderEpoch)
}

func TestAWriteWaitsForTheOtherInSyncReplicas(t *testing.T) {
	for name, test := range map[string]struct {
		leader, epoch int32
		isr           []int32
		minISR        string
		want          error
	}{
		"the other leaves the set":       {1, 0, []int32{1}, "1", nil},
		"the set falls below its least":  {1, 0, []int32{1}, "2", kafka.NotEnoughReplicasAfterAppend},
		"a new epoch of the same leader": {1, 1, []int32{1}, "1", kafka.NotLeaderOrFollower},
		"another leader":                 {2, 1, []int32{2}, "1", kafka.NotLeaderOrFollower},
		"nothing happens":                {1, 0, []int32{1, 2}, "1", kafka.RequestTimedOut},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				host := partitiontest.New(t)
				id := host.Create("t", 1, "min.insync.replicas", test.minISR)
				host.Commit(led(id, 1, 0, 1, 2))
				p, receipt := host.Get("t", 0), host.Write("t", 0, 1)

				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				outcome := make(chan error)
				go func() { outcome <- p.AwaitReplicated(ctx, receipt.End, receipt.LeaderEpoch) }()
				synctest.Wait()
				wantHighWatermark(t, p, 0)

				host.Commit(led(id, test.leader, test.epoch, test.isr...))
				wantError(t, <-outcome, test.want)
			})
		})
	}
}

func TestTooFewReplicasRefuseOnlyWritesThatAskForAll(t *testing.T) {
	host := partitiontest.New(t)
	host.Commit(led(host.Create("t", 1, "min.insync.replicas", "2"), 1, 0, 1))
	p := host.Get("t", 0)

	_, err := p.Append(partition.Write{Records: partitiontest.Batch(1), AllReplicas: true})
	wantError(t, err, kafka.NotEnoughReplicas)
	if receipt := host.Write("t", 0, 1); receipt.BaseOffset != 0 {
		t.Errorf("the refused write took an offset: the next is at %d", receipt.BaseOffset)
	}
	wantHighWatermark(t, p, 0)
}

func TestANewLeaderWithholdsLatestUntilItsMarkCatchesUp(t *testing.T) {
	host := partitiontest.New(t)
	id := host.Create("t", 1)
	host.Commit(led(id, 1, 0, 1, 2))
	host.Write("t", 0, 1)
	host.Commit(led(id, 1, 1, 1, 2))

	view, err := host.Get("t", 0).View(1)
	wantError(t, err, nil)
	_, err = view.FindOffset(partition.LatestOffset, kafka.ReadUncommitted)
	wantError(t, err, kafka.OffsetNotAvailable)
	_, err = view.FindOffset(partition.EarliestOffset, kafka.ReadUncommitted)
	wantError(t, err, nil)
}

func TestARecordThatOwesASyncIsHiddenUntilItIsDone(t *testing.T) {
	host := partitiontest.New(t)
	host.Create("t", 1, "flush.messages", "1")
	p, receipt := host.Get("t", 0), host.Write("t", 0, 1)
	if !receipt.OwesSync {
		t.Fatal("the write owes no sync")
	}
	wantHighWatermark(t, p, 0)
	wantError(t, p.Settle(receipt.End), nil)
	wantHighWatermark(t, p, 1)
}

func TestAFailedSyncIsNeverAcknowledged(t *testing.T) {
	host := partitiontest.New(t)
	host.Create("t", 1, "flush.messages", "1")
	p, receipt := host.Get("t", 0), host.Write("t", 0, 1)
	host.Disk.SetFault(func(op vfs.Op, _ string) error {
		if op == vfs.OpSync {
			return syscall.EIO
		}
		return nil
	})
	wantError(t, p.AwaitReplicated(t.Context(), receipt.End, 0), kafka.NotLeaderOrFollower)
	host.Disk.SetFault(nil)
	wantError(t, p.AwaitReplicated(t.Context(), receipt.End, 0), kafka.NotLeaderOrFollower)
	wantHighWatermark(t, p, 0)
}

func TestARecreatedTopicIsANewPartition(t *testing.T) {
	host := partitiontest.New(t)
	id := host.Create("t", 1)
	old := host.Get("t", 0)
	host.Write("t", 0, 1)

	host.Commit(&metadata.DeleteTopic{ID: id})
	_, err := host.Disk.Stat("/data/t-0")
	wantError(t, err, fs.ErrNotExist)
	host.Create("t", 1)

	_, err = old.Append(partition.Write{Records: partitiontest.Batch(1)})
	wantError(t, err, kafka.NotLeaderOrFollower)
	_, err = host.ByID(id, 0)
	wantError(t, err, kafka.UnknownTopicID)
	wantHighWatermark(t, host.Get("t", 0), 0)
}

func TestAPartitionThatCannotOpenIsOfflineAloneAndIsRetried(t *testing.T) {
	host := partitiontest.New(t)
	host.Disk.SetFault(func(op vfs.Op, path string) error {
		if op == vfs.OpMkdir && strings.Contains(path, "t-1") {
			return syscall.ENOSPC
		}
		return nil
	})
	host.Create("t", 2)
	host.Write("t", 0, 1)
	_, err := host.ByName("t", 1)
	wantError(t, err, kafka.StorageError)

	host.Disk.SetFault(nil)
	host.Create("other", 1)
	host.Write("t", 1, 1)
}

func TestReplayVisitsEveryBatchAcrossSegments(t *testing.T) {
	host := partitiontest.New(t)
	host.Create("t", 1, "segment.bytes", "1048576")
	for range 10 {
		host.Write("t", 0, 300_000)
	}
	var next int64
	end, err := host.Get("t", 0).Replay(t.Context(), func(batch record.Batch) error {
		if batch.BaseOffset() != next {
			t.Errorf("got the batch at %d, want %d", batch.BaseOffset(), next)
		}
		next++
		return nil
	})
	if err != nil || end != 10 || next != 10 {
		t.Errorf("replayed %d batches up to %d: %v", next, end, err)
	}
}
