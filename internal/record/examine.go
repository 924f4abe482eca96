package record

import (
	"errors"
	"fmt"
	"iter"
)

// CRCFrom is where the bytes that a batch's CRC-32C covers begin.
const CRCFrom = attributesAt

// ErrTooLarge is matched by Examine's error for records that may be sound, but
// are more than it will read.
var ErrTooLarge = errors.New("too large to read")

// CRC is the checksum that the header states.
func (b Batch) CRC() uint32 { return uint32(b.int32At(crcAt)) }

// Headers is a view of one record's headers.
type Headers struct{ encoded []byte }

// Empty reports whether there is no header.
func (h Headers) Empty() bool {
	c := cursor{buffer: h.encoded}
	return c.length(0) == 0
}

// All yields each header's key and value. A nil value is null.
func (h Headers) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		c, end := cursor{buffer: h.encoded}, int64(len(h.encoded))
		for range c.length(0) {
			key, value := c.field(0, end), c.field(nullLength, end)
			if !yield(c.bytes(key), c.bytes(value)) {
				return
			}
		}
	}
}

// Examine is Each for a whole batch of unknown origin. It inflates at most limit
// bytes, and its errors carry no code. Unless withData it leaves out keys,
// values and headers, and then holds no record in memory.
func (c *Codecs) Examine(b Batch, limit int64, withData bool, visit func(Record, Headers) bool) error {
	err := c.examine(b, limit, withData, visit)
	if errors.Is(err, errInflatesPast) {
		return fmt.Errorf("the records are %w: they inflate to more than %d bytes", ErrTooLarge, limit)
	}
	return err
}

func (c *Codecs) examine(b Batch, limit int64, withData bool, visit func(Record, Headers) bool) error {
	if b.Count() < 0 {
		return fmt.Errorf("the batch states %d records", b.Count())
	}
	p, err := c.open(b, limit)
	if err != nil {
		return err
	}
	defer p.release()
	records := p.records()
	records.hold = withData
	var f fields
	for index := range b.Count() {
		if err := records.next(index, &f); err != nil {
			if withData && p.streamed && f.size > maxHeldRecord {
				return fmt.Errorf("record %d is %w: it inflates to %d bytes", index, ErrTooLarge, f.size)
			}
			return err
		}
		r := Record{Offset: b.BaseOffset() + int64(f.offsetDelta), Timestamp: b.timestampOf(&f)}
		var headers Headers
		if withData {
			r.Key, r.Value = records.bytes(f.key), records.bytes(f.value)
			headers.encoded = records.buffer[f.value.at+len(r.Value) : records.at]
		}
		if !visit(r, headers) {
			return nil
		}
	}
	return records.finish()
}
