package sim

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func TestRefusalsNameTheLeader(t *testing.T) {
	simulate(t, threeNodes(), func(c *cluster) {
		tp := c.partitionOn123("hints")
		c.node(1).stopCleanly()
		leader := c.awaitLeader(tp, 0)
		follower, epoch := except(c.machines, c.node(1), leader)[0], c.state(tp).epoch
		hint := fmt.Sprint(leader.id, epoch)
		address := fmt.Sprint(leader.id, " ", brokerAddress(leader.id), " ", rackOf(leader.id))

		written := follower.call(newProduce(tp, acksAll, "misdirected")).(*kmsg.ProduceResponse)
		result := produced(written)
		c.wantCode("a write to a follower", result.ErrorCode, kerr.NotLeaderForPartition)
		want(c, "its hint", fmt.Sprint(result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch), hint)
		want(c, "its number of addresses", len(written.Brokers), 1)
		b := written.Brokers[0]
		want(c, "its address", fmt.Sprintf("%d %s:%d %s", b.NodeID, b.Host, b.Port, *b.Rack), address)

		topics, err := kadm.NewClient(c.client("admin")).ListTopics(c.ctx, tp.Topic)
		c.must(err)
		stale := fetchFrom(tp, 0)
		stale.Version, stale.Topics[0].TopicID = 16, topics[tp.Topic].ID
		stale.Topics[0].Partitions[0].CurrentLeaderEpoch = 0
		read := follower.call(stale).(*kmsg.FetchResponse)
		answer := fetched(read)
		c.wantCode("a fetch in the old epoch", answer.ErrorCode, kerr.FencedLeaderEpoch)
		want(c, "its hint", fmt.Sprint(answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch), hint)
		want(c, "its number of addresses", len(read.Brokers), 1)
		f := read.Brokers[0]
		want(c, "its address", fmt.Sprintf("%d %s:%d %s", f.NodeID, f.Host, f.Port, *f.Rack), address)
	})
}

// lastSource is a client hook that remembers which broker sent the last batch.
type lastSource struct{ atomic.Int32 }

func (s *lastSource) OnFetchBatchRead(broker kgo.BrokerMetadata, _ string, _ int32, _ kgo.FetchBatchMetrics) {
	s.Store(broker.NodeID)
}

func TestConsumerReadsFromTheFollowerInItsRack(t *testing.T) {
	simulate(t, threeNodes(), func(c *cluster) {
		tp, leader := c.partitionOn123("racks"), c.node(1)
		leader.write(tp, acksAll, 0, 3)
		var source lastSource
		near := c.client("near", kgo.ConsumeTopics(tp.Topic), kgo.Rack(rackOf(3)), kgo.WithHooks(&source))
		want(c, "the records read", c.drain(near), numbers(0, 3))
		want(c, "their source", source.Load(), 3)

		release := c.holdBack(c.node(2))
		leader.write(tp, acksLeader, 3, 4)
		want(c, "the records read while one is uncommitted", c.drain(near), nil)
		want(c, "the log ends", c.logEnds(tp), []int64{4, 3, 4})
		release()
		want(c, "the records read once it is committed", c.drain(near), numbers(3, 4))
		want(c, "their source", source.Load(), 3)

		c.holdBack(c.node(3))
		leader.write(tp, acksAll, 4, 5)
		for _, rack := range []string{rackOf(3), "nowhere"} {
			client := c.client("in-"+rack, kgo.ConsumeTopics(tp.Topic), kgo.Rack(rack), kgo.WithHooks(&source))
			want(c, "the records read with no replica in sync in "+rack, c.drain(client), numbers(0, 5))
			want(c, "their source", source.Load(), 1)
		}
	})
}

// joinCounter is a client hook that counts JoinGroup requests.
type joinCounter struct{ atomic.Int32 }

func (j *joinCounter) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.JoinGroup.Int16() {
		j.Add(1)
	}
}

func TestCoordinatorFailsOverWithoutARebalance(t *testing.T) {
	for name, fault := range map[string]func(*machine){
		"kill": (*machine).kill, "power loss": func(m *machine) { m.losePower(nil) }, "clean stop": (*machine).stopCleanly,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, threeNodes(), func(c *cluster) { failCoordinator(c, fault) })
		})
	}
}

func failCoordinator(c *cluster, fault func(*machine)) {
	const group, session = "steady", 10 * time.Second
	partitions := c.create(c.newTopic("shared", 2))
	admin := kadm.NewClient(c.client("admin"))
	var joins joinCounter
	var members []*kgo.Client
	for _, name := range []string{"member1", "member2"} {
		members = append(members, c.client(name, kgo.ConsumerGroup(group), kgo.ConsumeTopics(partitions[0].Topic), kgo.Balancers(kgo.RangeBalancer()),
			kgo.DisableAutoCommit(), kgo.SessionTimeout(session), kgo.HeartbeatInterval(time.Second), kgo.WithHooks(&joins)))
	}
	describe := func() kadm.DescribedGroup {
		described, _ := admin.DescribeGroups(c.ctx, group) // the conditions below cover a failure
		return described[group]
	}
	c.await("both members have joined", func() bool { return describe().State == "Stable" && len(describe().Members) == 2 })
	c.sleep(moment)
	before, joinsBefore := describe(), joins.Load()
	c.commit(members[0], partitions[0], 7)

	fault(c.node(before.Coordinator.NodeID))
	c.sleep(2 * session)

	after := describe()
	if after.Coordinator.NodeID == before.Coordinator.NodeID {
		c.t.Fatalf("node %d is still the coordinator", after.Coordinator.NodeID)
	}
	want(c, "the group's state", after.State, "Stable")
	want(c, "its members", fmt.Sprint(memberIDs(after)), fmt.Sprint(memberIDs(before)))
	want(c, "the number of joins", joins.Load(), joinsBefore)
	offsets, err := admin.FetchOffsets(c.ctx, group)
	c.must(err)
	want(c, "the commit", offsets[partitions[0].Topic][0].At, 7)
	c.commit(members[1], partitions[1], 9)
}

func memberIDs(group kadm.DescribedGroup) (ids []string) {
	for _, member := range group.Members {
		ids = append(ids, member.MemberID)
	}
	return ids
}

// commit is made in the member's present generation.
func (c *cluster) commit(member *kgo.Client, tp kafka.TopicPartition, offset int64) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	c.must(member.CommitRecords(ctx, &kgo.Record{Topic: tp.Topic, Partition: tp.Partition, Offset: offset - 1, LeaderEpoch: -1}))
}
