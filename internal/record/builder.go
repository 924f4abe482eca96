package record

import (
	"encoding/binary"
	"math/bits"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Builder makes uncompressed batches in a buffer that it reuses. The zero
// value is an empty batch without a producer.
type Builder struct {
	batch Batch // empty, or a header and its records; sealed only by Batch
}

// Reset forgets the records and the producer.
func (b *Builder) Reset() { b.batch = b.batch[:0] }

func (b *Builder) start() {
	if len(b.batch) > 0 {
		return
	}
	b.batch = append(b.batch, make([]byte, HeaderSize)...)
	b.batch[magicAt] = currentMagic
	b.batch.SetLeaderEpoch(kafka.NoEpoch)
	b.batch.putInt64(baseTimestampAt, kafka.NoTimestamp)
	b.batch.putInt64(maxTimestampAt, kafka.NoTimestamp)
	b.SetProducer(kafka.NoProducerID, kafka.NoProducerEpoch, kafka.NoSequence)
}

// SetProducer marks the batch as an idempotent producer's.
func (b *Builder) SetProducer(id int64, epoch int16, baseSequence int32) {
	b.start()
	b.batch.putInt64(producerIDAt, id)
	binary.BigEndian.PutUint16(b.batch[producerEpochAt:], uint16(epoch))
	b.batch.putInt32(baseSequenceAt, baseSequence)
}

// Add copies a record into the batch. A nil key or value is null.
func (b *Builder) Add(timestampMs int64, key, value []byte) {
	b.start()
	index := b.batch.Count()
	if index == 0 {
		b.batch.putInt64(baseTimestampAt, timestampMs)
	}
	b.batch.putInt64(maxTimestampAt, max(timestampMs, b.batch.MaxTimestamp()))
	b.batch.putInt32(lastOffsetDeltaAt, index)
	b.batch.putInt32(countAt, index+1)

	const attributes, headerCount = 0, 0 // a byte each
	delta := timestampMs - b.batch.BaseTimestamp()
	size := 2 + varintSize(delta) + varintSize(int64(index)) + fieldSize(key) + fieldSize(value)
	out := append(binary.AppendVarint(b.batch, int64(size)), attributes)
	out = binary.AppendVarint(out, delta)
	out = binary.AppendVarint(out, int64(index))
	b.batch = append(appendField(appendField(out, key), value), headerCount)
}

// Len is the size of the batch in bytes, with its header.
func (b *Builder) Len() int { return max(len(b.batch), HeaderSize) }

// Count is the number of records added.
func (b *Builder) Count() int {
	if len(b.batch) == 0 {
		return 0
	}
	return int(b.batch.Count())
}

// Batch returns the batch, at base offset 0. It is valid until the builder is
// next changed.
func (b *Builder) Batch() Batch {
	b.start()
	b.batch.SetBaseOffset(0)
	b.batch.seal()
	return b.batch
}

func appendField(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, nullLength)
	}
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

// fieldSize holds for null too, whose length takes one byte as 0 does.
func fieldSize(field []byte) int { return varintSize(int64(len(field))) + len(field) }

func varintSize(v int64) int {
	zigzag := uint64(v<<1) ^ uint64(v>>63)
	return (bits.Len64(zigzag|1) + 6) / 7
}
