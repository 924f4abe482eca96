package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestLeaveGroupAtEachVersion(t *testing.T) {
	eachGroupVersion(t, 0, leaveGroupVersion, func(t *testing.T, g testGroup, version int16) {
		leave := func(group, id string) *kmsg.LeaveGroupResponse {
			return call(g.client, version, &kmsg.LeaveGroupRequest{
				Group: group, MemberID: id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: id, Reason: new("done")}},
			})
		}
		answer := func(id string, outcome code) *kmsg.LeaveGroupResponse {
			if version < 3 {
				return &kmsg.LeaveGroupResponse{Version: version, ErrorCode: int16(outcome)}
			}
			return &kmsg.LeaveGroupResponse{Version: version, Members: []kmsg.LeaveGroupResponseMember{{MemberID: id, ErrorCode: int16(outcome)}}}
		}
		wantEqual(t, "leaving a missing group", leave(g.id, "stranger"), answer("stranger", unknownMemberID))
		g.wantState(groupDead)
		wantEqual(t, "an empty group id", leave("", "stranger"), &kmsg.LeaveGroupResponse{Version: version, ErrorCode: int16(invalidGroupID)})

		leader, follower := g.stablePair()
		wantEqual(t, "a stranger", leave(g.id, "stranger"), answer("stranger", unknownMemberID))
		wantEqual(t, "an empty member id", leave(g.id, ""), answer("", unknownMemberID))
		g.wantState(groupStable, leader, follower)
		wantEqual(t, "a member", leave(g.id, follower.id), answer(follower.id, none))
		g.wantState(groupPreparing, leader)
		wantEqual(t, "the member again", leave(g.id, follower.id), answer(follower.id, unknownMemberID))
	})
}

func TestLeaveGroupCompletesARebalanceThatWaitedForTheLeader(t *testing.T) {
	g := groupTest(t)
	leader, follower := g.stablePair()
	join := follower.subscribe("orders").beginJoin()
	g.awaitState(groupPreparing, leader, follower)
	leader.leave()
	joined := follower.endJoin(join)
	wantEqual(t, "the new leader", joined.LeaderID, follower.id)
	wantEqual(t, "the sole member", only(t, joined.Members).MemberID, follower.id)
}

func TestLeaveGroupEndsTheMembersHeldJoin(t *testing.T) {
	g := groupTest(t)
	leader, follower := g.stablePair()
	join := leader.beginJoin()
	g.awaitState(groupPreparing, leader, follower)
	leader.twin().leave()
	wantEqual(t, "the held join", join.await(), refusedJoin(joinGroupVersion, unknownMemberID, ""))
}

func TestLeaveGroupEndsTheMembersHeldSync(t *testing.T) {
	g := groupTest(t)
	leader, follower := g.newMember(), g.newMember()
	g.gather(leader, follower)
	sync := follower.beginSync()
	follower.wantSilence()
	follower.twin().leave()
	g.wantState(groupPreparing, leader)
	if differs(t, difference[bool]{kafka: false, tidemark: true, because: "When a member leaves, its waiting sync is answered, which would otherwise block its connection for good."}) {
		wantCode(t, "the held sync", sync.await().ErrorCode, unknownMemberID)
	}
}

func TestLeaveGroupWithAnUnusedIDChangesNothingElse(t *testing.T) {
	g := groupTest(t)
	takeAndLeave := func() {
		invited := g.newMember()
		invited.takeID()
		invited.leave()
	}
	takeAndLeave()
	g.awaitState(differs(t, difference[string]{kafka: groupEmpty, tidemark: groupDead, because: "Taking a member id and leaving without a join leaves no empty group behind."}))
	m := g.newMember()
	g.settle(m)
	takeAndLeave()
	g.wantState(differs(t, difference[string]{kafka: groupPreparing, tidemark: groupStable, because: "Leaving with an id that never joined starts no rebalance, as the members are the same."}), m)
}

func TestLeaveGroupGivesUpAnUnusedID(t *testing.T) {
	g := groupTest(t)
	m, invited := g.newMember(), g.newMember()
	g.settle(m)
	invited.takeID()
	join := m.beginJoin()
	g.awaitState(groupPreparing, m)
	invited.leave()
	wantEqual(t, "the generation", m.endJoin(join).Generation, 2)
	wantCode(t, "join under the id", invited.tryJoin().ErrorCode, unknownMemberID)
}

func TestLeaveGroupJudgesEachMember(t *testing.T) {
	g := groupTest(t)
	a, b, c := g.newStaticMember("a"), g.newStaticMember("b"), g.newMember()
	g.settle(a, b, c)
	wantEqual(t, "the answer for nobody", g.remove(), &kmsg.LeaveGroupResponse{Version: leaveGroupVersion})
	g.wantState(groupStable, a, b, c)

	want := []kmsg.LeaveGroupResponseMember{
		{MemberID: "wrong", InstanceID: a.instance, ErrorCode: int16(fencedInstanceID)},
		{MemberID: b.id, InstanceID: a.instance, ErrorCode: int16(fencedInstanceID)},
		{InstanceID: new("missing"), ErrorCode: int16(unknownMemberID)},
		{MemberID: c.id, InstanceID: new("missing"), ErrorCode: int16(unknownMemberID)},
		{InstanceID: b.instance},
		{InstanceID: b.instance, ErrorCode: int16(unknownMemberID)},
		{MemberID: c.id},
	}
	var leavers []kmsg.LeaveGroupRequestMember
	for _, m := range want {
		leavers = append(leavers, kmsg.LeaveGroupRequestMember{MemberID: m.MemberID, InstanceID: m.InstanceID})
	}
	wantEqual(t, "the answer", g.remove(leavers...), &kmsg.LeaveGroupResponse{Version: leaveGroupVersion, Members: want})
	g.wantState(groupPreparing, a)

	// A static member's id is enough by itself.
	a.instance = nil
	a.leave()
	g.wantState(groupEmpty)
}

func TestLeaveGroupKeepsTheGenerationAndTypeOfAnEmptiedGroup(t *testing.T) {
	g := groupTest(t)
	first, next := g.newMember(), g.newMember()
	g.settle(first)
	first.leave()
	g.wantState(groupEmpty)
	wantEqual(t, "the protocol type", g.describe().ProtocolType, "consumer")
	wantCode(t, "heartbeat", first.heartbeat(), unknownMemberID)
	wantCode(t, "sync", first.beginSync().await().ErrorCode, unknownMemberID)
	wantCode(t, "join", first.tryJoin().ErrorCode, unknownMemberID)

	next.protocolType = "connect"
	wantEqual(t, "the generation after the empty one", next.join().Generation, 3)
	wantEqual(t, "the next protocol type", g.describe().ProtocolType, "connect")
}
