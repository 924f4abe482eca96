package coordinator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/txn"
)

// maxTransactionWait is how long a request waits for the transaction before it to
// complete, or for a producer id. Either takes far less than a client's back-off.
const maxTransactionWait = 500 * time.Millisecond

// Init gives a producer its id and epoch, after aborting what its predecessor left open.
func (c *Transactions) Init(ctx context.Context, request txn.Init) (txn.Producer, error) {
	if err := txn.CheckID(request.ID); err != nil {
		return txn.NoProducer(), err
	}
	if most := c.settings.MaxTimeout.Milliseconds(); request.TimeoutMs <= 0 || int64(request.TimeoutMs) > most {
		return txn.NoProducer(), kafka.InvalidTransactionTimeout.Errorf(
			"A transaction's time-out is from 1 to %d ms (transaction.max.timeout.ms), not %d.", most, request.TimeoutMs)
	}
	return c.changeProducer(ctx, request.ID, func(l *ledger, now time.Time, unusedID int64) (txn.Producer, error) {
		return l.Init(now, request, unusedID)
	})
}

// End returns once the decision has replicated, while the markers are on their
// way. It gives the producer that may begin the next transaction.
func (c *Transactions) End(ctx context.Context, request txn.End) (txn.Producer, error) {
	return c.changeProducer(ctx, request.ID, func(l *ledger, now time.Time, unusedID int64) (txn.Producer, error) {
		return l.End(now, request, unusedID)
	})
}

// changeProducer runs an operation that may need a producer id, which cannot be waited for under the lock.
func (c *Transactions) changeProducer(ctx context.Context, id string, operation func(*ledger, time.Time, int64) (txn.Producer, error)) (txn.Producer, error) {
	var producer txn.Producer
	attempt := func(unusedID int64) error {
		return c.inTurn(ctx, []string{id}, func(_ int, l *ledger, now time.Time) (err error) {
			producer, err = operation(l, now, unusedID)
			return err
		})[0]
	}
	err := attempt(kafka.NoProducerID)
	if errors.Is(err, txn.ErrNeedsProducerID) {
		brief, cancel := context.WithTimeout(ctx, maxTransactionWait)
		defer cancel()
		var unusedID int64
		if unusedID, err = c.producerIDs.Next(brief); err == nil {
			err = attempt(unusedID)
		}
	}
	if err != nil {
		return txn.NoProducer(), err
	}
	return producer, nil
}

// Claim adds or verifies partitions, and gives an outcome for each partition of each claim.
func (c *Transactions) Claim(ctx context.Context, claims []txn.Claim) [][]error {
	outcomes := make([][]error, len(claims))
	var sound []int
	var ids []string
	for i, claim := range claims {
		if outcomes[i] = c.refuseUnknown(claim.Partitions); outcomes[i] == nil {
			sound, ids = append(sound, i), append(ids, claim.ID)
		}
	}
	missing := make([][]int, len(sound))
	for n, err := range c.inTurn(ctx, ids, func(n int, l *ledger, now time.Time) (err error) {
		missing[n], err = l.Claim(now, claims[sound[n]])
		return err
	}) {
		results := slices.Repeat([]error{err}, len(claims[sound[n]].Partitions))
		for _, at := range missing[n] {
			if err == nil {
				results[at] = kafka.TransactionAbortable
			}
		}
		outcomes[sound[n]] = results
	}
	return outcomes
}

// refuseUnknown gives nil if every partition exists. No marker is sent to one
// that this broker has not heard of, so no write to it may be allowed.
func (c *Transactions) refuseUnknown(partitions []kafka.TopicPartition) (outcomes []error) {
	image := c.image.Load()
	for i, p := range partitions {
		if image.Partition(p) == nil {
			if outcomes == nil {
				outcomes = slices.Repeat([]error{kafka.OperationNotAttempted}, len(partitions))
			}
			outcomes[i] = kafka.UnknownTopicOrPartition
		}
	}
	return outcomes
}

// inTurn runs an operation for each id. One that finds the id's last transaction
// completing runs again when that is over, for as long as patience lasts.
func (c *Transactions) inTurn(ctx context.Context, ids []string, operation func(i int, l *ledger, now time.Time) error) []error {
	outcomes, pending := make([]error, len(ids)), make([]int, len(ids))
	for i := range pending {
		pending[i] = i
	}
	var deadline <-chan time.Time
	for lastRound := false; ; {
		obstacles := make([]<-chan struct{}, len(pending))
		results := doEach(ctx, len(pending), func(n int) (*transactionShard, error) {
			return c.shardOf(ids[pending[n]])
		}, func(n int, l *ledger, now time.Time) error {
			err := operation(pending[n], l, now)
			if errors.Is(err, kafka.ConcurrentTransactions) {
				obstacles[n] = l.completion(ids[pending[n]])
			}
			return err
		})
		var blocked []int
		for n, i := range pending {
			if outcomes[i] = results[n]; errors.Is(results[n], kafka.ConcurrentTransactions) {
				obstacles[len(blocked)] = obstacles[n]
				blocked = append(blocked, i)
			}
		}
		if len(blocked) == 0 || lastRound {
			break
		}
		if deadline == nil {
			deadline = time.After(maxTransactionWait)
		}
		pending, lastRound = blocked, !awaitAll(ctx, deadline, obstacles[:len(blocked)])
	}
	return outcomes
}

// awaitAll reports whether all the channels were closed in time.
func awaitAll(ctx context.Context, deadline <-chan time.Time, channels []<-chan struct{}) bool {
	for _, closed := range channels {
		select {
		case <-closed:
		case <-deadline:
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// Describe gives the state of each id.
func (c *Transactions) Describe(ctx context.Context, ids []string) ([]txn.Transaction, []error) {
	states := make([]txn.Transaction, len(ids))
	return states, c.inTurn(ctx, ids, func(i int, l *ledger, _ time.Time) (err error) {
		states[i], err = l.Describe(ids[i])
		return err
	})
}

// ListedTransaction is a transactional id in a list.
type ListedTransaction struct {
	ID         string
	ProducerID int64
	Phase      txn.Phase
}

// List gives the ids that this broker coordinates and that wanted, which must be quick, picks.
func (c *Transactions) List(ctx context.Context, wanted func(txn.Transaction) bool) ([]ListedTransaction, error) {
	return gather(ctx, c.runtime, func(l *ledger) (listed []ListedTransaction) {
		for id, t := range l.All {
			if wanted(t) {
				listed = append(listed, ListedTransaction{ID: id, ProducerID: t.Producer.ID, Phase: t.Phase})
			}
		}
		return listed
	})
}
