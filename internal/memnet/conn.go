package memnet

import (
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

// conn is one end of a connection.
type conn struct {
	network       *Network
	in, out       *stream
	local, remote *net.TCPAddr

	closed                      bool
	readDeadline, writeDeadline deadline
}

// failure gives the error, if any, that ends an operation on s.
func (c *conn) failure(op string, s *stream, d *deadline) error {
	switch {
	case c.closed:
		return opError(op, net.ErrClosed)
	case d.passed():
		return opError(op, os.ErrDeadlineExceeded)
	case s.broken:
		return opError(op, syscall.ECONNRESET)
	}
	return nil
}

func (c *conn) Read(p []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	in := c.in
	for {
		if err := c.failure("read", in, &c.readDeadline); err != nil {
			return 0, err
		}
		if in.arrived > 0 || len(p) == 0 {
			n := copy(p, in.buffer.Next(min(len(p), in.arrived)))
			in.arrived -= n
			in.changed.Broadcast()
			return n, nil
		}
		if in.endArrived {
			return 0, io.EOF
		}
		in.changed.Wait()
	}
}

func (c *conn) Write(p []byte) (written int, err error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	out := c.out
	for out.writing {
		out.vacated.Wait()
	}
	out.writing = true
	defer func() {
		out.writing = false
		out.vacated.Signal()
	}()
	for {
		if err := c.failure("write", out, &c.writeDeadline); err != nil {
			return written, err
		}
		if c.in.endArrived {
			return written, opError("write", syscall.EPIPE)
		}
		n := min(len(p)-written, bufferBytes-out.buffer.Len())
		if n > 0 {
			out.buffer.Write(p[written : written+n])
			out.send(parcel{bytes: n})
		}
		if written += n; written == len(p) {
			return written, nil
		}
		if n == 0 {
			out.changed.Wait()
		}
	}
}

// Close lets the peer read what was written, and then the end of the stream.
func (c *conn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if c.closed {
		return opError("close", net.ErrClosed)
	}
	c.release()
	c.out.send(parcel{end: true})
	return nil
}

// release ends the connection at this end, and tells the peer nothing.
func (c *conn) release() {
	c.closed = true
	delete(c.network.conns, c)
	c.readDeadline.set(time.Time{}, c.in)
	c.writeDeadline.set(time.Time{}, c.out)
}

func (c *conn) reset() {
	delete(c.network.conns, c)
	c.in.breakBothWays()
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

func (c *conn) SetDeadline(at time.Time) error {
	if err := c.SetReadDeadline(at); err != nil {
		return err
	}
	return c.SetWriteDeadline(at)
}

func (c *conn) SetReadDeadline(at time.Time) error {
	return c.setDeadline(&c.readDeadline, at, c.in)
}

func (c *conn) SetWriteDeadline(at time.Time) error {
	return c.setDeadline(&c.writeDeadline, at, c.out)
}

func (c *conn) setDeadline(d *deadline, at time.Time, s *stream) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if c.closed {
		return opError("set", net.ErrClosed)
	}
	d.set(at, s)
	return nil
}

type deadline struct {
	at    time.Time // zero for none
	timer *time.Timer
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

// set moves the deadline, and wakes those who wait on s both now and then.
func (d *deadline) set(at time.Time, s *stream) {
	if d.timer != nil {
		d.timer.Stop()
	}
	*d = deadline{at: at}
	if wait := time.Until(at); wait > 0 {
		d.timer = time.AfterFunc(wait, func() { wake(&s.changed) })
	}
	s.changed.Broadcast()
}
