package txnlink

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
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
	ProducerID      int64
	ProducerEpoch   int16
	// Add makes the partitions part of the transaction, as in transaction
	// version 2. Without it, the producer must have added them.
	Add        bool
	Partitions []kafka.TopicPartition
}

// Check asks the coordinator whether a producer may write, and gives an outcome
// for each partition. kafka.TransactionAbortable means that it was not added.
// kafka.CoordinatorNotAvailable and kafka.ConcurrentTransactions will pass.
func (l *Link) Check(ctx context.Context, check Check) []error {
	if !check.Add && !l.view.Load().settings.Transactions.VerifyPartitions {
		return make([]error, len(check.Partitions))
	}
	if err := txn.CheckID(check.TransactionalID); err != nil {
		return slices.Repeat([]error{kafka.InvalidProducerIDMapping.Errorf("%v", err)}, len(check.Partitions))
	}
	claim := txn.Claim{
		ID: check.TransactionalID, Producer: txn.Producer{ID: check.ProducerID, Epoch: check.ProducerEpoch},
		Partitions: check.Partitions, Protocol: txn.Version2, VerifyOnly: !check.Add,
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	for began := time.Now(); ; {
		outcomes, err := l.ask(ctx, claim)
		if err != nil {
			outcomes = slices.Repeat([]error{err}, len(claim.Partitions))
		}
		var again bool
		for i, outcome := range outcomes {
			outcomes[i] = forWriter(outcome)
			again = again || errors.Is(outcomes[i], kafka.CoordinatorNotAvailable)
		}
		if !again || time.Since(began) >= checkPatience || !pause(ctx, checkRetryDelay) {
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

func (l *Link) ask(ctx context.Context, claim txn.Claim) ([]error, error) {
	cluster := l.view.Load()
	states := cluster.Topic(kafka.TransactionStateTopic)
	if states == nil {
		return nil, kafka.CoordinatorNotAvailable
	}
	coordinator := states.Partitions[kafka.CoordinatorPartition(claim.ID, len(states.Partitions))].Leader
	if coordinator == l.options.Config.ID {
		return l.local.Claim(ctx, []txn.Claim{claim})[0], nil
	}
	to, err := cluster.destination(coordinator)
	if err != nil {
		return nil, err
	}
	// The letter may outlive this call, and the caller's slice must not.
	claim.Partitions = slices.Clone(claim.Partitions)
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
