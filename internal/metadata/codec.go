package metadata

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// ErrTooNew marks metadata that only a later release can read. Skipping it
// would leave this node with another image than its peers, so the node stops.
var ErrTooNew = errors.New("a newer release of Tidemark wrote this metadata; run that release or a later one")

var errMalformed = errors.New("a field is cut short or out of range")

// recordVersion is the version of every record type so far.
const recordVersion = 0

// Encode returns the stored form of a batch of records.
func Encode(records ...Record) []byte {
	var c codec
	for _, record := range records {
		c.write(record)
	}
	return c.data
}

// Decode is the inverse of Encode. The records share no memory with data.
func Decode(data []byte) ([]Record, error) {
	var records []Record
	for c := (codec{data: data, reading: true}); len(c.data) > 0; {
		position := len(data) - len(c.data)
		record, err := c.read()
		if err != nil {
			return nil, fmt.Errorf("record at byte %d: %w", position, err)
		}
		records = append(records, record)
	}
	return records, nil
}

// codec writes fields or reads them. One list of fields serves both
// directions, so the two cannot drift apart. Writing leaves the fields
// untouched, as they may belong to an image.
type codec struct {
	// data is what has been written, or what is left to read.
	data    []byte
	reading bool
	failed  bool
}

func (c *codec) write(record Record) {
	c.data = binary.AppendUvarint(c.data, uint64(record.recordType()))
	c.data = binary.AppendUvarint(c.data, recordVersion)
	record.fields(c)
}

func (c *codec) read() (Record, error) {
	var number, version uint64
	unsigned(c, &number)
	unsigned(c, &version)
	if c.failed {
		return nil, errMalformed
	}
	record := newRecord(recordType(number))
	if record == nil || version != recordVersion {
		return nil, fmt.Errorf("type %d, version %d is unknown: %w", number, version, ErrTooNew)
	}
	if record.fields(c); c.failed {
		return nil, fmt.Errorf("type %d: %w", number, errMalformed)
	}
	return record, nil
}

func (c *codec) fail() { c.data, c.failed = nil, true }

func (c *codec) take(n uint64) []byte {
	if n > uint64(len(c.data)) {
		c.fail()
		return nil
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}

func unsigned(c *codec, v *uint64) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, *v)
		return
	}
	value, n := binary.Uvarint(c.data)
	if n <= 0 {
		c.fail()
		return
	}
	*v, c.data = value, c.data[n:]
}

func integer[T ~int8 | ~int16 | ~int32 | ~int64](c *codec, v *T) {
	if !c.reading {
		c.data = binary.AppendVarint(c.data, int64(*v))
		return
	}
	value, n := binary.Varint(c.data)
	if n <= 0 || int64(T(value)) != value {
		c.fail()
		return
	}
	*v, c.data = T(value), c.data[n:]
}

func flag(c *codec, v *bool) {
	var n uint64
	if *v {
		n = 1
	}
	if unsigned(c, &n); n > 1 {
		c.fail()
	} else if c.reading {
		*v = n == 1
	}
}

func text(c *codec, v *string) {
	length := uint64(len(*v))
	unsigned(c, &length)
	if c.reading {
		*v = string(c.take(length))
	} else {
		c.data = append(c.data, *v...)
	}
}

func blob(c *codec, v *[]byte) {
	s := string(*v)
	if text(c, &s); c.reading && s != "" {
		*v = []byte(s)
	}
}

// float refuses to read NaN, which no setting can be.
func float(c *codec, v *float64) {
	bits := math.Float64bits(*v)
	if unsigned(c, &bits); c.reading {
		if *v = math.Float64frombits(bits); math.IsNaN(*v) {
			c.fail()
		}
	}
}

func uuid(c *codec, v *kafka.UUID) {
	if c.reading {
		copy(v[:], c.take(uint64(len(v))))
	} else {
		c.data = append(c.data, v[:]...)
	}
}

func list[T any](c *codec, v *[]T, element func(*codec, *T)) {
	count := uint64(len(*v))
	unsigned(c, &count)
	if c.reading && count > 0 {
		// Each element takes a byte at least, which bounds the allocation.
		if count > uint64(len(c.data)) {
			c.fail()
			return
		}
		*v = make([]T, count)
	}
	for i := range *v {
		element(c, &(*v)[i])
	}
}
