package wire

import (
	"encoding/binary"
	"errors"
	"math"
)

var (
	errTruncated = errors.New("a field runs past the end of the request")
	errLength    = errors.New("a length is negative or too large")
	errNull      = errors.New("a required field is null")
)

const null = -1 // the length of a null string, array or run of bytes

// reader takes the protocol's types off a byte slice. After its first error it
// returns zeros, so a caller checks err once, and in each loop.
type reader struct {
	rest     []byte
	flexible bool
	err      error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.rest = nil
}

// take returns the next n bytes, or nil if n is null.
func (r *reader) take(n int) []byte {
	if n > len(r.rest) {
		r.fail(errTruncated)
	}
	if n == null || r.err != nil {
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) int16() int16 {
	if b := r.take(2); b != nil {
		return int16(binary.BigEndian.Uint16(b))
	}
	return 0
}

func (r *reader) int32() int32 {
	if b := r.take(4); b != nil {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

func (r *reader) int64() int64 {
	if b := r.take(8); b != nil {
		return int64(binary.BigEndian.Uint64(b))
	}
	return 0
}

func (r *reader) uvarint() uint32 {
	value, n := binary.Uvarint(r.rest)
	switch {
	case n == 0:
		r.fail(errTruncated)
	case n < 0 || n > binary.MaxVarintLen32 || value > math.MaxUint32:
		r.fail(errLength)
	default:
		r.rest = r.rest[n:]
		return uint32(value)
	}
	return 0
}

// checked passes a length that is null or could fit in the rest.
func (r *reader) checked(length int64) int {
	switch {
	case length < null:
		r.fail(errLength)
	case length > int64(len(r.rest)):
		r.fail(errTruncated)
	default:
		return int(length)
	}
	return 0
}

func (r *reader) length() int {
	if r.flexible {
		return r.checked(int64(r.uvarint()) - 1)
	}
	return r.checked(int64(r.int32()))
}

func (r *reader) arrayLength() int {
	length := r.length()
	if length == null {
		r.fail(errNull)
	}
	return length
}

func (r *reader) nullableBytes() []byte { return r.take(r.length()) }

func (r *reader) nullableString() []byte {
	if !r.flexible {
		return r.take(r.checked(int64(r.int16())))
	}
	length := r.length()
	if length > math.MaxInt16 {
		r.fail(errLength)
	}
	return r.take(length)
}

func (r *reader) string() []byte {
	text := r.nullableString()
	if text == nil {
		r.fail(errNull)
	}
	return text
}

func (r *reader) skipTags() {
	if !r.flexible {
		return
	}
	for count := r.uvarint(); count > 0 && r.err == nil; count-- {
		r.uvarint()
		r.take(r.checked(int64(r.uvarint())))
	}
}
