package adopt

import (
	"encoding/binary"
	"errors"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

var errMalformed = errors.New("its fields do not fit its length")

// decoder takes the types of Kafka's flexible encoding off a record. Once it
// has failed it returns zeros, so a caller checks err at the end.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail() { d.rest, d.err = nil, errMalformed }

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.fail()
		return make([]byte, n)
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) int8() int8       { return int8(d.take(1)[0]) }
func (d *decoder) int16() int16     { return int16(binary.BigEndian.Uint16(d.take(2))) }
func (d *decoder) int32() int32     { return int32(binary.BigEndian.Uint32(d.take(4))) }
func (d *decoder) int64() int64     { return int64(binary.BigEndian.Uint64(d.take(8))) }
func (d *decoder) uuid() kafka.UUID { return kafka.UUID(d.take(len(kafka.UUID{}))) }

func (d *decoder) uvarint() uint64 {
	value, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return value
}

// within passes a count of things, a byte or more each, that could fit in the rest.
func (d *decoder) within(count uint64) int {
	if count > uint64(len(d.rest)) {
		d.fail()
		return 0
	}
	return int(count)
}

// length reads that of a string or an array.
func (d *decoder) length() (n int, null bool) {
	stored := d.uvarint()
	return d.within(max(stored, 1) - 1), stored == 0
}

func (d *decoder) nullableString() (text string, null bool) {
	n, null := d.length()
	return string(d.take(n)), null
}

func (d *decoder) string() string {
	text, _ := d.nullableString()
	return text
}

// array returns nil only for null.
func array[T any](d *decoder, element func() T) []T {
	n, null := d.length()
	if null {
		return nil
	}
	elements := []T{}
	for ; n > 0 && d.err == nil; n-- {
		elements = append(elements, element())
	}
	return elements
}

// structs passes over an array whose elements have tagged fields after those that fields reads.
func (d *decoder) structs(fields func()) {
	for n, _ := d.length(); n > 0 && d.err == nil; n-- {
		fields()
		d.tags(func(uint64, *decoder) {})
	}
}

// tags offers each tagged field to visit.
func (d *decoder) tags(visit func(tag uint64, field *decoder)) {
	for n := d.within(d.uvarint()); n > 0 && d.err == nil; n-- {
		tag := d.uvarint()
		field := decoder{rest: d.take(d.within(d.uvarint()))}
		if visit(tag, &field); field.err != nil {
			d.fail()
		}
	}
}
