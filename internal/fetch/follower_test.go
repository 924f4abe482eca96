package fetch

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition/partitiontest"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// untilPollsAreLong lets the last change of the metadata grow old.
const untilPollsAreLong = time.Minute

// trio is the leader of t-0, with the test playing followers 2 and 3.
type trio struct {
	*partitiontest.Host
	*Service
	t  *testing.T
	id kafka.UUID
}

func newTrio(t *testing.T, records int) *trio {
	host := partitiontest.New(t)
	host.Register("a", "b", "c")
	r := &trio{Host: host, Service: NewService(host, Options{MaxBytes: 1 << 20, Slots: 10, NearestRack: true}), t: t}
	r.id = host.Create("t", 1, "min.insync.replicas", "2")
	r.set(1, 0, 1, 1, 2, 3)
	for range records {
		host.Write("t", 0, 10)
	}
	return r
}

func (r *trio) set(leader, leaderEpoch, partitionEpoch int32, isr ...int32) {
	r.Commit(&metadata.SetPartition{TopicID: r.id, State: metadata.Partition{
		Replicas: []int32{1, 2, 3}, ISR: isr, Leader: leader, LeaderEpoch: leaderEpoch, PartitionEpoch: partitionEpoch,
	}})
	r.Interrupt()
}

func (r *trio) as(follower int32, offset int64) *kmsg.FetchRequest {
	fetch := request(0, openingEpoch, offset)
	fetch.Version, fetch.Topics[0].Topic, fetch.Topics[0].TopicID = 15, "", r.id
	fetch.ReplicaState.ID, fetch.ReplicaState.Epoch = follower, partitiontest.BrokerEpoch
	return fetch
}

// next continues a session without naming a partition.
func (r *trio) next(fetch *kmsg.FetchRequest, last *wire.FetchResponse) (*wire.FetchResponse, time.Duration) {
	fetch.SessionID, fetch.SessionEpoch, fetch.Topics = last.SessionID, fetch.SessionEpoch+1, nil
	began := time.Now()
	return run(r.t, r.Service, fetch), time.Since(began)
}

func (r *trio) wantConsumerToSee(highWatermark int64) {
	r.t.Helper()
	poll, err := r.Start(request(0, noSessionEpoch, 0))
	if err != nil {
		r.t.Fatal(err)
	}
	answer := poll.Collect().Partitions[0]
	defer answer.Records.Release()
	data, err := answer.Records.AppendTo(nil)
	var got, want []int64
	for err == nil && len(data) > 0 {
		var batch record.Batch
		if batch, data, err = record.Next(data); err == nil {
			got = append(got, batch.BaseOffset())
		}
	}
	for offset := range highWatermark {
		want = append(want, offset)
	}
	if err != nil || answer.HighWatermark != highWatermark || !slices.Equal(got, want) {
		r.t.Fatalf("high watermark %d, offsets %v, error %v; want %d and %v", answer.HighWatermark, got, err, highWatermark, want)
	}
}

func TestConsumersReadUpToTheSlowestReplicaInSync(t *testing.T) {
	r := newTrio(t, 8)
	run(t, r.Service, r.as(2, 7))
	r.wantConsumerToSee(0)
	run(t, r.Service, r.as(3, 6))
	r.wantConsumerToSee(6)
}

func TestTheHighWatermarkMovesWhenTheSlowReplicaLeaves(t *testing.T) {
	r := newTrio(t, 8)
	run(t, r.Service, r.as(2, 7))
	run(t, r.Service, r.as(3, 5))
	r.wantConsumerToSee(5)
	r.set(1, 0, 2, 1, 2)
	r.wantConsumerToSee(7)
}

func TestAFollowerThatDivergedIsNotCounted(t *testing.T) {
	r := newTrio(t, 4)
	r.set(1, 2, 2, 1, 2)
	r.Write("t", 0, 10)
	fetch := r.as(2, 5)
	fetch.Topics[0].Partitions[0].LastFetchedEpoch = 1
	if got := run(t, r.Service, fetch).Partitions[0]; got.DivergingEpoch != 0 || got.DivergingEnd != 4 {
		t.Errorf("diverges after epoch %d at %d, want 0 and 4", got.DivergingEpoch, got.DivergingEnd)
	}
	r.wantConsumerToSee(0)
}

func TestAMovedHighWatermarkReachesAWaitingFollowerSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTrio(t, 3)
		time.Sleep(untilPollsAreLong)
		fetch := r.as(2, 3)
		opened := run(t, r.Service, fetch)
		time.AfterFunc(100*time.Millisecond, func() { run(t, r.Service, r.as(3, 3)) })
		got, took := r.next(fetch, opened)
		if len(got.Partitions) != 1 || got.Partitions[0].HighWatermark != 3 || took != 100*time.Millisecond+markDelay {
			t.Errorf("got %+v after %v", got.Partitions, took)
		}
		if got, took = r.next(fetch, opened); len(got.Partitions) != 0 || took != time.Second {
			t.Errorf("an idle poll got %+v after %v", got.Partitions, took)
		}
	})
}

func TestAFollowerThatIsAheadOnMetadataWaitsForItsLeaderToCatchUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTrio(t, 1)
		time.Sleep(untilPollsAreLong)
		fetch := r.as(2, 0)
		fetch.Topics[0].Partitions[0].CurrentLeaderEpoch = 1
		time.AfterFunc(30*time.Millisecond, func() { r.set(1, 1, 2, 1, 2, 3) })
		began := time.Now()
		if got := withData(run(t, r.Service, fetch)); len(got) != 1 || time.Since(began) != 30*time.Millisecond {
			t.Errorf("got data for %v after %v", got, time.Since(began))
		}
	})
}

func TestAFollowersPollsGrowWithTheAgeOfTheMetadata(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTrio(t, 0)
		fetch := r.as(2, 0)
		opened := run(t, r.Service, fetch)
		for age, want := range map[time.Duration]time.Duration{0: shortestPoll, 100 * time.Millisecond: 50 * time.Millisecond, time.Hour: time.Second} {
			r.Interrupt()
			time.Sleep(age)
			if _, took := r.next(fetch, opened); took != want {
				t.Errorf("%v after a change, a poll took %v, want %v", age, took, want)
			}
		}
	})
}

func TestAConsumerIsSentToTheReplicaInItsRack(t *testing.T) {
	r := newTrio(t, 3)
	run(t, r.Service, r.as(2, 2))
	run(t, r.Service, r.as(3, 2))
	for rack, want := range map[string]int32{"a": kafka.NoNode, "b": 2, "c": 3, "z": kafka.NoNode} {
		fetch := request(0, noSessionEpoch, 0)
		fetch.Rack = rack
		got := run(t, r.Service, fetch).Partitions[0]
		if got.PreferredReplica != want || (got.Records.Length > 0) != (want == kafka.NoNode) {
			t.Errorf("rack %s got replica %d and %d bytes, want replica %d", rack, got.PreferredReplica, got.Records.Length, want)
		}
	}
}

func TestAFollowerServesWhatIsCommittedAndLeavesRefusalsToTheLeader(t *testing.T) {
	r := newTrio(t, 3)
	run(t, r.Service, r.as(2, 2))
	run(t, r.Service, r.as(3, 2))
	r.set(2, 1, 2, 1, 2, 3)
	r.wantConsumerToSee(2)

	old := request(0, noSessionEpoch, 0)
	old.Version = versionWithFollowerReads - 1
	for name, fetch := range map[string]*kmsg.FetchRequest{"past the end": request(0, noSessionEpoch, 4), "old client": old} {
		if code := kafka.ErrorCode(run(t, r.Service, fetch).Partitions[0].ErrorCode); code != kafka.NotLeaderOrFollower {
			t.Errorf("%s: got %v", name, code)
		}
	}
}
