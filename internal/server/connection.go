package server

import (
	"context"
	"net"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/wire"
)

// requestsPerTurn is how many requests a connection handles in a row before it lets
// others run. The scheduler alone would give each busy connection ten milliseconds.
const requestsPerTurn = 32

// connection is one client's socket and what is in flight on it.
type connection struct {
	server    *Server
	options   ListenerOptions
	socket    net.Conn
	transport transport
	client    Client

	ctx    context.Context
	cancel context.CancelFunc
	// end is the first cause for closing, from any goroutine.
	end   atomic.Pointer[closing]
	watch watch
	// pending counts the answers that the second goroutine has yet to write.
	// At 0 the reading goroutine may write.
	pending atomic.Int32
	// deaf is set once answers can no longer reach the client.
	deaf atomic.Bool
	// mutedUntil is when the next request may start, or nil.
	mutedUntil atomic.Pointer[time.Time]

	// The rest belongs to the reading goroutine.
	admission admission
	inDoorway bool
	input     input
	frame     frame
	claim     claim
	request   Request
	ready     *wire.Response // answers that wait for company; nil if none
	late      *lateAnswers   // nil until the first Later
	sasl      *saslState     // nil on a listener without SASL
	// proven is set once a whole request has been handled.
	proven bool
	// answered tells whether the last request had an answer, now or later.
	answered bool
}

func newConnection(s *Server, listener string, socket net.Conn, options ListenerOptions) *connection {
	if tcp, ok := socket.(*net.TCPConn); ok {
		// These fail only on a dead socket, which the first read finds too.
		if s.options.SendBuffer > 0 {
			_ = tcp.SetWriteBuffer(s.options.SendBuffer)
		}
		if s.options.ReceiveBuffer > 0 {
			_ = tcp.SetReadBuffer(s.options.ReceiveBuffer)
		}
	}
	c := &connection{
		server: s, options: options, socket: socket,
		transport: newTransport(socket), client: newClient(listener, socket),
	}
	c.ctx, c.cancel = context.WithCancel(s.ctx)
	c.request.Client = &c.client
	c.noteProgress()
	return c
}

// serve runs the connection to its end. It alone closes the socket.
func (c *connection) serve() {
	c.enter()
	end := asClosing(c.run(), reasonHangUp)
	c.watch.phase.Store(phaseBusy)
	if end.reason == reasonHangUp && c.server.closing.Load() {
		end = reasonShutdown.because(nil)
	}
	c.end.CompareAndSwap(nil, end)
	c.dropFrame()

	c.flush()
	if c.late != nil {
		if end.reason == reasonHangUp {
			c.late.cancel()
		}
		c.awaitPending(0)
		c.late.stop()
	}
	c.cancel()
	c.releaseReadBuffer()
	c.leave()
	c.report(c.end.Load())
	c.closeSocket()
	if c.client.Closed != nil {
		c.client.Closed()
	}
}

// abort ends the connection from any goroutine, without further answers.
func (c *connection) abort(end *closing) {
	c.end.CompareAndSwap(nil, end)
	c.deaf.Store(true)
	c.cancel()
	_ = c.socket.SetDeadline(longAgo())
}

// interrupted gives the cause if the connection must take no more requests.
func (c *connection) interrupted() error {
	if end := c.end.Load(); end != nil {
		return end
	}
	if c.server.closing.Load() {
		return reasonShutdown.because(nil)
	}
	return nil
}

// receive handles requests until the connection ends or, with errWouldBlock,
// until there is nothing to read. It can then be called again.
func (c *connection) receive() error {
	for handled := 1; ; handled++ {
		if handled%requestsPerTurn == 0 {
			runtime.Gosched()
		}
		if err := c.interrupted(); err != nil {
			return err
		}
		frame, err := c.nextFrame()
		if err != nil {
			return err
		}
		if err := c.handle(frame); err != nil {
			return err
		}
	}
}

func (c *connection) handle(frame []byte) (err error) {
	if c.sasl != nil && c.sasl.takes(&c.frame) {
		return c.handleSASL(frame)
	}
	request := &c.request
	if request.Body, err = request.Decode(frame); err != nil {
		return requestFailure(err, reasonMalformed, c.frame.key, c.frame.version)
	}
	if err := c.chargeDecoding(); err != nil {
		return err
	}
	if err := c.identify(); err != nil {
		return err
	}
	if err := c.awaitLengthyTurn(); err != nil {
		return err
	}
	if err := c.makeRoom(); err != nil {
		return err
	}
	if c.ready == nil {
		c.ready = c.server.responses.Get().(*wire.Response)
	}
	c.ready.Begin(request.CorrelationID)
	later, err := c.callHandle()
	c.noteThrottle(c.ready)
	pipelined := c.frame.policy.Pipelined
	kept := c.frame.decodingBytes * int64(c.frame.policy.KeptPercent) / 100
	c.dropFrame()
	c.proven = true
	if c.client.Peer {
		c.watch.peer.Store(true)
	}
	c.answered = later != nil || c.ready.FrameBytes() > 0
	c.noteProgress()

	switch {
	case err != nil:
		c.ready.Discard()
		return requestFailure(err, reasonFailed, request.Key, request.Version)
	case later != nil:
		c.ready.Discard()
		c.flush()
		c.enqueue(answer{later: later, header: request.RequestHeader, held: kept}, !pipelined)
	case c.ready.HeldBytes() >= flushBytes || c.ready.HasSections():
		c.flush()
	}
	return nil
}

func (c *connection) callHandle() (later Later, err error) {
	defer recoverInto(&err)
	if c.frame.decodingBytes > maxGarbageBytes {
		defer collectAfter()()
	}
	return c.server.options.Handler.Handle(c.ctx, &c.request, c.ready)
}

func (c *connection) callAdmit(key, version int16) (policy Policy, err error) {
	defer recoverInto(&err)
	if policy, err = c.server.options.Handler.Admit(c.client.Listener, key, version); err == nil && c.sasl != nil {
		return c.admitBySASL(kmsg.Key(key), policy)
	}
	return policy, err
}
