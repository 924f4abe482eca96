package server

import (
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	// tlsChunkBytes is how much is read from a file, encrypted and written at a time.
	tlsChunkBytes = 128 << 10
	// tlsRecordBytes is the most that one record holds.
	tlsRecordBytes = 16 << 10
	// farewellTimeout is how long TLS's closing message may wait for a full socket.
	farewellTimeout = 10 * time.Millisecond
)

// tlsBuffer holds a chunk, with room for the records' headers and a part that came before it.
type tlsBuffer [tlsChunkBytes + tlsRecordBytes]byte

// tlsTransport encrypts. crypto/tls writes each record by itself, so they are
// gathered here into few system calls. The buffers are borrowed only during a write.
type tlsTransport struct {
	streamTransport
	conn   *tls.Conn
	socket *gatheringSocket
}

func newTLSTransport(socket net.Conn, settings *tls.Config, buffers *sync.Pool) *tlsTransport {
	t := &tlsTransport{socket: &gatheringSocket{Conn: socket, buffers: buffers}}
	t.conn = tls.Server(t.socket, settings)
	t.streamTransport = streamTransport{t.conn}
	return t
}

func (t *tlsTransport) write(p []byte, more bool) (int, error) {
	part := p[:min(len(p), tlsChunkBytes)]
	if more || len(part) > tlsRecordBytes {
		t.socket.gather()
	}
	n, err := t.conn.Write(part)
	if err != nil || !more || len(part) == tlsChunkBytes {
		if flushErr := t.socket.flush(); err == nil {
			err = flushErr
		}
	}
	return n, err
}

// sendFile copies, as it must, but in larger steps than the caller would.
func (t *tlsTransport) sendFile(section vfs.Section) int {
	buffer := borrowTLSBuffer(t.socket.buffers)
	defer t.socket.buffers.Put(buffer)
	chunk := buffer[:min(section.Length, tlsChunkBytes)]
	if vfs.ReadFull(section.File, chunk, section.Offset) != nil {
		return 0
	}
	n, err := t.write(chunk, false)
	if err != nil {
		return 0
	}
	return n
}

// farewell tells the client that the end of the stream is meant.
func (t *tlsTransport) farewell() { _ = t.conn.CloseWrite() }

func borrowTLSBuffer(buffers *sync.Pool) *tlsBuffer {
	if buffer, ok := buffers.Get().(*tlsBuffer); ok {
		return buffer
	}
	return new(tlsBuffer)
}

// gatheringSocket holds writes back between gather and flush.
type gatheringSocket struct {
	net.Conn
	buffers *sync.Pool

	// mu is needed because reading can make TLS write too.
	mu     sync.Mutex
	buffer *tlsBuffer // nil unless gathering
	held   int
	// err lasts, as nothing can follow a lost record.
	err error
}

func (s *gatheringSocket) gather() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.buffer == nil {
		s.buffer = borrowTLSBuffer(s.buffers)
	}
}

func (s *gatheringSocket) Write(record []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.buffer == nil {
		s.send(record)
		return len(record), s.err
	}
	if s.held+len(record) > len(s.buffer) {
		s.send(s.buffer[:s.held])
		s.held = 0
	}
	s.held += copy(s.buffer[s.held:], record)
	return len(record), s.err
}

func (s *gatheringSocket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.buffer != nil {
		s.send(s.buffer[:s.held])
		s.buffers.Put(s.buffer)
		s.buffer, s.held = nil, 0
	}
	return s.err
}

func (s *gatheringSocket) send(p []byte) {
	if s.err == nil {
		_, s.err = s.Conn.Write(p)
	}
}

// SetWriteDeadline shortens the five seconds that crypto/tls gives its closing message.
func (s *gatheringSocket) SetWriteDeadline(deadline time.Time) error {
	if soon := time.Now().Add(farewellTimeout); deadline.After(soon) {
		deadline = soon
	}
	return s.Conn.SetWriteDeadline(deadline)
}
