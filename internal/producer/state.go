// Package producer owns one partition's memory of its producers: which sequence
// each must send next, which batches are retries, and which transactions are open.
//
// It is pure: no I/O, clock or lock. The same batches, applied live or replayed
// from a snapshot and the log, give the same state.
package producer

import (
	"maps"
	"math"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// rememberedBatches is the most requests that an idempotent client keeps in
// flight, and so the most that it can retry.
const rememberedBatches = 5

const noTransaction = kafka.NoOffset

// State is the producers of one partition. It is not safe for concurrent use.
type State struct {
	producers    map[int64]*history // nil until the first one, as most partitions of a large node are idle
	transactions transactions
	awaited      map[int64]awaited
	// forgottenEnd is the greatest endedAt of the producers that have expired.
	forgottenEnd int64
}

// Stored says where a batch lies in the log.
type Stored struct {
	BaseOffset, LastOffset int64
	Timestamp              int64 // the batch's MaxTimestamp
}

// history is what is known of one producer.
type history struct {
	epoch            int16
	coordinatorEpoch int32 // of its last marker
	lastTimestamp    int64 // of its last batch or marker
	transactionFrom  int64 // or noTransaction
	endedAt          int64 // the offset after the last marker given to NoteEnd

	count   int
	batches [rememberedBatches]written // the first count, oldest first, all of epoch
}

type written struct {
	Stored
	baseSequence, lastSequence int32
}

// NewState returns the state of a partition that knows no producer.
func NewState() *State { return &State{} }

// Apply remembers a batch that is in the log, with its offsets assigned. It
// reads only the header, except of a marker, and checks nothing: the log is the
// truth. The result means something only for a transactional batch.
func (s *State) Apply(b record.Batch) (effect Effect) {
	if b.ProducerID() >= 0 {
		h := s.enter(b.ProducerID(), b.ProducerEpoch())
		h.lastTimestamp = b.MaxTimestamp()
		h.remember(written{
			Stored:       Stored{BaseOffset: b.BaseOffset(), LastOffset: b.LastOffset(), Timestamp: b.MaxTimestamp()},
			baseSequence: b.BaseSequence(),
			lastSequence: b.LastSequence(),
		})
		switch {
		case !b.IsTransactional():
		case b.IsControl():
			effect.Aborted, effect.Aborts = s.applyMarker(h, b)
		default:
			s.join(h, b.BaseOffset())
		}
	}
	effect.OldestOpen = s.OldestOpen()
	return effect
}

// join begins a transaction at offset, unless the producer has one open.
func (s *State) join(h *history, offset int64) {
	if !h.inTransaction() {
		h.transactionFrom = offset
		s.transactions.begin(offset)
	}
}

// IsLast reports whether a known producer's state rests on b: its newest batch,
// or a marker of an epoch in which it has none.
func (s *State) IsLast(b record.Batch) bool {
	switch h := s.producers[b.ProducerID()]; {
	case h == nil:
		return false
	case h.count == 0:
		return b.IsControl() && b.ProducerEpoch() == h.epoch
	default:
		return h.batches[h.count-1].LastOffset == b.LastOffset()
	}
}

// Active describes a producer.
type Active struct {
	ID                             int64
	Epoch                          int16
	LastSequence, CoordinatorEpoch int32
	LastTimestamp                  int64
	// TransactionFrom is the first offset of its open transaction, or -1.
	TransactionFrom int64
}

// Describe lists the producers by id.
func (s *State) Describe() []Active {
	all := make([]Active, 0, len(s.producers))
	for _, id := range slices.Sorted(maps.Keys(s.producers)) {
		h := s.producers[id]
		all = append(all, Active{
			ID: id, Epoch: h.epoch, LastSequence: h.newest().lastSequence, CoordinatorEpoch: h.coordinatorEpoch,
			LastTimestamp: h.lastTimestamp, TransactionFrom: h.transactionFrom,
		})
	}
	return all
}

// Expire forgets the producers that have no open transaction, and whose newest
// batch or marker has a timestamp below lastWriteBefore.
func (s *State) Expire(lastWriteBefore int64) {
	before := len(s.producers)
	maps.DeleteFunc(s.producers, func(_ int64, h *history) bool {
		expired := !h.inTransaction() && h.lastTimestamp < lastWriteBefore
		if expired {
			s.forgottenEnd = max(s.forgottenEnd, h.endedAt)
		}
		return expired
	})
	if len(s.producers) < before/2 {
		// A map never gives memory back.
		s.producers = maps.Collect(maps.All(s.producers))
	}
}

// enter returns the producer's history in epoch, which has no batches if the epoch is new.
func (s *State) enter(id int64, epoch int16) *history {
	h := s.producers[id]
	if h == nil {
		if s.producers == nil {
			s.producers = make(map[int64]*history)
		}
		h = &history{epoch: epoch, coordinatorEpoch: kafka.NoEpoch, transactionFrom: noTransaction, endedAt: s.forgottenEnd}
		s.producers[id] = h
		delete(s.awaited, id)
	}
	if h.epoch != epoch {
		h.epoch, h.endedAt, h.count, h.batches = epoch, 0, 0, [rememberedBatches]written{}
	}
	return h
}

func (h *history) inTransaction() bool { return h != nil && h.transactionFrom != noTransaction }

// remember passes over a batch without sequences, which only brokers write.
func (h *history) remember(w written) {
	if w.lastSequence < 0 {
		return
	}
	if h.count == len(h.batches) {
		h.count = copy(h.batches[:], h.batches[1:])
	}
	h.batches[h.count] = w
	h.count++
}

// newest returns the last batch, or one whose offsets and sequence are all -1.
func (h *history) newest() written {
	if h.count == 0 {
		return written{Stored: Stored{BaseOffset: kafka.NoOffset, LastOffset: kafka.NoOffset}, lastSequence: kafka.NoSequence}
	}
	return h.batches[h.count-1]
}

func (h *history) nextSequence() int32 { return (h.newest().lastSequence + 1) & math.MaxInt32 }
