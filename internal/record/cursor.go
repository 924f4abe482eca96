package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

const (
	// nullLength stands in place of the length of a null key or value.
	nullLength = -1

	streamBufferSize = 64 << 10

	// maxHeldRecord bounds a record that is read whole from a stream.
	maxHeldRecord = 32 << 20
)

var (
	errOverrunsBatch  = errors.New("it runs past the end of the batch")
	errOverrunsRecord = errors.New("its fields run past its stated length")
	errUnderrunsSize  = errors.New("its fields end before its stated length")
	errBadVarint      = errors.New("it has a number that is too large for its field")
	errBadLength      = errors.New("it has a length or count that is negative or too large")
)

// cursor parses records from memory or from a stream. Its first error sticks,
// so a record's fields are read without a check after each.
//
// A record is: length, attributes, timestamp delta, offset delta, key, value,
// and a count of headers, each a key and a value. All numbers but the
// attributes are zigzag varints, and keys and values follow their lengths.
type cursor struct {
	buffer []byte
	at     int       // the next unread byte of buffer
	passed int64     // bytes that came before buffer
	source io.Reader // what comes after buffer; nil if nothing does
	hold   bool      // read a stream's records whole, to locate keys and values
	err    error
	broken error // the source's failure, which explains err better
}

// fields is what parsing one record finds.
type fields struct {
	size           int // without its own length
	timestampDelta int64
	offsetDelta    int
	key, value     span
}

// span locates a field in the buffer, if the buffer holds the whole record.
type span struct {
	at, length int
}

func (c *cursor) bytes(s span) []byte {
	if s.length == nullLength {
		return nil
	}
	return c.buffer[s.at : s.at+s.length : s.at+s.length]
}

// next parses the record with the given index in its batch.
func (c *cursor) next(index int32, f *fields) error {
	if c.at == len(c.buffer) && !c.refill(1) {
		return c.explain(fmt.Errorf("the batch ends after %d records, which is fewer than it states", index))
	}
	f.size = c.length(0)
	if c.hold && c.source != nil {
		if f.size > maxHeldRecord {
			return fmt.Errorf("record %d has %d bytes, and at most %d can be read", index, f.size, maxHeldRecord)
		}
		// With this much in hand, no later refill moves the record.
		c.refill(f.size + binary.MaxVarintLen64)
	}
	end := c.position() + int64(f.size)
	c.skip(1) // the attributes, which no version uses
	var short bool
	if f.timestampDelta, short = c.shortVarint(); !short {
		f.timestampDelta = c.varint(binary.MaxVarintLen64)
	}
	f.offsetDelta = c.length(math.MinInt32)
	f.key = c.field(nullLength, end)
	f.value = c.field(nullLength, end)
	for headers := c.length(0); headers > 0 && c.err == nil; headers-- {
		c.field(0, end)
		c.field(nullLength, end)
	}
	if position := c.position(); position < end {
		c.fail(errUnderrunsSize)
	} else if position > end {
		c.fail(errOverrunsRecord)
	}
	if c.err != nil {
		return c.explain(fmt.Errorf("record %d is malformed: %w", index, c.err))
	}
	return nil
}

// finish checks that nothing follows the last record. It takes a stream to its
// end, where the checksums are.
func (c *cursor) finish() error {
	if c.refill(1) {
		return errors.New("the batch has data after the last of the records that it states")
	}
	return c.broken
}

func (c *cursor) explain(err error) error {
	if c.broken != nil {
		return c.broken
	}
	return err
}

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *cursor) position() int64 { return c.passed + int64(c.at) }

func (c *cursor) field(least int, end int64) span {
	length := c.length(least)
	s := span{at: c.at, length: length}
	if int64(length) > end-c.position() {
		c.fail(errOverrunsRecord)
	} else if length > 0 {
		c.skip(length)
	}
	return s
}

// length reads a 32-bit varint that must not be below least.
func (c *cursor) length(least int) int {
	v, ok := c.shortVarint()
	if !ok {
		v = c.varint(binary.MaxVarintLen32)
	}
	if v < int64(least) || v > math.MaxInt32 {
		c.fail(errBadLength)
		return 0
	}
	return int(v)
}

// shortVarint reads the common varint of one or two bytes. It is small enough to be inlined.
func (c *cursor) shortVarint() (int64, bool) {
	rest := c.buffer[c.at:]
	if len(rest) < 2 || rest[0]&rest[1] >= 0x80 {
		return 0, false
	}
	v := uint64(rest[0])
	c.at++
	if v >= 0x80 {
		v += uint64(rest[1])<<7 - 0x80
		c.at++
	}
	return unzigzag(v), true
}

func (c *cursor) varint(maxBytes int) int64 {
	if len(c.buffer)-c.at < maxBytes {
		c.refill(maxBytes)
	}
	v, n := binary.Uvarint(c.buffer[c.at:])
	if n == 0 {
		c.fail(errOverrunsBatch)
		return 0
	}
	if n < 0 || n > maxBytes {
		c.fail(errBadVarint)
		return 0
	}
	c.at += n
	return unzigzag(v)
}

func unzigzag(v uint64) int64 { return int64(v>>1) ^ -int64(v&1) }

func (c *cursor) skip(n int) {
	if n > len(c.buffer)-c.at {
		c.skipPastBuffer(n)
	} else {
		c.at += n
	}
}

func (c *cursor) skipPastBuffer(n int) {
	for n > len(c.buffer)-c.at {
		n -= len(c.buffer) - c.at
		c.at = len(c.buffer)
		if c.err != nil || !c.refill(1) {
			c.fail(errOverrunsBatch)
			return
		}
	}
	c.at += n
}

// refill tries to have n unread bytes in the buffer, and reports whether it has.
func (c *cursor) refill(n int) bool {
	unread := c.buffer[c.at:]
	if len(unread) >= n || c.source == nil {
		return len(unread) >= n
	}
	if cap(c.buffer) < n {
		c.buffer = make([]byte, max(n, streamBufferSize))
	}
	c.buffer = c.buffer[:cap(c.buffer)]
	filled := copy(c.buffer, unread)
	c.passed += int64(c.at)
	c.at = 0
	for filled < n && c.source != nil {
		read, err := c.source.Read(c.buffer[filled:])
		filled += read
		if err != nil {
			c.source = nil
			if !errors.Is(err, io.EOF) {
				c.broken = err
			}
		}
	}
	c.buffer = c.buffer[:filled]
	return filled >= n
}
