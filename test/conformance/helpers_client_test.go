package conformance

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// client is one connection. Any trouble on it ends its test, so it belongs to
// that test's goroutine; a subtest makes its own.
type client struct {
	t    *testing.T
	addr string
	conn *rawclient.Conn
}

// connect opens a connection to the shared broker for the rest of the test.
func connect(t *testing.T) *client {
	t.Helper()
	return connectTo(t, target.addr)
}

func connectTo(t *testing.T, addr string) *client {
	t.Helper()
	conn, err := rawclient.Dial(addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return &client{t: t, addr: addr, conn: conn}
}

// another opens a second connection to the same broker.
func (c *client) another() *client {
	c.t.Helper()
	return connectTo(c.t, c.addr)
}

// request is a kmsg request that is answered by an R. RequestWith is never
// called; it lets the compiler infer R.
type request[R kmsg.Response] interface {
	kmsg.Request
	RequestWith(context.Context, kmsg.Requestor) (R, error)
}

// call sends a request at a version and returns its response.
func call[R kmsg.Response](c *client, version int16, r request[R]) R {
	c.t.Helper()
	return send(c, version, r).await()
}

// pending is a request that has been sent. Await them in the order of sending.
type pending[R kmsg.Response] struct {
	client        *client
	correlationID int32
	response      R
}

// send writes a request and leaves its response to be awaited.
func send[R kmsg.Response](c *client, version int16, r request[R]) pending[R] {
	c.t.Helper()
	r.SetVersion(version)
	correlationID, err := c.conn.Send(r)
	if err != nil {
		c.t.Fatalf("send %s v%d: %v", kmsg.NameForKey(r.Key()), version, err)
	}
	return pending[R]{client: c, correlationID: correlationID, response: r.ResponseKind().(R)}
}

func (p pending[R]) await() R {
	p.client.t.Helper()
	if err := p.client.conn.Receive(p.correlationID, p.response); err != nil {
		p.client.t.Fatal(err)
	}
	return p.response
}

// write sends bytes as they are.
func (c *client) write(data []byte) {
	c.t.Helper()
	if err := c.conn.Write(data); err != nil {
		c.t.Fatal(err)
	}
}

// wantClosed checks that the broker hangs up without sending anything more.
func (c *client) wantClosed() {
	c.t.Helper()
	if frame, err := c.conn.ReadFrame(); !errors.Is(err, rawclient.ErrClosed) {
		c.t.Fatalf("got frame %.64x and error %v, want the connection closed", frame, err)
	}
}

// wantSilence checks that no response comes for a moment. A slow machine can
// only make it pass, so follow it with a check on the answer that ends the wait.
func (c *client) wantSilence() {
	c.t.Helper()
	c.conn.Timeout = 100 * time.Millisecond
	defer func() { c.conn.Timeout = rawclient.DefaultTimeout }()
	if frame, err := c.conn.ReadFrame(); !errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("got frame %.64x and error %v, want the broker to keep waiting", frame, err)
	}
}
