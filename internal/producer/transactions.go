package producer

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// NoneOpen stands for the first offset of the oldest open transaction if there is none.
const NoneOpen = math.MaxInt64

// maxUnsettled bounds the ended transactions that are told apart while they
// wait for the high watermark. Beyond it they wait together.
const maxUnsettled = 4096

// Aborted is a transaction whose records readers must drop.
type Aborted struct {
	ProducerID int64
	// FirstOffset is that of its first record, and LastOffset that of its marker.
	FirstOffset, LastOffset int64
	// StableOffset says that every transaction that began below it had ended with this one.
	StableOffset int64
}

// Effect is what a batch does to a partition's transactions.
type Effect struct {
	// OldestOpen is the first offset of the oldest transaction that is open after the batch, or NoneOpen.
	OldestOpen int64
	Aborted    Aborted // if Aborts
	Aborts     bool
}

// transactions are those that hold back the last stable offset.
type transactions struct {
	// open holds their first offsets, rising.
	open []int64
	// unsettled holds the ended ones whose marker may not be below the high
	// watermark. Both fields rise: one that lies within a later one is left out.
	unsettled []extent
}

type extent struct{ first, marker int64 }

func (t *transactions) begin(first int64) {
	i, _ := slices.BinarySearch(t.open, first)
	t.open = slices.Insert(t.open, i, first)
}

func (t *transactions) close(first int64) {
	if i, found := slices.BinarySearch(t.open, first); found {
		t.open = slices.Delete(t.open, i, i+1)
	}
}

func (t *transactions) end(first, marker int64) {
	t.close(first)
	kept, _ := slices.BinarySearchFunc(t.unsettled, first, func(e extent, first int64) int { return cmp.Compare(e.first, first) })
	if kept == maxUnsettled {
		kept--
		first = t.unsettled[kept].first
	}
	t.unsettled = append(t.unsettled[:kept], extent{first: first, marker: marker})
}

func (t *transactions) unsettledAt(highWatermark int64) []extent {
	return t.unsettled[sort.Search(len(t.unsettled), func(i int) bool { return t.unsettled[i].marker >= highWatermark }):]
}

// OldestOpen gives the first offset of the oldest transaction that has no marker, or NoneOpen.
func (s *State) OldestOpen() int64 {
	if len(s.transactions.open) == 0 {
		return NoneOpen
	}
	return s.transactions.open[0]
}

// LastStable gives the first offset of the oldest transaction whose marker is
// not below the high watermark, or else the high watermark.
//
// It reads only what Settle and the transactional batches change.
func (s *State) LastStable(highWatermark int64) int64 {
	stable := min(highWatermark, s.OldestOpen())
	if unsettled := s.transactions.unsettledAt(highWatermark); len(unsettled) > 0 {
		return min(stable, unsettled[0].first)
	}
	return stable
}

// Settle forgets the transactions whose marker is below the high watermark.
func (s *State) Settle(highWatermark int64) {
	t := &s.transactions
	if rest := t.unsettledAt(highWatermark); len(rest) < len(t.unsettled) {
		t.unsettled = t.unsettled[:copy(t.unsettled, rest)]
	}
}

// EndMissed ends the open transactions whose batches all lie from offset `from`
// on and below stable. It is for a replica that has been told that they are over,
// and whose leader had compacted away their markers before it could copy them.
func (s *State) EndMissed(from, stable int64) {
	for _, h := range s.producers {
		if first := h.transactionFrom; h.inTransaction() && first >= from && h.count > 0 && h.newest().LastOffset < stable {
			h.transactionFrom = noTransaction
			s.transactions.close(first)
		}
	}
}

// applyMarker needs the whole batch. One that holds no marker ends nothing.
func (s *State) applyMarker(h *history, b record.Batch) (aborted Aborted, aborts bool) {
	marker, ok := b.Marker()
	if !ok {
		return Aborted{}, false
	}
	h.coordinatorEpoch = marker.CoordinatorEpoch
	if !h.inTransaction() {
		return Aborted{}, false
	}
	first := h.transactionFrom
	h.transactionFrom = noTransaction
	s.transactions.end(first, b.BaseOffset())
	return Aborted{
		ProducerID: marker.ProducerID, FirstOffset: first, LastOffset: b.BaseOffset(),
		StableOffset: min(s.OldestOpen(), b.NextOffset()),
	}, !marker.Commit
}

// Standing is how far one epoch of a producer has come in the partition.
type Standing struct {
	// Open means that a transaction has written and has no marker.
	Open bool
	// EndedBelow is an offset from which on no marker has ended a transaction of the epoch.
	EndedBelow int64
	// CoordinatorEpoch is that of the producer's last marker, or kafka.NoEpoch.
	CoordinatorEpoch int32
}

// Standing fails if the epoch is over.
func (s *State) Standing(id int64, epoch int16) (Standing, error) {
	h := s.producers[id]
	switch err := h.checkEpoch(id, epoch); {
	case err != nil:
		return Standing{}, err
	case h == nil:
		return Standing{EndedBelow: s.forgottenEnd, CoordinatorEpoch: kafka.NoEpoch}, nil
	case h.epoch != epoch:
		return Standing{CoordinatorEpoch: h.coordinatorEpoch}, nil
	}
	return Standing{Open: h.inTransaction(), EndedBelow: h.endedAt, CoordinatorEpoch: h.coordinatorEpoch}, nil
}

// NoteEnd tells Standing of an applied marker that left its transaction's epoch
// as it was. Only the leader that appends a marker knows that, and only it needs to.
func (s *State) NoteEnd(marker record.Batch) {
	if h := s.producers[marker.ProducerID()]; h != nil {
		h.endedAt = marker.NextOffset()
	}
}
