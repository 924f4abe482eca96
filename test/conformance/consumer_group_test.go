package conformance

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestConsumerGroupJoin(t *testing.T) {
	eachGroupVersion(t, 0, consumerHeartbeatVersion, func(t *testing.T, g testGroup, version int16) {
		orders := g.createTopic(2)
		m := g.eagerly().newConsumer(orders)
		m.memberID = since(1, version, m.memberID, "")
		joined := call(g.client, version, m.fullRequest())
		wantCode(t, "join", joined.ErrorCode, none)
		if *joined.MemberID == "" || version >= 1 && *joined.MemberID != m.memberID || joined.MemberEpoch < 1 || joined.Assignment == nil {
			t.Fatalf("the answer is %+v", joined)
		}
		wantEqual(t, "the heartbeat interval", joined.HeartbeatIntervalMillis, 5000)
		m.memberID, m.epoch = *joined.MemberID, joined.MemberEpoch
		m.beatUntil(2).wantOwned(shareOf(orders, 0, 1))
		wantEqual(t, "the first member's epoch", m.epoch, 2)

		bare := call(g.client, version, m.bareRequest())
		wantEqual(t, "the answer to a bare heartbeat", []any{code(bare.ErrorCode), bare.MemberEpoch, shareIn(bare)}, []any{none, m.epoch, share(nil)})
	})
}

func TestConsumerGroupRefusals(t *testing.T) {
	g := groupTest(t)
	type request = kmsg.ConsumerGroupHeartbeatRequest
	for name, test := range map[string]struct {
		change func(*request)
		want   code
	}{
		"no group id":                 {func(r *request) { r.Group = "" }, invalidRequest},
		"no member id":                {func(r *request) { r.MemberID = "" }, invalidRequest},
		"an empty instance id":        {func(r *request) { r.InstanceID = new("") }, invalidRequest},
		"an empty rack":               {func(r *request) { r.RackID = new("") }, invalidRequest},
		"no rebalance timeout":        {func(r *request) { r.RebalanceTimeoutMillis = -1 }, invalidRequest},
		"no subscription":             {func(r *request) { r.SubscribedTopicNames = nil }, invalidRequest},
		"no list of partitions":       {func(r *request) { r.Topics = nil }, invalidRequest},
		"owned partitions":            {func(r *request) { r.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{Partitions: []int32{0}}} }, invalidRequest},
		"epoch -3":                    {func(r *request) { r.MemberEpoch = -3 }, invalidRequest},
		"epoch -2 without instance":   {func(r *request) { r.MemberEpoch = -2 }, invalidRequest},
		"an unknown assignor":         {func(r *request) { r.ServerAssignor = new("sticky") }, unsupportedAssignor},
		"a bad regular expression":    {func(r *request) { r.SubscribedTopicRegex = new("(") }, invalidRegularExpression},
		"an epoch in a missing group": {func(r *request) { r.MemberEpoch = 1 }, groupIDNotFound},
		"leaving a missing group":     {func(r *request) { r.MemberEpoch = -1 }, groupIDNotFound},
	} {
		m := g.newConsumer(missingTopic())
		r := m.fullRequest()
		test.change(r)
		wantEqual(t, name, code(m.ask(r).ErrorCode), test.want)
	}
	wantCode(t, "the group after all that", g.describeConsumers().ErrorCode, groupIDNotFound)

	g.newConsumer(missingTopic()).beat()
	for _, epoch := range []int32{1, -1} {
		wantCode(t, "a stranger", g.newConsumer().beatAt(epoch).ErrorCode, unknownMemberID)
	}
}

func TestConsumerGroupRevokesBeforeItAssigns(t *testing.T) {
	g := groupTest(t).eagerly()
	orders := g.createTopic(2)
	a := g.newConsumer(orders).beatUntil(2)
	before, b := a.epoch, g.newConsumer(orders).beat()
	a.beatUntil(1)
	wantEqual(t, "the epoch while revoking", a.epoch, before)
	kept := a.owned[orders.id][0]

	wantEqual(t, "the epoch after a heartbeat that confirms nothing", a.ask(a.bareRequest()).MemberEpoch, before)
	b.beat().wantOwned(share{})
	wantEqual(t, "the state", g.describeConsumers().State, groupReconciling)
	for _, m := range g.describeConsumers().Members {
		if m.MemberID == a.memberID {
			wantEqual(t, "its described partitions while revoking", slices.Sorted(slices.Values(only(t, m.Assignment.TopicPartitions).Partitions)), []int32{0, 1})
		}
	}
	wantCode(t, "a commit for the partition that is being revoked", a.committer(before).commitTo(orders, 1-kept), none)

	wantEqual(t, "the epoch after confirming", a.beat().epoch, before+1)
	wantEqual(t, "the answer to a bare heartbeat", shareIn(b.ask(b.bareRequest())), shareOf(orders, 1-kept))
	wantEqual(t, "the state", g.describeConsumers().State, groupStable)

	left := a.beatAt(-1)
	wantEqual(t, "the answer to leaving", []any{code(left.ErrorCode), left.MemberEpoch, shareIn(left)}, []any{none, int32(-1), share(nil)})
	b.beatUntil(2)
}

func TestConsumerGroupFencesAllButALostAnswer(t *testing.T) {
	g := groupTest(t).eagerly()
	orders := g.createTopic(2)
	a := g.newConsumer(orders).beatUntil(2)
	before, b := a.epoch, g.newConsumer(orders).beat()
	g.stabilize(2, a, b)

	wantCode(t, "a later epoch", a.beatAt(a.epoch+1).ErrorCode, fencedMemberEpoch)
	wantEqual(t, "the answer to the epoch before", a.beatAt(before).MemberEpoch, a.epoch)
	bare := a.bareRequest()
	bare.MemberEpoch = before
	wantCode(t, "the epoch before, without partitions", a.ask(bare).ErrorCode, fencedMemberEpoch)
	kept := a.owned
	a.owned = shareOf(orders, 0, 1)
	wantCode(t, "the epoch before, with too many partitions", a.beatAt(before).ErrorCode, fencedMemberEpoch)

	a.epoch, a.owned = 0, nil
	a.beat().wantOwned(kept)
	wantEqual(t, "members after joining again", len(g.describeConsumers().Members), 2)
}

func TestConsumerGroupStaticMembers(t *testing.T) {
	g := groupTest(t).eagerly()
	orders := g.createTopic(2)
	a, b := g.newConsumer(orders).asStatic("one"), g.newConsumer(orders)
	g.stabilize(2, a, b)
	epoch, successor := a.epoch, g.newConsumer(orders).asStatic("one")
	wantCode(t, "a second holder of the instance id", successor.beatAt(0).ErrorCode, unreleasedInstanceID)
	wantCode(t, "an unknown instance id", g.newConsumer(orders).asStatic("two").beatAt(epoch).ErrorCode, unknownMemberID)

	wantEqual(t, "the answer to leaving for a while", a.beatAt(-2).MemberEpoch, -2)
	wantEqual(t, "the other's partitions meanwhile", b.beat().owned.size(), 1)
	successor.beat().wantOwned(a.owned)
	wantEqual(t, "the epochs after the return", []int32{successor.epoch, b.beat().epoch}, []int32{epoch, epoch})
	wantCode(t, "the old member id", a.beatAt(epoch).ErrorCode, fencedInstanceID)

	wantCode(t, "leave for good", successor.beatAt(-1).ErrorCode, none)
	b.beatUntil(2)
}

func TestConsumerGroupMembersCanBeRemovedByAnOperator(t *testing.T) {
	g := groupTest(t).eagerly()
	orders := g.createTopic(2)
	a, b := g.newConsumer(orders).asStatic("one"), g.newConsumer(orders)
	g.stabilize(2, a, b)
	var codes []code
	for _, m := range g.remove(
		kmsg.LeaveGroupRequestMember{InstanceID: a.instance, MemberID: "another"}, kmsg.LeaveGroupRequestMember{InstanceID: a.instance},
		kmsg.LeaveGroupRequestMember{MemberID: "stranger"}, kmsg.LeaveGroupRequestMember{MemberID: b.memberID},
	).Members {
		codes = append(codes, code(m.ErrorCode))
	}
	wantEqual(t, "the verdicts", codes, []code{fencedInstanceID, none, unknownMemberID, none})
	wantEqual(t, "the state", g.describeConsumers().State, groupEmpty)
}

func TestConsumerGroupFollowsItsTopics(t *testing.T) {
	g := groupTest(t).eagerly()
	orders := topic{name: uniqueName()}
	m := g.newConsumer(orders).beat()
	orders = g.createNamedTopic(orders.name, 1)
	m.beatUntil(1)
	grow := &kmsg.CreatePartitionsRequest{TimeoutMillis: 30_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: orders.name, Count: 3}}}
	wantCode(t, "add partitions", only(t, call(g.client, 3, grow).Topics).ErrorCode, none)
	m.beatUntil(3)
	g.deleteTopic(orders.name)
	m.beatUntil(0)
	g.awaitNoTopic(orders.name)
	orders = g.createNamedTopic(orders.name, 2)
	m.beatUntil(2).wantOwned(shareOf(orders, 0, 1))
}

func TestConsumerGroupRegularExpressions(t *testing.T) {
	g := groupTest(t).eagerly()
	named, first := g.createTopic(1), g.createNamedTopic(g.id+"-1", 1)
	g.createNamedTopic(g.id+"-1-suffix", 1)
	m := g.newConsumer(named)
	m.regex = new(regexp.QuoteMeta(g.id) + `-\d`)
	m.beatUntil(2).wantOwned(share{named.id: {0}, first.id: {0}})
	second := g.createNamedTopic(g.id+"-2", 1)
	m.beatUntil(3).wantOwned(share{named.id: {0}, first.id: {0}, second.id: {0}})
	m.regex = new("")
	m.beatUntil(1).wantOwned(shareOf(named, 0))
}

func TestConsumerGroupAssignors(t *testing.T) {
	g := groupTest(t).eagerly()
	orders, refunds := g.createTopic(3), g.createTopic(3)
	a, b := g.newConsumer(orders, refunds).asStatic("a"), g.newConsumer(orders, refunds).asStatic("b")
	g.stabilize(6, a, b)
	wantEqual(t, "uniform shares", []any{g.describeConsumers().AssignorName, a.owned.size(), b.owned.size()}, []any{"uniform", 3, 3})

	c := g.newConsumer(refunds).asStatic("c")
	c.assignor = new("range")
	g.stabilize(6, c, a, b)
	wantEqual(t, "the assignor that one member names", g.describeConsumers().AssignorName, "range")
	a.wantOwned(share{orders.id: {0, 1}, refunds.id: {0}})
	b.wantOwned(share{orders.id: {2}, refunds.id: {1}})
	c.wantOwned(shareOf(refunds, 2))
}

func TestConsumerGroupOffsetsGoByMemberEpoch(t *testing.T) {
	g := groupTest(t).eagerly()
	orders := g.createTopic(2)
	a := g.newConsumer(orders).beatUntil(2)
	before, b := a.epoch, g.newConsumer(orders).beat()
	g.stabilize(2, a, b)
	kept := a.owned[orders.id][0]

	wantCode(t, "any partition at the current epoch", a.committer(a.epoch).commitTo(orders, 1-kept), none)
	wantCode(t, "a later epoch", a.committer(a.epoch+1).commitTo(orders, kept), staleMemberEpoch)
	wantCode(t, "an earlier epoch, for a partition held since", a.committer(before).commitTo(orders, kept), none)
	wantCode(t, "an earlier epoch, for one given up", a.committer(before).commitTo(orders, 1-kept), staleMemberEpoch)
	wantCode(t, "an earlier epoch, for one gained since", b.committer(before).commitTo(orders, 1-kept), staleMemberEpoch)
	wantCode(t, "a stranger", g.newConsumer().committer(a.epoch).commit(orders, 1), unknownMemberID)
	wantCode(t, "no member", g.outsider().commit(orders, 1), unknownMemberID)
	wantEqual(t, "version 8", a.committer(a.epoch).commitAt(8, commitTopic(orders, 1)), []code{unsupportedVersion})

	fetchAs := func(member string, epoch int32) int16 {
		r := g.offsetFetchRequest(nil)
		r.Groups[0].MemberID, r.Groups[0].MemberEpoch = &member, epoch
		return only(t, call(g.client, offsetFetchVersion, r).Groups).ErrorCode
	}
	wantCode(t, "fetch at the current epoch", fetchAs(a.memberID, a.epoch), none)
	wantCode(t, "fetch at another", fetchAs(a.memberID, before), staleMemberEpoch)
	wantCode(t, "fetch as a stranger", fetchAs("stranger", a.epoch), unknownMemberID)
	g.wantOffsets(1, 1)
}

func TestConsumerGroupIsDescribedListedAndDeleted(t *testing.T) {
	g := groupTest(t).eagerly()
	orders, refunds := g.createTopic(2), g.createTopic(1)
	g.store(refunds, 7)
	wantCode(t, "describe a group of offsets", g.describeConsumers().ErrorCode, groupIDNotFound)
	m := g.newConsumer(orders).asStatic("one")
	join := m.fullRequest()
	join.RackID = new("east")
	m.epoch = m.ask(join).MemberEpoch
	g.stabilize(2, m)

	described := g.describeConsumers()
	member := only(t, described.Members)
	wantEqual(t, "the group", []any{described.Epoch, described.AssignmentEpoch, described.AuthorizedOperations}, []any{m.epoch, m.epoch, int32(-1 << 31)})
	wantEqual(t, "the member",
		[]any{member.MemberID, member.InstanceID, member.RackID, member.MemberEpoch, member.ClientHost, member.SubscribedTopics, member.SubscribedTopicRegex, member.MemberType},
		[]any{m.memberID, m.instance, join.RackID, m.epoch, "/127.0.0.1", m.topics, new(""), int8(1)})
	all := kmsg.Assignment{TopicPartitions: []kmsg.AssignmentTopicPartition{{TopicID: orders.id, Topic: orders.name, Partitions: []int32{0, 1}}}}
	wantEqual(t, "its assignments", []kmsg.Assignment{member.Assignment, member.TargetAssignment}, []kmsg.Assignment{all, all})
	wantCode(t, "DescribeGroups", g.describe().ErrorCode, groupIDNotFound)
	wantCode(t, "describe an empty id", testGroup{client: g.client}.describeConsumers().ErrorCode, invalidGroupID)

	listed := kmsg.ListGroupsResponseGroup{Group: g.id, ProtocolType: "consumer", GroupState: groupStable, GroupType: "consumer"}
	wantEqual(t, "the list of consumer groups", only(t, g.listing(listGroupsVersion, []string{"stable"}, []string{"Consumer"})), listed)
	wantEqual(t, "entries in the list of classic groups", len(g.listing(listGroupsVersion, nil, []string{"classic"})), 0)

	wantCode(t, "delete the group", g.delete(), nonEmptyGroup)
	wantCode(t, "delete a subscribed topic's offset", g.deleteOffset(orders), groupSubscribedToTopic)
	g.wantOffsets(7)
	wantCode(t, "delete another topic's offset", g.deleteOffset(refunds), none)
	m.beatAt(-1)
	g.store(orders, 3)
	wantEqual(t, "the state", g.describeConsumers().State, groupEmpty)
	wantCode(t, "delete the empty group", g.delete(), none)
	wantCode(t, "describe it", g.describeConsumers().ErrorCode, groupIDNotFound)
	g.wantOffsets()
}

func TestConsumerGroupObeysItsOwnHeartbeatInterval(t *testing.T) {
	g := groupTest(t)
	m := g.newConsumer(missingTopic()).beat()
	g.setGroupSetting("consumer.heartbeat.interval.ms", "7000")
	eventually(t, "the group's interval", func() error {
		if got := m.ask(m.bareRequest()).HeartbeatIntervalMillis; got != 7000 {
			return fmt.Errorf("it is %d", got)
		}
		return nil
	})
}

func TestConsumerGroupRemovesAMemberThatDoesNotRevoke(t *testing.T) {
	g := groupTest(t).eagerly()
	orders := g.createTopic(2)
	slow := g.newConsumer(orders)
	slow.rebalanceTimeoutMs = 200
	slow.beatUntil(2)
	b := g.newConsumer(orders).beat()
	slow.beatUntil(1)
	b.beatUntil(2)
	wantCode(t, "the slow member", slow.beatAt(slow.epoch).ErrorCode, unknownMemberID)
}
