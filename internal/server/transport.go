package server

import (
	"errors"
	"net"
	"os"
	"time"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// errWouldBlock means that there is nothing to read at the moment.
var errWouldBlock = errors.New("nothing to read")

// transport moves a connection's bytes. One goroutine may read while another writes.
type transport interface {
	// run calls receive, and after errWouldBlock again once there may be input.
	run(receive func() error) error
	// blocks reports whether read waits, rather than give errWouldBlock.
	blocks() bool
	// read is called within run. With trustDrained it need not ask the kernel
	// if the last read left nothing behind.
	read(p []byte, trustDrained bool) (int, error)
	// readNow gives errWouldBlock rather than wait.
	readNow(p []byte) (int, error)
	// write sends some of p, waiting if it must. With more, it may hold the
	// bytes back to share a packet with the next.
	write(p []byte, more bool) (int, error)
	// sendFile sends some of a section without copying, or returns 0 if it cannot.
	sendFile(section vfs.Section) int
}

// streamTransport works on any net.Conn.
type streamTransport struct{ socket net.Conn }

func (t streamTransport) run(receive func() error) error { return receive() }

func (t streamTransport) blocks() bool { return true }

func (t streamTransport) read(p []byte, _ bool) (int, error) {
	n, err := t.socket.Read(p)
	if n > 0 {
		// An error that came with the bytes comes again on the next read.
		err = nil
	}
	return n, err
}

func (t streamTransport) readNow(p []byte) (int, error) {
	// A deadline that has passed would fail the read without trying it.
	if err := t.socket.SetReadDeadline(time.Now().Add(time.Millisecond)); err != nil {
		return 0, err
	}
	n, err := t.read(p, false)
	// This may undo an interruption, which is why awaitTurn looks for one afterwards.
	_ = t.socket.SetReadDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errWouldBlock
	}
	return n, err
}

func (t streamTransport) write(p []byte, _ bool) (int, error) {
	// Writing in parts lets the sweeper tell a slow reader from a stalled one.
	return t.socket.Write(p[:min(len(p), flushBytes)])
}

func (t streamTransport) sendFile(vfs.Section) int { return 0 }
