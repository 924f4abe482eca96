package record

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// maxHeldKey bounds the memory that reading keys from a stream takes.
const maxHeldKey = 16 << 20

// Keyed is what compaction needs to know of a record.
type Keyed struct {
	Offset int64
	// Key is nil if it is null or huge. It is valid only during the call that is given it.
	Key         []byte
	HasHugeKey  bool // of more than 16 MiB
	IsTombstone bool // the value is null
}

// EachKey is Each without values, so it reads records of any size in little memory.
func (c *Codecs) EachKey(b Batch, visit func(Keyed) bool) error {
	p, err := c.open(b, math.MaxInt64)
	if err != nil {
		return withCode(kafka.CorruptMessage, err)
	}
	defer p.release()
	return withCode(kafka.CorruptMessage, p.eachKey(func(r Keyed, _ int64) bool { return visit(r) }))
}

func (p *payload) eachKey(visit func(r Keyed, timestamp int64) bool) error {
	records := p.records()
	var f fields
	for index := range p.batch.Count() {
		end := records.head(&f)
		r := Keyed{Offset: p.batch.BaseOffset() + int64(f.offsetDelta)}
		records.keyed(&r, end)
		if records.err == nil && !visit(r, p.batch.timestampOf(&f)) {
			return nil
		}
		if err := records.leave(index, end); err != nil {
			return err
		}
	}
	return records.finish()
}

// head reads a record up to its key, and returns the position of its end.
func (c *cursor) head(f *fields) (end int64) {
	f.size = c.length(0)
	end = c.position() + int64(f.size)
	c.skip(1) // the attributes, which no version uses
	var short bool
	if f.timestampDelta, short = c.shortVarint(); !short {
		f.timestampDelta = c.varint(binary.MaxVarintLen64)
	}
	f.offsetDelta = c.length(math.MinInt32)
	if c.position() > end {
		c.fail(errOverrunsRecord)
	}
	return end
}

// keyed reads on from the head, to the start of the value.
func (c *cursor) keyed(r *Keyed, end int64) {
	length := c.length(nullLength)
	if int64(length) > end-c.position() {
		c.fail(errOverrunsRecord)
		return
	}
	r.HasHugeKey = length > maxHeldKey
	if c.source != nil && !r.HasHugeKey {
		// With this much in hand, reading the value's length does not move the key.
		c.refill(length + 1 + binary.MaxVarintLen32)
	}
	key := span{at: c.at, length: length}
	c.skip(max(length, 0))
	r.IsTombstone = c.length(nullLength) == nullLength
	if c.err == nil && !r.HasHugeKey {
		r.Key = c.bytes(key)
	}
}

// leave passes the rest of a record, and reports what was wrong with any of it.
func (c *cursor) leave(index int32, end int64) error {
	if c.position() > end {
		c.fail(errOverrunsRecord)
	} else {
		c.skip(int(end - c.position()))
	}
	if c.err != nil {
		return c.explain(fmt.Errorf("record %d is malformed: %w", index, c.err))
	}
	return nil
}

// copyUntil writes the bytes from here to end.
func (c *cursor) copyUntil(w io.Writer, end int64) error {
	for c.position() < end {
		if !c.refill(1) {
			return c.explain(errOverrunsBatch)
		}
		n := int(min(int64(len(c.buffer)-c.at), end-c.position()))
		if _, err := w.Write(c.buffer[c.at : c.at+n]); err != nil {
			return err
		}
		c.at += n
	}
	return nil
}
