package txn

import (
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// End is a producer's decision.
type End struct {
	ID       string
	Producer Producer
	Commit   bool
	Protocol Protocol
}

// End decides a transaction, and gives the producer that may begin the next.
// unusedID may be kafka.NoProducerID until ErrNeedsProducerID asks for one.
func (s *State) End(now time.Time, request End, unusedID int64) (Producer, error) {
	e, err := s.find(request.ID)
	switch {
	case err != nil:
	case request.Protocol != Version2:
		err = s.endInSameEpoch(now, e, request)
	case e.Phase.decided() && e.retriedBy(request.Producer):
		err = s.endAgain(now, e, request, unusedID)
	default:
		err = s.endAndRaiseEpoch(now, e, request, unusedID)
	}
	if err != nil {
		return NoProducer(), err
	}
	return e.successor(), nil
}

func (s *State) endInSameEpoch(now time.Time, e *entry, request End) error {
	if err := e.admit(request.Producer); err != nil {
		return err
	}
	switch {
	case e.Phase == Ongoing:
		t := e.Transaction
		t.Protocol = Original
		return s.prepare(now, e.id, t, request.Commit)
	case !e.Phase.decided() || e.Phase.committed() != request.Commit:
		return e.contradiction(request)
	}
	return nil
}

func (s *State) endAndRaiseEpoch(now time.Time, e *entry, request End, unusedID int64) error {
	if err := e.admitInTurn(request.Producer); err != nil {
		return err
	}
	t := e.Transaction
	if t.Phase != Ongoing {
		// A producer cannot know whether a failed write began a transaction, so it may always abort.
		if request.Commit {
			return e.contradiction(request)
		}
		t.Partitions, t.StartedMs = nil, now.UnixMilli()
	}
	if t.Producer.Epoch == lastEpoch {
		if unusedID == kafka.NoProducerID {
			return ErrNeedsProducerID
		}
		t.nextID = unusedID
	}
	t.raiseEpoch()
	return s.prepare(now, e.id, t, request.Commit)
}

// endAgain answers a producer whose transaction was decided by its own earlier request, or by a time-out.
func (s *State) endAgain(now time.Time, e *entry, request End, unusedID int64) error {
	switch {
	case e.Phase.committed() != request.Commit:
		return e.contradiction(request)
	case e.successor().Epoch <= lastEpoch:
		return nil
	case e.Phase.prepared():
		return kafka.ConcurrentTransactions
	case unusedID == kafka.NoProducerID:
		return ErrNeedsProducerID
	}
	// A time-out used up the last epoch.
	t := e.Transaction
	t.changeID(unusedID)
	return s.store(now, e.id, &t)
}

func (t *Transaction) contradiction(request End) error {
	verb := "abort"
	if request.Commit {
		verb = "commit"
	}
	return kafka.InvalidTxnState.Errorf("There is no transaction to %s: the state is %v.", verb, t.Phase)
}

// raiseEpoch makes the coming markers fence whatever the producer still has on its way.
func (t *Transaction) raiseEpoch() {
	if t.Producer.Epoch > lastEpoch {
		// Some versions of Kafka left transactions open in this epoch.
		t.Protocol = Original
		return
	}
	t.Protocol, t.retryEpoch = Version2, t.Producer.Epoch
	t.Producer.Epoch++
}

// abort ends an open transaction over its producer's head.
func (s *State) abort(now time.Time, e *entry, producerMayReturn bool) error {
	t := e.Transaction
	t.raiseEpoch()
	if !producerMayReturn {
		t.retryEpoch = kafka.NoProducerEpoch
	}
	return s.prepare(now, e.id, t, false)
}

// prepare stores the decision, after which nothing can change it.
func (s *State) prepare(now time.Time, id string, t Transaction, commit bool) error {
	if t.Phase = PrepareAbort; commit {
		t.Phase = PrepareCommit
	}
	if len(t.Partitions) == 0 {
		return s.complete(now, id, t)
	}
	if err := s.store(now, id, &t); err != nil {
		return err
	}
	s.sink.Prepared(id, t.marker())
	return nil
}

func (t *Transaction) marker() Marker {
	return Marker{Producer: t.Producer, Commit: t.Phase.committed(), Protocol: t.Protocol, Partitions: t.Partitions}
}

// Marked says that every partition has the marker that Sink.Prepared asked for.
func (s *State) Marked(now time.Time, id string) {
	if e := s.entries[id]; e != nil && e.Phase.prepared() {
		s.attend(now, e)
	}
}

func (s *State) complete(now time.Time, id string, t Transaction) error {
	commit := t.Phase.committed()
	if t.Phase, t.Partitions = CompleteAbort, nil; commit {
		t.Phase = CompleteCommit
	}
	if t.nextID != kafka.NoProducerID {
		t.changeID(t.nextID)
	}
	if err := s.store(now, id, &t); err != nil {
		return err
	}
	s.sink.Completed(id, commit)
	return nil
}
