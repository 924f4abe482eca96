package peer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/tidemark-broker/tidemark/internal/wire"
)

const (
	correlationBytes = 4
	firstBufferBytes = 512
	// growthFactor bounds the buffer by what has arrived, whatever size a frame claims.
	growthFactor = 8
)

var errBadHeader = errors.New("the response's header is cut short")

// frameReader reads frames into one buffer. Only one request is ever under
// way, so nothing follows a frame, and a small one takes a single read.
type frameReader struct{ buffer []byte }

// read returns the next frame without its size.
func (r *frameReader) read(source io.Reader, maxBytes int) ([]byte, error) {
	if r.buffer == nil {
		r.buffer = make([]byte, firstBufferBytes)
	}
	have, err := io.ReadAtLeast(source, r.buffer, wire.SizeBytes)
	if err != nil {
		return nil, err
	}
	size := int(int32(binary.BigEndian.Uint32(r.buffer)))
	if size < correlationBytes || size > maxBytes {
		return nil, fmt.Errorf("a response claims %d bytes, and must have %d to %d", size, correlationBytes, maxBytes)
	}
	end := wire.SizeBytes + size
	if have > end {
		return nil, errors.New("bytes that were not asked for follow the response")
	}
	for have < end {
		if have == len(r.buffer) {
			// The spare quarter keeps slowly growing responses from copying every time.
			grown := make([]byte, min(end+end/4, have*growthFactor))
			copy(grown, r.buffer)
			r.buffer = grown
		}
		n, err := io.ReadFull(source, r.buffer[have:min(end, len(r.buffer))])
		if err != nil {
			return nil, err
		}
		have += n
	}
	return r.buffer[wire.SizeBytes:end:end], nil
}

// skipTags returns what follows the tagged fields of a flexible header.
func skipTags(rest []byte) ([]byte, error) {
	next := func() (uint64, bool) {
		value, n := binary.Uvarint(rest)
		rest = rest[max(n, 0):]
		return value, n > 0
	}
	count, ok := next()
	if !ok {
		return nil, errBadHeader
	}
	for range count {
		_, hasTag := next()
		size, hasSize := next()
		if !hasTag || !hasSize || size > uint64(len(rest)) {
			return nil, errBadHeader
		}
		rest = rest[size:]
	}
	return rest, nil
}
