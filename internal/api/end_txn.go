package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/txn"
)

func (a *API) endTxn(c call, request *kmsg.EndTxnRequest) kmsg.Response {
	end := txn.End{ID: request.TransactionalID, Producer: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, Commit: request.Commit}
	if request.Version >= 5 {
		end.Protocol = txn.Version2
	}
	next, err := a.Transactions.End(c.ctx, end)
	return &kmsg.EndTxnResponse{
		ErrorCode: a.transactionCode(c, "refused EndTxn", end.ID, err, request.Version >= 2), ProducerID: next.ID, ProducerEpoch: next.Epoch,
	}
}
