package record

import (
	"math"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Record is one record of a batch, without its headers. A nil key or value is null.
type Record struct {
	Offset, Timestamp int64
	Key, Value        []byte
}

// Each calls visit with the records of a stored batch, in order, until it
// returns false. Keys and values are valid only during the call. It does not
// check the CRC, and fails with kafka.CorruptMessage if the records do not parse.
//
// A compressed batch holds a lane meanwhile, so visit must not wait for
// anything that may itself be waiting for c.
func (c *Codecs) Each(b Batch, visit func(Record) bool) error {
	return withCode(kafka.CorruptMessage, c.walk(b, true, visit))
}

// FindTimestamp finds the first record of a stored batch, from fromOffset on,
// whose timestamp is at least atLeast.
func (c *Codecs) FindTimestamp(b Batch, atLeast, fromOffset int64) (offset, timestamp int64, found bool, err error) {
	offset, timestamp = kafka.NoOffset, kafka.NoTimestamp
	err = c.walk(b, false, func(r Record) bool {
		if r.Offset >= fromOffset && r.Timestamp >= atLeast {
			offset, timestamp, found = r.Offset, r.Timestamp, true
		}
		return !found
	})
	return offset, timestamp, found, withCode(kafka.CorruptMessage, err)
}

// walk leaves out keys and values unless withData, and then holds no record in memory.
func (c *Codecs) walk(b Batch, withData bool, visit func(Record) bool) error {
	b, _, err := Next(b)
	if err != nil {
		return err
	}
	// The limit of the day applies to what is produced, not to what is already stored.
	p, err := c.open(b, math.MaxInt64)
	if err != nil {
		return err
	}
	defer p.release()
	records := p.records()
	records.hold = withData
	var f fields
	for index := range b.Count() {
		if err := records.next(index, &f); err != nil {
			return err
		}
		r := Record{Offset: b.BaseOffset() + int64(f.offsetDelta), Timestamp: b.timestampOf(&f)}
		if withData {
			r.Key, r.Value = records.bytes(f.key), records.bytes(f.value)
		}
		if !visit(r) {
			return nil
		}
	}
	return records.finish()
}

func (b Batch) timestampOf(f *fields) int64 {
	if b.TimestampType() == kafka.LogAppendTime {
		return b.MaxTimestamp()
	}
	return b.BaseTimestamp() + f.timestampDelta
}
