package alarm_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/alarm"
)

type sleeper struct{ alarm.Alarm }

func TestAQueueAgreesWithAMapOfTimes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var queue alarm.Queue[*sleeper]
		model := map[*sleeper]time.Time{}
		sleepers := make([]sleeper, 8)
		someone := func(t *rapid.T) *sleeper { return &sleepers[rapid.IntRange(0, len(sleepers)-1).Draw(t, "sleeper")] }
		sometime := func(t *rapid.T) time.Time { return time.Unix(rapid.Int64Range(0, 20).Draw(t, "second"), 0) }
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				s, at := someone(t), sometime(t)
				queue.Set(s, at)
				model[s] = at
			},
			"ring by": func(t *rapid.T) {
				s, deadline := someone(t), sometime(t)
				queue.RingBy(s, deadline)
				if at, set := model[s]; !set || deadline.Before(at) {
					model[s] = deadline
				}
			},
			"ring by never": func(t *rapid.T) { queue.RingBy(someone(t), time.Time{}) },
			"clear": func(t *rapid.T) {
				s := someone(t)
				queue.Clear(s)
				delete(model, s)
			},
			"": func(t *rapid.T) {
				var earliest time.Time
				if len(model) > 0 {
					earliest = slices.MinFunc(slices.Collect(maps.Values(model)), time.Time.Compare)
				}
				if next := queue.Next(); !next.Equal(earliest) {
					t.Fatalf("the next alarm is at %v, want %v", next, earliest)
				}
				now := sometime(t)
				s, ringing := queue.Ringing(now)
				if due := len(model) > 0 && !earliest.After(now); ringing != due || ringing && !model[s].Equal(earliest) {
					t.Fatalf("at %v, ringing is %v for the alarm of %v; the earliest is %v", now, ringing, model[s], earliest)
				}
			},
		})
	})
}
