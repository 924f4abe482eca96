package quorum

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestMetronomeCountsTheTicksThatItSleptThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, began := newMetronome(), time.Now()
		m.sleepFor(4)
		time.Sleep(tickInterval * 3 / 2)
		if due := m.due(); due != 1 {
			t.Errorf("an event after a tick and a half finds %d due", due)
		}
		m.sleepFor(3)
		<-m.alarm.C
		if due, took := m.due(), time.Since(began); due != 3 || took != 4*tickInterval {
			t.Errorf("the alarm finds %d due after %v, want 3 after four ticks", due, took)
		}
	})
}

func TestMetronomeDropsTheTicksOfAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMetronome()
		m.sleepFor(4)
		time.Sleep(time.Minute)
		if first, second := m.due(), m.due(); first != 4 || second != 0 {
			t.Errorf("got %d ticks and then %d, want 4 and 0", first, second)
		}
		resumed := time.Now()
		m.sleepFor(1)
		if took := (<-m.alarm.C).Sub(resumed); took != tickInterval {
			t.Errorf("the next alarm came after %v", took)
		}
	})
}
