package wire

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// Response collects whole response frames, as bytes and file sections, until
// they are sent together. A handler calls one of the Encode methods; a second
// call replaces what the first wrote. The zero value is ready for use.
type Response struct {
	out      writer
	sections []placedSection

	// The current frame.
	correlationID int32
	firstByte     int
	firstSection  int
	throttling
}

// placedSection is a section that is sent after the first `at` bytes.
type placedSection struct {
	vfs.Section
	at int
}

// Sink is where a Response is sent. Its more says that another call follows at once.
type Sink interface {
	WriteBytes(p []byte, more bool) error
	WriteSection(section vfs.Section) error
}

// Begin starts the frame that answers a request. Earlier frames stay.
func (r *Response) Begin(correlationID int32) {
	r.correlationID, r.firstByte, r.firstSection = correlationID, len(r.out.buf), len(r.sections)
}

// Encode writes a response, with the header that its key and version call for.
func (r *Response) Encode(response kmsg.Response) {
	// A client must read the header of ApiVersions before it knows our versions.
	r.open(response.IsFlexible() && response.Key() != int16(kmsg.ApiVersions))
	r.out.buf = response.AppendTo(r.out.buf)
	r.message = response
	r.seal()
}

func (r *Response) open(flexible bool) {
	r.Discard()
	r.out.flexible = flexible
	r.out.int32(0) // the size, which seal fills in
	r.out.int32(r.correlationID)
	r.out.tags()
}

func (r *Response) seal() {
	binary.BigEndian.PutUint32(r.out.buf[r.firstByte:], uint32(r.FrameBytes()-SizeBytes))
}

// FrameBytes is the length of the current frame on the wire, or 0 if nothing was encoded.
func (r *Response) FrameBytes() int64 {
	length := int64(len(r.out.buf) - r.firstByte)
	for _, section := range r.sections[r.firstSection:] {
		length += int64(section.Length)
	}
	return length
}

// HeldBytes is how much of all frames is in memory.
func (r *Response) HeldBytes() int { return len(r.out.buf) }

// HasSections reports whether any frame keeps a file open.
func (r *Response) HasSections() bool { return len(r.sections) > 0 }

// Discard drops the current frame and releases its sections.
func (r *Response) Discard() {
	for _, section := range r.sections[r.firstSection:] {
		section.Release()
	}
	clear(r.sections[r.firstSection:])
	r.throttling = throttling{}
	r.out.buf, r.sections = r.out.buf[:r.firstByte], r.sections[:r.firstSection]
}

// Reset drops every frame and releases their sections.
func (r *Response) Reset() {
	r.firstByte, r.firstSection = 0, 0
	r.Discard()
	// A rare giant must not stay in memory for as long as r is reused.
	const maxKeptBytes = 1 << 20
	if cap(r.out.buf) > maxKeptBytes {
		*r = Response{}
	}
}

// Send passes every frame to sink in order. The caller still has to Reset.
func (r *Response) Send(sink Sink) error {
	sent := 0
	for _, section := range r.sections {
		if err := sink.WriteBytes(r.out.buf[sent:section.at], true); err != nil {
			return err
		}
		if err := sink.WriteSection(section.Section); err != nil {
			return err
		}
		sent = section.at
	}
	return sink.WriteBytes(r.out.buf[sent:], false)
}
