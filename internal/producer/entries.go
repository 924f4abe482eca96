package producer

import (
	"encoding/binary"
	"iter"
	"slices"
)

// Entry is one entry of a snapshot, as it is stored.
type Entry struct {
	At           int64 // where it starts in the snapshot
	ProducerID   int64
	Epoch        int16
	LastSequence int32
	Stored
	// TransactionFrom is the first offset of an open transaction, or -1.
	TransactionFrom int64
}

// SnapshotEntries lists a snapshot's entries.
func SnapshotEntries(data []byte) (iter.Seq[Entry], error) {
	order := binary.BigEndian
	sound := len(data) >= entriesAt && order.Uint16(data) == snapshotVersion && order.Uint32(data[crcAt:]) == checksum(data) &&
		int64(order.Uint32(data[countAt:]))*entrySize == int64(len(data)-entriesAt)
	if !sound {
		_, cause := ParseSnapshot(data)
		return nil, cause
	}
	return func(yield func(Entry) bool) {
		at := int64(entriesAt)
		for entry := range slices.Chunk(data[entriesAt:], entrySize) {
			int32At := func(at int) int32 { return int32(order.Uint32(entry[at:])) }
			int64At := func(at int) int64 { return int64(order.Uint64(entry[at:])) }
			last := int64At(lastOffsetAt)
			if !yield(Entry{
				At: at, ProducerID: int64At(idAt), Epoch: int16(order.Uint16(entry[epochAt:])), LastSequence: int32At(lastSequenceAt),
				Stored:          Stored{BaseOffset: last - int64(int32At(offsetDeltaAt)), LastOffset: last, Timestamp: int64At(timestampAt)},
				TransactionFrom: int64At(openTransactionAt),
			}) {
				return
			}
			at += entrySize
		}
	}, nil
}
