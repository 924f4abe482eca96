package server

import (
	"errors"

	"github.com/tidemark-broker/tidemark/internal/vfs"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// flushBytes is the size at which ready answers stop waiting for company.
const flushBytes = 64 << 10

// flush sends the ready answers, or queues them behind pending ones. It blocks
// while the client does not read, which is what bounds a connection's output.
func (c *connection) flush() {
	ready := c.ready
	c.ready = nil
	switch {
	case ready == nil:
	case ready.HeldBytes() > 0 && c.pending.Load() > 0:
		c.enqueue(answer{ready: ready, held: int64(ready.HeldBytes())}, ready.HeldBytes() >= flushBytes || ready.HasSections())
	default:
		c.send(ready)
	}
}

// send writes out and recycles it. If the client is gone, the connection lives
// on for the requests that it has already sent.
func (c *connection) send(out *wire.Response) {
	if held := out.HeldBytes(); held > 0 && !c.deaf.Load() {
		c.watch.outputSince.Store(c.server.clock.Load())
		c.watch.outputBytes.Store(int64(held))
		c.hold(int64(held))
		err := out.Send((*sink)(c))
		c.letGo(int64(held))
		c.noteProgress()
		c.watch.outputBytes.Store(0)
		if end, ours := errors.AsType[*closing](err); ours {
			c.abort(end)
		} else if err != nil {
			c.deaf.Store(true)
		}
	}
	out.Reset()
	c.server.responses.Put(out)
}

// sink is a connection as a wire.Sink.
type sink connection

func (s *sink) WriteBytes(p []byte, more bool) error {
	for len(p) > 0 {
		n, err := s.transport.write(p, more)
		if err != nil {
			return err
		}
		s.wrote(n)
		p = p[n:]
	}
	return nil
}

func (s *sink) WriteSection(section vfs.Section) error {
	for section.Length > 0 {
		n := s.transport.sendFile(section)
		if n == 0 {
			// Copying works where the kernel's way does not, and otherwise
			// tells whether the file or the socket is at fault.
			return s.copySection(section)
		}
		s.wrote(n)
		section.Offset += int64(n)
		section.Length -= n
	}
	return nil
}

func (s *sink) copySection(section vfs.Section) error {
	buffer := s.server.readBuffers.Get().(*readBuffer)
	defer s.server.readBuffers.Put(buffer)
	for done := 0; done < section.Length; {
		chunk := buffer[:min(len(buffer), section.Length-done)]
		if err := vfs.ReadFull(section.File, chunk, section.Offset+int64(done)); err != nil {
			// The frame's size has been sent, so nothing can follow a gap.
			return reasonShortSection.errorf("read %d bytes at position %d: %w", len(chunk), section.Offset+int64(done), err)
		}
		done += len(chunk)
		if err := s.WriteBytes(chunk, done < section.Length); err != nil {
			return err
		}
	}
	return nil
}

func (s *sink) wrote(n int) {
	s.server.metrics.sent.Add(float64(n))
	s.watch.outputSince.Store(s.server.clock.Load())
}
