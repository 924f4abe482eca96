package conformance

import (
	"testing"
	"time"
)

func TestGroupsInAnOperatorsOffsetsTopicAcrossRestarts(t *testing.T) {
	t.Parallel()
	node := startNode(t, map[string]string{
		"offsets.topic.replication.factor": "3",
		"offsets.topic.num.partitions":     "2",
		"offsets.topic.compression.codec":  "1",
		"group.min.session.timeout.ms":     "1000",
	})
	c := connectTo(t, node.Addr)
	wantNoCoordinatorWithoutEnoughBrokers(c)
	c.createNamedTopic(groupRecordsTopic, 2, "cleanup.policy=compact")

	checks := []func(*client){groupThatStaysStable(c), groupThatWasRebalancing(c), groupsThatWereEmptied(c), groupWhoseMemberVanishes(c)}
	// What was acknowledged must be there without a clean shutdown.
	if err := node.Kill(); err != nil {
		t.Fatal(err)
	}
	if err := node.Restart(); err != nil {
		t.Fatal(err)
	}
	c = connectTo(t, node.Addr)
	for _, check := range checks {
		check(c)
	}
	wantEqual(t, "partitions of the offsets topic", len(c.describeTopic(groupRecordsTopic).Partitions), 2)
}

func wantNoCoordinatorWithoutEnoughBrokers(c *client) {
	for _, version := range []int16{0, 3, findCoordinatorVersion} {
		found := c.findCoordinator(version, "billing")
		wantCode(c.t, "find a coordinator", found.ErrorCode, coordinatorNotAvailable)
		wantEqual(c.t, "its address", []any{found.NodeID, found.Host, found.Port}, []any{int32(-1), "", int32(-1)})
	}
	g := testGroup{client: c, id: "billing"}
	orders, m := c.createTopic(1), g.newMember()
	whole, _ := g.deleteOffsets(orders, 0)
	for what, got := range map[string]int16{
		"join": m.tryJoin().ErrorCode, "sync": m.beginSync().await().ErrorCode, "heartbeat": m.heartbeat(), "leave": g.remove().ErrorCode,
		"commit": m.commit(orders, 1), "describe": g.describe().ErrorCode, "delete": g.delete(), "delete offsets": whole,
		"fetch offsets":       only(c.t, call(c, offsetFetchVersion, g.offsetFetchRequest(nil)).Groups).ErrorCode,
		"fetch offsets at v2": call(c, 2, g.offsetFetchRequest(nil)).ErrorCode,
		"fetch offsets at v1": int16(only(c.t, g.fetchOffsets(1, offsetsOf(orders, 0))).Code),
	} {
		wantEqual(c.t, what+" without a coordinator", code(got), notCoordinator)
	}
	wantEqual(c.t, "entries in the list", len(g.listing(listGroupsVersion, nil, nil)), 0)
	wantCode(c.t, "the offsets topic", c.describeTopic(groupRecordsTopic).ErrorCode, unknownTopicOrPartition)
}

// resume finds the group on a broker that has restarted, and reconnects its members.
func (g testGroup) resume(c *client, members ...*groupMember) testGroup {
	c.t.Helper()
	for _, m := range members {
		m.client = c.another()
	}
	return c.namedGroup(g.id)
}

// Each of the following sets a group up, and returns the check to make after the restart.

func groupThatStaysStable(c *client) func(*client) {
	t, g, orders := c.t, c.newGroup(), c.createTopic(1)
	leader, replaced, successor := g.newMember(), g.newStaticMember("worker"), g.newStaticMember("worker")
	g.settle(leader, replaced)
	successor.join()
	committed := commitWithMetadata(orders, "note")
	committed.Partitions[0].LeaderEpoch = 3
	wantEqual(t, "commit", successor.commitAt(offsetCommitVersion, committed), []code{none})
	return func(c *client) {
		g := g.resume(c, leader, replaced, successor)
		g.wantState(groupStable, leader, successor)
		wantEqual(t, "the offset", g.fetchOffsets(offsetFetchVersion), []committedOffset{{Offset: 1, Epoch: 3, Metadata: new("note")}})
		wantCode(t, "the leader's heartbeat", leader.heartbeat(), none)
		wantCode(t, "the leader's commit", leader.commit(orders, 2), none)
		wantEqual(t, "the assignments", [][]byte{leader.sync(), successor.sync()}, [][]byte{leader.share(), replaced.share()})
		replaced.wantFenced(orders)
		joined := successor.join()
		wantEqual(t, "the generation and leader", []any{joined.Generation, joined.LeaderID}, []any{int32(2), leader.id})
	}
}

func groupThatWasRebalancing(c *client) func(*client) {
	g := c.newGroup()
	m := g.newMember()
	g.settle(m)
	m.join()
	return func(c *client) {
		g.resume(c, m).wantState(groupStable, m)
		wantCode(c.t, "a sync in the generation that was not stored", m.beginSync().await().ErrorCode, illegalGeneration)
		wantEqual(c.t, "the next generation", m.join().Generation, 2)
	}
}

func groupsThatWereEmptied(c *client) func(*client) {
	kept, deleted, orders, doomed := c.newGroup(), c.newGroup(), c.createTopic(2), c.createTopic(1)
	for _, g := range []testGroup{kept, deleted} {
		m := g.newMember()
		g.settle(m)
		m.leave()
		g.store(orders, 5, 6)
		g.store(doomed, 7)
	}
	wantCode(c.t, "delete an offset", kept.deleteOffset(orders), none)
	wantCode(c.t, "delete a group", deleted.delete(), none)
	c.deleteTopic(doomed.name)
	c.createNamedTopic(doomed.name, 1)
	return func(c *client) {
		kept, deleted := kept.resume(c), deleted.resume(c)
		kept.wantOffsets(6)
		wantEqual(c.t, "an emptied group's type", kept.describe().ProtocolType, "consumer")
		wantEqual(c.t, "an emptied group's next generation", kept.newMember().join().Generation, 3)
		deleted.wantState(groupDead)
		deleted.wantOffsets()
	}
}

func groupWhoseMemberVanishes(c *client) func(*client) {
	g := c.newGroup()
	survivor, vanishing := g.newMember(), g.newMember()
	vanishing.sessionTimeout = 3 * time.Second
	g.settle(survivor, vanishing)
	return func(c *client) { g.resume(c, survivor).awaitState(groupPreparing, survivor) }
}
