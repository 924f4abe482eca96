package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func refusedSync(version int16, refusal code) *kmsg.SyncGroupResponse {
	return &kmsg.SyncGroupResponse{Version: version, ErrorCode: int16(refusal), MemberAssignment: []byte{}}
}

func TestSyncGroupAtEachVersion(t *testing.T) {
	eachGroupVersion(t, 0, syncGroupVersion, func(t *testing.T, g testGroup, version int16) {
		m := g.newMember()
		wantEqual(t, "the answer for a missing group", call(m.client, version, m.syncRequest()), refusedSync(version, unknownMemberID))
		m.join()
		wantEqual(t, "the answer", call(m.client, version, m.syncRequest(m)), &kmsg.SyncGroupResponse{
			Version: version, MemberAssignment: m.share(),
			ProtocolType: since(5, version, new("consumer"), nil), Protocol: since(5, version, new("range"), nil),
		})
		m.group = ""
		wantEqual(t, "the answer for an empty group id", call(m.client, version, m.syncRequest()), refusedSync(version, invalidGroupID))
	})
}

func TestSyncGroupHoldsFollowersForTheLeadersAssignment(t *testing.T) {
	g := groupTest(t)
	leader, follower, leftOut := g.newMember(), g.newMember(), g.newMember()
	g.gather(leader, follower, leftOut)
	followerSync, leftOutSync := follower.beginSync(leftOut), leftOut.beginSync(leftOut)
	follower.wantSilence()
	g.wantState(groupCompleting, leader, follower, leftOut)

	wantEqual(t, "the leader's assignment", leader.sync(leader, follower, &groupMember{id: "stranger"}), leader.share())
	wantEqual(t, "the follower's assignment", followerSync.await().MemberAssignment, follower.share())
	wantEqual(t, "the answer to a member that was left out", leftOutSync.await(), &kmsg.SyncGroupResponse{
		Version: syncGroupVersion, ProtocolType: new("consumer"), Protocol: new("range"), MemberAssignment: []byte{},
	})
	g.wantState(groupStable, leader, follower, leftOut)

	leader.sync(leftOut)
	wantEqual(t, "an assignment made while stable", leftOut.sync(leftOut), []byte{})
	wantEqual(t, "the stored assignment", follower.sync(), follower.share())
}

func TestSyncGroupTakesTheLastOfRepeatedAssignments(t *testing.T) {
	m := groupTest(t).newMember()
	m.join()
	r := m.syncRequest(m, m)
	r.GroupAssignment[1].MemberAssignment = []byte("last")
	wantEqual(t, "the assignment", string(call(m.client, syncGroupVersion, r).MemberAssignment), "last")
}

func TestSyncGroupForgetsTheAssignmentOfAnEarlierGeneration(t *testing.T) {
	g := groupTest(t)
	m := g.newMember()
	g.settle(m)
	m.join()
	wantEqual(t, "the assignment", m.sync(), []byte{})
}

func TestSyncGroupChecksTheProtocol(t *testing.T) {
	g := groupTest(t)
	m := g.newMember()
	m.join()
	for name, c := range map[string]struct {
		change func(*kmsg.SyncGroupRequest)
		want   code
	}{
		"another type":            {func(r *kmsg.SyncGroupRequest) { r.ProtocolType = new("connect") }, inconsistentGroupProtocol},
		"another name":            {func(r *kmsg.SyncGroupRequest) { r.Protocol = new("sticky") }, inconsistentGroupProtocol},
		"an empty name":           {func(r *kmsg.SyncGroupRequest) { r.Protocol = new("") }, inconsistentGroupProtocol},
		"a null type":             {func(r *kmsg.SyncGroupRequest) { r.ProtocolType = nil }, inconsistentGroupProtocol},
		"a null name and no id":   {func(r *kmsg.SyncGroupRequest) { r.Protocol, r.Group = nil, "" }, inconsistentGroupProtocol},
		"another name and member": {func(r *kmsg.SyncGroupRequest) { r.Protocol, r.MemberID = new("sticky"), "stranger" }, unknownMemberID},
		"another name, too late":  {func(r *kmsg.SyncGroupRequest) { r.Protocol, r.Generation = new("sticky"), 0 }, illegalGeneration},
	} {
		r := m.syncRequest(m)
		c.change(r)
		wantEqual(t, "a sync with "+name, call(m.client, syncGroupVersion, r), refusedSync(syncGroupVersion, c.want))
	}
	g.wantState(groupCompleting, m)
}

func TestSyncGroupIsRefusedOnceARebalanceStarts(t *testing.T) {
	g := groupTest(t)
	leader, follower := g.newMember(), g.newMember()
	g.gather(leader, follower)
	held := follower.beginSync()
	follower.wantSilence()
	g.newMember().beginJoin()
	wantEqual(t, "the held sync", held.await(), refusedSync(syncGroupVersion, rebalanceInProgress))
	wantEqual(t, "a later sync", leader.beginSync(leader).await(), refusedSync(syncGroupVersion, rebalanceInProgress))
}

func TestSyncGroupRefusesAnAssignmentTooLargeToStore(t *testing.T) {
	g := groupTest(t)
	m := g.newMember()
	m.join()
	r := m.syncRequest(m)
	r.GroupAssignment[0].MemberAssignment = make([]byte, 1<<20+1<<10)
	wantCode(t, "sync", call(m.client, syncGroupVersion, r).ErrorCode,
		differs(t, difference[code]{kafka: unknownServerError, tidemark: messageTooLarge, because: "An assignment that is too large to store gets a code that names the cause."}))
	m.heartbeatUntil(rebalanceInProgress)
	g.settle(m)
}

func TestGroupRequestsCheckTheMemberBeforeTheGeneration(t *testing.T) {
	g := groupTest(t)
	orders, m := g.createTopic(1), g.newMember()
	g.settle(m)
	for _, c := range []struct {
		id         string
		generation int32
		want       code
	}{
		{"stranger", 1, unknownMemberID}, {"stranger", 7, unknownMemberID}, {"stranger", -1, unknownMemberID},
		{"", 1, unknownMemberID}, {"", -1, unknownMemberID},
		{m.id, 0, illegalGeneration}, {m.id, 2, illegalGeneration}, {m.id, -1, illegalGeneration},
		{m.id, 1, none},
	} {
		m.id, m.generation = c.id, c.generation
		got := []code{code(m.heartbeat()), code(m.beginSync().await().ErrorCode), code(m.commit(orders, 1))}
		if got[0] != c.want || got[1] != c.want || got[2] != c.want {
			t.Errorf("heartbeat, sync and commit of %q in generation %d: got %v, want %v", c.id, c.generation, got, c.want)
		}
	}
}

func TestHeartbeatAtEachVersion(t *testing.T) {
	eachGroupVersion(t, 0, heartbeatVersion, func(t *testing.T, g testGroup, version int16) {
		m := g.newMember()
		want := func(what string, want code) {
			t.Helper()
			wantEqual(t, what, call(m.client, version, m.heartbeatRequest()), &kmsg.HeartbeatResponse{Version: version, ErrorCode: int16(want)})
		}
		want("in a missing group", unknownMemberID)
		m.join()
		want("while completing", none)
		m.sync()
		want("while stable", none)
		newcomer := g.newMember()
		newcomer.beginJoin()
		g.awaitState(groupPreparing, m, newcomer)
		want("while preparing", rebalanceInProgress)
		m.generation++
		want("in another generation while preparing", illegalGeneration)
		m.group = ""
		want("with an empty group id", invalidGroupID)
	})
}

func TestGroupMembersOutliveTheirConnections(t *testing.T) {
	g := groupTest(t)
	leader, follower := g.stablePair()
	follower.conn.Close()
	leader.wantSilence()
	g.wantState(groupStable, leader, follower)

	// A held join counts too, after its connection has closed.
	follower = follower.twin()
	leader.beginJoin()
	g.awaitState(groupPreparing, leader, follower)
	leader.conn.Close()
	wantEqual(t, "the leader", follower.join().LeaderID, leader.id)
}
