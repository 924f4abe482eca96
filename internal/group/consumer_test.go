package group

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/record"
)

func TestAPartitionIsRevokedBeforeItIsAssignedAcrossRestarts(t *testing.T) {
	h := newHarness(t)
	a, b := h.newReader("a", "orders").beat(), h.newReader("b", "orders").beat()
	a.wantOwned("orders-0", "orders-1", "orders-2")
	h.restart()
	a.beat().wantOwned("orders-0", "orders-1")
	h.restart()
	b.beat().wantOwned()
	h.wantSummary(ConsumerType, Reconciling)
	a.beat()
	h.restart()
	b.beat().wantOwned("orders-2")
	h.wantSummary(ConsumerType, Stable)

	written := len(h.log)
	h.settle(a, b)
	h.wantEqual(len(h.log), written)
}

func TestAMemberThatDoesNotRevokeInTimeIsRemoved(t *testing.T) {
	h := newHarness(t)
	a, b := h.newReader("a", "orders").beat(), h.newReader("b", "orders").beat()
	for range rebalanceTimeout / time.Second {
		a.wantRefusal(a.request.Epoch, nil)
		b.beat().wantOwned()
		h.pass(time.Second)
	}
	a.wantRefusal(a.request.Epoch, kafka.UnknownMemberID)
	b.beat().wantOwned("orders-0", "orders-1", "orders-2")
	h.wantEqual(h.rebalances[len(h.rebalances)-1].Cause, Cause{Event: "a member did not rebalance in time", Member: "a"})
}

func TestASilentMemberIsRemovedOnceThatCanBeStored(t *testing.T) {
	h := newHarness(t)
	h.newReader("a", "orders").beat()
	h.refuseWrites()
	h.pass(2 * sessionTimeout)
	h.wantSummary(ConsumerType, Stable)
	h.refusal = nil
	h.pass(retryDelay)
	h.wantSummary(ConsumerType, Empty)
	h.wantEqual(h.memory.Used(), int64(0))
}

func TestTargetsAreComputedOncePerInterval(t *testing.T) {
	h := newHarness(t)
	h.timing.AssignmentInterval = time.Second
	a := h.newReader("a", "orders", "refunds").beat()
	b := h.newReader("b", "orders").beat()
	h.wantSummary(ConsumerType, Assigning)
	// What a member no longer wants goes without waiting for a target.
	a.request.Topics = []string{"refunds"}
	a.beat().wantOwned("refunds-0", "refunds-1", "refunds-2")
	h.pass(time.Second)
	h.settle(a, b)
	b.wantOwned("orders-0", "orders-1", "orders-2")
}

func TestARegularExpressionMatchesWholeNamesThatTheMemberMayDescribe(t *testing.T) {
	h := newHarness(t)
	for _, name := range []string{"or", "order", "orderly", "secret"} {
		h.createTopic(name, 1)
	}
	a := h.newReader("a")
	a.request.Regex, a.forbidden = new(`s.*|or|\Qorder`), "secret"
	a.beat().wantOwned("or-0", "order-0")

	h.createTopic("sales", 1)
	h.pass(minMatchInterval)
	a.beat().wantOwned("or-0", "order-0", "sales-0")

	a.forbidden = ""
	for range h.settings.Consumer.RegexRefreshInterval / time.Second {
		a.beat().wantOwned("or-0", "order-0", "sales-0")
		h.pass(time.Second)
	}
	a.beat().wantOwned("or-0", "order-0", "secret-0", "sales-0")

	for _, bad := range []string{"(", "a)|(b", strings.Repeat("a{1000}", 20), strings.Repeat("a", maxStringBytes+1)} {
		a.request.Regex = &bad
		a.wantRefusal(a.request.Epoch, kafka.InvalidRegularExpression)
	}
}

func TestATargetTooLargeForOneBatchIsStoredInSeveral(t *testing.T) {
	h := newHarness(t)
	var readers []*reader
	for i := range 20 {
		readers = append(readers, h.newReader(fmt.Sprint(i), "late").beat())
	}
	h.batchLimit = 600
	h.catalog["late"] = &metadata.Topic{Name: "late", ID: kafka.UUID{99}, Partitions: make([]metadata.Partition, 400)}
	h.settle(readers...)
	h.restart()
	for _, r := range readers {
		h.wantEqual(len(r.beat().owned), 20)
	}
}

func TestConsumersCountAgainstTheMemoryLimit(t *testing.T) {
	h := newHarness(t)
	h.memoryLimit = 8 << 10
	h.restart()
	a := h.newReader("a", "orders").beat()
	h.newReader("greedy", strings.Repeat("t", 8<<10)).wantRefusal(joinEpoch, kafka.CoordinatorNotAvailable)
	h.createTopic("orders", 1000)
	a.wantRefusal(a.request.Epoch, kafka.CoordinatorNotAvailable)
	a.wantRefusal(leaveEpoch, nil)
	h.wantEqual(h.memory.Used(), int64(0))
}

func TestAnEmptiedConsumerGroupExpiresByCommitTimeAndLeavesNoKey(t *testing.T) {
	h := newHarness(t, func(s *Settings) { s.OffsetsRetention, s.RetentionCheckInterval = 3*time.Second, time.Second })
	a := h.newReader("a")
	a.request.Regex = new("ord.*")
	h.wantError(h.commit("a", a.beat().request.Epoch, offsetAt("orders", 0, 1), offsetAt("refunds", 0, 2)), nil)
	h.pass(5 * time.Second)
	h.wantEqual(h.committed(), map[string]int64{"orders-0": 1})
	a.wantRefusal(leaveEpoch, nil)
	h.pass(time.Second)
	h.wantEqual([]int{h.Len(), h.liveKeys(), h.replayed().Len()}, []int{0, 0, 0})
}

func TestConversionKeepsWhatACooperativeMemberHasYetToRevoke(t *testing.T) {
	h := newHarness(t)
	old := h.soleClassic()
	h.reply(h.join(old, owning(0, 1, 2)), nil)
	h.reply(h.sync(old, 2, map[string][]byte{old: ordersAssignment(0, 1)}), nil)

	b := h.newReader("b", "orders").beat()
	b.wantOwned()
	h.wantError(h.heartbeat(old, 2), kafka.RebalanceInProgress)
	h.reply(h.join(old, owning(0, 1)), nil)
	b.beat().wantOwned("orders-2")
}

// Kafka refuses to load a log in which two members hold a partition in one epoch.
func TestConversionDropsAClaimOnWhatAnotherMemberWasAssigned(t *testing.T) {
	h := newHarness(t)
	old := h.soleClassic()
	joining := h.join("", owning())
	h.reply(h.join(old, owning(0, 1, 2)), nil)
	other := h.reply(joining, nil).MemberID
	h.reply(h.sync(old, 2, map[string][]byte{old: ordersAssignment(0), other: ordersAssignment(2)}), nil)

	h.newReader("b", "orders").beat().wantOwned()
	h.restart()
	h.wantEqual(len(h.groups), 1)
	for _, g := range h.groups {
		h.wantEqual(partitionsOf(g.consumer.members[old].held()), h.orders(0, 1))
		h.wantEqual(partitionsOf(g.consumer.members[other].held()), h.orders(2))
	}
}

func TestAGroupThatBecameClassicRebalancesAfterALoadToo(t *testing.T) {
	h := newHarness(t)
	old := h.soleClassic()
	b := h.newReader("b", "orders").beat()
	generation := h.reply(h.join(old, owning()), nil).Generation
	h.wantEqual(h.ordersIn(h.reply(h.sync(old, generation, nil), nil).Assignment), []int32{0, 1})
	b.beat().wantRefusal(leaveEpoch, nil)
	h.restart()
	h.wantSummary(ClassicType, PreparingRebalance)
	h.wantError(h.heartbeat(old, generation), kafka.RebalanceInProgress)
	h.wantEqual(h.liveKeys(), 1)
}

func TestTheMigrationPolicyHoldsForGroupsWithMembers(t *testing.T) {
	h := newHarness(t, func(s *Settings) { s.Consumer.Upgrade, s.Consumer.Downgrade = false, false })
	old, b := h.soleClassic(), h.newReader("b", "orders")
	b.wantRefusal(joinEpoch, kafka.GroupIDNotFound)
	h.wantEqual(h.leave(Identity{MemberID: old}), kafka.None)
	b.beat()
	old = h.reply(h.join("", owning()), nil).MemberID
	b.wantRefusal(leaveEpoch, nil)
	generation := h.reply(h.join(old, owning()), nil).Generation
	h.wantEqual(h.ordersIn(h.reply(h.sync(old, generation, nil), nil).Assignment), []int32{0, 1, 2})
	h.wantSummary(ConsumerType, Stable)
}

// A release without consumer groups skipped their records, and let classic members in.
func TestAClassicRecordSupersedesEarlierConsumerRecords(t *testing.T) {
	classic := newHarness(t)
	old := classic.soleClassic()
	h := newHarness(t)
	h.newReader("a", "orders").beat()
	h.log = append(h.log, classic.log...)

	h.refuseWrites()
	h.restart()
	h.wantSummary(ClassicType, Stable)
	h.wantError(h.heartbeat(old, 1), nil)
	h.refusal = nil
	h.newReader("b", "orders").beat()
	h.restart()
	described, err := h.DescribeConsumerGroup(testGroup)
	h.wantError(err, nil)
	h.wantEqual([]any{len(described.Members), described.Members[0].ID, described.Members[1].ID}, []any{2, old, "b"})
}

func FuzzReplayOfConsumerRecords(f *testing.F) {
	h := newHarness(f)
	h.soleClassic(static("one"))
	a := h.newReader("a", "orders")
	a.request.Regex = new("ref.*")
	a.beat()
	for _, r := range h.log {
		f.Add(r.Key, r.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		fuzzed := newHarness(t)
		fuzzed.log = append([]record.Record{}, h.log...)
		fuzzed.State = fuzzed.replayed()
		if _, err := fuzzed.Replay(key, value); err != nil {
			return
		}
		fuzzed.Start(fuzzed.now)
		_, _ = fuzzed.newReader("b", "orders").send(joinEpoch)
		fuzzed.pass(time.Hour)
		fuzzed.Close()
		fuzzed.wantEqual(fuzzed.memory.Used(), int64(0))
	})
}

// discardingSink takes every batch and keeps none.
type discardingSink struct{ *harness }

func (discardingSink) Append(record.Batch) error { return nil }

// BenchmarkJoinOfALargeGroup times the heartbeat by which the 1,000th member joins
// a group that reads 10,000 partitions: the new target, and all its records.
func BenchmarkJoinOfALargeGroup(b *testing.B) {
	h := newHarness(b, func(s *Settings) { s.Consumer.MaxMembers = 1000 })
	var topics []string
	for i := range 100 {
		topics = append(topics, fmt.Sprint("topic-", i))
		h.createTopic(topics[i], 100)
	}
	h.sink, h.timing.AssignmentInterval = discardingSink{h}, time.Hour
	var readers []*reader
	for i := range 999 {
		readers = append(readers, h.newReader(fmt.Sprint("member-", i), topics...).beat())
	}
	h.timing.AssignmentInterval = 0
	h.settle(readers...)
	for b.Loop() {
		newcomer := h.newReader("newcomer", topics...).beat()
		b.StopTimer()
		newcomer.wantRefusal(leaveEpoch, nil)
		readers[0].beat()
		b.StartTimer()
	}
}
