// Package rawclient speaks Kafka's protocol over one connection, with no
// negotiation, routing or retries: what a test sends is what the broker gets.
//
// It shares no code with the broker, and it is stricter than any real client.
// A response must come in request order and be exactly the encoding of its own
// fields, so a spare byte, or a null where the schema allows none, is an error.
package rawclient

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// DefaultTimeout is long enough that only a broker that hangs reaches it.
	DefaultTimeout = time.Minute

	maxResponseBytes = 256 << 20
)

// ErrClosed reports that the broker ended the connection between two responses.
var ErrClosed = errors.New("the broker closed the connection")

// Conn is one connection to a broker. It is not safe for concurrent use.
type Conn struct {
	// ClientID goes into every request header; nil is the null id.
	ClientID *string
	// Timeout bounds each read and each write.
	Timeout time.Duration

	socket            net.Conn
	lastCorrelationID int32
}

// Dial connects to a broker.
func Dial(address string) (*Conn, error) {
	socket, err := net.DialTimeout("tcp", address, DefaultTimeout)
	if err != nil {
		return nil, err
	}
	return Over(socket), nil
}

// Over speaks on a connection that is already open.
func Over(socket net.Conn) *Conn {
	return &Conn{ClientID: new("rawclient"), Timeout: DefaultTimeout, socket: socket}
}

// Close hangs up.
func (c *Conn) Close() error { return c.socket.Close() }

// Call sends a request, at the version set on it, and reads its response.
func (c *Conn) Call(request kmsg.Request) (kmsg.Response, error) {
	correlationID, err := c.Send(request)
	if err != nil {
		return nil, err
	}
	response := request.ResponseKind()
	return response, c.Receive(correlationID, response)
}

// Send writes a request without waiting for its response.
func (c *Conn) Send(request kmsg.Request) (correlationID int32, err error) {
	header := c.Header(request)
	return header.CorrelationID, c.Write(Frame(header, request.AppendTo(nil)))
}

// Header returns a header for the request with the next correlation id, for
// tests that assemble a frame themselves.
func (c *Conn) Header(request kmsg.Request) Header {
	c.lastCorrelationID++
	return Header{
		Key:           request.Key(),
		Version:       request.GetVersion(),
		CorrelationID: c.lastCorrelationID,
		ClientID:      c.ClientID,
		Flexible:      request.IsFlexible(),
	}
}

// Write sends bytes as they are.
func (c *Conn) Write(data []byte) error {
	if err := c.socket.SetWriteDeadline(time.Now().Add(c.Timeout)); err != nil {
		return err
	}
	_, err := c.socket.Write(data)
	return asClosed(err)
}

// Receive decodes the next frame into response, at the version set on it.
func (c *Conn) Receive(correlationID int32, response kmsg.Response) error {
	frame, err := c.ReadFrame()
	if err == nil {
		err = decode(frame, correlationID, response)
	}
	if err != nil {
		return fmt.Errorf("%s v%d response: %w", kmsg.NameForKey(response.Key()), response.GetVersion(), err)
	}
	return nil
}

// ReadFrame returns the next response, without its size.
func (c *Conn) ReadFrame() ([]byte, error) {
	if err := c.socket.SetReadDeadline(time.Now().Add(c.Timeout)); err != nil {
		return nil, err
	}
	var prefix [4]byte
	if _, err := io.ReadFull(c.socket, prefix[:]); err != nil {
		return nil, asClosed(err)
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxResponseBytes {
		return nil, fmt.Errorf("implausible frame of %d bytes", size)
	}
	frame := make([]byte, size)
	if n, err := io.ReadFull(c.socket, frame); err != nil {
		return nil, fmt.Errorf("frame ends after %d of %d bytes: %w", n, size, err)
	}
	return frame, nil
}

// asClosed folds the ways in which a hang-up shows. It is a reset when the
// broker had not read everything that was sent.
func asClosed(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return ErrClosed
	}
	return err
}

func decode(frame []byte, correlationID int32, response kmsg.Response) error {
	header := binary.BigEndian.AppendUint32(nil, uint32(correlationID))
	// A client reads ApiVersions before it knows what the broker speaks, so that header never changes.
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		header = append(header, 0)
	}
	body, ok := bytes.CutPrefix(frame, header)
	if !ok {
		return fmt.Errorf("header is %x, want %x (correlation id %d)", frame[:min(len(frame), len(header))], header, correlationID)
	}
	if err := response.ReadFrom(body); err != nil {
		return err
	}
	if exact := response.AppendTo(nil); !bytes.Equal(body, exact) {
		at := 0
		for at < len(body) && at < len(exact) && body[at] == exact[at] {
			at++
		}
		return fmt.Errorf("body has %d bytes, its fields encode to %d; from byte %d it reads %.16x, want %.16x",
			len(body), len(exact), at, body[at:], exact[at:])
	}
	return nil
}
