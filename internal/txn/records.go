package txn

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const (
	keyVersion   = 0
	valueVersion = 1
	// retryEpochTag holds what Kafka keeps only in memory, so that a change of
	// coordinator fences no producer. Kafka's readers skip a tag that they don't know.
	retryEpochTag = 10_000
	// maxTagBytes is more than all the tagged fields of a value take together.
	maxTagBytes = 64
)

func appendKey(dst []byte, id string) []byte {
	key := kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: id}
	return key.AppendTo(dst)
}

func appendValue(dst []byte, t *Transaction) []byte {
	value := kmsg.NewTxnMetadataValue()
	value.Version = valueVersion
	value.ProducerID, value.ProducerEpoch = t.Producer.ID, t.Producer.Epoch
	value.PreviousProducerID, value.NextProducerID = t.previousID, t.nextID
	value.State, value.ClientTransactionVersion = kmsg.TransactionState(t.Phase), int16(t.Protocol)
	value.TimeoutMillis, value.StartTimestamp, value.LastUpdateTimestamp = t.TimeoutMs, t.StartedMs, t.UpdatedMs
	value.Topics = ByTopic(t.Partitions, func(topic string, indexes []int32) kmsg.TxnMetadataValueTopic {
		return kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: indexes}
	})
	if t.nextID != kafka.NoProducerID {
		value.NextProducerEpoch = 0
	}
	if t.retryEpoch != t.impliedRetryEpoch() {
		value.UnknownTags.Set(retryEpochTag, binary.BigEndian.AppendUint16(nil, uint16(t.retryEpoch)))
	}
	return value.AppendTo(dst)
}

// impliedRetryEpoch is the retry epoch of a value without that tag.
func (t *Transaction) impliedRetryEpoch() int16 {
	switch {
	case t.Protocol != Version2 || !t.Phase.decided():
		return kafka.NoProducerEpoch
	case t.Producer.Epoch == 0:
		return lastEpoch
	}
	return t.Producer.Epoch - 1
}

// decode reads a stored record. The transaction is nil if the record deletes its id.
func decode(key, value []byte) (id string, t *Transaction, understood bool, err error) {
	const versionBytes = 2
	if len(key) < versionBytes || value != nil && len(value) < versionBytes {
		return "", nil, false, errors.New("a transaction's record is too short to have a version")
	}
	if binary.BigEndian.Uint16(key) != keyVersion || value != nil && binary.BigEndian.Uint16(value) > valueVersion {
		return "", nil, false, nil
	}
	var k kmsg.TxnMetadataKey
	if err := k.ReadFrom(key); err != nil {
		return "", nil, false, fmt.Errorf("a transaction's key: %w", err)
	}
	if value != nil {
		if t, err = decodeValue(value); err != nil {
			return "", nil, false, fmt.Errorf("transactional id %q: %w", k.TransactionalID, err)
		}
	}
	return k.TransactionalID, t, true, nil
}

func decodeValue(encoded []byte) (*Transaction, error) {
	var value kmsg.TxnMetadataValue
	if err := value.ReadFrom(encoded); err != nil {
		return nil, err
	}
	t := &Transaction{
		Producer: Producer{value.ProducerID, value.ProducerEpoch}, Phase: Phase(value.State),
		TimeoutMs: value.TimeoutMillis, StartedMs: value.StartTimestamp, UpdatedMs: value.LastUpdateTimestamp,
		previousID: value.PreviousProducerID, nextID: value.NextProducerID,
	}
	switch {
	case t.Phase == dead:
		return nil, nil
	case t.Phase < Empty || t.Phase > dead:
		return nil, fmt.Errorf("state %d is not one that is stored", value.State)
	}
	if value.ClientTransactionVersion >= int16(Version2) {
		t.Protocol = Version2
	}
	for _, topic := range value.Topics {
		for _, index := range topic.Partitions {
			t.Partitions = append(t.Partitions, kafka.TopicPartition{Topic: topic.Topic, Partition: index})
		}
	}
	t.Partitions = sorted(t.Partitions)
	t.retryEpoch = t.impliedRetryEpoch()
	value.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == retryEpochTag && len(field) == 2 {
			t.retryEpoch = int16(binary.BigEndian.Uint16(field))
		}
	})
	return t, nil
}
