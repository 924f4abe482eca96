package cleaner

import (
	"context"
	"sync"
	"time"

	"github.com/tidemark-broker/tidemark/internal/pace"
)

// burst is how far cleanings may run ahead of the rate. It spares them a sleep for each batch.
const burst = 50 * time.Millisecond

// throttle holds the reads and writes of all cleanings together to one rate.
type throttle struct {
	mu             sync.Mutex
	bytesPerSecond float64 // no limit unless positive
	paidAt         time.Time
}

// setRate forgives what was owed under another rate.
func (t *throttle) setRate(bytesPerSecond float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if bytesPerSecond != t.bytesPerSecond {
		t.bytesPerSecond, t.paidAt = bytesPerSecond, time.Time{}
	}
}

// spend waits until the rate allows for so many more bytes.
func (t *throttle) spend(ctx context.Context, bytes int) error {
	for owed := t.charge(bytes); owed > burst; owed = t.charge(0) {
		if !pace.Sleep(ctx, min(owed, longestSleep)) {
			return ctx.Err()
		}
	}
	return nil
}

func (t *throttle) charge(bytes int) (owed time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.bytesPerSecond <= 0 {
		return 0
	}
	now := time.Now()
	if t.paidAt.Before(now) {
		t.paidAt = now
	}
	t.paidAt = t.paidAt.Add(time.Duration(float64(bytes) / max(t.bytesPerSecond, 1) * float64(time.Second)))
	return t.paidAt.Sub(now)
}
