package pace

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		began := time.Now()
		first, second := Sleep(ctx, 2*time.Second), Sleep(ctx, 2*time.Second)
		if took := time.Since(began); !first || second || took != 3*time.Second {
			t.Errorf("got %v and %v after %v, want true and false after 3s", first, second, took)
		}
	})
}

func TestDeadlineIsNeverEarlyAndAtMostSlackLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d Deadline
		defer d.Release()
		timers := map[context.Context]bool{}
		for _, timeout := range []time.Duration{16 * time.Second, time.Minute, time.Second, 0} {
			for range 10 {
				ctx := d.Within(t.Context(), timeout)
				at, _ := ctx.Deadline()
				if left := time.Until(at); left < timeout || left > timeout+Slack || timeout > 0 && ctx.Err() != nil {
					t.Fatalf("a timeout of %v has %v left: %v", timeout, left, ctx.Err())
				}
				timers[ctx] = true
				time.Sleep(min(timeout, Slack/20))
			}
		}
		if len(timers) != 4 {
			t.Errorf("%d timers served four runs of waits", len(timers))
		}
	})
}

func TestDeadlineFollowsItsParent(t *testing.T) {
	var d Deadline
	defer d.Release()
	ended, end := context.WithCancel(t.Context())
	first := d.Within(ended, time.Hour)
	end()
	if second := d.Within(t.Context(), time.Hour); first.Err() == nil || second.Err() != nil {
		t.Errorf("got %v under the parent that ended, and %v under the other", first.Err(), second.Err())
	}
}
