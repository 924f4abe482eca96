package server

import (
	"bytes"
	"errors"
)

const (
	// readBufferBytes is the largest frame that bypasses the budget.
	readBufferBytes = 32 << 10
	// scrapBytes is how much a waiting connection keeps outside a read buffer.
	scrapBytes = 1 << 10
)

type readBuffer [readBufferBytes]byte

// input is what has been read from the socket but not yet used. A connection
// borrows a read buffer only while it has a use for one.
type input struct {
	unread []byte
	buffer *readBuffer
	// scrap receives the first bytes on a transport whose reads block.
	scrap []byte
	// err ended the stream after unread.
	err error
}

func (in *input) take(n int) []byte {
	taken := in.unread[:n:n]
	in.unread = in.unread[n:]
	return taken
}

// require reads until n bytes are unread. They must fit in a read buffer.
func (c *connection) require(n int) error {
	in := &c.input
	for len(in.unread) < n {
		fresh := len(in.unread) == 0
		got, err := c.read(c.readSpace())
		if errors.Is(err, errWouldBlock) && len(in.unread) <= scrapBytes {
			kept := bytes.Clone(in.unread)
			c.releaseReadBuffer()
			in.unread = kept
		}
		if err != nil {
			return err
		}
		in.unread = in.unread[:len(in.unread)+got]
		if fresh && c.frame.size == 0 {
			c.noteProgress()
		}
	}
	return nil
}

// readSpace makes room right behind the unread bytes, and returns it.
func (c *connection) readSpace() []byte {
	in := &c.input
	if len(in.unread) == 0 && c.transport.blocks() {
		c.releaseReadBuffer()
		if in.scrap == nil {
			in.scrap = make([]byte, scrapBytes)
		}
		in.unread = in.scrap[:0]
		return in.scrap
	}
	if in.buffer == nil {
		in.buffer = c.server.readBuffers.Get().(*readBuffer)
	}
	n := copy(in.buffer[:], in.unread)
	in.unread = in.buffer[:n]
	return in.buffer[n:]
}

// releaseReadBuffer forgets the unread bytes.
func (c *connection) releaseReadBuffer() {
	if c.input.buffer != nil {
		c.server.readBuffers.Put(c.input.buffer)
	}
	c.input.buffer, c.input.unread = nil, nil
}

// read fills some of p, after sending the answers that are ready.
func (c *connection) read(p []byte) (int, error) {
	c.flush()
	if c.input.err != nil {
		return 0, c.input.err
	}
	betweenFrames := c.frame.size == 0 && len(c.input.unread) == 0
	if betweenFrames {
		c.watch.phase.Store(phaseIdle)
	} else {
		c.watch.phase.Store(phaseMidFrame)
	}
	// A reset that came with the last bytes wakes nobody again. It shows in a
	// read, or else when the answer is written.
	n, err := c.transport.read(p, betweenFrames && c.answered)
	if err != nil {
		return 0, err
	}
	c.watch.phase.Store(phaseBusy)
	c.server.metrics.received.Add(float64(n))
	return n, nil
}

// hasHungUp looks for the end of the stream without waiting, by reading ahead
// as far as the read buffer allows.
func (c *connection) hasHungUp() bool {
	in := &c.input
	for in.err == nil && len(in.unread) < readBufferBytes && !c.server.closing.Load() {
		n, err := c.transport.readNow(c.readSpace())
		if errors.Is(err, errWouldBlock) {
			break
		}
		in.unread, in.err = in.unread[:len(in.unread)+n], err
		c.server.metrics.received.Add(float64(n))
	}
	return in.err != nil
}
