package conformance

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

func TestGroupsSurviveTheirCoordinatorsDeath(t *testing.T) {
	t.Parallel()
	nodes, err := cluster.StartCluster(target.kind, cluster.Combined, map[string]string{"offsets.topic.num.partitions": "3", "min.insync.replicas": "2"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := nodes.Close(); err != nil {
			t.Error(err)
		}
	})
	id := uniqueName()
	first, g := awaitGroupCoordinator(t, nodes.Brokers, id)
	for _, p := range g.describeTopic(groupRecordsTopic).Partitions {
		wantEqual(t, "replicas of the offsets topic", len(p.Replicas), 3)
	}
	orders := g.createReplicatedTopic()
	leader, follower := g.stablePair()
	wantCode(t, "commit", follower.commit(orders, 7), none)

	others := slices.DeleteFunc(slices.Clone(nodes.Brokers), func(n *cluster.Node) bool { return n == first })
	leader.client = connectTo(t, others[0].Addr)
	wantCode(t, "a heartbeat to another broker", leader.heartbeat(), notCoordinator)

	if err := first.Kill(); err != nil {
		t.Fatal(err)
	}
	_, g = awaitGroupCoordinator(t, others, id)
	g.resume(g.client, leader, follower)
	g.wantState(groupStable, leader, follower)
	if differs(t, difference[bool]{kafka: true, because: "An acknowledged offset never reads as absent, even before a new coordinator's high watermark has caught up."}) {
		eventually(t, "the group's offsets", func() error {
			if len(g.offsets()) == 0 {
				return errors.New("there are none")
			}
			return nil
		})
	}
	g.wantOffsets(7)
	for _, m := range []*groupMember{leader, follower} {
		wantCode(t, "heartbeat", m.heartbeat(), none)
		wantEqual(t, "the assignment", m.sync(), m.share())
	}
	wantCode(t, "commit with one broker down", follower.commit(orders, 8), none)
	follower.leave()
	wantEqual(t, "the next generation", leader.join().Generation, 3)
}

// awaitGroupCoordinator waits until all the brokers name the same one of them, and that one serves the group.
func awaitGroupCoordinator(t *testing.T, brokers []*cluster.Node, id string) (coordinator *cluster.Node, g testGroup) {
	t.Helper()
	var clients []*client
	for _, n := range brokers {
		clients = append(clients, connectTo(t, n.Addr))
	}
	eventually(t, "agreement on a coordinator", func() error {
		var named []int32
		for _, c := range clients {
			named = append(named, c.findCoordinator(findCoordinatorVersion, id).NodeID)
		}
		place := slices.IndexFunc(brokers, func(n *cluster.Node) bool { return n.ID == named[0] })
		if place < 0 || slices.Min(named) != slices.Max(named) {
			return fmt.Errorf("the brokers name %v", named)
		}
		coordinator = brokers[place]
		return nil
	})
	return coordinator, connectTo(t, coordinator.Addr).namedGroup(id)
}

// createReplicatedTopic makes a topic of one partition on three brokers, and waits until this one knows it.
func (g testGroup) createReplicatedTopic() topic {
	g.t.Helper()
	wanted := newTopic(uniqueName(), 1)
	wanted.ReplicationFactor = 3
	created := only(g.t, call(g.client, createTopicsVersion, createTopicsRequest(wanted)).Topics)
	wantCode(g.t, "create a topic", created.ErrorCode, none)
	eventually(g.t, "the topic", func() error {
		if got := code(g.describeTopic(wanted.Topic).ErrorCode); got != none {
			return fmt.Errorf("metadata says %s", got)
		}
		return nil
	})
	return topic{name: wanted.Topic, id: created.TopicID}
}
