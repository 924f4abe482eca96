package kafkatest_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/pkg/kafkatest"
)

func TestALeaderThatEndsIsReplacedAndComesBackOnItsPort(t *testing.T) {
	for name, end := range map[string]func(*kafkatest.Cluster, context.Context, int) error{
		"stop": (*kafkatest.Cluster).Stop, "crash": (*kafkatest.Cluster).Crash,
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cluster := startThree(t)
			client, first := connect(t, cluster), leaderOf(ctx, t, cluster)
			must(t, write(ctx, client, 1))
			must(t, end(cluster, ctx, first))
			if _, err := net.Dial("tcp", cluster.Addrs()[first-1]); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("dialling the broker that is down gave %v, want a refusal", err)
			}
			if leaderOf(ctx, t, cluster) == first {
				t.Error("the broker that is down still leads")
			}
			must(t, write(ctx, client, 2))
			must(t, cluster.Restart(ctx, first))
			must(t, cluster.WaitInSync(ctx))
			must(t, cluster.MoveLeader(ctx, topic, 0, first))
			must(t, write(ctx, client, 3))
			expectLog(ctx, t, cluster, 1, 2, 3)
		})
	}
}

func TestTheOnlyBrokerKeepsItsRecordsThroughACrash(t *testing.T) {
	t.Parallel()
	ctx, cluster := bounded(t), kafkatest.Start(t, kafkatest.Topic(topic, 1))
	client := connect(t, cluster)
	must(t, write(ctx, client, 1))
	must(t, cluster.Crash(ctx, 1))
	must(t, cluster.Restart(ctx, 1))
	must(t, write(ctx, client, 2))
	must(t, cluster.Restart(ctx, 1))
	expectLog(ctx, t, cluster, 1, 2)
}

func TestWritesAreRefusedBelowTheMinimumISR(t *testing.T) {
	ctx, cluster := startThree(t, kafkatest.Settings("min.insync.replicas=2"))
	must(t, cluster.Crash(ctx, 2))
	must(t, cluster.Crash(ctx, 3))
	must(t, cluster.WaitInSync(ctx))
	client := connect(t, cluster, kgo.SeedBrokers(cluster.Addrs()[0]), kgo.DisableIdempotentWrite(), kgo.RecordRetries(1))
	if err := write(ctx, client, 1); !errors.Is(err, kerr.NotEnoughReplicas) {
		t.Errorf("the write gave %v, want NOT_ENOUGH_REPLICAS", err)
	}
}

func TestAnIsolatedBrokerIsSilentUntilItIsHealed(t *testing.T) {
	ctx, cluster := startThree(t)
	client, first := connect(t, cluster), leaderOf(ctx, t, cluster)
	must(t, write(ctx, client, 1))
	must(t, cluster.Isolate(ctx, first))
	written := make(chan error, 1)
	go func() { written <- write(ctx, client, 2) }()
	if leaderOf(ctx, t, cluster) == first {
		t.Error("the isolated broker still leads")
	}
	if _, err := client.Broker(first).Request(briefly(t), kmsg.NewPtrMetadataRequest()); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("asking the isolated broker gave %v, want silence", err)
	}
	must(t, cluster.Heal(ctx, first))
	must(t, <-written)
	must(t, cluster.WaitInSync(ctx))
	expectLog(ctx, t, cluster, 1, 2)
}

func TestAHeldFollowerHoldsUpReplicatedWrites(t *testing.T) {
	ctx, cluster := startThree(t)
	client, follower := connect(t, cluster), leaderOf(ctx, t, cluster)%3+1
	must(t, write(ctx, client, 1))
	must(t, cluster.Hold(ctx, follower))
	written := make(chan error, 1)
	go func() { written <- write(ctx, client, 2) }()
	select {
	case err := <-written:
		t.Fatalf("the write ended with %v while a follower lacked it", err)
	case <-briefly(t).Done():
	}
	must(t, cluster.Heal(ctx, follower))
	must(t, <-written)
}

func TestAHeldFollowerLeavesTheISRButNotTheCluster(t *testing.T) {
	ctx, cluster := startThree(t, kafkatest.Settings("replica.lag.time.max.ms=500"))
	client, follower := connect(t, cluster), leaderOf(ctx, t, cluster)%3+1
	must(t, cluster.Hold(ctx, follower))
	must(t, write(ctx, client, 1))
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	must(t, err)
	if len(metadata.Brokers) != 3 || cluster.WaitInSync(briefly(t)) == nil {
		t.Errorf("want three brokers, of which one is out of sync; got %+v", metadata)
	}
	must(t, cluster.Heal(ctx, follower))
	must(t, cluster.WaitInSync(ctx))
}

func TestADelayLastsUntilItIsHealed(t *testing.T) {
	t.Parallel()
	ctx, cluster := bounded(t), kafkatest.Start(t)
	client := connect(t, cluster)
	must(t, client.Ping(ctx))
	must(t, cluster.Delay(ctx, 1, 30*time.Millisecond))
	began := time.Now()
	if must(t, client.Ping(ctx)); time.Since(began) < 30*time.Millisecond {
		t.Errorf("the answer came after %v", time.Since(began))
	}
	must(t, cluster.Delay(ctx, 1, time.Hour))
	if client.Ping(briefly(t)) == nil {
		t.Error("the answer came at once")
	}
	must(t, cluster.Heal(ctx, 1))
	must(t, client.Ping(ctx))
}

func TestALeaderMovesToABrokerWithoutAReplica(t *testing.T) {
	ctx, cluster := startThree(t, kafkatest.Settings("default.replication.factor=1"))
	must(t, write(ctx, connect(t, cluster), 1))
	first := leaderOf(ctx, t, cluster)
	must(t, cluster.MoveLeader(ctx, topic, 0, kafkatest.AnyBroker))
	if leaderOf(ctx, t, cluster) == first {
		t.Error("the leader has not moved")
	}
	must(t, cluster.Crash(ctx, first))
	expectLog(ctx, t, cluster, 1)
}

func TestAGroupCatchesUpThroughAMoveOfItsCoordinator(t *testing.T) {
	ctx, cluster := startThree(t)
	client := connect(t, cluster, kgo.ConsumeTopics(topic), kgo.ConsumerGroup("billing"), kgo.DisableAutoCommit())
	must(t, cluster.WaitCaughtUp(ctx, "billing", topic))
	must(t, write(ctx, client, 1))
	expectNumbers(ctx, t, client, 1)
	if err := cluster.WaitCaughtUp(briefly(t), "billing", topic); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("before the commit the wait gave %v", err)
	}
	first, err := cluster.Coordinator(ctx, "billing")
	must(t, err)
	must(t, cluster.MoveCoordinator(ctx, "billing", first%3+1))
	found, err := (&kmsg.FindCoordinatorRequest{CoordinatorKey: "billing"}).RequestWith(ctx, connect(t, cluster))
	if must(t, err); int(found.NodeID) != first%3+1 {
		t.Errorf("clients are sent to broker %d, want %d", found.NodeID, first%3+1)
	}
	must(t, client.CommitUncommittedOffsets(ctx))
	must(t, cluster.WaitCaughtUp(ctx, "billing", topic))
}

func TestAGroupNeedNotCommitPastMarkersAndAbortedRecords(t *testing.T) {
	ctx, cluster := startThree(t)
	writer := connect(t, cluster, kgo.TransactionalID("writer"))
	reader := connect(t, cluster, kgo.ConsumeTopics(topic), kgo.ConsumerGroup("billing"), kgo.DisableAutoCommit(), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	must(t, writer.BeginTransaction())
	must(t, write(ctx, writer, 1))
	must(t, writer.EndTransaction(ctx, kgo.TryCommit))
	expectNumbers(ctx, t, reader, 1)
	must(t, reader.CommitRecords(ctx, &kgo.Record{Topic: topic, Offset: 0, LeaderEpoch: -1}))
	must(t, writer.BeginTransaction())
	must(t, write(ctx, writer, 2))
	if cluster.WaitCaughtUp(briefly(t), "billing", topic) == nil {
		t.Error("the group has caught up with a transaction that is still open")
	}
	must(t, writer.EndTransaction(ctx, kgo.TryAbort))
	must(t, cluster.WaitCaughtUp(ctx, "billing", topic))
}

func TestExactlyTheNextRequestsFail(t *testing.T) {
	ctx, cluster := startThree(t)
	client := connect(t, cluster, kgo.DisableIdempotentWrite())
	must(t, cluster.Fail(ctx, "Produce", "INVALID_RECORD", 2))
	for number := range 2 {
		if err := write(ctx, client, number); !errors.Is(err, kerr.InvalidRecord) {
			t.Errorf("write %d gave %v, want INVALID_RECORD", number, err)
		}
	}
	must(t, write(ctx, client, 2))
	reader := connect(t, cluster, kgo.ConsumeTopics(topic))
	expectNumbers(ctx, t, reader, 2)

	// The reader has a fetch session by now, and followers fetch too.
	must(t, cluster.Fail(ctx, "fetch", "29", 1))
	if err := reader.PollFetches(ctx).Err(); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Errorf("the fetch gave %v, want TOPIC_AUTHORIZATION_FAILED", err)
	}
	must(t, write(ctx, client, 3))
	expectNumbers(ctx, t, reader, 3)
}

func TestFailedMetadataStillListTheBrokers(t *testing.T) {
	ctx, cluster := startThree(t)
	must(t, cluster.Fail(ctx, "Metadata", "LEADER_NOT_AVAILABLE", 1))
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, connect(t, cluster).SeedBrokers()[0])
	must(t, err)
	if len(metadata.Brokers) != 3 || len(metadata.Topics) == 0 || metadata.Topics[0].ErrorCode != kerr.LeaderNotAvailable.Code {
		t.Errorf("got %+v", metadata)
	}
}

func TestALostAcknowledgementDuplicatesOnlyWithoutIdempotence(t *testing.T) {
	ctx, cluster := startThree(t)
	for number, client := range []*kgo.Client{connect(t, cluster, kgo.DisableIdempotentWrite()), connect(t, cluster)} {
		must(t, write(ctx, client, 10*number))
		must(t, cluster.LoseAcks(ctx, 1))
		must(t, write(ctx, client, 10*number+1))
	}
	must(t, write(ctx, connect(t, cluster), 99))
	expectLog(ctx, t, cluster, 0, 1, 1, 10, 11, 99)
}

func TestAResetLeavesOnlyTheSeed(t *testing.T) {
	ctx, cluster := startThree(t)
	must(t, write(ctx, connect(t, cluster), 1))
	must(t, errors.Join(cluster.Crash(ctx, 1), cluster.Isolate(ctx, 2), cluster.Hold(ctx, 3), cluster.Fail(ctx, "Produce", "INVALID_RECORD", 9)))
	addresses := strings.Join(cluster.Addrs(), ",")
	must(t, cluster.Reset(ctx))
	if after := strings.Join(cluster.Addrs(), ","); after != addresses {
		t.Errorf("the addresses went from %s to %s", addresses, after)
	}
	must(t, write(ctx, connect(t, cluster), 2))
	expectLog(ctx, t, cluster, 2)
}
