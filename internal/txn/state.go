// Package txn holds the transactional ids of one partition of
// __transaction_state, and the records that store them.
//
// A State has no clock, goroutine or lock. Time comes in as an argument, and
// records and markers go out through a Sink. An id changes only after the Sink
// has taken its record, and that record holds all of it, so replay gives the
// live state whatever compaction has removed. A refusal changes nothing.
package txn

import (
	"errors"
	"time"

	"github.com/tidemark-broker/tidemark/internal/alarm"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// ErrNeedsProducerID asks the caller to try again with an unused producer id.
var ErrNeedsProducerID = errors.New("an unused producer id is needed")

// Sink takes what a State produces.
type Sink interface {
	// Append takes a whole batch or refuses it. It does not keep the bytes.
	Append(batch record.Batch) error
	// BatchLimits gives, first, the size up to which a batch is sure to fit.
	BatchLimits() (safe, most int)
	// Prepared asks for a marker to be written, but only once all that was appended
	// has replicated. State.Marked must follow. Until Completed, requests for the
	// id may get kafka.ConcurrentTransactions.
	Prepared(id string, marker Marker)
	// Completed says that the id's transaction is over.
	Completed(id string, commit bool)
	// TimedOut says that a transaction is being aborted for its age.
	TimedOut(id string, t Transaction)
}

// State is the transactional ids of one partition. Replay fills it, Start ends
// the replay, and only then may the other methods be called, one at a time.
type State struct {
	sink       Sink
	expiration time.Duration

	entries map[string]*entry
	alarms  alarm.Queue[*entry]
	// counts has the number of ids in each phase.
	counts [dead]int

	batch      record.Builder
	key, value []byte
}

type entry struct {
	id string
	Transaction
	// Alarm rings when the entry next needs attention.
	alarm.Alarm
}

// NewState returns a State without ids. It deletes those that are idle for as long as expiration.
func NewState(sink Sink, expiration time.Duration) *State {
	return &State{sink: sink, expiration: expiration, entries: map[string]*entry{}}
}

// Replay applies a stored record, or skips one of a version that it does not know.
func (s *State) Replay(key, value []byte) (understood bool, err error) {
	id, t, understood, err := decode(key, value)
	if understood {
		s.apply(id, t)
	}
	return understood, err
}

// Start asks for the markers of the transactions that an earlier coordinator prepared.
func (s *State) Start(time.Time) {
	for _, e := range s.entries {
		if e.Phase.prepared() {
			s.sink.Prepared(e.id, e.marker())
		}
	}
}

// Describe gives what is stored for an id.
func (s *State) Describe(id string) (Transaction, error) {
	if e := s.entries[id]; e != nil {
		return e.Transaction, nil
	}
	return Transaction{}, kafka.TransactionalIDNotFound
}

// All yields every id, in no order.
func (s *State) All(yield func(id string, t Transaction) bool) {
	for id, e := range s.entries {
		if !yield(id, e.Transaction) {
			return
		}
	}
}

// Count gives the number of transactions that are open, and of those that wait for their markers.
func (s *State) Count() (ongoing, completing int) {
	return s.counts[Ongoing], s.counts[PrepareCommit] + s.counts[PrepareAbort]
}

// apply is the one way in which an id changes. With nil it is deleted.
func (s *State) apply(id string, t *Transaction) {
	e := s.entries[id]
	if e == nil {
		e = &entry{id: id}
		s.entries[id] = e
	} else {
		s.counts[e.Phase]--
	}
	if t == nil {
		s.alarms.Clear(e)
		delete(s.entries, id)
		return
	}
	e.Transaction = *t
	s.counts[e.Phase]++
	s.schedule(e)
}

// store writes an id's record and applies it. With nil the id is deleted.
func (s *State) store(now time.Time, id string, t *Transaction) error {
	var value []byte
	if t != nil {
		t.UpdatedMs = now.UnixMilli()
		s.value = appendValue(s.value[:0], t)
		value = s.value
	}
	s.key = appendKey(s.key[:0], id)
	s.batch.Reset()
	s.batch.Add(now.UnixMilli(), s.key, value)
	// A transaction that could begin must have room to end.
	if safe, _ := s.sink.BatchLimits(); t != nil && !t.Phase.decided() && s.batch.Len()+maxTagBytes > safe {
		return kafka.UnknownServerError.Errorf("The record of a transaction with %d partitions exceeds max.message.bytes of %s.",
			len(t.Partitions), kafka.TransactionStateTopic)
	}
	if err := s.sink.Append(s.batch.Batch()); err != nil {
		return err
	}
	s.apply(id, t)
	return nil
}

func (s *State) find(id string) (*entry, error) {
	if err := CheckID(id); err != nil {
		return nil, err
	}
	if e := s.entries[id]; e != nil {
		return e, nil
	}
	return nil, kafka.InvalidProducerIDMapping.Errorf("The transactional id has no producer: it has expired, or was never initialized.")
}

// CheckID refuses what cannot be a transactional id.
func CheckID(id string) error {
	const maxBytes = 1<<15 - 1 // its length is stored in 16 bits
	switch {
	case id == "":
		return kafka.InvalidRequest.Errorf("A transactional id cannot be empty.")
	case len(id) > maxBytes:
		return kafka.InvalidRequest.Errorf("A transactional id has at most %d bytes, and this one has %d.", maxBytes, len(id))
	}
	return nil
}
