// Package producer owns one partition's memory of its idempotent producers:
// which sequence each must send next, and which batches are retries.
//
// It is pure: no I/O, clock or lock. The same batches, applied live or replayed
// from a snapshot and the log, give the same state.
package producer

import (
	"maps"
	"math"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// rememberedBatches is the most requests that an idempotent client keeps in
// flight, and so the most that it can retry.
const rememberedBatches = 5

// State is the producers of one partition. It is not safe for concurrent use.
type State struct {
	producers map[int64]*history // nil until the first one, as most partitions of a large node are idle
}

// Stored says where a batch lies in the log.
type Stored struct {
	BaseOffset, LastOffset int64
	Timestamp              int64 // the batch's MaxTimestamp
}

// history is a producer's newest batches, all of its current epoch.
type history struct {
	epoch   int16
	count   int
	batches [rememberedBatches]written // the first count, oldest first
}

type written struct {
	Stored
	baseSequence, lastSequence int32
}

// NewState returns the state of a partition that knows no producer.
func NewState() *State { return &State{} }

// Check decides whether b may be appended, and changes nothing. For a retry of
// a remembered batch it returns where the first copy lies.
//
// An unknown producer may start at any sequence, since retention may have taken
// its batches. That cannot be so if logNeverWritten; then a sequence other than
// 0 means that an earlier batch went missing.
func (s *State) Check(b record.Batch, logNeverWritten bool) (duplicate Stored, isDuplicate bool, err error) {
	id, epoch, sequence := b.ProducerID(), b.ProducerEpoch(), b.BaseSequence()
	if id < 0 {
		return Stored{}, false, nil
	}
	var expected int32
	switch h := s.producers[id]; {
	case epoch < kafka.NoProducerEpoch:
		return Stored{}, false, kafka.InvalidProducerEpoch.Errorf("producer %d sent the impossible epoch %d", id, epoch)
	case h == nil:
		if !logNeverWritten {
			expected = sequence
		}
	case epoch < h.epoch:
		return Stored{}, false, kafka.InvalidProducerEpoch.Errorf(
			"producer %d sent epoch %d, but has already written in epoch %d", id, epoch, h.epoch)
	case epoch == h.epoch:
		for _, w := range h.batches[:h.count] {
			if w.baseSequence == sequence && w.lastSequence == b.LastSequence() {
				return w.Stored, true, nil
			}
		}
		expected = h.nextSequence()
	}
	if sequence != expected {
		return Stored{}, false, kafka.OutOfOrderSequenceNumber.Errorf(
			"producer %d sent sequence %d in epoch %d, where %d comes next", id, sequence, epoch, expected)
	}
	return Stored{}, false, nil
}

// Apply remembers a batch that is in the log, with its offsets assigned. It
// reads only the header, and checks nothing: the log is the truth.
func (s *State) Apply(b record.Batch) {
	if b.ProducerID() < 0 {
		return
	}
	s.enter(b.ProducerID(), b.ProducerEpoch()).remember(written{
		Stored:       Stored{BaseOffset: b.BaseOffset(), LastOffset: b.LastOffset(), Timestamp: b.MaxTimestamp()},
		baseSequence: b.BaseSequence(),
		lastSequence: b.LastSequence(),
	})
}

// IsLast reports whether b is the newest batch of a known producer.
func (s *State) IsLast(b record.Batch) bool {
	h := s.producers[b.ProducerID()]
	return h != nil && h.count > 0 && h.batches[h.count-1].LastOffset == b.LastOffset()
}

// Expire forgets the producers whose newest batch has a timestamp below lastWriteBefore.
func (s *State) Expire(lastWriteBefore int64) {
	before := len(s.producers)
	maps.DeleteFunc(s.producers, func(_ int64, h *history) bool {
		return h.count == 0 || h.batches[h.count-1].Timestamp < lastWriteBefore
	})
	if len(s.producers) < before/2 {
		// A map never gives memory back.
		s.producers = maps.Collect(maps.All(s.producers))
	}
}

// enter returns the producer's history in epoch, which is empty if the epoch is new.
func (s *State) enter(id int64, epoch int16) *history {
	h := s.producers[id]
	if h == nil {
		if s.producers == nil {
			s.producers = make(map[int64]*history)
		}
		h = &history{epoch: epoch}
		s.producers[id] = h
	}
	if h.epoch != epoch {
		*h = history{epoch: epoch}
	}
	return h
}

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

func (h *history) nextSequence() int32 {
	if h.count == 0 {
		return 0
	}
	return (h.batches[h.count-1].lastSequence + 1) & math.MaxInt32
}
