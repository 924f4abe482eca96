package conformance

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestConsumerGroupAndClassicTakeOverAnEmptyGroup(t *testing.T) {
	g := groupTest(t).eagerly()
	orders := g.createTopic(1)
	old := g.newMember().leadAlone(orders, nil, 0)
	wantCode(t, "commit", old.commit(orders, 5), none)
	old.leave()

	m := g.newConsumer(orders).beatUntil(1)
	g.wantOffsets(5)
	m.beatAt(-1)

	other := g.newMember()
	other.protocolType = "connect"
	wantEqual(t, "the generation", other.join().Generation, 1)
	g.wantOffsets(5)
	wantCode(t, "describe as a consumer group", g.describeConsumers().ErrorCode, groupIDNotFound)
	wantCode(t, "a consumer that would convert it", g.newConsumer(orders).beatAt(0).ErrorCode, groupIDNotFound)
	wantCode(t, "the consumer that left", m.beatAt(m.epoch).ErrorCode, groupIDNotFound)
}

func TestConsumerGroupIsNotMadeOfACustomAssignment(t *testing.T) {
	g := groupTest(t)
	orders := g.createTopic(1)
	old := g.newMember().leadAlone(orders, []byte("custom"), 0)
	wantCode(t, "join", g.newConsumer(orders).beatAt(0).ErrorCode, groupIDNotFound)
	g.wantState(groupStable, old)
}

func TestConsumerGroupIsMadeOfALiveClassicGroupAndBack(t *testing.T) {
	g := groupTest(t).eagerly()
	orders := g.createTopic(2)
	old := g.newMember().leadAlone(orders, nil, 0, 1)
	m := g.newConsumer(orders).beat()
	m.wantOwned(share{})
	types := map[string]int8{}
	for _, member := range g.describeConsumers().Members {
		types[member.MemberID] = member.MemberType
	}
	wantEqual(t, "the members' types", types, map[string]int8{old.id: 0, m.memberID: 1})
	wantCode(t, "the classic member's heartbeat", old.heartbeat(), rebalanceInProgress)
	wantEqual(t, "its commit at version 7", old.commitAt(7, commitTopic(orders, 5)), []code{none})

	kept := only(t, old.owning(orders, 0, 1).rejoinUntil(1))
	wantEqual(t, "its generation while it revokes", old.generation, 1)
	m.beat().wantOwned(share{})
	wantCode(t, "its heartbeat while it revokes", old.heartbeat(), rebalanceInProgress)
	joined := old.owning(orders, kept).join()
	wantEqual(t, "its join", []any{joined.Generation, joined.LeaderID, len(joined.Members), *joined.Protocol}, []any{m.epoch, "", 0, "range"})
	old.sync()
	m.beat().wantOwned(shareOf(orders, 1-kept))
	wantCode(t, "its heartbeat afterwards", old.heartbeat(), none)

	ahead := old.twin()
	ahead.generation++
	wantCode(t, "a heartbeat in another generation", ahead.heartbeat(), illegalGeneration)
	wantCode(t, "a commit in another generation", ahead.commit(orders, 9), illegalGeneration)
	wantCode(t, "a classic heartbeat from the consumer", m.committer(m.epoch).heartbeat(), unknownMemberID)
	foreign := g.newMember().owning(orders)
	foreign.protocolType = "connect"
	wantCode(t, "a join of another protocol type", foreign.tryJoin().ErrorCode, inconsistentGroupProtocol)

	m.beatAt(-1)
	g.wantState(groupPreparing, old)
	wantCode(t, "the heartbeat after the consumer left", old.heartbeat(), rebalanceInProgress)
	wantEqual(t, "the leader", old.join().LeaderID, old.id)
	g.wantOffsets(5)
}

func TestConsumerGroupTellsAClassicMemberWhenItsPartitionsAreFree(t *testing.T) {
	g := groupTest(t).eagerly()
	orders := g.createTopic(2)
	m := g.newConsumer(orders).beatUntil(2)
	newcomer := g.newMember().owning(orders)
	newcomer.join()
	m.beatUntil(1)
	newcomer.rejoinUntil(0)
	wantCode(t, "a heartbeat while it waits", newcomer.heartbeat(), none)
	m.beat()
	wantCode(t, "a heartbeat once the partition is free", newcomer.heartbeat(), rebalanceInProgress)
	wantEqual(t, "its partition", newcomer.rejoinUntil(1), []int32{1 - m.owned[orders.id][0]})
	newcomer.leave()
	m.beatUntil(2)
}

func TestConsumerGroupStaticMemberChangesProtocolBothWays(t *testing.T) {
	g := groupTest(t).eagerly()
	orders := g.createTopic(2)
	old := g.newStaticMember("one").leadAlone(orders, nil, 0, 1)
	m := g.newConsumer(orders).asStatic("one").beat()
	m.wantOwned(shareOf(orders, 0, 1))
	wantCode(t, "the classic predecessor", old.heartbeat(), fencedInstanceID)

	m.beatAt(-2)
	back := g.newStaticMember("one").owning(orders)
	back.join()
	wantEqual(t, "the classic group's member", only(t, g.describe().Members).MemberID, back.id)
}

func TestConsumerGroupOnABrokerOfItsOwn(t *testing.T) {
	t.Parallel()
	node := startNode(t, map[string]string{
		"offsets.topic.num.partitions":             "1",
		"group.consumer.max.size":                  "2",
		"group.consumer.assignors":                 "range",
		"group.consumer.migration.policy":          "disabled",
		"group.consumer.assignment.interval.ms":    "0",
		"group.consumer.min.session.timeout.ms":    "500",
		"group.consumer.min.heartbeat.interval.ms": "100",
		"group.consumer.heartbeat.interval.ms":     "100",
		"authorizer.class.name":                    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found":           "true",
	})
	c := connectTo(t, node.Addr)
	orders, g := c.createTopic(2), c.newGroup()
	a := g.newConsumer(orders).beatUntil(2)
	b := g.newConsumer(orders).beat()
	a.beatUntil(1)
	wantCode(t, "a third member", g.newConsumer(orders).beatAt(0).ErrorCode, groupMaxSizeReached)
	classic := c.newGroup()
	classic.newMember().leadAlone(orders, nil, 0, 1)
	wantCode(t, "a conversion against the policy", classic.newConsumer(orders).beatAt(0).ErrorCode, groupIDNotFound)
	wantRegexToSkipForbiddenTopics(c.newGroup())

	if err := node.Kill(); err != nil {
		t.Fatal(err)
	}
	if err := node.Restart(); err != nil {
		t.Fatal(err)
	}
	g = connectTo(t, node.Addr).namedGroup(g.id)
	a.testGroup, b.testGroup = g, g
	wantEqual(t, "the assignor", g.describeConsumers().AssignorName, "range")
	b.beat().wantOwned(share{})
	a.beat()
	b.beatUntil(1)

	brief := g.newGroup()
	brief.setGroupSetting("consumer.session.timeout.ms", "500")
	// Kafka may apply a setting after it has answered, and settings apply in order.
	brief.setGroupSetting("consumer.heartbeat.interval.ms", "101")
	silent := brief.newConsumer(orders)
	eventually(t, "the group's settings", func() error {
		if got := silent.beatAt(0).HeartbeatIntervalMillis; got != 101 {
			return fmt.Errorf("the interval is %d", got)
		}
		return nil
	})
	eventually(t, "the end of the session", func() error {
		if state := brief.describeConsumers().State; state != groupEmpty {
			return fmt.Errorf("the group is %s", state)
		}
		return nil
	})
	// The others have been silent for longer, under the broker's timeout.
	wantEqual(t, "members of the first group", len(g.describeConsumers().Members), 2)
}

func wantRegexToSkipForbiddenTopics(g testGroup) {
	open, secret := g.createNamedTopic("news-open", 1), g.createNamedTopic("news-secret", 2)
	wantCode(g.t, "create an ACL", only(g.t, call(g.client, 3, &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: secret.name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:ANONYMOUS", Host: "*", Operation: kmsg.ACLOperationAll, PermissionType: kmsg.ACLPermissionTypeDeny,
	}}}).Results).ErrorCode, none)
	eventually(g.t, "the ACL to count", func() error {
		if code(g.describeTopic(secret.name).ErrorCode) == none {
			return fmt.Errorf("%s can be described", secret.name)
		}
		return nil
	})
	m := g.newConsumer()
	m.regex = new("news-.*")
	m.beatUntil(1).wantOwned(shareOf(open, 0))
}
