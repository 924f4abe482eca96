package conformance

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// commitWithMetadata commits offset 1 to each of a topic's first partitions.
func commitWithMetadata(to topic, metadata ...string) kmsg.OffsetCommitRequestTopic {
	committed := commitTopic(to, slices.Repeat([]int64{1}, len(metadata))...)
	for i := range metadata {
		committed.Partitions[i].Metadata = &metadata[i]
	}
	return committed
}

func TestOffsetCommitAtEachVersion(t *testing.T) {
	eachGroupVersion(t, 2, offsetCommitVersion, func(t *testing.T, g testGroup, version int16) {
		orders := g.createTopic(2)
		committed := commitTopic(orders, 7, 8)
		committed.Partitions[0].LeaderEpoch, committed.Partitions[0].Metadata = 3, new("note")
		wantEqual(t, "the answer", call(g.client, version, g.outsider().commitRequest(committed)), &kmsg.OffsetCommitResponse{
			Version: version,
			Topics: []kmsg.OffsetCommitResponseTopic{{
				Topic: since(10, version, "", orders.name), TopicID: since(10, version, orders.id, [16]byte{}),
				Partitions: []kmsg.OffsetCommitResponseTopicPartition{{Partition: 0}, {Partition: 1}},
			}},
		})
		wantEqual(t, "the offsets", g.fetchOffsets(offsetFetchVersion, offsetsOf(orders, 0, 1)), []committedOffset{
			{Offset: 7, Epoch: since[int32](6, version, 3, -1), Metadata: new("note")}, committedAt(1, 8),
		})
		g.wantState(groupEmpty)
	})
}

func TestOffsetCommitByAMemberInEachState(t *testing.T) {
	g := groupTest(t)
	orders := g.createTopic(1)
	leader, follower := g.stablePair()
	wantCode(t, "while stable", leader.commit(orders, 1), none)
	follower.leave()
	wantCode(t, "while preparing", leader.commit(orders, 2), none)
	wantCode(t, "from outside while preparing", g.outsider().commit(orders, 3), unknownMemberID)
	leader.join()
	wantCode(t, "while completing", leader.commit(orders, 4), rebalanceInProgress)
	wantCode(t, "from outside while completing", g.outsider().commit(orders, 5), unknownMemberID)
	leader.leave()
	wantCode(t, "after leaving", leader.commit(orders, 6), unknownMemberID)
	g.wantOffsets(2)
	wantCode(t, "from outside once empty", g.outsider().commit(orders, 7), none)
	g.wantOffsets(7)
}

func TestOffsetCommitToAMissingGroup(t *testing.T) {
	eachGroupVersion(t, 8, 9, func(t *testing.T, g testGroup, version int16) {
		orders, m := g.createTopic(1), g.outsider()
		for _, m.id = range []string{"", "stranger"} {
			m.generation = 0
			wantEqual(t, "a commit in a generation", m.commitAt(version, commitTopic(orders, 1)), []code{since(9, version, groupIDNotFound, illegalGeneration)})
		}
		g.wantState(groupDead)

		// Any negative generation stands for none, whoever the request names.
		m.generation, m.instance = -7, new("worker")
		wantEqual(t, "a commit in no generation", m.commitAt(version, commitTopic(orders, 2)), []code{none})
		g.wantOffsets(2)
	})
}

func TestOffsetCommitRefusesPartitionsOneByOne(t *testing.T) {
	eachGroupVersion(t, 9, offsetCommitVersion, func(t *testing.T, g testGroup, version int16) {
		orders := g.createTopic(3)
		committed := commitWithMetadata(orders, strings.Repeat("m", 4096), strings.Repeat("m", 4097), strings.Repeat("ü", 4096), "", "")
		committed.Partitions[4].Partition = -1
		got := map[int32]code{}
		absent := commitTopic(missingTopic(), 1)
		absent.Partitions[0].Partition = 9
		response := call(g.client, version, g.outsider().commitRequest(committed, absent))
		wantEqual(t, "the number of topics", len(response.Topics), 2)
		for _, answered := range response.Topics {
			for _, p := range answered.Partitions {
				got[p.Partition] = code(p.ErrorCode)
			}
		}
		wantEqual(t, "the outcomes", got, map[int32]code{
			0: none, 1: offsetMetadataTooLarge, 2: none, 3: unknownTopicOrPartition, -1: unknownTopicOrPartition,
			9: since(10, version, unknownTopicID, unknownTopicOrPartition),
		})
		g.wantOffsets(1, 1)
	})
}

func TestOffsetCommitOfNothingUsableCreatesNoGroup(t *testing.T) {
	g := groupTest(t)
	orders, m := g.createTopic(1), g.outsider()
	wantEqual(t, "no topics", call(g.client, offsetCommitVersion, m.commitRequest()).Topics, nil)
	wantEqual(t, "no partitions", call(g.client, offsetCommitVersion, m.commitRequest(commitTopic(orders))).Topics, nil)
	wantEqual(t, "an empty and an illegal name", m.commitAt(9, commitTopic(topic{}, 1), commitTopic(topic{name: "a b"}, 1)),
		[]code{unknownTopicOrPartition, unknownTopicOrPartition})
	wantEqual(t, "the zero id", m.commitAt(10, commitTopic(topic{}, 1)), []code{unknownTopicID})
	m.id, m.generation = "stranger", 4
	wantCode(t, "a stranger's commit to a missing topic", m.commit(missingTopic(), 1), unknownTopicID)
	g.wantState(groupDead)
}

func TestOffsetCommitChecksTheMemberBeforeTheMetadata(t *testing.T) {
	g := groupTest(t)
	g.newMember().join()
	got := g.outsider().commitAt(offsetCommitVersion, commitWithMetadata(g.createTopic(1), strings.Repeat("m", 4097), ""))
	slices.Sort(got)
	wantEqual(t, "the outcomes", got, []code{unknownTopicOrPartition, unknownMemberID})
}

func TestOffsetCommitTakesAnyOffset(t *testing.T) {
	g := groupTest(t)
	orders := g.createTopic(1)
	for _, offset := range []int64{math.MaxInt64, 5, 0, -1, math.MinInt64} {
		g.store(orders, offset)
		g.wantOffsets(offset)
	}
	committed := commitTopic(orders, 1)
	committed.Partitions[0].LeaderEpoch = -5
	g.outsider().commitAt(offsetCommitVersion, committed)
	wantEqual(t, "a negative leader epoch", only(t, g.fetchOffsets(offsetFetchVersion)).Epoch, -5)
}

func TestOffsetCommitKeepsTheLastOfRepeats(t *testing.T) {
	g := groupTest(t)
	orders := g.createTopic(1)
	twice := commitTopic(orders, 3, 2)
	twice.Partitions[1].Partition = 0
	wantEqual(t, "the outcomes", g.outsider().commitAt(offsetCommitVersion, twice, commitTopic(orders, 1)), []code{none, none, none})
	g.wantOffsets(1)
}

func TestOffsetCommitTooLargeForOneBatchStoresNothing(t *testing.T) {
	g := groupTest(t)
	orders := g.createTopic(1)
	g.store(orders, 7)
	large := commitWithMetadata(orders, strings.Repeat("m", 4096))
	large.Partitions = slices.Repeat(large.Partitions, 300)
	refusal := differs(t, difference[code]{kafka: unknownServerError, tidemark: invalidCommitOffsetSize, because: "A commit that is too large for one batch gets a code that names the cause."})
	wantEqual(t, "the outcomes", g.outsider().commitAt(offsetCommitVersion, large), slices.Repeat([]code{refusal}, 300))
	wantEqual(t, "the offset", g.fetchOffsets(offsetFetchVersion, offsetsOf(orders, 0)), []committedOffset{committedAt(0, 7)})
}

func TestOffsetCommitUnderTheEmptyGroupID(t *testing.T) {
	t.Parallel()
	g := connect(t).namedGroup("")
	orders := g.createTopic(1)
	g.store(orders, 7)
	wantEqual(t, "the offset", g.fetchOffsets(offsetFetchVersion, offsetsOf(orders, 0)), []committedOffset{committedAt(0, 7)})
	g.wantState(groupEmpty)
	whole, _ := g.deleteOffsets(orders, 0)
	wantCode(t, "delete offsets", whole, invalidGroupID)
	wantCode(t, "delete the group", g.delete(), none)
}

func TestOffsetFetchAtEachVersion(t *testing.T) {
	eachGroupVersion(t, 1, offsetFetchVersion, func(t *testing.T, g testGroup, version int16) {
		orders := g.createTopic(2)
		wantEqual(t, "a missing group", g.fetchOffsets(version, offsetsOf(orders, 0)), []committedOffset{committedAt(0, -1)})

		committed := commitWithMetadata(orders, "note")
		committed.Partitions[0].LeaderEpoch = 3
		g.outsider().commitAt(offsetCommitVersion, committed)
		stored := committedOffset{Offset: 1, Epoch: since[int32](5, version, 3, -1), Metadata: new("note")}
		wantEqual(t, "named partitions", g.fetchOffsets(version, offsetsOf(orders, 1, 0, 2, -1, 0)),
			[]committedOffset{committedAt(1, -1), stored, committedAt(2, -1), committedAt(-1, -1), stored})

		absent := committedAt(0, -1)
		absent.Code = since(10, version, unknownTopicID, none)
		wantEqual(t, "a missing topic", g.fetchOffsets(version, offsetsOf(missingTopic(), 0)), []committedOffset{absent})
		wantEqual(t, "an empty name or id", g.fetchOffsets(version, offsetsOf(topic{}, 0)), []committedOffset{absent})
		wantEqual(t, "no partitions", g.fetchOffsets(version, offsetsOf(orders)), nil)
		wantEqual(t, "an empty list", g.fetchOffsets(version, []kmsg.OffsetFetchRequestGroupTopic{}...), nil)
		if version >= 2 {
			wantEqual(t, "a null list", g.fetchOffsets(version), []committedOffset{stored})
		}
	})
}

func TestOffsetFetchOfAllNamesEachTopicOnce(t *testing.T) {
	eachGroupVersion(t, 9, offsetFetchVersion, func(t *testing.T, g testGroup, version int16) {
		orders, refunds := g.createTopic(2), g.createTopic(1)
		g.store(orders, 1, 2)
		g.store(refunds, 3)
		got := map[topic]int{}
		for _, answered := range only(t, call(g.client, version, g.offsetFetchRequest(nil)).Groups).Topics {
			got[topic{name: answered.Topic, id: answered.TopicID}] = len(answered.Partitions)
		}
		wantEqual(t, "partitions by topic", got, since(10, version,
			map[topic]int{{id: orders.id}: 2, {id: refunds.id}: 1}, map[topic]int{{name: orders.name}: 2, {name: refunds.name}: 1}))
	})
}

func TestOffsetFetchAnswersEachGroup(t *testing.T) {
	eachGroupVersion(t, 8, offsetFetchVersion, func(t *testing.T, g testGroup, version int16) {
		orders, missing := g.createTopic(2), g.newGroup()
		g.store(orders, 5, 6)
		r := &kmsg.OffsetFetchRequest{RequireStable: true, Groups: []kmsg.OffsetFetchRequestGroup{
			// A classic group does not care who asks.
			{Group: g.id, MemberID: new("stranger"), MemberEpoch: 7, Topics: []kmsg.OffsetFetchRequestGroupTopic{offsetsOf(orders, 1)}},
			{Group: missing.id, MemberEpoch: -1},
			{Group: g.id, MemberEpoch: -1},
		}}
		var got [][]committedOffset
		for i, answered := range call(g.client, version, r).Groups {
			wantEqual(t, "the group", answered.Group, r.Groups[i].Group)
			got = append(got, slices.SortedFunc(slices.Values(committedIn(t, answered)), func(a, b committedOffset) int {
				return cmp.Compare(a.Partition, b.Partition)
			}))
		}
		wantEqual(t, "the offsets", got, [][]committedOffset{{committedAt(1, 6)}, nil, {committedAt(0, 5), committedAt(1, 6)}})
		wantEqual(t, "answers for no groups", len(call(g.client, version, &kmsg.OffsetFetchRequest{}).Groups), 0)
	})
}

func TestOffsetFetchOfManyRepeats(t *testing.T) {
	g := groupTest(t)
	orders := g.createTopic(1)
	g.store(orders, 5)
	wantRepeatsBounded(t, len(g.fetchOffsets(7, offsetsOf(orders, make([]int32, manyRepeats)...))))
	wantRepeatsBounded(t, len(g.fetchOffsets(offsetFetchVersion, slices.Repeat([]kmsg.OffsetFetchRequestGroupTopic{offsetsOf(orders, 0)}, manyRepeats)...)))
	for _, topics := range [][]kmsg.OffsetFetchRequestGroupTopic{nil, {offsetsOf(orders, 0)}} {
		r := g.offsetFetchRequest(topics)
		r.Groups = slices.Repeat(r.Groups, manyRepeats)
		var answers int
		for _, answered := range call(g.client, offsetFetchVersion, r).Groups {
			answers += len(committedIn(t, answered))
		}
		wantRepeatsBounded(t, answers)
	}
}

func TestOffsetDeleteInAnEmptyGroup(t *testing.T) {
	g := groupTest(t)
	orders := g.createTopic(3)
	for _, from := range []topic{orders, missingTopic()} {
		whole, each := g.deleteOffsets(from, 0)
		wantCode(t, "in a missing group", whole, groupIDNotFound)
		wantEqual(t, "the partitions of a missing group", each, nil)
	}

	g.store(orders, 5, 6)
	whole, each := g.deleteOffsets(orders, 3, -1, 0, 2, 0)
	wantCode(t, "delete", whole, none)
	wantEqual(t, "the outcomes", each, []code{unknownTopicOrPartition, unknownTopicOrPartition, none, none, none})
	wantCode(t, "a missing topic", g.deleteOffset(missingTopic()), unknownTopicOrPartition)
	whole, each = g.deleteOffsets(orders)
	wantCode(t, "no partitions", whole, none)
	wantEqual(t, "the outcomes for no partitions", each, nil)
	g.wantOffsets(6)

	g.deleteOffsets(orders, 1)
	g.wantOffsets()
	g.wantState(groupEmpty)
}

func TestOffsetDeleteInALiveGroup(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		adjust func(metadata []byte) []byte
		other  code
	}{
		"a plain subscription":                                {func(metadata []byte) []byte { return metadata }, none},
		"a subscription that lacks the fields of its version": {func(metadata []byte) []byte { metadata[1] = 1; return metadata }, none},
		"a subscription from the future":                      {func(metadata []byte) []byte { metadata[1] = 99; return append(metadata, 1, 2, 3) }, none},
		"a subscription that is cut short":                    {func(metadata []byte) []byte { return metadata[:9] }, groupSubscribedToTopic},
		"no metadata":                                         {func([]byte) []byte { return []byte{} }, groupSubscribedToTopic},
	} {
		t.Run(name, func(t *testing.T) {
			g := groupTest(t)
			read, other := g.createTopic(1), g.createTopic(1)
			g.store(read, 1)
			g.store(other, 2)
			m := g.newMember().subscribe(read.name)
			m.protocols[0].Metadata = c.adjust(m.protocols[0].Metadata)
			g.settle(m)
			wantCode(t, "the topic that is read", g.deleteOffset(read), groupSubscribedToTopic)
			wantCode(t, "another topic", g.deleteOffset(other), c.other)
			wantEqual(t, "the other offset is gone", !slices.Contains(g.offsets(), 2), c.other == none)
			m.leave()
			wantCode(t, "once the member has left", g.deleteOffset(read), none)
		})
	}
	t.Run("another protocol type", func(t *testing.T) {
		g := groupTest(t)
		orders, m := g.createTopic(1), g.newMember()
		m.protocolType = "connect"
		g.settle(m)
		whole, each := g.deleteOffsets(orders, 0)
		wantCode(t, "delete", whole, nonEmptyGroup)
		wantEqual(t, "the partitions", each, nil)
		m.leave()
		wantCode(t, "once the member has left", g.deleteOffset(orders), none)
	})
}

func TestOffsetDeleteDuringARebalance(t *testing.T) {
	g := groupTest(t)
	kept, dropped, added := g.createTopic(1), g.createTopic(1), g.createTopic(1)
	leader, follower := g.newMember().subscribe(kept.name), g.newMember().subscribe(dropped.name)
	g.settle(leader, follower)
	follower.subscribe(added.name).beginJoin()
	g.awaitState(groupPreparing, leader, follower)
	wantEqual(t, "a topic that is kept, dropped and added",
		[]code{code(g.deleteOffset(kept)), code(g.deleteOffset(dropped)), code(g.deleteOffset(added))},
		differs(t, difference[[]code]{
			kafka:    []code{groupSubscribedToTopic, groupSubscribedToTopic, none},
			tidemark: []code{groupSubscribedToTopic, none, groupSubscribedToTopic},
			because:  "During a rebalance, OffsetDelete goes by the members' present subscriptions, not those of the last generation.",
		}))
}

func TestOffsetsGoWithTheirTopic(t *testing.T) {
	idle := groupTest(t)
	live, doomed, kept := idle.newGroup(), idle.createTopic(1), idle.createTopic(1)
	for _, g := range []testGroup{idle, live} {
		g.store(doomed, 1)
		g.store(kept, 2)
	}
	live.settle(live.newMember().subscribe(doomed.name))
	idle.deleteTopic(doomed.name)
	for _, g := range []testGroup{idle, live} {
		eventually(t, "the offset's deletion", func() error {
			if got := g.fetchOffsets(9); len(got) != 1 {
				return fmt.Errorf("the group has %d offsets", len(got))
			}
			return nil
		})
	}
	reborn := idle.createNamedTopic(doomed.name, 1)
	for _, g := range []testGroup{idle, live} {
		wantEqual(t, "the new topic's offset", g.fetchOffsets(9, offsetsOf(reborn, 0)), []committedOffset{committedAt(0, -1)})
		g.wantOffsets(2)
	}
	wantCode(t, "a commit under the old id", idle.outsider().commit(doomed, 3), unknownTopicID)
}
