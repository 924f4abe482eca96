package conformance

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func wantMemberIDFrom(t *testing.T, id, prefix string) {
	t.Helper()
	if !regexp.MustCompile(`^` + prefix + `-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`).MatchString(id) {
		t.Errorf("the member id is %q, want %q, a dash and a UUID", id, prefix)
	}
}

// refusedJoin is the whole of a JoinGroup's refusal.
func refusedJoin(version int16, refusal code, memberID string) *kmsg.JoinGroupResponse {
	return &kmsg.JoinGroupResponse{
		Version: version, ErrorCode: int16(refusal), Generation: -1, MemberID: memberID, Protocol: since(7, version, nil, new("")),
	}
}

func TestJoinGroupAtEachVersion(t *testing.T) {
	eachGroupVersion(t, 0, joinGroupVersion, func(t *testing.T, g testGroup, version int16) {
		m := g.newMember()
		joined := call(m.client, version, m.joinRequest())
		m.id = joined.MemberID
		wantMemberIDFrom(t, m.id, "rawclient")
		if version >= 4 {
			wantEqual(t, "the answer without an id", joined, refusedJoin(version, memberIDRequired, m.id))
			g.awaitState(groupEmpty)
			joined = call(m.client, version, m.joinRequest())
		}
		wantEqual(t, "the answer", joined, &kmsg.JoinGroupResponse{
			Version: version, Generation: 1, ProtocolType: since(7, version, new("consumer"), nil), Protocol: new("range"),
			LeaderID: m.id, MemberID: m.id,
			Members: []kmsg.JoinGroupResponseMember{{MemberID: m.id, ProtocolMetadata: []byte("for range")}},
		})
		m.id = "stranger"
		wantEqual(t, "the answer to a stranger", call(m.client, version, m.joinRequest()), refusedJoin(version, unknownMemberID, m.id))
	})
}

func TestJoinGroupForAnIDDisturbsNobody(t *testing.T) {
	g := groupTest(t)
	leader, follower := g.stablePair()
	invited := g.newMember()
	invited.takeID()
	g.wantState(groupStable, leader, follower)
	wantCode(t, "the leader's heartbeat", leader.heartbeat(), none)
	invited.generation = leader.generation
	wantCode(t, "a heartbeat under the unused id", invited.heartbeat(), unknownMemberID)
}

func TestJoinGroupWithOddClientIDs(t *testing.T) {
	g := groupTest(t)
	for _, clientID := range []*string{nil, new("")} {
		m := g.newMember()
		m.conn.ClientID = clientID
		m.takeID()
		wantMemberIDFrom(t, m.id, "")
	}
}

func TestJoinGroupRefusalsLeaveTheGroupAsItWas(t *testing.T) {
	g := groupTest(t)
	leader, follower := g.newMember(), g.newMember()
	leader.protocols = groupProtocols("range", "sticky")
	g.settle(leader, follower)
	for _, c := range []struct {
		name   string
		change func(*groupMember)
		want   code
	}{
		{"an empty group id", func(m *groupMember) { m.group = "" }, invalidGroupID},
		{"a short session", func(m *groupMember) { m.sessionTimeout = 6*time.Second - time.Millisecond }, invalidSessionTimeout},
		{"a long session", func(m *groupMember) { m.sessionTimeout = 30*time.Minute + time.Millisecond }, invalidSessionTimeout},
		{"a negative session", func(m *groupMember) { m.sessionTimeout = -time.Millisecond }, invalidSessionTimeout},
		{"an empty group id and no session", func(m *groupMember) { m.group, m.sessionTimeout = "", 0 }, invalidGroupID},
		{"an invented id", func(m *groupMember) { m.id = "stranger" }, unknownMemberID},
		{"an invented id and instance", func(m *groupMember) { m.id, m.instance = "stranger", new("a") }, unknownMemberID},
		{"a dynamic member's id and an instance", func(m *groupMember) { m.id, m.instance = follower.id, new("a") }, unknownMemberID},
		{"no protocols", func(m *groupMember) { m.protocols = nil }, inconsistentGroupProtocol},
		{"no protocol type", func(m *groupMember) { m.protocolType = "" }, inconsistentGroupProtocol},
		{"another protocol type", func(m *groupMember) { m.protocolType = "connect" }, inconsistentGroupProtocol},
		{"a protocol that only some offer", func(m *groupMember) { m.protocols = groupProtocols("sticky") }, inconsistentGroupProtocol},
		{"a member's id and a protocol that it did not offer before",
			func(m *groupMember) { m.id, m.protocols = follower.id, groupProtocols("sticky") }, inconsistentGroupProtocol},
		{"an invented id and no protocols", func(m *groupMember) { m.id, m.protocols = "stranger", nil }, inconsistentGroupProtocol},
	} {
		m := g.newMember()
		c.change(m)
		wantEqual(t, "a join with "+c.name, m.tryJoin(), refusedJoin(joinGroupVersion, c.want, m.id))
		g.wantState(groupStable, leader, follower)
	}
}

func TestJoinGroupRefusalsCreateNoGroup(t *testing.T) {
	g := groupTest(t)
	m := g.newMember()
	m.id = "stranger"
	wantCode(t, "join with an id", m.tryJoin().ErrorCode, unknownMemberID)
	g.wantState(groupDead)
	m.protocols = nil
	wantCode(t, "join with an id and no protocols", m.tryJoin().ErrorCode, unknownMemberID)
	m.id = ""
	wantCode(t, "join with no protocols", m.tryJoin().ErrorCode, inconsistentGroupProtocol)
	m.protocols, m.protocolType = groupProtocols("range"), ""
	wantCode(t, "join with no protocol type", m.tryJoin().ErrorCode, inconsistentGroupProtocol)
	g.awaitState(differs(t, difference[string]{kafka: groupEmpty, tidemark: groupDead, because: "A refused join leaves no empty group behind."}))
}

func TestJoinGroupTakesSessionsAtTheLimits(t *testing.T) {
	m := groupTest(t).newMember()
	for _, m.sessionTimeout = range []time.Duration{6 * time.Second, 30 * time.Minute} {
		wantCode(t, "join for "+m.sessionTimeout.String(), m.tryJoin().ErrorCode, memberIDRequired)
	}
}

func TestJoinGroupEndsWhenEveryMemberHasRejoined(t *testing.T) {
	g := groupTest(t)
	leader, follower := g.stablePair()
	third := g.newMember()
	thirdJoin := third.beginJoin()
	g.awaitState(groupPreparing, leader, follower, third)
	followerJoin := follower.beginJoin()
	third.wantSilence()

	// The leader comes last, and still leads.
	led := leader.join()
	wantEqual(t, "the generation", led.Generation, 3)
	wantEqual(t, "the leader", led.LeaderID, leader.id)
	wantEqual(t, "members in the leader's answer", len(led.Members), 3)
	for m, join := range map[*groupMember]pending[*kmsg.JoinGroupResponse]{follower: followerJoin, third: thirdJoin} {
		wantEqual(t, "a follower's answer", m.endJoin(join), &kmsg.JoinGroupResponse{
			Version: joinGroupVersion, Generation: 3, ProtocolType: new("consumer"), Protocol: new("range"), LeaderID: leader.id, MemberID: m.id,
		})
	}
	g.wantState(groupCompleting, leader, follower, third)
}

func TestJoinGroupAgainWhileStable(t *testing.T) {
	t.Parallel()
	t.Run("an unchanged follower is answered at once", func(t *testing.T) {
		g := groupTest(t)
		leader, follower := g.stablePair()
		follower.sessionTimeout += time.Second
		wantEqual(t, "the answer", follower.join(), &kmsg.JoinGroupResponse{
			Version: joinGroupVersion, Generation: 2, ProtocolType: new("consumer"), Protocol: new("range"), LeaderID: leader.id, MemberID: follower.id,
		})
		g.wantState(groupStable, leader, follower)
		wantEqual(t, "the assignment", follower.sync(), follower.share())
	})
	for name, choose := range map[string]func(leader, follower *groupMember) (first, second *groupMember){
		"the leader": func(leader, follower *groupMember) (_, _ *groupMember) { return leader, follower },
		"a follower with other metadata": func(leader, follower *groupMember) (_, _ *groupMember) {
			return follower.subscribe("orders"), leader
		},
		"a follower with one more protocol": func(leader, follower *groupMember) (_, _ *groupMember) {
			follower.protocols = groupProtocols("range", "sticky")
			return follower, leader
		},
	} {
		t.Run(name+" starts a rebalance", func(t *testing.T) {
			first, second := choose(groupTest(t).stablePair())
			join := first.beginJoin()
			second.heartbeatUntil(rebalanceInProgress)
			wantEqual(t, "the generations", []int32{second.join().Generation, first.endJoin(join).Generation}, []int32{3, 3})
		})
	}
}

func TestJoinGroupAgainWhileCompleting(t *testing.T) {
	g := groupTest(t)
	leader, follower := g.newMember(), g.newMember()
	led := g.gather(leader, follower)
	wantEqual(t, "the leader's second answer", leader.join(), led)
	wantEqual(t, "the follower's generation", follower.join().Generation, 2)
	g.wantState(groupCompleting, leader, follower)

	follower.subscribe("orders").beginJoin()
	g.awaitState(groupPreparing, leader, follower)
}

func TestJoinGroupChoosesTheProtocolByVote(t *testing.T) {
	g := groupTest(t)
	a, b, c := g.newMember(), g.newMember(), g.newMember()
	a.protocols = groupProtocols("range", "sticky", "custom")
	b.protocols = groupProtocols("custom", "sticky", "range")
	c.protocols = groupProtocols("own", "sticky", "range")
	c.protocols[1].Metadata = []byte{}
	led := g.gather(a, b, c)
	wantEqual(t, "the protocols", []string{a.protocol, b.protocol, c.protocol}, []string{"sticky", "sticky", "sticky"})
	metadata := map[string]string{}
	for _, m := range led.Members {
		metadata[m.MemberID] = string(m.ProtocolMetadata)
	}
	wantEqual(t, "the metadata", metadata, map[string]string{a.id: "for sticky", b.id: "for sticky", c.id: ""})
}

func TestJoinGroupWithOddProtocols(t *testing.T) {
	t.Parallel()
	t.Run("the first of a repeated name counts", func(t *testing.T) {
		if differs(t, difference[bool]{kafka: true, tidemark: false, because: "A join that names a protocol twice is answered. Kafka never completes that rebalance."}) {
			t.Skip("Kafka never completes this rebalance")
		}
		m := groupTest(t).newMember()
		m.protocols = groupProtocols("range", "range")
		m.protocols[1].Metadata = []byte("second")
		wantEqual(t, "the metadata", string(only(t, m.join().Members).ProtocolMetadata), "for range")
	})
	t.Run("an empty name", func(t *testing.T) {
		m := groupTest(t).newMember()
		m.protocols = groupProtocols("")
		joined := m.beginJoin().await()
		wantCode(t, "join", joined.ErrorCode, none)
		wantEqual(t, "the protocol", joined.Protocol, nil)
	})
}

func TestJoinGroupKeepsMetadataAndAssignmentsOpaque(t *testing.T) {
	g := groupTest(t)
	m := g.newMember()
	m.protocolType, m.protocols = "connect", []kmsg.JoinGroupRequestProtocol{{Name: "sessioned", Metadata: []byte{0xff, 0, 0x80}}}
	g.settle(m)
	described := only(t, g.describe().Members)
	wantEqual(t, "the metadata", described.ProtocolMetadata, m.protocols[0].Metadata)
	wantEqual(t, "the assignment", described.MemberAssignment, m.share())
}

func TestJoinGroupTwiceAnswersTheSecond(t *testing.T) {
	g := groupTest(t)
	leader, follower := g.stablePair()
	first := leader.beginJoin()
	g.awaitState(groupPreparing, leader, follower)
	twin := leader.twin()
	second := twin.beginJoin()
	if differs(t, difference[bool]{kafka: false, tidemark: true, because: "When a member joins again, its waiting join is answered, which would otherwise block its connection for good."}) {
		wantCode(t, "the first join", first.await().ErrorCode, rebalanceInProgress)
	} else {
		leader.wantSilence()
	}
	twin.wantSilence()
	follower.join()
	wantEqual(t, "members in the second answer", len(twin.endJoin(second).Members), 2)
}

func TestJoinGroupWithOddGroupIDs(t *testing.T) {
	t.Parallel()
	for name, id := range map[string]string{
		"spaces and symbols": " " + uniqueName() + "/grüße 🌊\x00",
		"the longest":        (uniqueName() + strings.Repeat("g", 1<<15))[:1<<15-1],
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := connect(t).namedGroup(id)
			m := g.newMember()
			g.settle(m)
			g.wantState(groupStable, m)
		})
	}
}
