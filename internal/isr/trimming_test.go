package isr

import "testing"

func (b *bench) report(id int32, start, cleanedTo, leaderStart int64) Outcome {
	return b.Fetched(Fetch{
		Follower: id, BrokerEpoch: 10 * int64(id), End: b.end, Start: start, CleanedTo: cleanedTo,
		LeaderStart: leaderStart, LeaderEnd: b.end, HighWatermark: b.mark,
	}, b.now)
}

func TestAFollowerJoinsOnlyWithTheLeadersStart(t *testing.T) {
	b := newBench(t, 10, 1, 1)
	if b.report(2, 3, 0, 4).Proposed {
		t.Error("a follower that still shows deleted records was proposed")
	}
	if !b.report(2, 4, 0, 4).Proposed {
		t.Error("it was not proposed once it had moved its start")
	}
}

func TestAStartWaitsForWhoeverIsLiveOrEligible(t *testing.T) {
	for name, test := range map[string]struct {
		minISR       int
		isr          []int32
		active, want bool
	}{
		"live and out of sync":   {2, []int32{1, 2}, true, false},
		"fenced but in sync":     {2, []int32{1, 2, 3}, false, false},
		"fenced and out of sync": {2, []int32{1, 2}, false, true},
		"fenced and eligible":    {3, []int32{1, 2}, false, false},
	} {
		b := newBench(t, 10, test.minISR, test.isr...)
		b.assignment.Replicas[2].Active = test.active
		b.confirm(test.isr...)
		b.report(2, 4, 0, 4)
		if got := b.AllStartAt(4); got != test.want {
			t.Errorf("with a silent follower that is %s: got %t", name, got)
		}
	}
}

func TestAnAbsentReplicaHoldsBackWhatAllHaveCleaned(t *testing.T) {
	b := newBench(t, 10, 1, 1, 2)
	b.report(2, 0, 8, 0)
	before := b.CleanedByAll(9)
	b.report(3, 0, 6, 0)
	if after, ownLeast := b.CleanedByAll(9), b.CleanedByAll(5); before != 0 || after != 6 || ownLeast != 5 {
		t.Errorf("got %d, %d and %d, want 0, 6 and 5", before, after, ownLeast)
	}
}

func TestNoConsumerIsSentToAFollowerThatHasDeletedItsOffset(t *testing.T) {
	b := newBench(t, 10, 1, 1, 2)
	b.assignment.Replicas[1].Rack = "near"
	b.confirm(1, 2)
	b.report(2, 5, 0, 0)
	if below, at := b.Nearest("near", 4), b.Nearest("near", 5); below != 1 || at != 2 {
		t.Errorf("got replicas %d and %d, want 1 and 2", below, at)
	}
}
