package server

import (
	"cmp"
	"math"
	"runtime"
	runtimemetrics "runtime/metrics"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/pace"
)

const (
	// minBacklogBytes keeps a small budget from closing connections whose
	// answers are merely on their way.
	minBacklogBytes = 96 << 20
	// freeBacklogBytes is what an answer or a Later may hold without being counted.
	freeBacklogBytes = 8 << 10
	// maxLengthy is how many Lengthy requests of one kind are handled at a time.
	maxLengthy = 4
	// maxGarbageBytes is what one request may leave to the garbage collector's own pace.
	maxGarbageBytes = 32 << 20
)

// hold counts memory that outlives Handle: an answer that is being written, or
// what a Later keeps. A client decides how long that lasts, so nobody may wait
// for it as for the budget. Instead, shed closes connections when there is too much.
func (c *connection) hold(bytes int64) {
	if bytes > freeBacklogBytes && !c.options.Unbudgeted {
		c.watch.backlog.Add(bytes)
		c.server.backlog.Add(bytes)
	}
}

// letGo undoes hold.
func (c *connection) letGo(bytes int64) {
	if bytes > freeBacklogBytes && !c.options.Unbudgeted {
		c.watch.backlog.Add(-bytes)
		c.server.backlog.Add(-bytes)
	}
}

// makeRoom runs before each Handle. A client's costly request waits until the
// connections that were shed have let go, and any other only yields to them.
func (c *connection) makeRoom() error {
	s := c.server
	for s.backlog.Load() > s.maxBacklog && !c.options.Unbudgeted {
		s.shed()
		if c.client.Peer || c.claim.budget.Load() == nil && !c.frame.policy.Lengthy {
			runtime.Gosched()
			break
		}
		if !pace.Sleep(c.ctx, time.Millisecond) {
			return c.interrupted()
		}
	}
	return nil
}

// shed closes the connections that have held the most for the longest, until
// the others leave a quarter of the limit free. Peers come last.
func (s *Server) shed() {
	type holder struct {
		*connection
		bytes, weight int64
	}
	var holders []holder
	var total int64
	s.each(func(c *connection) {
		if bytes := c.watch.backlog.Load(); bytes > 0 && c.ctx.Err() == nil {
			still := time.Duration(s.clock.Load() - max(c.watch.lastProgress.Load(), c.watch.outputSince.Load()))
			weight := bytes * int64(1+still/sweepInterval)
			if c.watch.peer.Load() {
				weight -= math.MaxInt64
			}
			holders = append(holders, holder{c, bytes, weight})
			total += bytes
		}
	})
	if total <= s.maxBacklog {
		return
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(b.weight, a.weight) })
	for _, h := range holders {
		if total <= s.maxBacklog/4*3 {
			return
		}
		h.abort(reasonBacklog.errorf("it held %d bytes, and all connections together may hold %d; queued.max.request.bytes raises that", h.bytes, s.maxBacklog))
		total -= h.bytes
	}
}

// awaitLengthyTurn gives a Lengthy request its place, which dropFrame frees.
func (c *connection) awaitLengthyTurn() error {
	f := &c.frame
	if !f.policy.Lengthy || c.options.Unbudgeted {
		return nil
	}
	turns, ok := c.server.lengthy.Load(f.key)
	if !ok {
		turns, _ = c.server.lengthy.LoadOrStore(f.key, make(chan struct{}, maxLengthy))
	}
	f.turns = turns.(chan struct{})
	f.turns <- struct{}{}
	return c.interrupted()
}

// collectAfter returns a function that collects the garbage if much has been
// allocated meanwhile. The collector lets the heap double, so the next huge
// request would otherwise be decoded beside the remains of the last.
func collectAfter() func() {
	allocated := func() uint64 {
		sample := []runtimemetrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		runtimemetrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before := allocated()
	return func() {
		if allocated()-before > maxGarbageBytes {
			runtime.GC()
		}
	}
}
