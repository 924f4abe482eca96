package server

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/tidemark-broker/tidemark/internal/wire"
)

// gate is a handler that answers the body "wait" later, once it gets a pass.
type gate struct {
	pass               chan struct{}
	handled, abandoned atomic.Int32
}

func newGate() *gate { return &gate{pass: make(chan struct{})} }

func (g *gate) handle(ctx context.Context, request *Request, out *wire.Response) (Later, error) {
	g.handled.Add(1)
	if string(request.Body) != "wait" {
		return echo(ctx, request, out)
	}
	return func(ctx context.Context, out *wire.Response) error {
		select {
		case <-g.pass:
			say(out, "waited")
			return nil
		case <-ctx.Done():
			g.abandoned.Add(1)
			return ctx.Err()
		}
	}, nil
}

func (g *gate) wantHandled(t *testing.T, want int32) {
	t.Helper()
	synctest.Wait()
	if got := g.handled.Load(); got != want {
		t.Fatalf("%d requests were handled, want %d", got, want)
	}
}

func TestOnlyPipelinedRequestsOverlap(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		g := newGate()
		r.start(Options{}, g.handle)
		p := r.dial()
		p.send(framed(keyPlain, 1, "a"), framed(keyPipelined, 2, "wait"), framed(keyPipelined, 3, "b"),
			framed(keyPipelined, 4, "wait"), framed(keyPlain, 5, "wait"), framed(keyPipelined, 6, "c"))
		p.want(1, "a")
		g.wantHandled(t, 4)
		g.pass <- struct{}{}
		p.want(2, "waited")
		p.want(3, "b")
		g.wantHandled(t, 4)
		g.pass <- struct{}{}
		p.want(4, "waited")
		g.wantHandled(t, 5)
		g.pass <- struct{}{}
		p.want(5, "waited")
		p.want(6, "c")
	})
}

func TestThePipelineIsBounded(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		g := newGate()
		r.start(Options{}, g.handle)
		r.dial().send(strings.Repeat(framed(keyPipelined, 1, "wait"), 100))
		g.wantHandled(t, maxPending+1)
		g.pass <- struct{}{}
		g.wantHandled(t, maxPending+2)

		g.handled.Store(0)
		r.dial().send(framed(keyPipelined, 1, "wait"), strings.Repeat(framed(keyPipelined, 2, filler(flushBytes)), 3))
		g.wantHandled(t, 2) // a large answer does not queue up with more
	})
}

func TestAnswersKeepTheirOrderInALongMixedStream(t *testing.T) {
	onBothNetworks(t, func(_ *testing.T, r *rig) {
		r.start(Options{}, misbehave)
		bodies := []string{"now", "later on", "later " + filler(200), filler(40_000), "now", "now", "later still"}
		var stream []byte
		const requests = 1000
		for i := range int32(requests) {
			key := keyPipelined
			if i%23 == 0 {
				key = keyPlain
			}
			stream = append(stream, framed(key, i, bodies[int(i)%len(bodies)])...)
		}
		p := r.dial()
		p.offer(stream)
		for i := range int32(requests) {
			p.want(i, bodies[int(i)%len(bodies)])
		}
	})
}

func TestALaterNoticesAHangUp(t *testing.T) {
	for name, test := range map[string]struct {
		behind             string
		handled, abandoned int32
	}{
		"alone":                  {"", 1, 1},
		"before another request": {framed(keyPlain, 2, "wait") + framed(keyPipelined, 3, "unanswered"), 3, 2},
		"before half a request":  {claimed(1<<20, keyPlain, 2), 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			onBothNetworks(t, func(t *testing.T, r *rig) {
				g := newGate()
				r.start(Options{}, g.handle)
				p := r.dial()
				p.send(framed(keyPlain, 1, "wait"), test.behind)
				must(t, p.Close())
				r.wantEnd(reasonHangUp, "")
				if g.handled.Load() != test.handled || g.abandoned.Load() != test.abandoned {
					t.Fatalf("%d handled and %d abandoned", g.handled.Load(), g.abandoned.Load())
				}
			})
		})
	}
}
