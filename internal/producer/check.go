package producer

import (
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// maxAwaited bounds the producers that Await remembers.
const maxAwaited = 1024

// Origin says whose rules a batch falls under. The zero value is an ordinary client.
type Origin struct {
	// Broker is set for a coordinator's batch and for a marker, which have no sequences.
	Broker bool
	// EpochPerTransaction is set under transaction version 2.
	EpochPerTransaction bool
}

// awaited is a first batch that was sent back to be tried again.
type awaited struct {
	epoch    int16
	sequence int32
}

// Check decides whether b may be appended, and changes nothing. For a retry of
// a remembered batch it returns where the first copy lies.
//
// An unknown producer may start at any sequence, since retention may have taken
// its batches. That cannot be so if logNeverWritten, or in an epoch of one
// transaction; then a sequence other than 0 means that an earlier batch went missing.
func (s *State) Check(b record.Batch, origin Origin, logNeverWritten bool) (duplicate Stored, isDuplicate bool, err error) {
	id := b.ProducerID()
	if id < 0 {
		return Stored{}, false, nil
	}
	h := s.producers[id]
	if err := h.checkEpoch(id, b.ProducerEpoch()); err != nil {
		return Stored{}, false, err
	}
	if b.IsControl() {
		return Stored{}, false, h.checkMarker(b, origin)
	}
	if !origin.Broker {
		if duplicate, isDuplicate, err = s.checkSequence(h, b, logNeverWritten || origin.EpochPerTransaction); isDuplicate || err != nil {
			return duplicate, isDuplicate, err
		}
	}
	if h.inTransaction() && !b.IsTransactional() {
		return Stored{}, false, kafka.InvalidTxnState.Errorf(
			"producer %d sent a batch that is not transactional, within its transaction from offset %d", id, h.transactionFrom)
	}
	return Stored{}, false, nil
}

func (h *history) checkEpoch(id int64, epoch int16) error {
	switch {
	case epoch < kafka.NoProducerEpoch:
		return kafka.InvalidProducerEpoch.Errorf("producer %d sent the impossible epoch %d", id, epoch)
	case h != nil && epoch < h.epoch:
		return kafka.InvalidProducerEpoch.Errorf("producer %d sent epoch %d, but has already written in epoch %d", id, epoch, h.epoch)
	}
	return nil
}

func (h *history) checkMarker(b record.Batch, origin Origin) error {
	switch marker, _ := b.Marker(); {
	case h == nil:
	case origin.EpochPerTransaction && h.inTransaction() && marker.ProducerEpoch == h.epoch:
		// It is a late copy of the marker that ended the transaction before.
		return kafka.InvalidProducerEpoch.Errorf("the marker does not raise epoch %d, in which producer %d has an open transaction", h.epoch, marker.ProducerID)
	case marker.CoordinatorEpoch < h.coordinatorEpoch:
		return kafka.TransactionCoordinatorFenced.Errorf(
			"the marker has coordinator epoch %d, but producer %d has had one of epoch %d", marker.CoordinatorEpoch, marker.ProducerID, h.coordinatorEpoch)
	}
	return nil
}

func (s *State) checkSequence(h *history, b record.Batch, startsAtZero bool) (duplicate Stored, isDuplicate bool, err error) {
	id, epoch, sequence := b.ProducerID(), b.ProducerEpoch(), b.BaseSequence()
	var expected int32
	switch {
	case h == nil && !startsAtZero:
		expected = sequence
		if first, ok := s.awaited[id]; ok && first.epoch == epoch {
			expected = min(sequence, first.sequence)
		}
	case h != nil && epoch == h.epoch:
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

// Await notes that b was refused for now. If its producer is unknown, the
// batches that it has sent after b must not take b's place as the first.
func (s *State) Await(b record.Batch) {
	id, next := b.ProducerID(), awaited{epoch: b.ProducerEpoch(), sequence: b.BaseSequence()}
	first, ok := s.awaited[id]
	if s.producers[id] != nil || ok && (next.epoch < first.epoch || next.epoch == first.epoch && next.sequence > first.sequence) {
		return
	}
	if s.awaited == nil || len(s.awaited) >= maxAwaited {
		s.awaited = map[int64]awaited{}
	}
	s.awaited[id] = next
}
