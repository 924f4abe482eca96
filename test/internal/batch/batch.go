// Package batch writes and reads v2 record batches for tests.
//
// It shares no code with the broker, so that the two cannot agree on a mistake,
// and it writes whatever it is told to, so that tests can send broken batches.
package batch

import (
	"encoding/binary"
	"hash/crc32"
)

// Where the fields of a batch lie.
const (
	LengthAt      = 8
	LeaderEpochAt = 12
	MagicAt       = 16
	CRCAt         = 17
	AttributesAt  = 21
	HeaderSize    = 61
)

// Flags are the bits of a batch's attributes above the codec.
type Flags int16

// The flags.
const (
	LogAppendTime Flags = 1 << (3 + iota)
	Transactional
	Control
	DeleteHorizon
)

// Batch holds every field of a batch but its length and CRC. Nothing keeps the
// fields consistent with each other.
type Batch struct {
	BaseOffset      int64
	LeaderEpoch     int32
	Magic           int8
	Codec           Codec
	Flags           Flags
	LastOffsetDelta int32
	BaseTimestamp   int64
	MaxTimestamp    int64
	ProducerID      int64
	ProducerEpoch   int16
	BaseSequence    int32
	Count           int32
	Records         []Record
}

// Record is one record. A nil key or value is null.
type Record struct {
	OffsetDelta int32
	Timestamp   int64
	Key, Value  []byte
	Headers     []Header
}

// Header is a record header. A nil value is null.
type Header struct {
	Key   string
	Value []byte
}

// New returns a valid, uncompressed batch of one or more records, which it numbers from 0.
func New(records ...Record) Batch {
	b := Batch{
		LeaderEpoch:     -1,
		Magic:           2,
		LastOffsetDelta: int32(len(records) - 1),
		BaseTimestamp:   records[0].Timestamp,
		MaxTimestamp:    records[0].Timestamp,
		ProducerID:      -1,
		ProducerEpoch:   -1,
		BaseSequence:    -1,
		Count:           int32(len(records)),
	}
	for i, record := range records {
		record.OffsetDelta = int32(i)
		b.Records = append(b.Records, record)
		b.MaxTimestamp = max(b.MaxTimestamp, record.Timestamp)
	}
	return b
}

// Compressed returns the batch with another codec.
func (b Batch) Compressed(codec Codec) Batch {
	b.Codec = codec
	return b
}

// From returns the batch as an idempotent producer would send it.
func (b Batch) From(producerID int64, epoch int16, baseSequence int32) Batch {
	b.ProducerID, b.ProducerEpoch, b.BaseSequence = producerID, epoch, baseSequence
	return b
}

// Bytes encodes the batch.
func (b Batch) Bytes() []byte {
	return b.WithPayload(Compress(b.Codec, b.RecordBytes()))
}

// WithPayload encodes the batch's header, with a true length and CRC, in front of any bytes.
func (b Batch) WithPayload(payload []byte) []byte {
	be := binary.BigEndian
	data := be.AppendUint64(make([]byte, 0, HeaderSize+len(payload)), uint64(b.BaseOffset))
	data = be.AppendUint32(data, uint32(HeaderSize-LeaderEpochAt+len(payload)))
	data = be.AppendUint32(data, uint32(b.LeaderEpoch))
	data = append(data, byte(b.Magic), 0, 0, 0, 0)
	data = be.AppendUint16(data, uint16(b.Codec)|uint16(b.Flags))
	data = be.AppendUint32(data, uint32(b.LastOffsetDelta))
	data = be.AppendUint64(data, uint64(b.BaseTimestamp))
	data = be.AppendUint64(data, uint64(b.MaxTimestamp))
	data = be.AppendUint64(data, uint64(b.ProducerID))
	data = be.AppendUint16(data, uint16(b.ProducerEpoch))
	data = be.AppendUint32(data, uint32(b.BaseSequence))
	data = be.AppendUint32(data, uint32(b.Count))
	data = append(data, payload...)
	be.PutUint32(data[CRCAt:], checksum(data))
	return data
}

// RecordBytes encodes the records alone, uncompressed.
func (b Batch) RecordBytes() []byte {
	var data []byte
	for _, record := range b.Records {
		body := []byte{0} // records have no attributes in use
		body = binary.AppendVarint(body, record.Timestamp-b.BaseTimestamp)
		body = binary.AppendVarint(body, int64(record.OffsetDelta))
		body = appendNullable(body, record.Key)
		body = appendNullable(body, record.Value)
		body = binary.AppendVarint(body, int64(len(record.Headers)))
		for _, header := range record.Headers {
			body = append(binary.AppendVarint(body, int64(len(header.Key))), header.Key...)
			body = appendNullable(body, header.Value)
		}
		data = append(binary.AppendVarint(data, int64(len(body))), body...)
	}
	return data
}

// Legacy encodes one message in a format from before batches: magic 0 or 1.
func Legacy(magic int8, value []byte) []byte {
	be := binary.BigEndian
	message := []byte{byte(magic), 0}
	if magic == 1 {
		message = be.AppendUint64(message, 0) // its timestamp
	}
	message = append(message, 0xff, 0xff, 0xff, 0xff) // a null key
	message = append(be.AppendUint32(message, uint32(len(value))), value...)

	data := be.AppendUint32(make([]byte, LengthAt), uint32(4+len(message)))
	return append(be.AppendUint32(data, crc32.ChecksumIEEE(message)), message...)
}

func appendNullable(data, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(data, -1)
	}
	return append(binary.AppendVarint(data, int64(len(field))), field...)
}

func checksum(data []byte) uint32 {
	return crc32.Checksum(data[AttributesAt:], crc32.MakeTable(crc32.Castagnoli))
}
