// Package server owns inbound connections: it cuts their bytes into requests,
// passes those to a Handler, and writes the answers in request order.
//
// One goroutine per connection reads, handles and answers; a second one starts
// only for answers that have to wait. Whatever a client sends or leaves unread
// costs only its own connection and a bounded share of memory.
package server

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/auth"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

const (
	defaultMaxRequestBytes = 100 << 20
	defaultMemoryBudget    = 64 << 20

	// closeGrace is how long Close lets requests finish, and then how long it
	// lets their answers leave.
	closeGrace = 100 * time.Millisecond

	minAcceptBackoff = 5 * time.Millisecond
	maxAcceptBackoff = time.Second
)

// Options configure a Server. Only Handler is required.
type Options struct {
	Handler Handler
	// Gate, if set, limits the connections.
	Gate Gate
	// LoginFailed, if set, is told of every failed login, on that connection's goroutine.
	LoginFailed func(FailedLogin)
	// MaxRequestBytes bounds every frame. The default is 100 MiB.
	MaxRequestBytes int
	// MemoryBudget bounds the memory of large requests that are being read or
	// handled, apart from those that may always finish. The default is 64 MiB.
	// Unsent answers and waiting requests may hold half as much again, and at least 96 MiB.
	// The requests of peers have a further quarter.
	MemoryBudget int
	// IdleTimeout closes a connection with nothing to do. Unless positive, it never does.
	IdleTimeout time.Duration
	// SendBuffer and ReceiveBuffer size each socket's buffers. Unless
	// positive, they leave the kernel to tune them.
	SendBuffer, ReceiveBuffer int
	// Log gets trouble with listeners, and Refusals the cause of each closing.
	Log, Refusals *zap.Logger
	Metrics       prometheus.Registerer
}

// ListenerOptions configure one listener.
type ListenerOptions struct {
	// Unbudgeted is for the cluster's own traffic: it never waits for memory
	// that clients hold, and is not closed for being idle.
	Unbudgeted bool
	// Security is nil for a listener with neither TLS nor SASL.
	Security *auth.Listener
}

// Server serves any number of listeners.
type Server struct {
	options Options
	metrics *metrics

	// Heavy requests have a budget of their own, so that they cannot keep
	// ordinary ones waiting. So do peers, as replicated writes wait for them.
	ordinary, heavy, peers budget

	regions     regionPool
	readBuffers sync.Pool // of *readBuffer
	tlsBuffers  sync.Pool // of *tlsBuffer
	responses   sync.Pool // of *wire.Response
	lengthy     sync.Map  // of semaphores, by API key

	// backlog is the sum of what the connections hold outside the budgets.
	backlog    atomic.Int64
	maxBacklog int64

	// clock is the time that the sweeper has counted, as a time.Duration. It
	// is cheap to read, and stands still while the process does.
	clock atomic.Int64

	ctx        context.Context // the parent of every connection's
	cancel     context.CancelFunc
	closing    atomic.Bool
	closeOnce  sync.Once
	stop       chan struct{}  // closed to end the background goroutines
	background sync.WaitGroup // the sweeper and the accept loops
	serving    sync.WaitGroup // the connections

	// doorway has an element for each connection that holds a descriptor, but is neither counted nor a node's.
	doorway chan struct{}

	mu          sync.Mutex
	listeners   []net.Listener
	connections map[*connection]struct{}
	trials      []onTrial // the oldest first
}

// New returns a server without listeners. The caller must Close it.
func New(options Options) *Server {
	options.MaxRequestBytes = cmp.Or(options.MaxRequestBytes, defaultMaxRequestBytes)
	if options.MemoryBudget <= 0 {
		options.MemoryBudget = defaultMemoryBudget
	}
	options.Log = cmp.Or(options.Log, zap.NewNop())
	options.Refusals = cmp.Or(options.Refusals, options.Log)

	s := &Server{options: options, stop: make(chan struct{}), connections: map[*connection]struct{}{}}
	s.doorway = make(chan struct{}, maxInDoorway)
	s.heavy.limit = int64(options.MemoryBudget / 4)
	s.ordinary.limit = int64(options.MemoryBudget) - s.heavy.limit
	s.peers.limit = s.heavy.limit
	s.maxBacklog = max(int64(options.MemoryBudget)/2*3, minBacklogBytes)
	s.regions.maxIdleBytes = options.MemoryBudget / 2
	s.readBuffers.New = func() any { return new(readBuffer) }
	s.responses.New = func() any { return new(wire.Response) }
	s.metrics = newMetrics(options.Metrics, func() int64 { return s.ordinary.inUse() + s.heavy.inUse() + s.peers.inUse() })
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.background.Go(s.sweepUntilClosed)
	return s
}

// Serve takes over a listener and returns at once.
func (s *Server) Serve(name string, listener net.Listener, options ListenerOptions) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Load() {
		_ = listener.Close()
		return
	}
	s.listeners = append(s.listeners, listener)
	s.background.Go(func() { s.accept(name, listener, options) })
}

func (s *Server) accept(name string, listener net.Listener, options ListenerOptions) {
	var backoff time.Duration
	for {
		socket, err := listener.Accept()
		if err == nil {
			backoff = 0
			c := newConnection(s, name, socket, options)
			c.awaitDoorway()
			s.start(c)
			continue
		}
		if s.closing.Load() || errors.Is(err, net.ErrClosed) {
			return
		}
		// Running out of descriptors passes when other connections close.
		if backoff == 0 {
			s.options.Log.Warn("cannot accept connections; retrying", zap.String("listener", name), zap.Error(err))
		}
		backoff = min(max(2*backoff, minAcceptBackoff), maxAcceptBackoff)
		select {
		case <-time.After(backoff):
		case <-s.stop:
			return
		}
	}
}

func (s *Server) start(c *connection) {
	s.mu.Lock()
	s.connections[c] = struct{}{}
	s.mu.Unlock()
	s.metrics.open.Inc()
	s.serving.Go(func() {
		c.serve()
		c.clearDoorway()
		s.mu.Lock()
		delete(s.connections, c)
		s.mu.Unlock()
		s.metrics.open.Dec()
	})
}

// each visits the open connections under the server's lock.
func (s *Server) each(visit func(*connection)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.connections {
		visit(c)
	}
}

// Close stops accepting and reading, gives running requests a moment to
// finish, ends their contexts, and waits for every goroutine.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		s.mu.Lock()
		s.closing.Store(true)
		s.mu.Unlock()
		close(s.stop)
		for _, listener := range s.listeners {
			_ = listener.Close()
		}
		s.background.Wait()

		s.each(func(c *connection) { _ = c.socket.SetReadDeadline(longAgo()) })
		drained := make(chan struct{})
		go func() {
			s.serving.Wait()
			close(drained)
		}()
		awaitGrace(drained)
		s.cancel()
		awaitGrace(drained)
		s.each(func(c *connection) { c.abort(reasonShutdown.because(nil)) })
		<-drained
		s.regions.trim()
	})
}

func awaitGrace(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(closeGrace):
	}
}

// longAgo is a deadline that interrupts I/O at once.
func longAgo() time.Time { return time.Unix(1, 0) }
