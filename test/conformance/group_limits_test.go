package conformance

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// shortGroupTimeout is short enough to wait out, and long enough for a busy machine to act within.
	shortGroupTimeout = 2 * time.Second
	firstJoinDelay    = time.Second
)

func TestGroupsWithShortTimeoutsAndLowLimits(t *testing.T) {
	t.Parallel()
	node := startNode(t, map[string]string{
		"group.min.session.timeout.ms":     "1000",
		"group.initial.rebalance.delay.ms": "1000",
		"group.max.size":                   "3",
		"offset.metadata.max.bytes":        "4",
		"offsets.topic.num.partitions":     "5",
		"offsets.topic.segment.bytes":      "2097152",
		"auto.create.topics.enable":        "false",
	})
	// A JVM is slow the first time that it does anything.
	warmUp := connectTo(t, node.Addr).newGroup()
	warmUp.stablePair()

	groupsSideBySide(t, node.Addr, map[string]func(*testing.T, testGroup){
		"the first rebalance waits while members arrive":    testFirstRebalanceDelay,
		"a silent member's session ends":                    testGroupSessionEnds,
		"heartbeats renew a session":                        testGroupSessionRenewal(func(m *groupMember, _ topic) int16 { return m.heartbeat() }),
		"commits renew a session":                           testGroupSessionRenewal(func(m *groupMember, to topic) int16 { return m.commit(to, 1) }),
		"a rebalance drops a dynamic member that stays out": testRebalanceDropsDynamicMember,
		"a rebalance keeps a static member that stays out":  testRebalanceKeepsStaticMember,
		"v0 rebalances for as long as its session":          testRebalanceTimeoutOfV0,
		"an unused id holds up a rebalance for a session":   testUnusedMemberID,
		"a leader that never syncs is removed":              testLeaderNeverSyncs,
		"a follower that never syncs is removed":            testFollowerNeverSyncs,
		"a member with a held request does not expire":      testHeldMemberSurvives,
		"a full group refuses newcomers":                    testFullGroup,
		"the offsets topic is made as configured":           testConfiguredOffsetsTopic,
		"the limit on metadata is as configured": func(t *testing.T, g testGroup) {
			wantEqual(t, "the outcomes", g.outsider().commitAt(offsetCommitVersion, commitWithMetadata(g.createTopic(3), "four", "fives", "🌊🌊🌊")),
				[]code{none, offsetMetadataTooLarge, offsetMetadataTooLarge})
		},
	})
}

// wantWaited checks that the broker did not act early. Its clock counts in whole milliseconds.
func wantWaited(t *testing.T, start time.Time, least time.Duration) {
	t.Helper()
	if took := time.Since(start); took < least-5*time.Millisecond {
		t.Errorf("that took %v, want at least %v", took, least)
	}
}

func testFirstRebalanceDelay(t *testing.T, g testGroup) {
	first, second := g.newMember(), g.newMember()
	second.takeID()
	start := time.Now()
	join := first.beginJoin()
	g.awaitState(groupPreparing, first)
	wantEqual(t, "the second member's generation", second.join().Generation, 1)
	wantWaited(t, start, 2*firstJoinDelay)
	wantEqual(t, "the first member's list", len(first.endJoin(join).Members), 2)
}

func testGroupSessionEnds(t *testing.T, g testGroup) {
	leader, silent := g.newMember(), g.newMember()
	silent.sessionTimeout = shortGroupTimeout
	g.settle(leader, silent)
	start := time.Now()
	wantCode(t, "the last heartbeat", silent.heartbeat(), none)
	leader.heartbeatUntil(rebalanceInProgress)
	wantWaited(t, start, shortGroupTimeout)
	g.wantState(groupPreparing, leader)
	wantCode(t, "a late heartbeat", silent.heartbeat(), unknownMemberID)
}

func testGroupSessionRenewal(renew func(*groupMember, topic) int16) func(*testing.T, testGroup) {
	return func(t *testing.T, g testGroup) {
		orders, m := g.createTopic(1), g.newMember()
		m.sessionTimeout = shortGroupTimeout
		g.settle(m)
		for end := time.Now().Add(shortGroupTimeout * 3 / 2); time.Now().Before(end); m.wantSilence() {
			wantCode(t, "renew", renew(m, orders), none)
		}
		g.awaitState(groupEmpty)
	}
}

func testRebalanceDropsDynamicMember(t *testing.T, g testGroup) {
	leader, absent := g.newMember(), g.newMember()
	leader.rebalanceTimeout, absent.rebalanceTimeout = shortGroupTimeout/2, shortGroupTimeout
	g.settle(leader, absent)
	start := time.Now()
	join := leader.beginJoin()
	absent.heartbeatUntil(unknownMemberID)
	wantWaited(t, start, shortGroupTimeout)
	wantEqual(t, "the sole member", only(t, leader.endJoin(join).Members).MemberID, leader.id)
}

func testRebalanceKeepsStaticMember(t *testing.T, g testGroup) {
	absent, follower := g.newStaticMember("worker"), g.newMember()
	absent.rebalanceTimeout, follower.rebalanceTimeout = shortGroupTimeout, shortGroupTimeout
	g.settle(absent, follower)
	joined := follower.subscribe("orders").join()
	wantEqual(t, "the leader", joined.LeaderID, follower.id)
	wantEqual(t, "the number of members", len(joined.Members), 2)
	wantCode(t, "the absent member's heartbeat", absent.heartbeat(), illegalGeneration)
}

func testRebalanceTimeoutOfV0(t *testing.T, g testGroup) {
	old, absent := g.newMember(), g.newMember()
	old.sessionTimeout, absent.rebalanceTimeout = shortGroupTimeout*3/2, shortGroupTimeout
	g.settle(old, absent)
	join := send(old.client, 0, old.joinRequest())
	absent.heartbeatUntil(rebalanceInProgress)
	absent.join()
	old.endJoin(join)
	old.sync()
	absent.sync()

	start := time.Now()
	wantEqual(t, "the sole member", only(t, call(old.client, 0, old.joinRequest()).Members).MemberID, old.id)
	wantWaited(t, start, old.sessionTimeout)
}

func testUnusedMemberID(t *testing.T, g testGroup) {
	m, invited := g.newMember(), g.newMember()
	g.settle(m)
	invited.sessionTimeout = shortGroupTimeout
	start := time.Now()
	invited.takeID()
	m.join()
	wantWaited(t, start, shortGroupTimeout)
	wantCode(t, "a late join", invited.tryJoin().ErrorCode, unknownMemberID)
}

func testLeaderNeverSyncs(t *testing.T, g testGroup) {
	leader, follower := g.newMember(), g.newMember()
	leader.rebalanceTimeout, follower.rebalanceTimeout = shortGroupTimeout, shortGroupTimeout
	g.gather(leader, follower)
	held := follower.beginSync()
	leader.heartbeatUntil(unknownMemberID)
	wantCode(t, "the follower's sync", held.await().ErrorCode, rebalanceInProgress)
	wantEqual(t, "the next leader", follower.join().LeaderID, follower.id)
}

func testFollowerNeverSyncs(t *testing.T, g testGroup) {
	leader, follower := g.newMember(), g.newMember()
	leader.rebalanceTimeout, follower.rebalanceTimeout = shortGroupTimeout, shortGroupTimeout
	g.gather(leader, follower)
	leader.sync(leader, follower)
	follower.heartbeatUntil(unknownMemberID)
	wantCode(t, "the leader's heartbeat", leader.heartbeat(), rebalanceInProgress)
}

func testHeldMemberSurvives(t *testing.T, g testGroup) {
	leader, held := g.newMember(), g.newMember()
	held.sessionTimeout = shortGroupTimeout
	g.settle(leader, held)
	outlastSession := func() {
		for end := time.Now().Add(shortGroupTimeout * 5 / 4); time.Now().Before(end); {
			held.wantSilence()
		}
	}
	join := held.subscribe("orders").beginJoin()
	outlastSession()
	leader.join()
	held.endJoin(join)
	sync := held.beginSync()
	outlastSession()
	leader.sync(held)
	wantEqual(t, "the assignment", sync.await().MemberAssignment, held.share())
}

func testFullGroup(t *testing.T, g testGroup) {
	a, b, c, invited := g.newMember(), g.newMember(), g.newStaticMember("worker"), g.newMember()
	g.settle(a, b, c)
	for _, newcomer := range []*groupMember{invited, g.newStaticMember("another")} {
		wantEqual(t, "a newcomer's join", newcomer.tryJoin(), refusedJoin(joinGroupVersion, groupMaxSizeReached, ""))
	}
	g.wantState(groupStable, a, b, c)
	wantEqual(t, "a member's generation on joining again", b.join().Generation, 3)
	wantCode(t, "a static member's successor", g.newStaticMember("worker").tryJoin().ErrorCode,
		differs(t, difference[code]{kafka: groupMaxSizeReached, tidemark: none, because: "A static member's successor may join a full group, as that makes it no larger."}))
	b.leave()
	invited.takeID()
}

func testConfiguredOffsetsTopic(t *testing.T, g testGroup) {
	described := g.describeTopic(groupRecordsTopic)
	wantEqual(t, "the number of partitions", len(described.Partitions), 5)
	wantEqual(t, "internal", described.IsInternal, true)
	r := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: groupRecordsTopic},
	}}
	own := map[string]string{}
	for _, setting := range only(t, call(g.client, describeConfigsVersion, r).Resources).Configs {
		if setting.Source == kmsg.ConfigSourceDynamicTopicConfig {
			own[setting.Name] = *setting.Value
		}
	}
	wantEqual(t, "the topic's own settings", own, map[string]string{"cleanup.policy": "compact", "compression.type": "producer", "segment.bytes": "2097152"})
}
