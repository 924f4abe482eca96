package server

import (
	"context"
	"time"

	"github.com/tidemark-broker/tidemark/internal/wire"
)

const (
	// maxPending is how many answers may be pending when another Pipelined request starts.
	maxPending = 16
	// hangUpCheckInterval is how often a connection that cannot take its next
	// request looks whether the client is still there.
	hangUpCheckInterval = 250 * time.Millisecond
)

// answer is a Later with its request's header, or frames that are ready but
// must not overtake one.
type answer struct {
	later  Later
	header wire.RequestHeader
	ready  *wire.Response
	// held is the memory that either one keeps while it is queued.
	held int64
}

// lateAnswers is the reading goroutine's hold on the second one.
type lateAnswers struct {
	queue   chan answer
	written chan struct{} // signalled after each answer
	done    chan struct{}
	cancel  context.CancelFunc // ends the context of every Later
	// exclusive is set while no request may start beside the pending answers.
	exclusive bool
}

func (l *lateAnswers) stop() {
	close(l.queue)
	<-l.done
	l.cancel()
}

// enqueue hands an answer to the second goroutine. If it is exclusive, the
// next request waits until it has been written.
func (c *connection) enqueue(a answer, exclusive bool) {
	if c.late == nil {
		ctx, cancel := context.WithCancel(c.ctx)
		c.late = &lateAnswers{
			// One request adds at most its Later and the ready frames before it.
			queue:   make(chan answer, maxPending+2),
			written: make(chan struct{}, 1),
			done:    make(chan struct{}),
			cancel:  cancel,
		}
		go c.answerLate(ctx, c.late)
	}
	if c.deaf.Load() {
		c.late.cancel()
	}
	c.hold(a.held)
	wasEmpty := c.pending.Add(1) == 1
	c.late.exclusive = exclusive || c.late.exclusive && !wasEmpty
	c.late.queue <- a
}

func (c *connection) answerLate(ctx context.Context, late *lateAnswers) {
	defer close(late.done)
	for a := range late.queue {
		if a.later != nil {
			a.ready, a.later = c.runLater(ctx, a), nil
		}
		c.letGo(a.held)
		c.send(a.ready)
		if c.deaf.Load() {
			late.cancel()
		}
		c.noteProgress()
		c.pending.Add(-1)
		select {
		case late.written <- struct{}{}:
		default:
		}
	}
}

func (c *connection) runLater(ctx context.Context, a answer) *wire.Response {
	out := c.server.responses.Get().(*wire.Response)
	out.Begin(a.header.CorrelationID)
	err := callLater(ctx, a.later, out)
	c.noteThrottle(out)
	if err == nil {
		return out
	}
	// No answer may follow a missing one. Giving up because the context ended
	// is no fault, and leaves the requests that have arrived to be handled.
	c.deaf.Store(true)
	if failure := requestFailure(err, reasonFailed, a.header.Key, a.header.Version); ctx.Err() == nil {
		c.abort(failure)
	} else if failure.reason == reasonPanic {
		c.end.Store(failure)
		c.abort(failure)
	}
	return out
}

func callLater(ctx context.Context, later Later, out *wire.Response) (err error) {
	defer recoverInto(&err)
	return later(ctx, out)
}

// awaitTurn blocks until a request may start.
func (c *connection) awaitTurn(policy Policy) error {
	if c.pending.Load() == 0 {
		return nil
	}
	if policy.Pipelined && !c.late.exclusive {
		c.awaitPending(maxPending)
	} else {
		c.awaitPending(0)
	}
	return c.interrupted()
}

// awaitPending blocks until at most limit answers are pending. Nobody reads
// meanwhile, so it checks now and then for a hang-up to pass on to the Laters.
func (c *connection) awaitPending(limit int32) {
	if c.pending.Load() <= limit {
		return
	}
	c.flush()
	check := time.NewTicker(hangUpCheckInterval)
	defer check.Stop()
	for c.pending.Load() > limit {
		select {
		case <-c.late.written:
		case <-check.C:
			if c.hasHungUp() {
				c.late.cancel()
			}
		}
	}
}
