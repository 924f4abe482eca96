package kafka

import (
	"encoding/base64"
	"fmt"
	"io"
)

// UUID identifies a topic, a directory or a cluster. The zero value means none.
type UUID [16]byte

// NewUUID draws a version 4 UUID from random. Its text never starts with a
// dash, which command-line tools would take for a flag.
func NewUUID(random io.Reader) (UUID, error) {
	var id UUID
	if _, err := io.ReadFull(random, id[:]); err != nil {
		return UUID{}, fmt.Errorf("draw a random id: %w", err)
	}
	id[6] = id[6]&0x0f | 0x40
	id[8] = id[8]&0x3f | 0x80
	const dash = 62 // its place in the URL-safe alphabet
	if id[0]>>2 == dash {
		id[0] &= 0x7f
	}
	return id, nil
}

// ParseUUID reads the 22 characters that String writes.
func ParseUUID(text string) (UUID, error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) != len(UUID{}) {
		return UUID{}, fmt.Errorf("%q is not an id of 22 URL-safe base64 characters", text)
	}
	return UUID(raw), nil
}

// IsZero reports whether the id is absent.
func (id UUID) IsZero() bool { return id == UUID{} }

// String gives the id as Kafka prints it: URL-safe base64 without padding.
func (id UUID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }
