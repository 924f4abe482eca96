package node_test

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// probeVerification writes in a transaction to a partition that was never added to it.
func probeVerification(c *cluster) {
	m := c.sole()
	m.mustCreate("t", 1, 1)
	ask[*kmsg.FindCoordinatorResponse](m, &kmsg.FindCoordinatorRequest{Version: 1, CoordinatorKey: "till", CoordinatorType: 1})
	producer := ask[*kmsg.InitProducerIDResponse](m, &kmsg.InitProducerIDRequest{TransactionalID: new("till"), TransactionTimeoutMillis: 1000})
	write := func() kafka.ErrorCode {
		var builder record.Builder
		builder.SetTransactional(producer.ProducerID, producer.ProducerEpoch)
		builder.Add(time.Now().UnixMilli(), nil, nil)
		return kafka.ErrorCode(ask[*kmsg.ProduceResponse](m, &kmsg.ProduceRequest{
			Version: 9, TransactionID: new("till"), Acks: -1, TimeoutMillis: 10_000,
			Topics: []kmsg.ProduceRequestTopic{{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Batch()}}}},
		}).Topics[0].Partitions[0].ErrorCode)
	}
	before := write()
	m.alter(nil, "transaction.partition.verification.enable=false")
	if after := write(); before != kafka.InvalidTxnState || after != kafka.None {
		c.t.Errorf("the write got %v before the change, and %v after", before, after)
	}
}
