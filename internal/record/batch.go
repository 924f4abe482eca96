// Package record owns Kafka's v2 record batch: reading its header, walking its
// records, building one, and validating what a producer sent.
//
// No input makes it panic, and no input makes it use more memory than [Codecs]
// states. Validation works in the caller's buffer and, once warm, allocates
// nothing. Errors about a batch's content carry a [kafka.ErrorCode].
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Where each field of the header starts. All are big-endian.
const (
	baseOffsetAt      = 0
	lengthAt          = 8
	leaderEpochAt     = 12 // the length counts from here
	magicAt           = 16
	crcAt             = 17
	attributesAt      = 21 // the CRC covers everything from here
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57

	// HeaderSize is the number of bytes before a batch's first record.
	HeaderSize = 61
)

// The attributes, all of which lie in the field's second byte.
const (
	flagsAt          = attributesAt + 1
	codecMask        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

const currentMagic = 2

// ErrTruncated is matched by the error for data that ends inside a batch.
var ErrTruncated = errors.New("the data ends inside a batch")

// Batch is a view of one batch. The header's accessors need only the first
// HeaderSize bytes.
type Batch []byte

// Next splits the first whole batch off stored bytes. It checks the header but
// not the CRC. If data ends inside the batch, the error matches ErrTruncated.
func Next(data []byte) (batch Batch, rest []byte, err error) {
	if err := Batch(data).CheckHeader(); err != nil {
		return nil, data, err
	}
	size := Batch(data).Size()
	if size > len(data) {
		return nil, data, truncated(len(data), size)
	}
	return Batch(data[:size:size]), data[size:], nil
}

func truncated(have, want int) error {
	return fmt.Errorf("%w: %w", kafka.CorruptMessage.Errorf("%d bytes where a batch needs %d", have, want), ErrTruncated)
}

func (b Batch) int32At(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

func (b Batch) putInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) putInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }

// BaseOffset is the offset that the records' offset deltas count from.
func (b Batch) BaseOffset() int64 { return b.int64At(baseOffsetAt) }

// LastOffset is the last offset that the batch covers, even if compaction has
// removed that record.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.lastOffsetDelta()) }

// NextOffset is the first offset after the batch.
func (b Batch) NextOffset() int64 { return b.LastOffset() + 1 }

func (b Batch) lastOffsetDelta() int32 { return b.int32At(lastOffsetDeltaAt) }

// Size is the length of the whole batch, as its header states it.
func (b Batch) Size() int { return leaderEpochAt + int(b.int32At(lengthAt)) }

// LeaderEpoch is the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32At(leaderEpochAt) }

// Magic is the version of the format.
func (b Batch) Magic() int8 { return int8(b[magicAt]) }

// Codec says how the records are compressed.
func (b Batch) Codec() kafka.Codec { return kafka.Codec(b[flagsAt] & codecMask) }

// TimestampType says whose clock the timestamps come from.
func (b Batch) TimestampType() kafka.TimestampType {
	if b[flagsAt]&logAppendTimeBit != 0 {
		return kafka.LogAppendTime
	}
	return kafka.CreateTime
}

// IsTransactional reports whether the batch is part of a transaction.
func (b Batch) IsTransactional() bool { return b[flagsAt]&transactionalBit != 0 }

// IsControl reports whether the batch holds a broker's marker in place of data.
func (b Batch) IsControl() bool { return b[flagsAt]&controlBit != 0 }

// BaseTimestamp is the time that the records' timestamp deltas count from.
func (b Batch) BaseTimestamp() int64 { return b.int64At(baseTimestampAt) }

// MaxTimestamp is the greatest timestamp of any record. Under LogAppendTime it
// is the timestamp of them all.
func (b Batch) MaxTimestamp() int64 { return b.int64At(maxTimestampAt) }

// ProducerID is negative unless the producer is idempotent.
func (b Batch) ProducerID() int64 { return b.int64At(producerIDAt) }

// ProducerEpoch is the epoch of the producer id.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[producerEpochAt:])) }

// BaseSequence is the sequence of the first record, or kafka.NoSequence.
func (b Batch) BaseSequence() int32 { return b.int32At(baseSequenceAt) }

// LastSequence is the sequence of the last record, or kafka.NoSequence.
// Sequences wrap from the greatest int32 to 0.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() < 0 {
		return kafka.NoSequence
	}
	return (b.BaseSequence() + b.lastOffsetDelta()) & math.MaxInt32
}

// Count is the number of records, as the header states it.
func (b Batch) Count() int32 { return b.int32At(countAt) }

// SetBaseOffset moves the batch to an offset. The CRC does not cover it.
func (b Batch) SetBaseOffset(offset int64) { b.putInt64(baseOffsetAt, offset) }

// SetLeaderEpoch stamps the appending leader's epoch. The CRC does not cover it.
func (b Batch) SetLeaderEpoch(epoch int32) { b.putInt32(leaderEpochAt, epoch) }

// SetLogAppendTime gives every record the broker's time, and renews the CRC.
func (b Batch) SetLogAppendTime(ms int64) {
	b[flagsAt] |= logAppendTimeBit
	b.putInt64(maxTimestampAt, ms)
	b.renewCRC()
}

// CheckHeader checks what can be checked without the records: the magic, and
// that the length and the offset range are possible. It fails with
// kafka.CorruptMessage.
func (b Batch) CheckHeader() error {
	if len(b) < HeaderSize {
		return truncated(len(b), HeaderSize)
	}
	if b.Magic() != currentMagic {
		return kafka.CorruptMessage.Errorf("the batch has magic %d, and only %d is supported", b.Magic(), currentMagic)
	}
	if length := b.int32At(lengthAt); length < HeaderSize-leaderEpochAt || length > math.MaxInt32-leaderEpochAt {
		return kafka.CorruptMessage.Errorf("the batch states an impossible length of %d bytes", length)
	}
	if b.lastOffsetDelta() < 0 {
		return kafka.CorruptMessage.Errorf("the batch states a negative last offset delta, %d", b.lastOffsetDelta())
	}
	return nil
}

// CheckCRC checks a whole batch against its checksum. It fails with
// kafka.CorruptMessage.
func (b Batch) CheckCRC() error {
	whole, _, err := Next(b)
	if err != nil {
		return err
	}
	return whole.compareCRC()
}

func (b Batch) compareCRC() error {
	if stated, actual := uint32(b.int32At(crcAt)), b.checksum(); stated != actual {
		return kafka.CorruptMessage.Errorf("the batch states CRC %08x, but its bytes give %08x", stated, actual)
	}
	return nil
}

func (b Batch) checksum() uint32 {
	// MakeTable returns one shared table, which it builds on first use.
	return crc32.Checksum(b[attributesAt:b.Size()], crc32.MakeTable(crc32.Castagnoli))
}

func (b Batch) renewCRC() { b.putInt32(crcAt, int32(b.checksum())) }

// seal makes the length and the CRC agree with the bytes of b.
func (b Batch) seal() {
	b.putInt32(lengthAt, int32(len(b)-leaderEpochAt))
	b.renewCRC()
}
