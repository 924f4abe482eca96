package txnlink

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidemark-broker/tidemark/internal/peer"
)

const (
	// maxLanes is how many requests may be on their way to one broker. A
	// connection answers in order, so with one a slow partition would stall all.
	maxLanes = 8
	// maxQueued bounds the letters that wait for a lane to one broker.
	maxQueued = 10_000
	// maxRequestBytes keeps a request of many letters well under the receiver's cap.
	maxRequestBytes = 256 << 10
)

var errQueueFull = errors.New("too many requests are waiting for the broker")

// post takes letters to other brokers. A letter leaves at once if a lane is
// free, and otherwise with all those that have gathered when one is.
type post[T any] struct {
	dial     peer.Dial
	clientID string
	// exchange sends the bodies in one request, and gives each an outcome per partition.
	exchange func(ctx context.Context, conn *peer.Conn, bodies []T) ([][]error, error)

	lifetime    context.Context
	endLifetime context.CancelFunc
	carriers    sync.WaitGroup

	mu     sync.Mutex
	routes map[int32]*route[T]
}

type destination struct {
	broker  int32
	address string
}

// route is the way to one broker. It has a goroutine for each busy lane.
type route[T any] struct {
	address string
	queue   []*letter[T]
	idle    []*peer.Conn
	busy    int
	// retired is set when the broker has moved or the post has closed.
	retired bool
}

type letter[T any] struct {
	// wanted ends when the sender stops waiting, which it must do in bounded time.
	wanted context.Context
	body   T
	bytes  int

	// answered is closed once outcomes or err is set.
	answered chan struct{}
	outcomes []error
	err      error
}

func newPost[T any](dial peer.Dial, clientID string, exchange func(context.Context, *peer.Conn, []T) ([][]error, error)) *post[T] {
	p := &post[T]{dial: dial, clientID: clientID, exchange: exchange, routes: map[int32]*route[T]{}}
	p.lifetime, p.endLifetime = context.WithCancel(context.Background())
	return p
}

// send queues a body that takes about so many bytes in a request.
func (p *post[T]) send(ctx context.Context, to destination, body T, bytes int) (*letter[T], error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lifetime.Err() != nil {
		return nil, net.ErrClosed
	}
	r := p.routes[to.broker]
	if r == nil || r.address != to.address {
		if r != nil {
			r.retire()
		}
		r = &route[T]{address: to.address}
		p.routes[to.broker] = r
	}
	if len(r.queue) == maxQueued {
		return nil, errQueueFull
	}
	l := &letter[T]{wanted: ctx, body: body, bytes: bytes, answered: make(chan struct{})}
	r.queue = append(r.queue, l)
	if r.busy < maxLanes {
		r.busy++
		conn := p.lane(r)
		p.carriers.Go(func() {
			for letters := p.collect(r, conn); letters != nil; letters = p.collect(r, conn) {
				p.deliver(conn, letters)
			}
		})
	}
	return l, nil
}

// lane prefers the connection that was used last, so that a quiet route needs only one.
func (p *post[T]) lane(r *route[T]) *peer.Conn {
	if last := len(r.idle) - 1; last >= 0 {
		conn := r.idle[last]
		r.idle = r.idle[:last]
		return conn
	}
	return peer.New(peer.Options{Dial: p.dial, Address: r.address, ClientID: p.clientID})
}

// collect takes the letters for one request. If there are none, it frees the lane.
func (p *post[T]) collect(r *route[T], conn *peer.Conn) []*letter[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	var letters []*letter[T]
	var taken, bytes int
	for _, l := range r.queue {
		if l.wanted.Err() == nil {
			if bytes += l.bytes; bytes > maxRequestBytes && letters != nil {
				break
			}
			letters = append(letters, l)
		}
		taken++
	}
	r.queue = slices.Delete(r.queue, 0, taken)
	if letters == nil {
		if r.busy--; r.retired {
			conn.Close()
		} else {
			r.idle = append(r.idle, conn)
		}
	}
	return letters
}

// deliver makes one request, which it abandons once nobody waits for it.
func (p *post[T]) deliver(conn *peer.Conn, letters []*letter[T]) {
	ctx, abandon := context.WithCancel(p.lifetime)
	defer abandon()
	var gone atomic.Int64
	bodies := make([]T, len(letters))
	for i, l := range letters {
		bodies[i] = l.body
		defer context.AfterFunc(l.wanted, func() {
			if gone.Add(1) == int64(len(letters)) {
				abandon()
			}
		})()
	}
	outcomes, err := p.exchange(ctx, conn, bodies)
	for i, l := range letters {
		if l.err = err; err == nil {
			l.outcomes = outcomes[i]
		}
		close(l.answered)
	}
}

func (r *route[T]) retire() {
	for _, conn := range r.idle {
		conn.Close()
	}
	r.idle, r.retired = nil, true
}

func (p *post[T]) close() {
	p.mu.Lock()
	p.endLifetime()
	for _, r := range p.routes {
		r.retire()
	}
	p.mu.Unlock()
	p.carriers.Wait()
}
