package inspect

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// DecodeInternal gives what a record of one of the internal topics means, if all of it is understood.
func DecodeInternal(topic string, r record.Record) (_ Fields, understood bool) {
	switch topic {
	case kafka.OffsetsTopic:
		if stored, err := decodeStored(r); err == nil {
			fields, raw := describeStored(nil, stored, r)
			return fields, !raw
		}
	case kafka.TransactionStateTopic:
		return describeTransactionState(r)
	}
	return nil, false
}

func describeTransactionState(r record.Record) (_ Fields, understood bool) {
	var key kmsg.TxnMetadataKey
	if key.ReadFrom(r.Key) != nil || key.Version != 0 || len(r.Value) > maxGroupValueBytes {
		return nil, false
	}
	fields := Fields{{"entry", Word("transaction")}, {"transactionalId", text(key.TransactionalID)}}
	if r.Value == nil {
		return fields.with("tombstone", true), true
	}
	var value kmsg.TxnMetadataValue
	if value.ReadFrom(r.Value) != nil || value.Version < 0 || value.Version > 1 {
		return nil, false
	}
	return append(fields, Fields{
		{"state", Word(value.State.String())}, {"producerId", value.ProducerID}, {"producerEpoch", value.ProducerEpoch},
		{"timeoutMs", value.TimeoutMillis}, {"startTime", Millis(value.StartTimestamp)}, {"updateTime", Millis(value.LastUpdateTimestamp)},
		{"topics", listOf(value.Topics, func(t kmsg.TxnMetadataValueTopic) any {
			return Fields{{"topic", text(t.Topic)}, {"partitions", listOf(t.Partitions, func(partition int32) any { return partition })}}
		})},
	}...), true
}
