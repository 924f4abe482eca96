package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) initProducerID(c call, request *kmsg.InitProducerIDRequest) kmsg.Response {
	response := kmsg.NewPtrInitProducerIDResponse()
	id, err := a.newProducerID(c.ctx, request)
	if err != nil {
		a.logRefusal(c, "refused InitProducerId", err)
		response.ErrorCode = kafka.WireCode(err)
		response.ProducerID, response.ProducerEpoch = kafka.NoProducerID, kafka.NoProducerEpoch
		return response
	}
	response.ProducerID, response.ProducerEpoch = id, 0
	return response
}

func (a *API) newProducerID(ctx context.Context, request *kmsg.InitProducerIDRequest) (int64, error) {
	switch {
	case (request.ProducerID == kafka.NoProducerID) != (request.ProducerEpoch == kafka.NoProducerEpoch):
		return 0, kafka.InvalidRequest.Errorf("A producer id and its epoch must come together.")
	case request.TransactionalID != nil && *request.TransactionalID == "":
		return 0, kafka.InvalidRequest.Errorf("A transactional id cannot be empty.")
	case request.TransactionalID != nil:
		return 0, checkKeyType(transactionKey)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	id, err := a.ProducerIDs.Next(ctx)
	if err != nil {
		// Every client retries this code.
		return 0, kafka.CoordinatorLoadInProgress.Errorf("No producer ids are at hand: %v", err)
	}
	return id, nil
}
