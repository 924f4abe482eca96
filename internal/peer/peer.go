// Package peer is one outbound connection to another node, speaking Kafka's framing.
//
// A connection answers in order, so a caller keeps one for each destination and
// purpose. It starts no goroutine and never repeats a request: after an error
// that is not ErrNotSent, the other side may or may not have acted.
package peer

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/wire"
)

const defaultMaxResponseBytes = 100 << 20

// ErrNotSent is wrapped by the errors that came before any byte of the request left.
var ErrNotSent = errors.New("not sent")

// Dial opens a connection to a host and port.
type Dial func(ctx context.Context, address string) (net.Conn, error)

// DialTCP is the Dial of the real network.
func DialTCP(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// Options say whom a Conn talks to.
type Options struct {
	Dial              Dial
	Address, ClientID string
	// MaxResponseBytes bounds a response's frame. With 0 it is 100 MiB.
	MaxResponseBytes int
}

// Conn dials on first use, and again after any failure. A call whose context
// ends drops the connection. Concurrent calls take turns.
type Conn struct {
	options Options

	// turn is held for a whole call, and guards the three fields after it.
	turn          chan struct{}
	correlationID int32
	out           []byte
	in            frameReader

	mu     sync.Mutex
	socket net.Conn // nil unless connected
	closed bool
}

// New returns a Conn that has not dialled yet.
func New(options Options) *Conn {
	if options.MaxResponseBytes == 0 {
		options.MaxResponseBytes = defaultMaxResponseBytes
	}
	return &Conn{options: options, turn: make(chan struct{}, 1)}
}

// Request sends a request at the version set on it, and decodes the response.
func (c *Conn) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	response := request.ResponseKind()
	response.SetVersion(request.GetVersion())
	err := c.call(ctx, request, func(socket net.Conn) error {
		body, err := c.receive(socket, request)
		if err != nil {
			return err
		}
		c.in = frameReader{} // decoded bytes alias the buffer, so the response keeps it
		return response.ReadFrom(body)
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

// Exchange sends a request and returns what follows the response's header, in
// a buffer that the next call reuses. It is for a Conn with a single caller.
func (c *Conn) Exchange(ctx context.Context, request kmsg.Request) (body []byte, err error) {
	err = c.call(ctx, request, func(socket net.Conn) (err error) {
		body, err = c.receive(socket, request)
		return err
	})
	return body, err
}

// Send writes a request of a kind that gets no response.
func (c *Conn) Send(ctx context.Context, request kmsg.Request) error {
	return c.call(ctx, request, func(net.Conn) error { return nil })
}

// Watch returns when an idle connection breaks, or at once if there is none.
// It also returns when ctx ends, and then leaves the connection as it is.
func (c *Conn) Watch(ctx context.Context) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return
	}
	c.mu.Lock()
	socket := c.socket
	c.mu.Unlock()
	if socket == nil {
		return
	}
	interrupted := make(chan struct{})
	spare := context.AfterFunc(ctx, func() {
		_ = socket.SetReadDeadline(time.Unix(1, 0)) // fails only on a socket that fails the read too
		close(interrupted)
	})
	_, err := socket.Read(make([]byte, 1))
	if !spare() {
		<-interrupted
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) || socket.SetReadDeadline(time.Time{}) != nil {
		c.Drop()
	}
}

// Close drops the connection for good, which fails a call that is using it.
func (c *Conn) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.Drop()
}

func (c *Conn) call(ctx context.Context, request kmsg.Request, then func(net.Conn) error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", ErrNotSent, ctx.Err())
	}
	socket, err := c.connect(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	spare := context.AfterFunc(ctx, func() { _ = socket.Close() })
	if err = c.write(socket, request); err == nil {
		err = then(socket)
	}
	interrupted := !spare()
	if err != nil || interrupted {
		c.Drop()
	}
	switch {
	case err == nil:
		return nil
	case interrupted:
		err = ctx.Err()
	}
	return fmt.Errorf("request to %s: %w", c.options.Address, err)
}

func (c *Conn) connect(ctx context.Context) (net.Conn, error) {
	c.mu.Lock()
	socket, closed := c.socket, c.closed
	c.mu.Unlock()
	switch {
	case closed:
		return nil, net.ErrClosed
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case socket != nil && renewLogin(ctx, socket) == nil:
		return socket, nil
	case socket != nil:
		c.Drop()
	}
	socket, err := c.options.Dial(ctx, c.options.Address)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errors.Join(net.ErrClosed, socket.Close())
	}
	c.socket = socket
	return socket, nil
}

// Drop ends the present connection, from any goroutine. The next call dials again.
func (c *Conn) Drop() {
	c.mu.Lock()
	socket := c.socket
	c.socket = nil
	c.mu.Unlock()
	if socket != nil {
		_ = socket.Close() // nothing more is wanted from it
	}
}

func (c *Conn) write(socket net.Conn, request kmsg.Request) error {
	c.correlationID++
	frame := binary.BigEndian.AppendUint32(c.out[:0], 0) // the size, once it is known
	frame = binary.BigEndian.AppendUint16(frame, uint16(request.Key()))
	frame = binary.BigEndian.AppendUint16(frame, uint16(request.GetVersion()))
	frame = binary.BigEndian.AppendUint32(frame, uint32(c.correlationID))
	frame = binary.BigEndian.AppendUint16(frame, uint16(len(c.options.ClientID)))
	frame = append(frame, c.options.ClientID...)
	if request.IsFlexible() {
		frame = append(frame, 0) // no tags
	}
	frame = request.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-wire.SizeBytes))
	// A rare giant, such as a snapshot, must not stay in memory.
	const maxKeptBytes = 1 << 20
	if cap(frame) <= maxKeptBytes {
		c.out = frame
	}
	_, err := socket.Write(frame)
	return err
}

func (c *Conn) receive(socket net.Conn, request kmsg.Request) ([]byte, error) {
	frame, err := c.in.read(socket, c.options.MaxResponseBytes)
	if err != nil {
		return nil, err
	}
	if id := int32(binary.BigEndian.Uint32(frame)); id != c.correlationID {
		return nil, fmt.Errorf("got the answer to request %d in place of %d", id, c.correlationID)
	}
	body := frame[correlationBytes:]
	if request.IsFlexible() && request.Key() != int16(kmsg.ApiVersions) {
		return skipTags(body)
	}
	return body, nil
}
