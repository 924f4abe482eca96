package group

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const (
	retention     = 10 * time.Minute
	checkInterval = time.Minute
)

func expiring(s *Settings) { s.OffsetsRetention, s.RetentionCheckInterval = retention, checkInterval }

func patient(j *Join) { j.SessionTimeout, j.RebalanceTimeout = time.Hour, time.Hour }

// soleMember makes the test group stable, with a member that outlasts the test
// and an offset in each topic.
func (h *harness) soleMember(options ...joinOption) string {
	h.t.Helper()
	joined := h.reply(h.join("", append(options, patient)...), nil)
	h.reply(h.sync(joined.MemberID, joined.Generation, nil), nil)
	h.wantError(h.commit(joined.MemberID, joined.Generation, offsetAt("orders", 0, 1), offsetAt("refunds", 0, 2)), nil)
	return joined.MemberID
}

// wantOffsetsGoneAfter checks the number of offsets just before a time, and at it.
func (h *harness) wantOffsetsGoneAfter(d time.Duration, before, after int) {
	h.t.Helper()
	h.pass(d - time.Millisecond)
	h.wantEqual(len(h.committed()), before)
	h.pass(time.Millisecond)
	h.wantEqual(len(h.committed()), after)
}

func TestWithoutMembersEachOffsetAgesFromItsCommit(t *testing.T) {
	h := newHarness(t, expiring)
	h.wantError(h.commit("", -1, offsetAt("orders", 0, 1), offsetAt("orders", 1, 1)), nil)
	h.pass(3 * time.Minute)
	h.wantError(h.commit("", -1, offsetAt("orders", 1, 2)), nil)
	h.restart()
	h.wantOffsetsGoneAfter(retention-3*time.Minute, 2, 1)
	h.wantOffsetsGoneAfter(3*time.Minute, 1, 0)
	h.wantGroup(Dead, 0)
	h.wantEqual(h.expiries, []Expiry{{testGroup, 1, false}, {testGroup, 1, true}})
}

func TestAnEmptiedGroupAgesFromWhenItBecameEmpty(t *testing.T) {
	h := newHarness(t, expiring)
	member := h.soleMember()
	h.pass(2 * retention)
	h.wantEqual(h.leave(Identity{MemberID: member}), kafka.None)
	h.pass(3 * time.Minute)
	h.wantError(h.commit("", -1, offsetAt("orders", 1, 3)), nil)
	h.restart()
	h.wantOffsetsGoneAfter(retention-3*time.Minute, 3, 0)
	h.wantGroup(Dead, 0)
	h.wantEqual(lastValues(h.log), map[string][]byte{})
	h.wantEqual(h.reply(h.join(""), nil).Generation, int32(1))
}

func TestAGroupRecordWithoutATimeLeavesOffsetsToAgeFromTheirCommits(t *testing.T) {
	h := newHarness(t, expiring)
	h.replay("0002000762696c6c696e67", "0001"+"000174"+"00000005"+"ffff"+"ffff"+"00000000")
	h.wantError(h.commit("", -1, offsetAt("orders", 0, 1)), nil)
	h.wantOffsetsGoneAfter(retention, 1, 0)
}

func TestALiveGroupLosesOnlyOffsetsThatItSurelyDoesNotUse(t *testing.T) {
	both := map[string]int64{"orders-0": 1, "refunds-0": 2}
	for name, test := range map[string]struct {
		options     []joinOption
		rebalancing bool
		want        map[string]int64
	}{
		"consumers":                  {options: []joinOption{subscribing("orders")}, want: map[string]int64{"orders-0": 1}},
		"consumers of another topic": {options: []joinOption{subscribing("other")}},
		"consumers that rebalance":   {options: []joinOption{subscribing("orders")}, rebalancing: true, want: both},
		"an unreadable subscription": {want: both},
		"another protocol type":      {options: []joinOption{subscribing("orders"), func(j *Join) { j.ProtocolType = "connect" }}, want: both},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, expiring)
			h.soleMember(test.options...)
			if test.rebalancing {
				h.wantHeld(h.join("", subscribing("refunds"), patient))
			}
			h.wantOffsetsGoneAfter(retention, 2, len(test.want))
			h.pass(2 * retention)
			h.wantEqual(h.committed(), test.want)
			h.wantEqual(h.Len(), 1)
		})
	}
}

func TestACommitsOwnRetentionReplacesTheBrokers(t *testing.T) {
	h := newHarness(t, expiring)
	for partition, ms := range []int64{2 * time.Minute.Milliseconds(), 3 * retention.Milliseconds(), math.MaxInt64} {
		c := &Commit{Group: testGroup, Generation: -1, RetentionMs: ms, Offsets: []PartitionOffset{offsetAt("orders", int32(partition), 1)}}
		h.wantError(h.Commit(h.now, c), nil)
	}
	h.restart()
	h.wantOffsetsGoneAfter(2*time.Minute, 3, 2)
	h.wantOffsetsGoneAfter(3*retention-2*time.Minute, 2, 1)
}

func TestAfterAnOutageClientsHaveOneIntervalToReturn(t *testing.T) {
	h := newHarness(t, expiring)
	h.wantError(h.commit("", -1, offsetAt("orders", 0, 1)), nil)
	h.now = h.now.Add(100 * retention)
	h.restart()
	h.wantOffsetsGoneAfter(checkInterval, 1, 0)
}

func TestAGroupThatHoldsNothingGoesAtTheNextCheckUnlessSomeoneIsJoining(t *testing.T) {
	h := newHarness(t, expiring)
	h.wantEqual(h.leave(Identity{MemberID: h.reply(h.join(""), nil).MemberID}), kafka.None)
	h.pass(checkInterval - time.Second)
	h.reply(h.join("", takingIDFirst), kafka.MemberIDRequired)
	h.pass(time.Second)
	h.wantGroup(Empty, 0)
	h.pass(checkInterval)
	h.wantGroup(Dead, 0)
	h.wantEqual(lastValues(h.log), map[string][]byte{})
}

func TestRefusedTombstonesWaitForTheNextCheck(t *testing.T) {
	h := newHarness(t, expiring)
	h.wantError(h.commit("", -1, offsetAt("orders", 0, 1)), nil)
	h.refusal = kafka.CoordinatorNotAvailable
	h.pass(retention)
	h.wantEqual(len(h.expiries), 0)
	h.refusal = nil
	h.wantOffsetsGoneAfter(checkInterval, 1, 0)
}

func TestManyGroupsExpireInStepsAndMayReturnMeanwhile(t *testing.T) {
	const groups = 2 * expiryStepTombstones
	h := newHarness(t, expiring)
	h.batchLimit = 8 << 10
	for i := range groups {
		c := &Commit{Group: fmt.Sprint("a", i), Generation: -1, RetentionMs: -1, Offsets: []PartitionOffset{offsetAt("orders", 0, 1)}}
		h.wantError(h.Commit(h.now, c), nil)
	}
	h.wantError(h.commit("", -1, offsetAt("orders", 0, 1)), nil)
	h.log, h.batches = nil, 0

	h.pass(retention)
	h.wantEqual(len(h.log), expiryStepTombstones)
	h.wantError(h.commit("", -1, offsetAt("orders", 0, 2)), nil)
	h.pass(time.Second)
	h.wantEqual([]int{h.Len(), len(h.expiries)}, []int{1, groups})
	h.wantEqual(h.committed(), map[string]int64{"orders-0": 2})
	if h.batches > groups/100 {
		t.Errorf("the tombstones of %d groups took %d batches", groups, h.batches)
	}
}
