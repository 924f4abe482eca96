package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/txn"
)

func (a *API) describeTransactions(c call, request *kmsg.DescribeTransactionsRequest) kmsg.Response {
	ids := withFewRepeats(request.TransactionalIDs)
	states, outcomes := a.Transactions.Describe(c.ctx, ids)
	response := &kmsg.DescribeTransactionsResponse{TransactionStates: make([]kmsg.DescribeTransactionsResponseTransactionState, len(ids))}
	for i, t := range states {
		result := &response.TransactionStates[i]
		result.TransactionalID, result.ErrorCode = ids[i], kafka.WireCode(outcomes[i])
		if outcomes[i] != nil {
			continue
		}
		result.State, result.TimeoutMillis, result.StartTimestamp = t.Phase.String(), t.TimeoutMs, t.StartedMs
		result.ProducerID, result.ProducerEpoch = t.Producer.ID, t.Producer.Epoch
		result.Topics = txn.ByTopic(t.Partitions, func(topic string, indexes []int32) kmsg.DescribeTransactionsResponseTransactionStateTopic {
			return kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: indexes}
		})
	}
	return response
}
