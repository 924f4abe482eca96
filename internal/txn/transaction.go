package txn

import (
	"math"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// lastEpoch is the last epoch that a producer is given. The one above it is kept for markers.
const lastEpoch = math.MaxInt16 - 1

// Producer is one incarnation of a producer.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer is what a request without a producer holds, and what a refusal answers.
func NoProducer() Producer { return Producer{kafka.NoProducerID, kafka.NoProducerEpoch} }

// Protocol is Kafka's transaction version.
type Protocol int8

const (
	// Original keeps one epoch over many transactions.
	Original Protocol = 0
	// Version2 raises the epoch at the end of each.
	Version2 Protocol = 2
)

// Phase is how far a transactional id's latest transaction has come.
type Phase int8

// The phases, numbered as they are stored. The last two are Kafka's, and no id rests in them.
const (
	Empty Phase = iota
	Ongoing
	PrepareCommit
	PrepareAbort
	CompleteCommit
	CompleteAbort
	dead
	prepareEpochFence
)

// String gives Kafka's name for the phase.
func (p Phase) String() string {
	return [...]string{
		"Empty", "Ongoing", "PrepareCommit", "PrepareAbort", "CompleteCommit", "CompleteAbort", "Dead", "PrepareEpochFence",
	}[p]
}

// PhaseNamed is the inverse of String.
func PhaseNamed(name string) (phase Phase, known bool) {
	for phase := range prepareEpochFence + 1 {
		if phase.String() == name {
			return phase, true
		}
	}
	return 0, false
}

func (p Phase) prepared() bool  { return p == PrepareCommit || p == PrepareAbort }
func (p Phase) decided() bool   { return p.prepared() || p == CompleteCommit || p == CompleteAbort }
func (p Phase) committed() bool { return p == PrepareCommit || p == CompleteCommit }

// Transaction is all that is stored for a transactional id.
type Transaction struct {
	Producer Producer
	Phase    Phase
	Protocol Protocol
	// Partitions is sorted, and is replaced and never changed in place.
	Partitions []kafka.TopicPartition
	TimeoutMs  int32
	// StartedMs is kafka.NoTimestamp until the producer begins a transaction.
	StartedMs, UpdatedMs int64

	// previousID is the producer id whose epochs ran out, and nextID the one that
	// takes over once the markers are written. Each may be kafka.NoProducerID.
	previousID, nextID int64
	// retryEpoch is the epoch before the present one, for as long as its holder
	// may not have heard of the change and is welcome to ask again. A new instance
	// that fences the holder leaves kafka.NoProducerEpoch.
	retryEpoch int16
}

// retriedBy reports whether p is the present producer as it was before its epoch was raised.
func (t *Transaction) retriedBy(p Producer) bool {
	id := t.Producer.ID
	if t.Producer.Epoch == 0 {
		id = t.previousID
	}
	return t.retryEpoch != kafka.NoProducerEpoch && p == Producer{id, t.retryEpoch}
}

// successor is the producer that may begin the next transaction.
func (t *Transaction) successor() Producer {
	if t.nextID != kafka.NoProducerID {
		return Producer{ID: t.nextID}
	}
	return t.Producer
}

// changeID moves to the first epoch of another producer id.
func (t *Transaction) changeID(id int64) {
	t.previousID, t.nextID, t.Producer = t.Producer.ID, kafka.NoProducerID, Producer{ID: id}
}

// admit refuses any producer but the present one.
func (t *Transaction) admit(p Producer) error {
	switch {
	case p.ID != t.Producer.ID:
		return kafka.InvalidProducerIDMapping.Errorf("The transactional id belongs to producer %d, not %d.", t.Producer.ID, p.ID)
	case p.Epoch != t.Producer.Epoch || p.Epoch > lastEpoch:
		return t.fence(p)
	}
	return nil
}

// admitInTurn is admit for a request that must wait until the markers are written.
// Only the successor is told to: markers can take long, and change nothing for others.
func (t *Transaction) admitInTurn(p Producer) error {
	if t.Phase.prepared() && p == t.successor() {
		return kafka.ConcurrentTransactions
	}
	return t.admit(p)
}

func (t *Transaction) fence(p Producer) error {
	return kafka.ProducerFenced.Errorf("Producer %d at epoch %d was replaced or timed out: the transactional id has producer %d at epoch %d.",
		p.ID, p.Epoch, t.Producer.ID, t.Producer.Epoch)
}

func (t *Transaction) includes(partition kafka.TopicPartition) bool {
	_, found := slices.BinarySearchFunc(t.Partitions, partition, kafka.TopicPartition.Compare)
	return found
}

// sorted puts partitions in order and drops repeats, in place.
func sorted(partitions []kafka.TopicPartition) []kafka.TopicPartition {
	slices.SortFunc(partitions, kafka.TopicPartition.Compare)
	return slices.Compact(partitions)
}

// ByTopic makes one entry for each run of partitions with the same topic.
func ByTopic[T any](partitions []kafka.TopicPartition, entry func(topic string, indexes []int32) T) []T {
	var entries []T
	indexes := make([]int32, len(partitions))
	first := 0
	for i, p := range partitions {
		indexes[i] = p.Partition
		if next := i + 1; next == len(partitions) || partitions[next].Topic != p.Topic {
			entries = append(entries, entry(p.Topic, indexes[first:next:next]))
			first = next
		}
	}
	return entries
}

// Marker is the outcome of a transaction, to be written to each of its partitions.
type Marker struct {
	Producer   Producer
	Commit     bool
	Protocol   Protocol
	Partitions []kafka.TopicPartition
}
