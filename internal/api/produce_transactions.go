package api

import (
	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/txn"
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
	batch   record.Batch
	guard   partition.Guard
	refusal error
}

// append adds the batch unless it was refused, and gives an error that clients of a version know.
func (c *clearance) append(p *partition.Partition, write partition.Write, version int16) (receipt partition.Receipt, err error) {
	if write.Guard, err = &c.guard, c.refusal; err == nil {
		receipt, err = p.Append(write)
	}
	switch code := kafka.CodeOf(err); {
	case code == kafka.TransactionAbortable && version < produceWithAbortableError:
		err = kafka.InvalidTxnState.Errorf("%v was not added to the transaction.", p.Name())
	case code == kafka.CoordinatorNotAvailable || code == kafka.ConcurrentTransactions:
		p.ExpectRetry(c.batch)
		// Every client retries this code.
		err = kafka.NotEnoughReplicas.Errorf("The transaction cannot be verified yet: %v", err)
	}
	return receipt, err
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
	var asking []*clearance
	check := txnlink.Check{TransactionalID: *request.TransactionalID, Add: version >= produceWithEpochPerTransaction}
	for i := range request.Partitions {
		asked, cleared := &request.Partitions[i], &clearances[i]
		batch, ok := transactionalBatch(asked)
		if !ok || !x.IsUnlimited() && x.requireOnTopic(acl.Write, string(asked.Topic), asked.TopicID) != nil {
			continue // appendAll refuses what is not allowed
		}
		if first == nil {
			first, check.Producer = batch, txn.Producer{ID: batch.ProducerID(), Epoch: batch.ProducerEpoch()}
		}
		if batch.ProducerID() != first.ProducerID() || batch.ProducerEpoch() != first.ProducerEpoch() {
			return nil, kafka.InvalidProducerIDMapping.Errorf("The request's transactional batches differ in producer id or epoch.")
		}
		p, err := a.writablePartition(version, request, asked)
		if err == nil {
			cleared.guard, err = p.Guard(writerOf(check))
		}
		if cleared.batch, cleared.refusal = batch, err; err == nil && !cleared.guard.Open {
			asking = append(asking, cleared)
			check.Include(p.Name(), cleared.guard.CoordinatorEpoch)
		}
	}
	if len(asking) > 0 {
		for i, err := range a.TxnLink.Check(c.ctx, check) {
			asking[i].refusal = err
		}
	}
	return clearances, nil
}

func writerOf(check txnlink.Check) partition.Writer {
	return partition.Writer{ID: check.Producer.ID, Epoch: check.Producer.Epoch, Adds: check.Add}
}
