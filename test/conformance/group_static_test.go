package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (m *groupMember) wantFenced(commitTo topic) {
	m.t.Helper()
	wantEqual(m.t, "the old id's join, sync, heartbeat and commit",
		[]code{code(m.tryJoin().ErrorCode), code(m.beginSync().await().ErrorCode), code(m.heartbeat()), code(m.commit(commitTo, 1))},
		[]code{fencedInstanceID, fencedInstanceID, fencedInstanceID, fencedInstanceID})
}

func TestStaticMemberJoinsDirectly(t *testing.T) {
	t.Parallel()
	for _, instance := range []string{"worker", ""} {
		t.Run("instance="+instance, func(t *testing.T) {
			m := groupTest(t).newStaticMember(instance)
			joined := m.join()
			wantMemberIDFrom(t, m.id, instance)
			wantEqual(t, "the members", joined.Members, []kmsg.JoinGroupResponseMember{
				{MemberID: m.id, InstanceID: &instance, ProtocolMetadata: []byte("for range")},
			})
		})
	}
}

func TestStaticMemberReplacesAFollowerWithoutARebalance(t *testing.T) {
	g := groupTest(t)
	leader, old, successor := g.newMember(), g.newStaticMember("worker"), g.newStaticMember("worker")
	g.settle(leader, old)
	successor.conn.ClientID = new("successor")
	joined := successor.subscribe("orders").join()
	wantEqual(t, "the answer", joined, &kmsg.JoinGroupResponse{
		Version: joinGroupVersion, Generation: 2, ProtocolType: new("consumer"), Protocol: new("range"), LeaderID: leader.id, MemberID: successor.id,
	})
	wantEqual(t, "the inherited assignment", successor.sync(), old.share())
	old.wantFenced(g.createTopic(1))
	g.wantState(groupStable, leader, successor)
	for _, m := range g.describe().Members {
		if m.MemberID == successor.id {
			wantEqual(t, "the successor's metadata", m.ProtocolMetadata, successor.protocols[0].Metadata)
			wantEqual(t, "the successor's client id", m.ClientID, "rawclient")
		}
	}

	old.instance = nil
	wantCode(t, "the old id without its instance", old.heartbeat(), unknownMemberID)
	successor.instance = nil
	wantCode(t, "the new id without its instance", successor.heartbeat(), none)
}

func TestStaticMemberReplacesTheLeaderWithoutARebalance(t *testing.T) {
	eachGroupVersion(t, 5, joinGroupVersion, func(t *testing.T, g testGroup, version int16) {
		old, follower, successor := g.newStaticMember("worker"), g.newMember(), g.newStaticMember("worker")
		g.settle(old, follower)
		joined := successor.endJoin(send(successor.client, version, successor.joinRequest()))
		// A client that cannot be told to skip the assignment must not learn that it leads.
		wantEqual(t, "the leader", joined.LeaderID, since(9, version, successor.id, old.id))
		wantEqual(t, "the number of members", len(joined.Members), since(9, version, 2, 0))
		wantEqual(t, "skip the assignment", joined.SkipAssignment, version >= 9)
		wantEqual(t, "the inherited assignment", successor.sync(), old.share())
		g.wantState(groupStable, successor, follower)
		wantEqual(t, "the leader that the follower sees", follower.join().LeaderID, successor.id)
	})
}

func TestStaticMemberThatChangesTheVoteRebalances(t *testing.T) {
	g := groupTest(t)
	old, successor := g.newStaticMember("worker"), g.newStaticMember("worker")
	old.protocols, successor.protocols = groupProtocols("range", "sticky"), groupProtocols("sticky", "range")
	g.settle(old)
	wantEqual(t, "the generation", successor.join().Generation, 2)
	wantEqual(t, "the protocol", successor.protocol, "sticky")
}

func TestStaticMemberReplacedWhileCompletingRebalances(t *testing.T) {
	g := groupTest(t)
	leader, old, successor := g.newMember(), g.newStaticMember("worker"), g.newStaticMember("worker")
	g.gather(leader, old)
	held := old.beginSync()
	old.wantSilence()
	join := successor.beginJoin()
	wantCode(t, "the held sync", held.await().ErrorCode, fencedInstanceID)
	leader.heartbeatUntil(rebalanceInProgress)
	leader.join()
	wantEqual(t, "the generation", successor.endJoin(join).Generation, 3)
	g.wantState(groupCompleting, leader, successor)
}

func TestStaticMemberReplacedWhilePreparingTakesOverTheJoin(t *testing.T) {
	g := groupTest(t)
	old, follower, successor := g.newStaticMember("worker"), g.newMember(), g.newStaticMember("worker")
	g.settle(old, follower)
	held := old.beginJoin()
	g.awaitState(groupPreparing, old, follower)
	join := successor.beginJoin()
	wantEqual(t, "the held join", held.await(), refusedJoin(joinGroupVersion, fencedInstanceID, old.id))
	follower.join()
	joined := successor.endJoin(join)
	wantEqual(t, "the leader", joined.LeaderID, successor.id)
	wantEqual(t, "skip the assignment", joined.SkipAssignment, false)
}

func TestStaticMemberCannotUseAnIDHandedToADynamicOne(t *testing.T) {
	g := groupTest(t)
	m := g.newMember()
	m.takeID()
	m.instance = new("worker")
	wantCode(t, "join", m.tryJoin().ErrorCode,
		differs(t, difference[code]{kafka: unknownServerError, tidemark: unknownMemberID, because: "A static member that uses a dynamic one's id gets a code on which clients join afresh."}))
}
