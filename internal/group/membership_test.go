package group

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func TestAnIDIsHandedOutFirstOnlyToDynamicMembersThatCanTakeIt(t *testing.T) {
	h := newHarness(t)
	id := h.reply(h.join("", takingIDFirst), kafka.MemberIDRequired).MemberID
	if !regexp.MustCompile(`^app-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`).MatchString(id) {
		t.Errorf("the id is %q", id)
	}
	h.wantGroup(Empty, 0)
	first := h.reply(h.join(id, takingIDFirst), nil)
	h.wantEqual([]any{first.Generation, first.Leader, len(first.Members)}, []any{int32(1), id, 1})

	second := h.join("", takingIDFirst, static("node-2"))
	h.reply(h.join(id), nil)
	if reply := h.reply(second, nil); !strings.HasPrefix(reply.MemberID, "node-2-") || reply.Members != nil || reply.Leader != id {
		t.Errorf("the follower got %+v", reply)
	}
}

func TestJoinsThatNoGroupCouldTake(t *testing.T) {
	h := newHarness(t)
	long := strings.Repeat("x", maxStringBytes+1)
	for want, joins := range map[kafka.ErrorCode][]Join{
		kafka.InvalidGroupID:        {{SessionTimeout: time.Minute}, {Group: long, SessionTimeout: time.Minute}},
		kafka.InvalidSessionTimeout: {{Group: "g", SessionTimeout: time.Second - 1}, {Group: "g", SessionTimeout: time.Hour + 1}},
		kafka.InvalidRequest:        {{Group: "g", SessionTimeout: time.Minute, Protocols: []Protocol{{Name: long}}}},
		kafka.None:                  {{Group: "g", SessionTimeout: time.Second}, {Group: "g", SessionTimeout: time.Hour}},
	} {
		for _, j := range joins {
			h.wantEqual(kafka.CodeOf(j.Check(h.settings)), want)
		}
	}
}

func TestARefusedJoinChangesNothing(t *testing.T) {
	h := newHarness(t, func(s *Settings) { s.MaxMembers = 2 })
	h.reply(h.join("stranger"), kafka.UnknownMemberID)
	h.reply(h.join("", offering()), kafka.InconsistentGroupProtocol)
	h.wantGroup(Dead, 0)

	h.stablePair(nil, []joinOption{static("b")})
	before := h.Describe(testGroup)
	h.reply(h.join("stranger"), kafka.UnknownMemberID)
	h.reply(h.join("", offering("sticky")), kafka.InconsistentGroupProtocol)
	h.reply(h.join("", func(j *Join) { j.ProtocolType = "connect" }), kafka.InconsistentGroupProtocol)
	h.reply(h.join(""), kafka.GroupMaxSizeReached)
	h.wantEqual(h.Describe(testGroup), before)

	// A replacement takes no further room.
	h.reply(h.join("", static("b")), nil)
}

func TestAGroupShrinksToALoweredLimit(t *testing.T) {
	h := newHarness(t)
	leader, follower := h.stablePair(nil, nil)
	h.settings.MaxMembers = 1
	h.restart()
	first := h.join(follower)
	h.reply(h.join(leader), kafka.GroupMaxSizeReached)
	h.wantEqual(h.reply(first, nil).Leader, follower)
	h.wantGroup(CompletingRebalance, 1)
}

func TestARebalanceTimesOutDynamicMembersEvenIfTheyHeartbeat(t *testing.T) {
	h := newHarness(t)
	dynamic, fixed := h.stablePair(nil, []joinOption{static("b")})
	newcomer := h.join("")
	for range 5 {
		h.pass(5 * time.Second)
		h.wantError(h.heartbeat(dynamic, 2), kafka.RebalanceInProgress)
		h.wantError(h.heartbeat(fixed, 2), kafka.RebalanceInProgress)
	}
	// The newcomer's own session ended long ago, but its join is held.
	h.wantHeld(newcomer)
	h.pass(5 * time.Second)
	reply := h.reply(newcomer, nil)
	h.wantEqual([]string{reply.Leader, reply.Members[0].MemberID}, []string{reply.MemberID, fixed})
	h.wantError(h.heartbeat(dynamic, 2), kafka.UnknownMemberID)
	h.wantEqual(h.rebalances[len(h.rebalances)-1], Rebalance{
		Group: testGroup, Generation: 3, Members: 2, Protocol: "range", Took: rebalanceTimeout,
		Cause: Cause{Event: "a member joined", Member: reply.MemberID},
	})
}

func TestTheFirstRebalanceWaitsWhileMembersArrive(t *testing.T) {
	const delay = 4 * time.Second
	t.Run("until a quiet spell", func(t *testing.T) {
		h := newHarness(t, func(s *Settings) { s.InitialRebalanceDelay = delay })
		first := h.join("")
		h.pass(time.Second)
		h.join("")
		h.pass(2*delay - time.Second - 1)
		h.wantHeld(first)
		h.pass(1)
		h.wantEqual(len(h.reply(first, nil).Members), 2)
	})
	t.Run("until the rebalance timeout", func(t *testing.T) {
		h := newHarness(t, func(s *Settings) { s.InitialRebalanceDelay = delay })
		first := h.join("")
		for range rebalanceTimeout / time.Second {
			h.wantHeld(first)
			h.join("")
			h.pass(time.Second)
		}
		h.wantEqual(h.reply(first, nil).Generation, int32(1))
	})
}

func TestWhichRejoinsStartARebalance(t *testing.T) {
	h := newHarness(t)
	leader, follower := h.stablePair(nil, nil)
	h.wantEqual(h.reply(h.join(follower), nil).Generation, int32(2))
	h.wantGroup(Stable, 2)

	held := h.join(leader)
	h.wantGroup(PreparingRebalance, 2)
	h.reply(h.join(follower), nil)
	h.wantEqual(h.reply(h.join(leader), nil), h.reply(held, nil))
	h.reply(h.sync(leader, 3, nil), nil)

	// A cooperative member rejoins like this once it has given partitions up.
	h.wantHeld(h.join(follower, subscribing("orders")))
	h.wantGroup(PreparingRebalance, 2)
}

func TestTheProtocolIsChosenByVote(t *testing.T) {
	h := newHarness(t, func(s *Settings) { s.InitialRebalanceDelay = time.Second })
	leader := h.join("", offering("range", "sticky", "range"))
	h.join("", offering("mine", "sticky", "range"))
	h.join("", offering("sticky", "range"))
	h.pass(2 * time.Second)
	reply := h.reply(leader, nil)
	h.wantEqual([]string{reply.Protocol, string(reply.Members[0].Metadata)}, []string{"sticky", "for sticky"})
}

func TestAnUnusedIDHoldsUpARebalanceForOneSession(t *testing.T) {
	h := newHarness(t)
	leader := h.reply(h.join(""), nil).MemberID
	h.reply(h.sync(leader, 1, nil), nil)
	unused := h.reply(h.join("", takingIDFirst), kafka.MemberIDRequired).MemberID
	h.wantGroup(Stable, 1)
	held := h.join(leader)
	h.pass(sessionTimeout - 1)
	h.wantHeld(held)
	h.pass(1)
	h.reply(held, nil)
	h.reply(h.join(unused), kafka.UnknownMemberID)
}

func TestUnusedIDsTakeBoundedMemoryAndLeaveNothingBehind(t *testing.T) {
	h := newHarness(t)
	var last string
	for i := range 10_000 {
		last = h.reply(h.join("", takingIDFirst, func(j *Join) { j.Group = fmt.Sprint(i) }), kafka.MemberIDRequired).MemberID
	}
	if h.Len() > maxInvitationBytes/invitationOverhead {
		t.Errorf("%d groups are kept", h.Len())
	}
	h.wantEqual(h.groups["9999"].invited[last] != nil, true)
	h.pass(sessionTimeout)
	h.wantEqual([]int{h.Len(), h.invitationBytes, len(h.log)}, []int{0, 0, 0})
	h.wantEqual(h.alarms.Next(), time.Time{})
}

func TestALeaderThatNeverSyncsIsRemoved(t *testing.T) {
	h := newHarness(t)
	leader, follower := h.stablePair(nil, nil)
	h.join(leader)
	h.join(follower)
	held := h.sync(follower, 3, nil)
	for range 6 {
		h.wantHeld(held)
		h.wantError(h.heartbeat(leader, 3), nil)
		h.pass(5 * time.Second)
	}
	h.reply(held, kafka.RebalanceInProgress)
	h.wantEqual(h.reply(h.join(follower), nil).Leader, follower)
}

func TestASecondRequestReleasesTheFirst(t *testing.T) {
	h := newHarness(t)
	leader, follower := h.stablePair(nil, nil)
	first, second := h.join(leader), h.join(leader)
	h.reply(first, kafka.RebalanceInProgress)
	h.join(follower)
	h.reply(second, nil)

	first, second = h.sync(follower, 3, nil), h.sync(follower, 3, nil)
	h.reply(first, kafka.RebalanceInProgress)
	h.wantHeld(second)
}

func TestOnlyTheLeadersFirstAssignmentCounts(t *testing.T) {
	h := newHarness(t)
	leader, follower := h.stablePair(nil, nil)
	h.join(leader)
	h.wantEqual(string(h.Describe(testGroup).Members[0].Assignment), "leader")
	h.reply(h.sync(follower, 2, nil), kafka.RebalanceInProgress)
	h.join(follower)
	h.reply(h.sync("stranger", 1, nil), kafka.UnknownMemberID)
	h.reply(h.sync(follower, 2, nil), kafka.IllegalGeneration)
	h.Sync(h.now, 1000, &Sync{Group: testGroup, Identity: Identity{MemberID: leader}, Generation: 3, Protocol: new("sticky")})
	h.reply(1000, kafka.InconsistentGroupProtocol)

	held := h.sync(follower, 3, map[string][]byte{follower: []byte("mine")})
	h.wantHeld(held)
	h.sync(leader, 3, map[string][]byte{leader: []byte("all"), "stranger": []byte("none")})
	h.wantEqual(h.reply(held, nil), Reply{ProtocolType: "consumer", Protocol: "range"})
	h.wantEqual(string(h.reply(h.sync(leader, 3, map[string][]byte{leader: []byte("other")}), nil).Assignment), "all")
}

func TestAnAssignmentTooLargeToStoreFailsOnlyItsGeneration(t *testing.T) {
	h := newHarness(t)
	leader := h.reply(h.join(""), nil).MemberID
	reply := h.reply(h.sync(leader, 1, map[string][]byte{leader: make([]byte, h.batchLimit)}), kafka.MessageTooLarge)
	if !strings.Contains(reply.Err.Error(), "max.message.bytes") {
		t.Errorf("the error does not name the remedy: %v", reply.Err)
	}
	h.reply(h.join(leader), nil)
	h.reply(h.sync(leader, 2, nil), nil)
	h.wantGroup(Stable, 1)
}

func TestHeartbeatsAndCommitsRenewASession(t *testing.T) {
	h := newHarness(t)
	h.wantError(h.heartbeat("stranger", 1), kafka.UnknownMemberID)
	leader, follower := h.stablePair(nil, nil)
	h.wantError(h.heartbeat(leader, 1), kafka.IllegalGeneration)
	for range 10 {
		h.pass(sessionTimeout - 1)
		h.wantError(h.heartbeat(leader, 2), nil)
		h.wantError(h.commit(follower, 2, offsetAt("orders", 0, 1)), nil)
	}
	h.pass(time.Second)
	h.wantError(h.heartbeat(leader, 2), nil)
	h.pass(sessionTimeout - time.Second)
	h.wantGroup(PreparingRebalance, 1)
	h.pass(time.Second)
	h.wantGroup(Empty, 0)
	h.pass(time.Hour)
	h.wantEqual(h.NextDeadline(), time.Time{})
}

func TestLeavingTakesEffectAtOnce(t *testing.T) {
	h := newHarness(t)
	leader, _ := h.stablePair(nil, []joinOption{static("b")})
	held := h.join(leader)
	h.wantEqual(h.leave(Identity{MemberID: "stranger"}), kafka.UnknownMemberID)
	h.wantEqual(h.leave(Identity{MemberID: leader, InstanceID: new("b")}), kafka.FencedInstanceID)
	h.wantEqual(h.leave(Identity{InstanceID: new("b")}), kafka.None)
	h.wantEqual(len(h.reply(held, nil).Members), 1)

	h.wantEqual(h.leave(Identity{MemberID: leader}), kafka.None)
	h.restart()
	h.wantEqual(h.Summaries(), []Summary{{ID: testGroup, Type: ClassicType, Phase: Empty, ProtocolType: "consumer"}})
	next := h.reply(h.join("", func(j *Join) { j.ProtocolType = "connect" }), nil)
	h.wantEqual([]any{next.Generation, next.ProtocolType}, []any{int32(5), "connect"})
}

func TestAnEmptiedGroupIsStoredOnceTheLogTakesIt(t *testing.T) {
	h := newHarness(t)
	h.stablePair(nil, nil)
	h.refusal = kafka.CoordinatorNotAvailable
	h.pass(time.Minute)
	h.refusal = nil
	h.pass(retryDelay)
	h.restart()
	h.wantGroup(Empty, 0)
}

func TestAStaticMemberReplacesItsPredecessorWithoutARebalance(t *testing.T) {
	h := newHarness(t)
	old, _ := h.stablePair([]joinOption{static("a")}, nil)

	h.refusal = kafka.CoordinatorNotAvailable
	h.reply(h.join("", static("a")), kafka.CoordinatorNotAvailable)
	h.wantError(h.heartbeat(old, 2), nil)
	h.refusal = nil

	older := h.reply(h.join("", static("a")), nil)
	h.wantEqual([]any{older.Generation, older.Leader, older.Members}, []any{int32(2), old, []Member(nil)})
	newer := h.reply(h.join("", static("a"), func(j *Join) { j.CanSkipAssignment = true }), nil)
	h.wantEqual([]any{newer.Leader, newer.SkipAssignment, len(newer.Members)}, []any{newer.MemberID, true, 2})

	h.restart()
	h.wantGroup(Stable, 2)
	h.wantEqual(string(h.reply(h.sync(newer.MemberID, 2, nil), nil).Assignment), "leader")
	h.reply(h.join(old, static("a")), kafka.FencedInstanceID)
	h.wantError(h.Heartbeat(h.now, testGroup, Identity{older.MemberID, new("a")}, 2), kafka.FencedInstanceID)
}

func TestAReplacementRebalancesWhenTheAssignmentCannotStand(t *testing.T) {
	t.Run("the leader is assigning", func(t *testing.T) {
		h := newHarness(t)
		leader, follower := h.stablePair(nil, []joinOption{static("b")})
		h.join(leader)
		h.join(follower, static("b"))
		held := h.sync(follower, 3, nil)
		h.wantHeld(h.join("", static("b")))
		h.reply(held, kafka.FencedInstanceID)
		h.wantGroup(PreparingRebalance, 2)
	})
	t.Run("the vote changes", func(t *testing.T) {
		h := newHarness(t)
		leader, _ := h.stablePair([]joinOption{offering("sticky", "range")}, []joinOption{static("b"), offering("sticky", "range")})
		held := h.join("", static("b"), offering("range"))
		h.join(leader, offering("sticky", "range"))
		h.wantEqual(h.reply(held, nil).Protocol, "range")
	})
}

func TestALongClientIDStillGivesAStorableMemberID(t *testing.T) {
	h := newHarness(t)
	id := h.reply(h.join("", func(j *Join) { j.ClientID = strings.Repeat("é", maxStringBytes/2) }), nil).MemberID
	h.reply(h.sync(id, 1, nil), nil)
	h.restart()
	h.wantError(h.heartbeat(id, 1), nil)
}
