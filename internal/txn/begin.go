package txn

import (
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Init is a producer's request for an epoch.
type Init struct {
	ID        string
	TimeoutMs int32
	// Quoted is who the producer has been so far. A new instance has NoProducer.
	Quoted Producer
}

// Init gives the producer an epoch that fences all before it. If a transaction
// is open, it begins the abort and gives kafka.ConcurrentTransactions. unusedID
// may be kafka.NoProducerID until ErrNeedsProducerID asks for one.
func (s *State) Init(now time.Time, request Init, unusedID int64) (Producer, error) {
	if err := CheckID(request.ID); err != nil {
		return NoProducer(), err
	}
	t := Transaction{Producer: NoProducer(), previousID: kafka.NoProducerID, nextID: kafka.NoProducerID, retryEpoch: kafka.NoProducerEpoch}
	e := s.entries[request.ID]
	if e != nil {
		if err := s.makeWay(now, e, request.Quoted); err != nil {
			return NoProducer(), err
		}
		t = e.Transaction
		if !t.retriedBy(request.Quoted) {
			t.retryEpoch = request.Quoted.Epoch
			t.Producer.Epoch = min(t.Producer.Epoch, lastEpoch) + 1
		}
	}
	if e == nil || t.Producer.Epoch > lastEpoch {
		if unusedID == kafka.NoProducerID {
			return NoProducer(), ErrNeedsProducerID
		}
		t.changeID(unusedID)
	}
	t.Phase, t.Protocol, t.Partitions = Empty, Original, nil
	t.TimeoutMs, t.StartedMs = request.TimeoutMs, kafka.NoTimestamp
	if err := s.store(now, request.ID, &t); err != nil {
		return NoProducer(), err
	}
	return t.Producer, nil
}

// makeWay succeeds if quoted may have the id and no transaction is in the way.
func (s *State) makeWay(now time.Time, e *entry, quoted Producer) error {
	newcomer := quoted == NoProducer()
	switch {
	case e.Phase.prepared():
		return kafka.ConcurrentTransactions
	case !newcomer && !e.retriedBy(quoted) && e.admit(quoted) != nil:
		return e.fence(quoted)
	case e.Phase != Ongoing:
		return nil
	}
	if err := s.abort(now, e, !newcomer); err != nil || !e.Phase.prepared() {
		return err
	}
	return kafka.ConcurrentTransactions
}

// Claim says that a producer writes to some partitions in its transaction.
type Claim struct {
	ID         string
	Producer   Producer
	Partitions []kafka.TopicPartition
	Protocol   Protocol
	// VerifyOnly asks whether the partitions were added, and adds none.
	VerifyOnly bool
}

// Claim adds partitions to a transaction, which it begins if need be. With
// VerifyOnly it gives the positions of those that are not part of it.
func (s *State) Claim(now time.Time, claim Claim) (missing []int, err error) {
	e, err := s.find(claim.ID)
	if err != nil {
		return nil, err
	}
	if err := e.admitInTurn(claim.Producer); err != nil {
		return nil, err
	}
	for i, partition := range claim.Partitions {
		if e.Phase != Ongoing || !e.includes(partition) {
			missing = append(missing, i)
		}
	}
	if claim.VerifyOnly || e.Phase == Ongoing && missing == nil {
		return missing, nil
	}
	t := e.Transaction
	if t.Phase != Ongoing {
		// The producer has shown that it knows its epoch, so any retry is a stray.
		t.Phase, t.Partitions, t.StartedMs, t.retryEpoch = Ongoing, nil, now.UnixMilli(), kafka.NoProducerEpoch
	}
	t.Protocol, t.Partitions = claim.Protocol, sorted(slices.Concat(t.Partitions, claim.Partitions))
	return nil, s.store(now, e.id, &t)
}
