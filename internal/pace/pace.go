// Package pace has the two ways in which drivers wait on the clock: a pause that
// a context can cut short, and a deadline that costs a busy caller no timer.
package pace

import (
	"context"
	"time"
)

// Sleep waits for duration. It returns false at once when ctx ends.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

// Slack is the most by which a Deadline ends late.
const Slack = 25 * time.Millisecond

// Deadline lets one goroutine's successive waits share a timer, because setting
// one for each would wake a thread of the runtime each time. The zero value is ready.
type Deadline struct {
	parent, ctx context.Context
	cancel      context.CancelFunc
	at          time.Time
}

// Within returns a child of parent that ends after timeout, or up to Slack later.
// The next call may end it.
func (d *Deadline) Within(parent context.Context, timeout time.Duration) context.Context {
	earliest := time.Now().Add(timeout)
	latest := earliest.Add(min(max(timeout, 0), Slack))
	if parent != d.parent || d.at.Before(earliest) || d.at.After(latest) {
		d.Release()
		d.parent, d.at = parent, latest
		d.ctx, d.cancel = context.WithDeadline(parent, latest)
	}
	return d.ctx
}

// Release stops the timer. The end of the parent does so too.
func (d *Deadline) Release() {
	if d.cancel != nil {
		d.cancel()
	}
	*d = Deadline{}
}
