package fetcher

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-broker/tidemark/internal/cleaner"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/partition/partitiontest"
	"github.com/tidemark-broker/tidemark/internal/record"
)

func logOf(host *partitiontest.Host) cleaner.Log { return host.Logs()[0] }

func (p *pair) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// batchAt builds a batch as a leader would have stored it.
func batchAt(offset int64, epoch int32, records int) record.Batch {
	var builder record.Builder
	builder.Reset()
	for range records {
		builder.Add(1000, nil, nil)
	}
	batch := builder.Batch()
	batch.SetBaseOffset(offset)
	batch.SetLeaderEpoch(epoch)
	return batch
}

// preload gives a broker batches and marks, as if from a leader that has since gone.
func (p *pair) preload(host *partitiontest.Host, marks partition.Marks, batches ...record.Batch) {
	p.t.Helper()
	p.tell(host, 0, kafka.NoNode, 5)
	asFollower, _ := host.Get("t", 0).Following()
	for _, batch := range batches {
		p.must(asFollower.Extend(batch, marks))
	}
}

func (p *pair) resume() {
	p.tell(p.leader, 0, 1, 6)
	p.tell(p.follower, 0, 1, 6)
}

func TestAnIdleFollowerConfirmsAMovedStartAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		p.leader.Write("t", 0, 1)
		p.leader.Write("t", 0, 1)
		p.wantCommitted(0, 2)

		deletion, err := p.leader.Get("t", 0).DeleteRecords(1)
		p.must(err)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		p.must(deletion.Await(ctx))
		if start := logOf(p.follower).Log.StartOffset(); start != 1 {
			t.Errorf("the follower starts at %d", start)
		}
	})
}

func TestAFollowerBeginsAgainAtAStartInsideABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		p.preload(p.follower, partition.Marks{}, batchAt(0, 0, 1))
		p.preload(p.leader, partition.Marks{Start: 7, HighWatermark: 10}, batchAt(0, 0, 1), batchAt(1, 0, 4), batchAt(5, 0, 5))
		p.resume()
		p.wantCommitted(0, 10)
		if start := logOf(p.follower).Log.StartOffset(); start != 7 {
			t.Errorf("the follower starts at %d", start)
		}
	})
}

func TestAFollowerWhoseRetentionRunsAheadGoesOnCopying(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		p.leader.Write("t", 0, 1)
		p.wantCommitted(0, 1)
		own := logOf(p.follower)
		own.AdvanceStart(100)
		p.must(own.Log.DeleteBelow(0))

		p.resume()
		p.leader.Write("t", 0, 1)
		time.Sleep(20 * time.Millisecond)
		if start, leaders := own.Log.StartOffset(), logOf(p.leader); start != 1 || leaders.HighWatermark != 2 || leaders.Log.StartOffset() != 0 {
			t.Errorf("the follower starts at %d, and the leader has %d to %d", start, leaders.Log.StartOffset(), leaders.HighWatermark)
		}
	})
}

// The leader copied a compacted log, in which epoch 1 began at offset 2.
func TestATailThatEndsInTheLeadersGapIsNotTrusted(t *testing.T) {
	for name, tail := range map[string]int{"inside it": 3, "at its end": 6, "past it": 9} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPair(t, 1)
				p.preload(p.follower, partition.Marks{}, batchAt(0, 0, 2), batchAt(2, 0, 1), batchAt(3, 0, tail-1))
				p.preload(p.leader, partition.Marks{HighWatermark: 9}, batchAt(0, 0, 2), batchAt(8, 1, 1))
				p.resume()
				p.wantCommitted(0, 9)
			})
		})
	}
}

func TestCommittedRecordsInTheLeadersGapAreNotReportedAsLost(t *testing.T) {
	for policy, want := range map[string]int{"compact": 0, "delete": 1} {
		t.Run(policy, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPair(t, 1)
				p.follower.Commit(&metadata.SetConfig{Scope: metadata.TopicScope, TopicID: p.topic, Key: "cleanup.policy", Value: policy})
				p.preload(p.follower, partition.Marks{HighWatermark: 4}, batchAt(0, 0, 2), batchAt(2, 0, 2))
				p.preload(p.leader, partition.Marks{HighWatermark: 9}, batchAt(0, 0, 2), batchAt(8, 1, 1))
				p.resume()
				p.wantCommitted(0, 9)
				if got := p.warnings.All(); len(got) != want {
					t.Errorf("got the warnings %v, want %d", got, want)
				}
			})
		})
	}
}

func TestIdleReplicasLearnHowFarAllHaveCompacted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		for _, host := range []*partitiontest.Host{p.leader, p.follower} {
			host.Commit(
				&metadata.SetConfig{Scope: metadata.TopicScope, TopicID: p.topic, Key: "cleanup.policy", Value: "compact"},
				&metadata.SetConfig{Scope: metadata.TopicScope, TopicID: p.topic, Key: "internal.segment.bytes", Value: "100"},
			)
		}
		for range 6 {
			_, err := p.leader.Get("t", 0).AppendInternal(partitiontest.Batch(1), 0)
			p.must(err)
		}
		p.wantCommitted(0, 6)
		for _, step := range []struct {
			host            *partitiontest.Host
			cleanedTo, want int64
		}{{p.leader, 3, 0}, {p.follower, 2, 2}, {p.follower, 5, 3}, {p.leader, 4, 4}} {
			log := logOf(step.host).Log
			log.SetCleanedTo(step.cleanedTo, log.End())
			time.Sleep(2 * noticeInterval)
			onLeader := logOf(p.leader).CleanedByAll
			time.Sleep(20 * time.Millisecond)
			if onFollower := logOf(p.follower).CleanedByAll; onLeader != step.want || onFollower != step.want {
				t.Fatalf("the leader has %d and the follower %d, want %d", onLeader, onFollower, step.want)
			}
		}
	})
}

func TestATruncationVoidsWhatTheCleanerKnew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		p.preload(p.follower, partition.Marks{HighWatermark: 2, CleanedByAll: 2}, batchAt(0, 0, 1), batchAt(1, 0, 1))
		before := logOf(p.follower)
		asFollower, _ := p.follower.Get("t", 0).Following()
		_, _, err := asFollower.Reconcile(0, 1)
		p.must(errors.Join(err, asFollower.Extend(batchAt(1, 1, 1), partition.Marks{HighWatermark: 2})))

		before.AdvanceStart(2)
		if after := logOf(p.follower); before.CleanedByAll != 2 || after.CleanedByAll != 1 || after.Log.StartOffset() != 0 {
			t.Errorf("cleaned by all went from %d to %d, and the start is %d", before.CleanedByAll, after.CleanedByAll, after.Log.StartOffset())
		}
	})
}
