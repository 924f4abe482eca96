package group

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func codes(offsets []PartitionOffset) (codes []kafka.ErrorCode) {
	for _, o := range offsets {
		codes = append(codes, o.Code)
	}
	return codes
}

func TestWhoMayCommit(t *testing.T) {
	h := newHarness(t)
	h.wantError(h.commit("stranger", 1, offsetAt("orders", 0, 1)), kafka.GroupIDNotFound)
	h.wantGroup(Dead, 0)
	h.wantError(h.commit("", -1, offsetAt("orders", 0, 2)), nil)
	h.wantEqual(h.Summaries(), []Summary{{ID: testGroup, Type: ClassicType, Phase: Empty}})
	h.wantError(h.commit("stranger", 0, offsetAt("orders", 0, 3)), kafka.UnknownMemberID)

	leader, follower := h.stablePair(nil, nil)
	h.wantError(h.commit("", -1, offsetAt("orders", 0, 4)), kafka.UnknownMemberID)
	h.wantError(h.commit(leader, 1, offsetAt("orders", 0, 5)), kafka.IllegalGeneration)
	h.wantError(h.commit(leader, 2, offsetAt("orders", 1, 6)), nil)
	h.join(leader)
	h.wantError(h.commit(follower, 2, offsetAt("orders", 2, 7)), nil)
	h.join(follower)
	h.wantError(h.commit(follower, 3, offsetAt("orders", 2, 8)), kafka.RebalanceInProgress)
	h.wantEqual(h.committed(), map[string]int64{"orders-0": 2, "orders-1": 6, "orders-2": 7})
}

func TestARefusedPartitionDoesNotStopTheRest(t *testing.T) {
	h := newHarness(t)
	offsets := []PartitionOffset{
		offsetAt("missing", 0, 1), offsetAt("orders", 3, 1), offsetAt("orders", -1, 1), offsetAt("orders", 0, 1), offsetAt("orders", 1, -5),
	}
	offsets[3].Metadata, offsets[4].Metadata = "123456789", "éééééééé"
	h.wantError(h.commit("", -1, offsets...), nil)
	unknown := kafka.UnknownTopicOrPartition
	h.wantEqual(codes(offsets), []kafka.ErrorCode{unknown, unknown, unknown, kafka.OffsetMetadataTooLarge, kafka.None})
	h.wantEqual(h.committed(), map[string]int64{"orders-1": -5})
}

func TestOffsetsByTopicID(t *testing.T) {
	h := newHarness(t)
	byID := func() []PartitionOffset {
		offsets := []PartitionOffset{offsetAt("", 1, 9), offsetAt("", 1, 9)}
		offsets[0].TopicID, offsets[1].TopicID = h.catalog["orders"].ID, kafka.UUID{99}
		return offsets
	}
	commit := Commit{Group: testGroup, Generation: -1, RetentionMs: -1, ByTopicID: true, Offsets: byID()}
	h.wantError(h.Commit(h.now, &commit), nil)
	fetch := Fetch{Group: testGroup, ByTopicID: true, Offsets: byID()}
	h.wantError(h.Fetch(&fetch), nil)
	for _, offsets := range [][]PartitionOffset{commit.Offsets, fetch.Offsets} {
		h.wantEqual(codes(offsets), []kafka.ErrorCode{kafka.None, kafka.UnknownTopicID})
	}
	h.wantEqual([]int64{fetch.Offsets[0].Offset.Offset, fetch.Offsets[1].Offset.Offset}, []int64{9, -1})
}

func TestFetchingFromNowhereSucceedsAndCreatesNothing(t *testing.T) {
	h := newHarness(t)
	fetch := Fetch{Group: testGroup, Offsets: []PartitionOffset{offsetAt("orders", 0, 0), offsetAt("missing", 0, 0)}}
	h.wantError(h.Fetch(&fetch), nil)
	for _, o := range fetch.Offsets {
		h.wantEqual([]any{o.Offset, o.Code}, []any{Offset{Offset: -1, LeaderEpoch: -1}, kafka.None})
	}
	h.wantGroup(Dead, 0)
}

func TestACommitIsStoredWholeOrNotAtAll(t *testing.T) {
	h := newHarness(t)
	h.batchLimit = 200
	h.wantError(h.commit("", -1, offsetAt("orders", 0, 1), offsetAt("orders", 1, 1), offsetAt("orders", 2, 1)), kafka.InvalidCommitOffsetSize)
	h.refusal = kafka.CoordinatorNotAvailable
	h.wantError(h.commit("", -1, offsetAt("orders", 0, 1)), kafka.CoordinatorNotAvailable)
	h.wantGroup(Dead, 0)

	h.refusal = nil
	h.wantError(h.commit("", -1, offsetAt("refunds", 0, 1)), nil)
	h.restart()
	h.wantEqual(h.committed(), map[string]int64{"refunds-0": 1})
}

func TestDeletingOffsetsSparesWhatMembersRead(t *testing.T) {
	const subscribed = kafka.GroupSubscribedToTopic
	for name, test := range map[string]struct {
		member joinOption
		err    error
		want   []kafka.ErrorCode
		left   int
	}{
		"consumer":            {subscribing("orders"), nil, []kafka.ErrorCode{subscribed, 0, 0, kafka.UnknownTopicOrPartition}, 1},
		"unreadable metadata": {offering("range"), nil, []kafka.ErrorCode{subscribed, subscribed, subscribed, kafka.UnknownTopicOrPartition}, 2},
		"another type":        {func(j *Join) { j.ProtocolType = "connect" }, kafka.NonEmptyGroup, make([]kafka.ErrorCode, 4), 2},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			partitions := []PartitionOffset{offsetAt("orders", 0, 0), offsetAt("refunds", 0, 0), offsetAt("refunds", 1, 0), offsetAt("refunds", 9, 0)}
			h.wantError(h.DeleteOffsets(h.now, testGroup, partitions), kafka.GroupIDNotFound)
			h.wantError(h.commit("", -1, offsetAt("orders", 0, 1), offsetAt("refunds", 0, 1)), nil)
			h.reply(h.join("", test.member), nil)
			h.wantError(h.DeleteOffsets(h.now, testGroup, partitions), test.err)
			h.wantEqual(codes(partitions), test.want)
			h.restart()
			h.wantEqual(len(h.committed()), test.left)
		})
	}
}

func TestADeletedGroupStaysDeletedAndStartsOver(t *testing.T) {
	h := newHarness(t)
	h.wantError(h.Delete(h.now, testGroup), kafka.GroupIDNotFound)
	leader, _ := h.stablePair(nil, nil)
	h.wantError(h.commit(leader, 2, offsetAt("orders", 0, 1)), nil)
	h.wantError(h.Delete(h.now, testGroup), kafka.NonEmptyGroup)
	h.pass(sessionTimeout)
	h.wantError(h.Delete(h.now, testGroup), nil)
	h.restart()
	h.wantGroup(Dead, 0)
	h.wantEqual(h.reply(h.join(""), nil).Generation, int32(1))
	h.wantEqual(len(h.committed()), 0)
}

func TestADeletedTopicTakesItsOffsetsAlong(t *testing.T) {
	for name, finish := range map[string]func(*harness){
		"at once": func(h *harness) { h.DeleteStaleOffsets(h.now) },
		"when it is named": func(h *harness) {
			h.TopicsDeleted(h.now, []string{"unused"})
			h.wantEqual(len(h.groups[testGroup].offsets), 2)
			h.TopicsDeleted(h.now, []string{"unused", "orders"})
		},
		"after a crash":     (*harness).restart,
		"created once more": func(h *harness) { h.createTopic("orders", 3); h.restart() },
		"after a refusal": func(h *harness) {
			h.refusal = kafka.CoordinatorNotAvailable
			h.DeleteStaleOffsets(h.now)
			h.createTopic("orders", 3)
			h.wantEqual(h.committed(), map[string]int64{"refunds-0": 2})
			h.refusal = nil
			h.pass(retryDelay)
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			leader, _ := h.stablePair(nil, nil)
			h.wantError(h.commit(leader, 2, offsetAt("orders", 0, 1), offsetAt("refunds", 0, 2)), nil)
			delete(h.catalog, "orders")
			finish(h)
			h.wantEqual(h.committed(), map[string]int64{"refunds-0": 2})
			h.wantEqual(len(h.replayed().groups[testGroup].offsets), 1)
		})
	}
}

func TestTombstonesAreSplitOverBatches(t *testing.T) {
	const partitions = 500
	for name, remove := range map[string]func(*harness){
		"of a group": func(h *harness) { h.wantError(h.Delete(h.now, testGroup), nil) },
		"of a topic": func(h *harness) { clear(h.catalog); h.DeleteStaleOffsets(h.now) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			topic := strings.Repeat("t", 249)
			h.createTopic(topic, partitions)
			h.batchLimit = 2000
			for partition := range int32(partitions) {
				h.wantError(h.commit("", -1, offsetAt(topic, partition, 1)), nil)
			}
			remove(h)
			if g := h.replayed().groups[testGroup]; g != nil && len(g.offsets) > 0 || h.batches > partitions*5/4 {
				t.Errorf("after %d batches the group is %+v", h.batches, g)
			}
		})
	}
}

func BenchmarkHeartbeatAmongManyGroups(b *testing.B) {
	h := newHarness(b)
	ids, members := make([]string, 50_000), make([]Identity, 50_000)
	for i := range ids {
		ids[i] = fmt.Sprint("group-", i)
		members[i].MemberID = h.reply(h.join("", func(j *Join) { j.Group = ids[i] }), nil).MemberID
	}
	b.ReportAllocs()
	for i := 0; b.Loop(); i = (i + 1) % len(ids) {
		if err := h.Heartbeat(h.now, ids[i], members[i], 1); err != nil || h.NextDeadline().IsZero() {
			b.Fatal(err)
		}
	}
}
