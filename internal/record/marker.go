package record

import (
	"encoding/binary"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const (
	// A marker's value is a version and the coordinator's epoch.
	markerValueBytes = 6

	// MaxMarkerBytes bounds a batch that holds a marker.
	MaxMarkerBytes = 256
)

// Marker ends a producer's transaction in one partition.
type Marker struct {
	ProducerID       int64
	ProducerEpoch    int16
	Commit           bool
	CoordinatorEpoch int32
	// TransactionVersion is not stored. From 2 on, ProducerEpoch is above that of the transaction.
	TransactionVersion int8
}

// SetTransactional marks the batch as one that a coordinator writes in a producer's transaction.
func (b *Builder) SetTransactional(id int64, epoch int16) {
	b.SetProducer(id, epoch, 0)
	b.batch[flagsAt] |= transactionalBit
}

// Batch returns the marker as it is stored.
func (m Marker) Batch(nowMs int64) Batch {
	var key [controlKeyBytes]byte
	var value [markerValueBytes]byte
	if m.Commit {
		binary.BigEndian.PutUint16(key[2:], uint16(CommitMarker))
	}
	binary.BigEndian.PutUint32(value[2:], uint32(m.CoordinatorEpoch))

	b := Builder{batch: make(Batch, 0, 2*HeaderSize)}
	b.SetProducer(m.ProducerID, m.ProducerEpoch, kafka.NoSequence)
	b.batch[flagsAt] |= transactionalBit | controlBit
	b.Add(nowMs, key[:], value[:])
	return b.Batch()
}

// Marker reads the marker in a whole batch. It reports false for any other
// batch, which includes a marker that Kafka's compaction has emptied.
func (b Batch) Marker() (Marker, bool) {
	if !b.IsControl() || b.Count() < 1 || b.Codec() != kafka.Uncompressed || len(b) < b.Size() {
		return Marker{}, false
	}
	records := cursor{buffer: b[HeaderSize:b.Size()]}
	var f fields
	if records.next(0, &f) != nil {
		return Marker{}, false
	}
	key, value := records.bytes(f.key), records.bytes(f.value)
	kind, ok := ControlTypeOf(key)
	if !ok || len(value) < markerValueBytes {
		return Marker{}, false
	}
	return Marker{
		ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(),
		Commit: kind == CommitMarker, CoordinatorEpoch: int32(binary.BigEndian.Uint32(value[2:])),
	}, kind == AbortMarker || kind == CommitMarker
}
