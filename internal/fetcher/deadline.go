package fetcher

import (
	"context"
	"time"
)

// deadlineSlack is how much later than asked a round trip may time out.
const deadlineSlack = time.Second

// deadline lets successive round trips share a timer, because setting one for
// each would wake a thread of the runtime each time.
type deadline struct {
	ctx    context.Context
	cancel context.CancelFunc
	at     time.Time
}

// atLeast returns a child of parent, which is always the same, that lasts for timeout or a little longer.
func (d *deadline) atLeast(parent context.Context, timeout time.Duration) context.Context {
	if wanted := time.Now().Add(timeout); d.at.Before(wanted) {
		d.release()
		d.at = wanted.Add(deadlineSlack)
		d.ctx, d.cancel = context.WithDeadline(parent, d.at)
	}
	return d.ctx
}

func (d *deadline) release() {
	if d.cancel != nil {
		d.cancel()
	}
}
