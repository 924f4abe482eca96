package txnlink

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/pace"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/txn"
)

const (
	// checkTimeout leaves the coordinator time to wait for the transaction before, and then to replicate.
	checkTimeout = time.Second
	// A coordinator that is moving is looked for this often, for this long.
	checkRetryDelay = 20 * time.Millisecond
	checkPatience   = 500 * time.Millisecond

	addPartitionsVersion = 5
)

var errMismatchedAnswer = errors.New("the answer does not match the request")

// Check is a partition leader's question before a transaction's first write.
type Check struct {
	TransactionalID string
	Producer        txn.Producer
	// Add makes the partitions part of the transaction, as in transaction
	// version 2. Without it, the producer must have added them.
	Add bool

	partitions []kafka.TopicPartition
	// coordinatorEpoch is the latest that any of the partitions has heard from.
	coordinatorEpoch int32
}

// Include asks about a partition in which the producer's last marker has coordinatorEpoch.
func (c *Check) Include(partition kafka.TopicPartition, coordinatorEpoch int32) {
	c.partitions, c.coordinatorEpoch = append(c.partitions, partition), max(c.coordinatorEpoch, coordinatorEpoch)
}

// Check asks the coordinator whether a producer may write, and gives an outcome
// for each partition. kafka.TransactionAbortable means that it was not added.
// kafka.CoordinatorNotAvailable and kafka.ConcurrentTransactions will pass.
func (l *Link) Check(ctx context.Context, check Check) []error {
	refuse := func(reason any) []error {
		return slices.Repeat([]error{kafka.InvalidProducerIDMapping.Errorf("%v", reason)}, len(check.partitions))
	}
	if check.Producer.ID < 0 {
		// No marker could end such a transaction, not even an operator's.
		return refuse("A transaction needs a producer id.")
	}
	if !check.Add && !l.view.Load().settings.Transactions.VerifyPartitions {
		return make([]error, len(check.partitions))
	}
	if err := txn.CheckID(check.TransactionalID); err != nil {
		return refuse(err)
	}
	claim := txn.Claim{ID: check.TransactionalID, Producer: check.Producer, Partitions: check.partitions, Protocol: txn.Version2, VerifyOnly: !check.Add}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	for began := time.Now(); ; {
		outcomes, err := l.ask(ctx, claim, check.coordinatorEpoch)
		if err != nil {
			outcomes = slices.Repeat([]error{err}, len(claim.Partitions))
		}
		var again bool
		for i, outcome := range outcomes {
			outcomes[i] = forWriter(outcome)
			again = again || errors.Is(outcomes[i], kafka.CoordinatorNotAvailable)
		}
		if !again || time.Since(began) >= checkPatience || !pace.Sleep(ctx, checkRetryDelay) {
			return outcomes
		}
	}
}

// forWriter turns a coordinator's outcome into one that a write can have.
func forWriter(err error) error {
	switch kafka.CodeOf(err) {
	case kafka.None, kafka.InvalidProducerEpoch, kafka.InvalidProducerIDMapping, kafka.InvalidTxnState, kafka.ConcurrentTransactions:
		return err
	case kafka.TransactionAbortable:
		return kafka.TransactionAbortable.Errorf("The partition was not added to the transaction.")
	case kafka.ProducerFenced:
		return kafka.InvalidProducerEpoch.Errorf("The producer was replaced, or its transaction has ended or timed out.")
	}
	return kafka.CoordinatorNotAvailable.Errorf("The transaction's coordinator could not be asked: %v", err)
}

func (l *Link) ask(ctx context.Context, claim txn.Claim, leastEpoch int32) ([]error, error) {
	cluster := l.view.Load()
	states := cluster.Topic(kafka.TransactionStateTopic)
	if states == nil {
		return nil, kafka.CoordinatorNotAvailable
	}
	coordinator := states.Partitions[kafka.CoordinatorPartition(claim.ID, len(states.Partitions))]
	if coordinator.LeaderEpoch < leastEpoch {
		// That one may not know that it was deposed, and vouch for what its successor has ended.
		return nil, kafka.CoordinatorNotAvailable.Errorf("A marker came from coordinator epoch %d, and this broker knows only of %d.", leastEpoch, coordinator.LeaderEpoch)
	}
	if coordinator.Leader == l.options.Config.ID {
		return l.local.Claim(ctx, []txn.Claim{claim})[0], nil
	}
	to, err := cluster.destination(coordinator.Leader)
	if err != nil {
		return nil, err
	}
	sent, err := l.checks.send(ctx, to, claim, len(claim.ID)+requestBytes(claim.Partitions))
	if err != nil {
		return nil, err
	}
	select {
	case <-sent.answered:
		return sent.outcomes, sent.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// requestBytes is at least what an entry with these partitions takes in a request.
func requestBytes(partitions []kafka.TopicPartition) int {
	const perEntry, perPartition = 32, 12
	bytes := perEntry
	for _, p := range partitions {
		bytes += perPartition + len(p.Topic)
	}
	return bytes
}

func exchangeClaims(ctx context.Context, conn *peer.Conn, claims []txn.Claim) ([][]error, error) {
	request := &kmsg.AddPartitionsToTxnRequest{Version: addPartitionsVersion}
	for _, claim := range claims {
		request.Transactions = append(request.Transactions, kmsg.AddPartitionsToTxnRequestTransaction{
			TransactionalID: claim.ID, ProducerID: claim.Producer.ID, ProducerEpoch: claim.Producer.Epoch, VerifyOnly: claim.VerifyOnly,
			Topics: txn.ByTopic(claim.Partitions, func(topic string, indexes []int32) kmsg.AddPartitionsToTxnRequestTransactionTopic {
				return kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: topic, Partitions: indexes}
			}),
		})
	}
	answer, err := conn.Request(ctx, request)
	if err != nil {
		return nil, err
	}
	response := answer.(*kmsg.AddPartitionsToTxnResponse)
	switch {
	case response.ErrorCode != 0:
		return nil, kafka.ErrorCode(response.ErrorCode)
	case len(response.Transactions) != len(claims):
		return nil, errMismatchedAnswer
	}
	outcomes := make([][]error, len(claims))
	for i, result := range response.Transactions {
		for _, topic := range result.Topics {
			for _, partition := range topic.Partitions {
				outcomes[i] = append(outcomes[i], kafka.ErrorFromWire(partition.ErrorCode, nil))
			}
		}
		if result.TransactionalID != claims[i].ID || len(outcomes[i]) != len(claims[i].Partitions) {
			return nil, errMismatchedAnswer
		}
	}
	return outcomes, nil
}
