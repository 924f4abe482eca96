package producer

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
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

// Entry is one entry of a snapshot, as it is stored.
type Entry struct {
	At           int64 // where it starts in the snapshot
	ProducerID   int64
	Epoch        int16
	LastSequence int32
	Stored
	CoordinatorEpoch int32
	// TransactionFrom is the first offset of an open transaction, or -1.
	TransactionFrom int64
}

// SnapshotEntries lists the entries that AppendSnapshot or Kafka wrote.
func SnapshotEntries(data []byte) (iter.Seq[Entry], error) {
	if len(data) < entriesAt {
		return nil, fmt.Errorf("the producer snapshot has %d bytes, too few for its header", len(data))
	}
	if version := int16(binary.BigEndian.Uint16(data)); version != snapshotVersion {
		return nil, fmt.Errorf("the producer snapshot has version %d, and only %d is supported", version, snapshotVersion)
	}
	if stated, actual := binary.BigEndian.Uint32(data[crcAt:]), checksum(data); stated != actual {
		return nil, fmt.Errorf("the producer snapshot states CRC %08x, but its bytes give %08x", stated, actual)
	}
	if count, bytes := binary.BigEndian.Uint32(data[countAt:]), len(data)-entriesAt; int64(count)*entrySize != int64(bytes) {
		return nil, fmt.Errorf("the producer snapshot states %d entries, but has %d bytes of them", count, bytes)
	}
	return func(yield func(Entry) bool) {
		for at := entriesAt; at < len(data); at += entrySize {
			if !yield(parseEntry(data, at)) {
				return
			}
		}
	}, nil
}

func parseEntry(snapshot []byte, start int) Entry {
	entry := snapshot[start:]
	int32At := func(at int) int32 { return int32(binary.BigEndian.Uint32(entry[at:])) }
	int64At := func(at int) int64 { return int64(binary.BigEndian.Uint64(entry[at:])) }
	last := int64At(lastOffsetAt)
	return Entry{
		At: int64(start), ProducerID: int64At(idAt), Epoch: int16(binary.BigEndian.Uint16(entry[epochAt:])), LastSequence: int32At(lastSequenceAt),
		Stored:           Stored{BaseOffset: last - int64(int32At(offsetDeltaAt)), LastOffset: last, Timestamp: int64At(timestampAt)},
		CoordinatorEpoch: int32At(coordinatorAt), TransactionFrom: int64At(openTransactionAt),
	}
}

// ParseSnapshot gives the state that a snapshot holds.
func ParseSnapshot(data []byte) (*State, error) {
	entries, err := SnapshotEntries(data)
	if err != nil {
		return nil, err
	}
	s := NewState()
	for e := range entries {
		h := s.enter(e.ProducerID, e.Epoch)
		h.coordinatorEpoch, h.lastTimestamp = e.CoordinatorEpoch, e.Timestamp
		if e.TransactionFrom >= 0 {
			s.join(h, e.TransactionFrom)
		}
		baseSequence := (e.LastSequence - int32(e.LastOffset-e.BaseOffset)) & math.MaxInt32
		h.remember(written{Stored: e.Stored, baseSequence: baseSequence, lastSequence: e.LastSequence})
	}
	return s, nil
}

func checksum(snapshot []byte) uint32 {
	return crc32.Checksum(snapshot[countAt:], crc32.MakeTable(crc32.Castagnoli))
}
