package quorum

import (
	"encoding/binary"
	"errors"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

var errMalformed = errors.New("a message between nodes is malformed")

// message lists its fields once, for both writing and reading.
type message interface{ fields(*codec) }

// codec appends fields to data, or takes them from its front.
type codec struct {
	data            []byte
	reading, failed bool
}

func encode(m message) []byte {
	var c codec
	m.fields(&c)
	return c.data
}

// decode ignores spare bytes, so that a later release can add fields at the
// end. The byte slices in m alias data.
func decode(data []byte, m message) error {
	c := codec{data: data, reading: true}
	if m.fields(&c); c.failed {
		return errMalformed
	}
	return nil
}

func (c *codec) fail() { c.data, c.failed = nil, true }

func number[T ~int | ~int16 | ~int32 | ~int64 | ~uint64](c *codec, v *T) {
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
	var n int
	if *v {
		n = 1
	}
	if number(c, &n); c.reading {
		*v = n != 0
	}
}

// count codes the number of things that follow, each of at least one byte.
func count(c *codec, n int) int {
	if number(c, &n); c.reading && (c.failed || n < 0 || n > len(c.data)) {
		c.fail()
		return 0
	}
	return n
}

func blob(c *codec, v *[]byte) {
	if n := count(c, len(*v)); c.reading {
		*v, c.data = c.data[:n:n], c.data[n:]
	} else {
		c.data = append(c.data, *v...)
	}
}

func text(c *codec, v *string) {
	bytes := []byte(*v)
	if blob(c, &bytes); c.reading {
		*v = string(bytes)
	}
}

func uuid(c *codec, v *kafka.UUID) {
	switch {
	case !c.reading:
		c.data = append(c.data, v[:]...)
	case len(c.data) < len(v):
		c.fail()
	default:
		c.data = c.data[copy(v[:], c.data):]
	}
}

func list[T any](c *codec, v *[]T, element func(*codec, *T)) {
	n := count(c, len(*v))
	for i := 0; i < n && !c.failed; i++ {
		if c.reading {
			*v = append(*v, *new(T))
		}
		element(c, &(*v)[i])
	}
}

// refusal codes an error as Kafka's code and a message.
func refusal(c *codec, v *error) {
	code, words := kafka.WireCode(*v), ""
	if given := kafka.WireMessage(*v); given != nil {
		words = *given
	}
	number(c, &code)
	text(c, &words)
	switch {
	case !c.reading:
	case words == "":
		*v = kafka.ErrorFromWire(code, nil)
	default:
		*v = kafka.ErrorFromWire(code, &words)
	}
}
