package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/txn"
)

func (a *API) addOffsetsToTxn(c call, request *kmsg.AddOffsetsToTxnRequest) kmsg.Response {
	code := a.transactionCode(c, "refused AddOffsetsToTxn", request.TransactionalID, a.addOffsetsPartition(c, request), request.Version >= 2)
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: code}
}

func (a *API) addOffsetsPartition(c call, request *kmsg.AddOffsetsToTxnRequest) error {
	// A producer may get here before anyone has looked for a group's coordinator.
	if a.Broker.Image().Topic(kafka.OffsetsTopic) == nil {
		a.autoCreate(c.ctx, c, []string{kafka.OffsetsTopic})
	}
	offsets := a.Broker.Image().Topic(kafka.OffsetsTopic)
	if offsets == nil {
		return kafka.CoordinatorNotAvailable.Errorf("%s has yet to be created.", kafka.OffsetsTopic)
	}
	return a.Transactions.Claim(c.ctx, []txn.Claim{{
		ID: request.TransactionalID, Producer: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch},
		Partitions: []kafka.TopicPartition{{Topic: offsets.Name, Partition: kafka.CoordinatorPartition(request.Group, len(offsets.Partitions))}},
	}})[0][0]
}
