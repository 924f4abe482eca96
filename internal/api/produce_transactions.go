package api

import (
	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/txnlink"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// The first versions of Produce with each feature.
const (
	produceWithAbortableError      = 11
	produceWithEpochPerTransaction = 12
)

// clearance is whether one of a request's batches may join its transaction.
type clearance struct {
	guard   partition.Guard
	refusal error
}

// unverified is a transaction's first batch for a partition.
type unverified struct {
	*clearance
	partition *partition.Partition
	batch     record.Batch
}

// checkTransactionalID refuses a whole request that holds part of a transaction and does not say whose,
// or names one that is not the caller's.
func checkTransactionalID(x access, request *wire.ProduceRequest) error {
	for i := range request.Partitions {
		if _, ok := transactionalBatch(&request.Partitions[i]); !ok {
			continue
		}
		if request.TransactionalID != nil {
			return x.require(acl.Write, acl.Transaction(*request.TransactionalID))
		}
		return kafka.TransactionalIDAuthorizationFailed.Errorf("The request has a transactional batch, but no transactional id.")
	}
	return nil
}

func transactionalBatch(asked *wire.ProducePartition) (record.Batch, bool) {
	batch, _, err := record.Next(asked.Records)
	return batch, err == nil && batch.IsTransactional()
}

// clearTransaction gives a clearance for each of a transactional request's
// partitions, or else a refusal of them all. The connection waits while the
// coordinator is asked about first writes, so that no later request overtakes this one.
func (a *API) clearTransaction(c call, x access, version int16, request *wire.ProduceRequest) ([]clearance, error) {
	if err := checkTransactionalID(x, request); err != nil || request.TransactionalID == nil {
		return nil, err
	}
	clearances := make([]clearance, len(request.Partitions))
	var first record.Batch
	var asking []unverified
	for i := range request.Partitions {
		asked, cleared := &request.Partitions[i], &clearances[i]
		batch, ok := transactionalBatch(asked)
		if !ok || !x.IsUnlimited() && x.requireOnTopic(acl.Write, string(asked.Topic), asked.TopicID) != nil {
			continue // appendAll refuses what is not allowed
		}
		if first == nil {
			first = batch
		}
		if batch.ProducerID() != first.ProducerID() || batch.ProducerEpoch() != first.ProducerEpoch() {
			return nil, kafka.InvalidProducerIDMapping.Errorf("The request's transactional batches differ in producer id or epoch.")
		}
		p, err := a.writablePartition(version, request, asked)
		if err == nil {
			cleared.guard, err = p.Guard(batch.ProducerID(), batch.ProducerEpoch())
		}
		if cleared.refusal = err; err == nil && !cleared.guard.Open {
			asking = append(asking, unverified{clearance: cleared, partition: p, batch: batch})
		}
	}
	if len(asking) > 0 {
		a.askCoordinator(c, version, *request.TransactionalID, asking)
	}
	return clearances, nil
}

func (a *API) askCoordinator(c call, version int16, transactionalID string, asking []unverified) {
	check := txnlink.Check{
		TransactionalID: transactionalID, ProducerID: asking[0].batch.ProducerID(), ProducerEpoch: asking[0].batch.ProducerEpoch(),
		Add: version >= produceWithEpochPerTransaction,
	}
	for _, u := range asking {
		check.Partitions = append(check.Partitions, u.partition.Name())
	}
	for i, err := range a.TxnLink.Check(c.ctx, check) {
		switch u, code := asking[i], kafka.CodeOf(err); {
		case code == kafka.TransactionAbortable && version < produceWithAbortableError:
			u.refusal = kafka.InvalidTxnState.Errorf("%v was not added to the transaction.", u.partition.Name())
		case code == kafka.CoordinatorNotAvailable || code == kafka.ConcurrentTransactions:
			// Every client retries this code.
			u.refusal = kafka.NotEnoughReplicas.Errorf("The transaction cannot be verified yet: %v", err)
			u.partition.ExpectRetry(u.batch)
		default:
			u.refusal = err
		}
	}
}
