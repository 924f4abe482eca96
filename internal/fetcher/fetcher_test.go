package fetcher

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tidemark-broker/tidemark/internal/fetch"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/memnet"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/partition/partitiontest"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/vfs"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// pair is broker 1, which serves fetches of topic t, and broker 2, which runs fetchers.
type pair struct {
	t                *testing.T
	leader, follower *partitiontest.Host
	fetches          *fetch.Service
	fetchers         *Fetchers
	topic            kafka.UUID
	warnings         *observer.ObservedLogs
	// named counts the partitions that requests have listed.
	named, requests atomic.Int32
	// tamper, if set, runs between the making of an answer and its sending.
	tamper atomic.Pointer[func(*wire.FetchResponse)]
}

func newPair(t *testing.T, partitions int32) *pair {
	p := &pair{t: t, leader: partitiontest.NewAs(t, 1), follower: partitiontest.NewAs(t, 2), topic: kafka.UUID{9}}
	p.fetches = fetch.NewService(p.leader, fetch.Options{MaxBytes: 1 << 20, Slots: 10})
	network := memnet.New()
	listener, err := network.Host("broker-1").Listen(":9092")
	if err != nil {
		t.Fatal(err)
	}
	front := server.New(server.Options{Handler: p, Metrics: prometheus.NewRegistry()})
	front.Serve("PLAINTEXT", listener, server.ListenerOptions{})
	t.Cleanup(front.Close)
	var core zapcore.Core
	core, p.warnings = observer.New(zap.WarnLevel)
	p.fetchers = New(Options{Config: p.follower.Config, Dial: network.Host("broker-2").Dial, Log: zap.New(core), Troubles: zap.NewNop()})
	t.Cleanup(p.fetchers.Close)

	for _, host := range []*partitiontest.Host{p.leader, p.follower} {
		host.Register("", "")
		host.Commit(&metadata.CreateTopic{ID: p.topic, Name: "t"})
		for index := range partitions {
			p.tell(host, index, 1, 0)
		}
	}
	return p
}

// tell gives one broker a partition's leader and epoch.
func (p *pair) tell(host *partitiontest.Host, index, leader, epoch int32) {
	changed := host.Commit(&metadata.SetPartition{TopicID: p.topic, Index: index, State: metadata.Partition{
		Replicas: []int32{1, 2}, ISR: []int32{1, 2}, Leader: leader, LeaderEpoch: epoch, PartitionEpoch: epoch,
	}})
	if host == p.leader {
		p.fetches.Interrupt()
	} else {
		p.fetchers.Apply(host.Image(), partitiontest.BrokerEpoch, changed)
	}
}

// writeAlone has a broker lead partition 0 for an epoch that the other never hears of.
func (p *pair) writeAlone(host *partitiontest.Host, epoch int32, batches int) {
	p.tell(host, 0, host.Config.ID, epoch)
	for range batches {
		host.Write("t", 0, int(epoch))
	}
}

func (p *pair) Admit(string, int16, int16) (server.Policy, error) { return server.Policy{}, nil }

func (p *pair) Handle(_ context.Context, raw *server.Request, out *wire.Response) (server.Later, error) {
	request := kmsg.RequestForKey(raw.Key)
	request.SetVersion(raw.Version)
	if err := request.ReadFrom(raw.Body); err != nil {
		return nil, err
	}
	asked, isFetch := request.(*kmsg.FetchRequest)
	if !isFetch {
		view, err := p.leader.Get("t", 0).View(request.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0].CurrentLeaderEpoch)
		if err == nil {
			out.Encode(&kmsg.ListOffsetsResponse{Version: raw.Version, Topics: []kmsg.ListOffsetsResponseTopic{
				{Topic: "t", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: view.StartOffset()}}},
			}})
		}
		return nil, err
	}
	p.requests.Add(1)
	for _, topic := range asked.Topics {
		p.named.Add(int32(len(topic.Partitions)))
	}
	poll, err := p.fetches.Start(asked)
	return func(ctx context.Context, out *wire.Response) error {
		poll.Wait(ctx)
		answer := poll.Collect()
		if tamper := p.tamper.Load(); tamper != nil {
			(*tamper)(answer)
		}
		return out.EncodeFetch(fetchVersion, answer)
	}, err
}

func (p *pair) content(host *partitiontest.Host, index int32) (all []byte, end int64) {
	end, err := host.Get("t", index).Replay(p.t.Context(), func(b record.Batch) error {
		all = append(all, b...)
		return nil
	})
	if err != nil {
		p.t.Fatal(err)
	}
	return all, end
}

// wantCommitted expects equal logs, all committed, within a few milliseconds.
func (p *pair) wantCommitted(index int32, end int64) {
	p.t.Helper()
	time.Sleep(20 * time.Millisecond)
	want, _ := p.content(p.leader, index)
	got, gotEnd := p.content(p.follower, index)
	view, err := p.follower.Get("t", index).LocalView(kafka.NoEpoch)
	if err != nil || !bytes.Equal(got, want) || gotEnd != end || view.HighWatermark() != end {
		p.t.Fatalf("the follower has %d of %d bytes, ends at %d with high watermark %d (%v); want both %d",
			len(got), len(want), gotEnd, view.HighWatermark(), err, end)
	}
}

func TestOnlyBusyPartitionsAreNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 50)
		p.wantCommitted(0, 0)
		p.named.Store(0)
		for end := range int64(10) {
			p.leader.Write("t", 7, 100)
			p.wantCommitted(7, end+1)
		}
		if named := p.named.Load(); named != 10 {
			t.Errorf("10 writes took requests that named %d partitions", named)
		}
	})
}

func TestMorePartitionsThanOneRequestNamesAreAllCopied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = maxNamed + 500
		p := newPair(t, 0)
		var records []metadata.Record
		for index := range int32(count) {
			state := metadata.Partition{Replicas: []int32{1, 2}, ISR: []int32{1, 2}, Leader: 1}
			records = append(records, &metadata.SetPartition{TopicID: p.topic, Index: index, State: state})
		}
		p.leader.Commit(records...)
		changed := p.follower.Commit(records...)
		p.fetchers.Apply(p.follower.Image(), partitiontest.BrokerEpoch, changed)
		synctest.Wait()
		// After the introduction come two requests with partitions, and one that waits.
		if named, requests := p.named.Load(), p.requests.Load(); named != count || requests > 4 {
			t.Errorf("%d requests named %d of %d partitions", requests, named, count)
		}
		p.leader.Write("t", count-1, 10)
		p.wantCommitted(count-1, 1)
	})
}

func TestAnAnswerFromAnOffsetThatAReplicaHasLeftIsNotStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		p.leader.Write("t", 0, 10)
		p.wantCommitted(0, 1)
		p.fetchers.Close()
		p.leader.Write("t", 0, 10)

		followed, _ := p.follower.Get("t", 0).Following()
		address := p.fetchers.addressOf(p.follower.Image(), 1)
		f := newFetcher(p.fetchers.options, 1, address, partitiontest.BrokerEpoch, changes{followed.Partition: followed})
		f.brake.throttle = p.fetchers.Throttle()
		defer f.conn.Close()
		defer f.deadline.Release()
		// The first answer has the replica start afresh.
		p.tamper.Store(new(func(answer *wire.FetchResponse) {
			p.tamper.Store(nil)
			answer.Partitions[0].CleanedByAll = 2
		}))
		// Twice the next request has no room for it: with its log emptied, and with it filled again.
		for i, room := range []int{1, 0, 1, 0, 1} {
			f.session.maxNamed = room
			if err := f.fetch(t.Context(), 0); err != nil || len(f.resting) > 0 {
				t.Fatalf("request %d gave %v, and %d replicas have failed", i, err, len(f.resting))
			}
		}
		p.wantCommitted(0, 2)
	})
}

func TestAChangeAmongManyPartitionsNamesOnlyItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 50)
		for i, order := range [][]*partitiontest.Host{{p.leader, p.follower}, {p.follower, p.leader}} {
			index := int32(50 + i)
			time.Sleep(time.Minute)
			p.named.Store(0)
			for _, host := range order {
				p.tell(host, index, 1, 0)
				time.Sleep(10 * time.Millisecond)
			}
			p.leader.Write("t", index, 100)
			p.wantCommitted(index, 1)
			if named := p.named.Load(); named != 2 {
				t.Errorf("a new partition and a write to it took requests that named %d partitions", named)
			}
		}

		p.tell(p.leader, 7, kafka.NoNode, 1)
		p.tell(p.follower, 7, kafka.NoNode, 1)
		time.Sleep(time.Minute)
		for epoch := int32(2); epoch < 4; epoch++ {
			p.tell(p.leader, 7, 1, epoch)
			p.tell(p.follower, 7, 1, epoch)
			p.leader.Write("t", 7, 100)
			p.wantCommitted(7, int64(epoch-1))
		}
	})
}

func TestAFollowerGoesBackEpochByEpochToWhereTheLogsAgree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		p.leader.Write("t", 0, 1)
		p.wantCommitted(0, 1)
		p.writeAlone(p.follower, 1, 2)
		p.writeAlone(p.leader, 2, 5)
		p.writeAlone(p.follower, 3, 9)
		p.writeAlone(p.leader, 4, 1)
		p.tell(p.follower, 0, 1, 4)
		p.wantCommitted(0, 7)
	})
}

func TestAFollowerKeepsRecordsAboveItsHighWatermarkUntilTheLeaderSpeaks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		p.writeAlone(p.follower, 1, 3)
		time.Sleep(time.Minute) // polls are short just after the leader's metadata has changed
		p.requests.Store(0)
		p.tell(p.follower, 0, 1, 2)
		time.Sleep(time.Second)
		if _, end := p.content(p.follower, 0); end != 3 || p.requests.Load() > 5 {
			t.Errorf("the log ends at %d after %d requests, want 3 after a few", end, p.requests.Load())
		}
		p.tell(p.leader, 0, 1, 2)
		p.wantCommitted(0, 0)
	})
}

func TestAFollowerBehindTheLeadersStartBeginsAgainThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		p.leader.Write("t", 0, 1)
		p.wantCommitted(0, 1)
		p.tell(p.leader, 0, kafka.NoNode, 1)
		asFollower, _ := p.leader.Get("t", 0).Following()
		if err := asFollower.RestartAt(100); err != nil {
			t.Fatal(err)
		}
		p.writeAlone(p.leader, 2, 3)
		p.tell(p.follower, 0, 1, 2)
		p.wantCommitted(0, 103)
	})
}

func TestNothingIsStoredUnderAnEpochThatHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		stale, _ := p.follower.Get("t", 0).Following()
		p.writeAlone(p.follower, 1, 2)
		_, _, cutErr := stale.Reconcile(0, 0)
		for _, err := range []error{cutErr, stale.RestartAt(9), stale.Extend(partitiontest.Batch(1), partition.Marks{})} {
			if !errors.Is(err, kafka.FencedLeaderEpoch) {
				t.Errorf("got %v", err)
			}
		}
		if _, end := p.content(p.follower, 0); end != 2 {
			t.Errorf("the log ends at %d, want 2", end)
		}
	})
}

func TestAFollowerWithAFullDiskIsNotCountedAndCatchesUpLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		p.wantCommitted(0, 0)
		p.follower.Disk.SetFault(func(op vfs.Op, _ string) error {
			if op == vfs.OpWrite {
				return syscall.ENOSPC
			}
			return nil
		})
		receipt := p.leader.Write("t", 0, 100)
		time.Sleep(10 * time.Second)
		if done, err := p.leader.Get("t", 0).Replicated(receipt.End, 0); done || err != nil || p.requests.Load() > 40 {
			t.Fatalf("replicated %v (%v) after %d requests", done, err, p.requests.Load())
		}
		p.follower.Disk.SetFault(nil)
		time.Sleep(p.follower.Config.ReplicaFetchBackoff)
		p.wantCommitted(0, 1)
	})
}

// A deposed leader cuts its log and copies its successor's, while an answer
// that names a range of its file is still on the way out.
func TestBatchesThatChangedOnTheirWayAreNotGraftedOntoAnOlderTail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		p.leader.Write("t", 0, 10)
		p.wantCommitted(0, 1)
		p.tell(p.follower, 0, kafka.NoNode, 1)
		p.leader.Write("t", 0, 10)
		p.tell(p.leader, 0, 1, 2)

		// The successor led in epoch 1, and has two batches of its own in those places.
		var successors []byte
		for offset := range int64(2) {
			batch := partitiontest.Batch(10)
			batch.SetBaseOffset(offset)
			batch.SetLeaderEpoch(1)
			successors = append(successors, batch...)
		}
		p.tamper.Store(new(func(answer *wire.FetchResponse) {
			if len(answer.Partitions) == 0 || answer.Partitions[0].Records.Length == 0 {
				return
			}
			p.tamper.Store(nil)
			p.tell(p.leader, 0, kafka.NoNode, 3)
			deposed, _ := p.leader.Get("t", 0).Following()
			_, _, err := deposed.Reconcile(0, 0)
			if err = errors.Join(err, deposed.Extend(successors, partition.Marks{})); err != nil {
				t.Error(err)
			}
		}))
		p.tell(p.follower, 0, 1, 2)
		time.Sleep(time.Second)

		p.tell(p.leader, 0, 1, 4)
		p.tell(p.follower, 0, 1, 4)
		p.wantCommitted(0, 2)
	})
}
