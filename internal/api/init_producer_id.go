package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/txn"
)

func (a *API) initProducerID(c call, request *kmsg.InitProducerIDRequest) kmsg.Response {
	producer, err := a.newProducer(c.ctx, request)
	response := &kmsg.InitProducerIDResponse{ErrorCode: kafka.WireCode(err), ProducerID: producer.ID, ProducerEpoch: producer.Epoch}
	if request.TransactionalID != nil {
		response.ErrorCode = a.transactionCode(c, "refused InitProducerId", *request.TransactionalID, err, request.Version >= 4)
	} else if err != nil {
		a.logRefusal(c, "refused InitProducerId", err)
	}
	return response
}

func (a *API) newProducer(ctx context.Context, request *kmsg.InitProducerIDRequest) (txn.Producer, error) {
	if (request.ProducerID == kafka.NoProducerID) != (request.ProducerEpoch == kafka.NoProducerEpoch) {
		return txn.NoProducer(), kafka.InvalidRequest.Errorf("A producer id and its epoch must come together.")
	}
	if request.TransactionalID != nil {
		if err := checkBrokersKnowTransactions(a.Broker.Image()); err != nil {
			return txn.NoProducer(), err
		}
		return a.Transactions.Init(ctx, txn.Init{
			ID: *request.TransactionalID, TimeoutMs: request.TransactionTimeoutMillis,
			Quoted: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch},
		})
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	id, err := a.ProducerIDs.Next(ctx)
	if err != nil {
		return txn.NoProducer(), err
	}
	return txn.Producer{ID: id}, nil
}
