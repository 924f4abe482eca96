package isr

import (
	"slices"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const maxLag = 10 * time.Second

// bench is a leader, broker 1, with followers 2 and 3. A broker's epoch is ten times its id.
type bench struct {
	*Tracker
	t          *testing.T
	assignment Assignment
	now        time.Time
	end, mark  int64
}

func newBench(t *testing.T, epochStart int64, minISR int, isr ...int32) *bench {
	b := &bench{t: t, now: time.Unix(1000, 0), end: epochStart, assignment: Assignment{ISR: isr, MinISR: minISR}}
	for id := int32(1); id <= 3; id++ {
		b.assignment.Replicas = append(b.assignment.Replicas, Replica{ID: id, BrokerEpoch: 10 * int64(id), Active: true})
	}
	b.Tracker = New(1, epochStart, maxLag, b.assignment, b.now)
	return b
}

func (b *bench) advance() {
	offset, _ := b.Committed(b.end)
	b.mark = max(b.mark, offset)
}

func (b *bench) write(records int64) {
	b.Appending(b.end, b.now)
	b.end += records
	b.advance()
}

func (b *bench) fetch(id int32, end int64) Outcome {
	defer b.advance()
	return b.Fetched(Fetch{Follower: id, BrokerEpoch: b.assignment.Replicas[id-1].BrokerEpoch, End: end, LeaderEnd: b.end, HighWatermark: b.mark}, b.now)
}

func (b *bench) wait(d time.Duration) {
	b.now = b.now.Add(d)
	b.DropLaggards(b.end, b.now)
	b.advance()
}

func (b *bench) confirm(isr ...int32) {
	b.assignment.ISR = isr
	b.assignment.PartitionEpoch++
	b.Assign(b.assignment, b.now)
	b.advance()
}

func (b *bench) want(mark int64, proposed ...int32) {
	b.t.Helper()
	proposal, _ := b.Proposal()
	var ids []int32
	for _, m := range proposal.Members {
		ids = append(ids, m.ID)
	}
	if b.mark != mark || !slices.Equal(ids, proposed) {
		b.t.Fatalf("high watermark %d and proposal %v, want %d and %v", b.mark, ids, mark, proposed)
	}
}

func TestTheMarkWaitsForALaggardUntilItsRemovalIsConfirmed(t *testing.T) {
	b := newBench(t, 0, 2, 1, 2, 3)
	b.write(7)
	b.fetch(3, 5)
	b.want(0)
	b.wait(maxLag)
	b.fetch(2, 7)
	b.write(1)
	b.want(5)
	b.wait(time.Second)
	b.want(5, 1, 2)
	b.confirm(1, 2)
	b.want(7)
}

func TestAFollowerThatKeepsPaceStaysThoughItNeverReachesTheEnd(t *testing.T) {
	b := newBench(t, 0, 1, 1, 2)
	for range 30 {
		seen := b.end
		b.write(1)
		b.fetch(2, seen)
		b.wait(time.Second)
	}
	b.want(29)
}

func TestAnIdleFollowersLagStartsWithTheNextWrite(t *testing.T) {
	b := newBench(t, 0, 1, 1, 2)
	b.fetch(2, 0)
	b.wait(time.Hour)
	b.write(1)
	b.wait(maxLag)
	b.want(0)
	b.wait(1)
	b.want(0, 1)
}

func TestTheMarkStandsStillBelowTheMinimum(t *testing.T) {
	b := newBench(t, 0, 2, 1)
	b.write(3)
	b.fetch(2, 3)
	b.want(0, 1, 2)
	b.confirm(1, 2)
	b.want(3)
}

func TestJoiningTakesTheStartOfTheEpochAsWellAsTheMark(t *testing.T) {
	b := newBench(t, 9, 1, 1, 2)
	b.fetch(3, 8)
	b.want(0)
	b.fetch(3, 9)
	b.want(0, 1, 2, 3)
}

func TestOnlyTheRegisteredProcessOfAnActiveBrokerJoins(t *testing.T) {
	b := newBench(t, 0, 1, 1)
	b.assignment.Replicas[1].Active = false
	b.confirm(1)
	b.fetch(2, 0)
	b.Fetched(Fetch{Follower: 3, BrokerEpoch: 29}, b.now)
	b.Fetched(Fetch{Follower: 3, BrokerEpoch: 31}, b.now)
	b.want(0)
}

func TestAnOutsiderThatKeepsPaceCanReachAMovingMark(t *testing.T) {
	b := newBench(t, 0, 1, 1)
	b.write(5)
	b.fetch(2, 0)
	b.write(5)
	b.fetch(2, 5)
	b.write(5)
	b.want(10)
	b.fetch(2, 10)
	b.want(10, 1, 2)
}

func TestAnOutsiderThatStallsStopsHoldingTheMark(t *testing.T) {
	b := newBench(t, 0, 1, 1)
	b.write(5)
	b.fetch(2, 0)
	b.write(5)
	b.fetch(2, 5)
	b.write(5)
	b.wait(maxLag + 1)
	b.want(15)
}

func TestARefusedExpansionHoldsTheMarkUntilItIsVoid(t *testing.T) {
	b := newBench(t, 0, 1, 1)
	b.fetch(2, 0)
	proposal, _ := b.Proposal()
	b.Refused(proposal)
	b.write(4)
	b.want(0, 1)
	b.confirm(1)
	b.want(4)
}

func TestARestartedFollowerIsNotVouchedForByItsPredecessor(t *testing.T) {
	b := newBench(t, 6, 1, 1)
	b.fetch(2, 6)
	b.want(6, 1, 2)
	b.assignment.Replicas[1].BrokerEpoch++
	b.Assign(b.assignment, b.now)
	b.want(6, 1)
	b.confirm(1)
	b.fetch(2, 0)
	b.want(6)
}

func TestALateRequestDoesNotTakeAMemberBack(t *testing.T) {
	b := newBench(t, 0, 1, 1, 2, 3)
	b.write(8)
	b.fetch(2, 8)
	b.fetch(2, 3)
	b.fetch(3, 8)
	b.want(8)
}

func TestNearest(t *testing.T) {
	b := newBench(t, 0, 1, 1, 2)
	for i, rack := range []string{"a", "b", "c"} {
		b.assignment.Replicas[i].Rack = rack
	}
	b.confirm(1, 2)
	b.write(8)
	b.fetch(2, 5)
	b.fetch(3, 4)
	for _, c := range []struct {
		rack   string
		offset int64
		want   int32
	}{{"a", 0, 1}, {"b", 5, 2}, {"b", 6, 1}, {"c", 0, 1}, {"d", 0, 1}} {
		if got := b.Nearest(c.rack, c.offset); got != c.want {
			t.Errorf("rack %s reads offset %d from %d, want %d", c.rack, c.offset, got, c.want)
		}
	}
	if offset, _ := New(1, 0, maxLag, b.assignment, b.now).Committed(8); offset != kafka.NoOffset {
		t.Errorf("a new leader commits up to %d before it has heard from its follower", offset)
	}
}
