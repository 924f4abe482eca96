package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
)

const codecMask = 7

// Parse decodes the batches in a fetch response and checks their CRCs. As
// consumers do, it drops a last batch that is cut short.
func Parse(data []byte) ([]Batch, error) {
	var batches []Batch
	for len(data) >= LeaderEpochAt {
		size := LeaderEpochAt + int(binary.BigEndian.Uint32(data[LengthAt:]))
		if size > len(data) {
			break
		}
		b, err := parseOne(data[:size])
		if err != nil {
			return nil, fmt.Errorf("batch %d: %w", len(batches), err)
		}
		batches, data = append(batches, b), data[size:]
	}
	return batches, nil
}

func parseOne(data []byte) (Batch, error) {
	be := binary.BigEndian
	if len(data) < HeaderSize {
		return Batch{}, fmt.Errorf("%d bytes are too few for a header", len(data))
	}
	if got, want := be.Uint32(data[CRCAt:]), checksum(data); got != want {
		return Batch{}, fmt.Errorf("CRC is %08x, want %08x", got, want)
	}
	attributes := be.Uint16(data[AttributesAt:])
	b := Batch{
		BaseOffset:      int64(be.Uint64(data)),
		LeaderEpoch:     int32(be.Uint32(data[LeaderEpochAt:])),
		Magic:           int8(data[MagicAt]),
		Codec:           Codec(attributes & codecMask),
		Flags:           Flags(attributes &^ codecMask),
		LastOffsetDelta: int32(be.Uint32(data[23:])),
		BaseTimestamp:   int64(be.Uint64(data[27:])),
		MaxTimestamp:    int64(be.Uint64(data[35:])),
		ProducerID:      int64(be.Uint64(data[43:])),
		ProducerEpoch:   int16(be.Uint16(data[51:])),
		BaseSequence:    int32(be.Uint32(data[53:])),
		Count:           int32(be.Uint32(data[57:])),
	}
	payload, err := decompress(b.Codec, data[HeaderSize:])
	if err != nil {
		return Batch{}, fmt.Errorf("decompress %s: %w", b.Codec, err)
	}
	for in := (&reader{data: payload}); len(in.data) > 0; {
		body := &reader{data: in.nullable()}
		record := body.record(b.BaseTimestamp)
		if in.short || body.short || len(body.data) > 0 {
			return Batch{}, fmt.Errorf("record %d does not fit its length", len(b.Records))
		}
		b.Records = append(b.Records, record)
	}
	if len(b.Records) != int(b.Count) {
		return Batch{}, errors.New("the count disagrees with the records")
	}
	return b, nil
}

// reader yields zero values once it has run short.
type reader struct {
	data  []byte
	short bool
}

func (r *reader) record(baseTimestamp int64) Record {
	r.take(1) // attributes
	record := Record{
		Timestamp:   baseTimestamp + r.varint(),
		OffsetDelta: int32(r.varint()),
		Key:         r.nullable(),
		Value:       r.nullable(),
	}
	for left := r.varint(); left > 0 && !r.short; left-- {
		record.Headers = append(record.Headers, Header{Key: string(r.nullable()), Value: r.nullable()})
	}
	return record
}

func (r *reader) varint() int64 {
	value, size := binary.Varint(r.data)
	if size <= 0 {
		r.short = true
		return 0
	}
	r.data = r.data[size:]
	return value
}

func (r *reader) nullable() []byte {
	if size := r.varint(); size >= 0 {
		return r.take(size)
	}
	return nil
}

func (r *reader) take(size int64) []byte {
	if size > int64(len(r.data)) {
		r.short = true
		return nil
	}
	field := r.data[:size:size]
	r.data = r.data[size:]
	return field
}
