package devcluster

import (
	"context"
	"encoding/binary"
	"io"
	"maps"
	"net"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/wire"
)

// gate holds bytes back while it is shut. The zero value is open.
type gate struct {
	// opened is nil while the gate is open.
	opened atomic.Pointer[chan struct{}]
}

func (g *gate) shut() { g.opened.CompareAndSwap(nil, new(make(chan struct{}))) }

func (g *gate) open() {
	if opened := g.opened.Swap(nil); opened != nil {
		close(*opened)
	}
}

func (g *gate) isShut() bool { return g.opened.Load() != nil }

// pass waits for the gate, and reports false if closed ends the wait.
func (g *gate) pass(closed <-chan struct{}) bool {
	opened := g.opened.Load()
	if opened == nil {
		return true
	}
	select {
	case <-*opened:
		return true
	case <-closed:
		return false
	}
}

// sockets are what a run has open on the real network.
type sockets struct {
	mu      sync.Mutex
	open    map[io.Closer]bool
	severed bool
}

// add reports false, and closes the socket, if it comes too late.
func (s *sockets) add(socket io.Closer) bool {
	s.mu.Lock()
	if s.open == nil {
		s.open = map[io.Closer]bool{}
	}
	s.open[socket] = true
	severed := s.severed
	s.mu.Unlock()
	if severed {
		_ = socket.Close()
	}
	return !severed
}

func (s *sockets) forget(socket io.Closer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, socket)
}

func (s *sockets) isSevered() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.severed
}

// sever closes all of a run's listeners and connections, and lets it open no more.
func (r *run) sever() {
	r.sockets.mu.Lock()
	r.sockets.severed = true
	open := maps.Clone(r.sockets.open)
	r.sockets.mu.Unlock()
	for socket := range open {
		_ = socket.Close() // the node may have closed it already
	}
	r.host.Kill()
}

func (r *run) listen(address string) (net.Listener, error) {
	if address == r.internalAddress() {
		return r.host.Listen(address)
	}
	listener, err := r.port.listen(address)
	if err != nil {
		return nil, err
	}
	accepting := &clientSockets{listener, r}
	r.sockets.add(accepting)
	return accepting, nil
}

// clientSockets accepts connections that isolation silences.
type clientSockets struct {
	net.Listener
	run *run
}

func (l *clientSockets) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	conn := &clientConn{gatedConn: gatedConn{Conn: socket, gate: &l.run.isolation, closed: make(chan struct{})}, owner: &l.run.sockets}
	if !conn.owner.add(conn) {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *clientSockets) Close() error {
	defer l.run.port.reserve()
	return l.Listener.Close()
}

// gatedConn is a connection whose reads wait at a gate.
type gatedConn struct {
	net.Conn
	gate      *gate
	closed    chan struct{}
	closeOnce sync.Once
}

// Read waits afterwards, as it may have begun before the gate was shut.
func (c *gatedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.gate.pass(c.closed) {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *gatedConn) Close() error {
	c.closeOnce.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

// clientConn is the broker's end of a client's connection.
type clientConn struct {
	gatedConn
	owner *sockets
}

func (c *clientConn) Write(p []byte) (int, error) {
	if !c.gate.pass(c.closed) {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c *clientConn) Close() error {
	c.owner.forget(c)
	return c.gatedConn.Close()
}

func (r *run) dial(ctx context.Context, address string) (net.Conn, error) {
	socket, err := r.host.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	if r.sockets.isSevered() {
		_ = socket.Close()
		return nil, errCrashed
	}
	return &peerConn{gatedConn: gatedConn{Conn: socket, gate: &r.hold, closed: make(chan struct{})}}, nil
}

// peerConn leads to another node. Only the answers to fetches wait at its gate,
// so a follower that is held back stays alive and keeps its other duties.
type peerConn struct {
	gatedConn
	fetching atomic.Bool
}

// Write is given one whole request.
func (c *peerConn) Write(frame []byte) (int, error) {
	c.fetching.Store(len(frame) >= wire.SizeBytes+2 && kmsg.Key(binary.BigEndian.Uint16(frame[wire.SizeBytes:])) == kmsg.Fetch)
	return c.Conn.Write(frame)
}

func (c *peerConn) Read(p []byte) (int, error) {
	if c.fetching.Load() {
		return c.gatedConn.Read(p)
	}
	return c.Conn.Read(p)
}

// isolate cuts a node off from the others and from its clients, or ends that.
func (m *member) isolate(isolated bool) {
	network := m.cluster.network
	change, move := network.Heal, m.isolation.open
	if isolated {
		change, move = network.Cut, m.isolation.shut
	}
	move()
	for _, other := range m.cluster.members() {
		if other != m && !other.isolation.isShut() {
			change(m.host, other.host)
			change(other.host, m.host)
		}
	}
}
