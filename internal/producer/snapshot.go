package producer

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"
)

// A snapshot is a version, a CRC-32C of all that follows it, a count, and that
// many entries. All numbers are big-endian.
const (
	snapshotVersion = 1

	crcAt     = 2
	countAt   = 6
	entriesAt = 10
)

// The layout of an entry. Its last 12 bytes, a coordinator epoch and the first
// offset of an open transaction, are -1 for a producer that uses none.
const (
	idAt              = 0
	epochAt           = 8
	lastSequenceAt    = 10
	lastOffsetAt      = 14
	offsetDeltaAt     = 22
	timestampAt       = 26
	coordinatorAt     = 34
	openTransactionAt = 38
	entrySize         = 46
)

// AppendSnapshot appends the state in the format of Kafka's .snapshot files.
//
// Kafka writes one entry for a producer, its newest batch, and so forgets the
// other four at a restart. Here each remembered batch gets an entry, oldest
// first. Kafka reads such a file too, and keeps each producer's last entry.
func (s *State) AppendSnapshot(dst []byte) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, entriesAt)...)
	for _, id := range slices.Sorted(maps.Keys(s.producers)) {
		h := s.producers[id]
		for _, w := range h.batches[:max(h.count-1, 0)] {
			dst = appendEntry(dst, id, h, w)
		}
		newest := h.newest()
		newest.Timestamp = h.lastTimestamp
		dst = appendEntry(dst, id, h, newest)
	}
	snapshot := dst[start:]
	binary.BigEndian.PutUint16(snapshot, snapshotVersion)
	binary.BigEndian.PutUint32(snapshot[countAt:], uint32((len(snapshot)-entriesAt)/entrySize))
	binary.BigEndian.PutUint32(snapshot[crcAt:], checksum(snapshot))
	return dst
}

func appendEntry(dst []byte, id int64, h *history, w written) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(id))
	dst = binary.BigEndian.AppendUint16(dst, uint16(h.epoch))
	dst = binary.BigEndian.AppendUint32(dst, uint32(w.lastSequence))
	dst = binary.BigEndian.AppendUint64(dst, uint64(w.LastOffset))
	dst = binary.BigEndian.AppendUint32(dst, uint32(w.LastOffset-w.BaseOffset))
	dst = binary.BigEndian.AppendUint64(dst, uint64(w.Timestamp))
	dst = binary.BigEndian.AppendUint32(dst, uint32(h.coordinatorEpoch))
	return binary.BigEndian.AppendUint64(dst, uint64(h.transactionFrom))
}

// ParseSnapshot reads what AppendSnapshot or Kafka wrote.
func ParseSnapshot(data []byte) (*State, error) {
	if len(data) < entriesAt {
		return nil, fmt.Errorf("the producer snapshot has %d bytes, too few for its header", len(data))
	}
	if version := int16(binary.BigEndian.Uint16(data)); version != snapshotVersion {
		return nil, fmt.Errorf("the producer snapshot has version %d, and only %d is supported", version, snapshotVersion)
	}
	if stated, actual := binary.BigEndian.Uint32(data[crcAt:]), checksum(data); stated != actual {
		return nil, fmt.Errorf("the producer snapshot states CRC %08x, but its bytes give %08x", stated, actual)
	}
	entries := data[entriesAt:]
	if count := binary.BigEndian.Uint32(data[countAt:]); int64(count)*entrySize != int64(len(entries)) {
		return nil, fmt.Errorf("the producer snapshot states %d entries, but has %d bytes of them", count, len(entries))
	}
	s := NewState()
	for entry := range slices.Chunk(entries, entrySize) {
		s.applyEntry(entry)
	}
	return s, nil
}

func (s *State) applyEntry(entry []byte) {
	int32At := func(at int) int32 { return int32(binary.BigEndian.Uint32(entry[at:])) }
	int64At := func(at int) int64 { return int64(binary.BigEndian.Uint64(entry[at:])) }

	h := s.enter(int64At(idAt), int16(binary.BigEndian.Uint16(entry[epochAt:])))
	h.coordinatorEpoch, h.lastTimestamp = int32At(coordinatorAt), int64At(timestampAt)
	if first := int64At(openTransactionAt); first >= 0 {
		s.join(h, first)
	}
	lastOffset, lastSequence, delta := int64At(lastOffsetAt), int32At(lastSequenceAt), int32At(offsetDeltaAt)
	h.remember(written{
		Stored:       Stored{BaseOffset: lastOffset - int64(delta), LastOffset: lastOffset, Timestamp: h.lastTimestamp},
		baseSequence: (lastSequence - delta) & math.MaxInt32,
		lastSequence: lastSequence,
	})
}

func checksum(snapshot []byte) uint32 {
	return crc32.Checksum(snapshot[countAt:], crc32.MakeTable(crc32.Castagnoli))
}
