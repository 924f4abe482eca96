package group

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// StoredRecord is a record of the offsets topic, for tools that show it. A key is nil
// unless the record is of its type. A value is nil for a tombstone too, and for
// a version that this package does not know.
type StoredRecord struct {
	Type        uint16
	OffsetKey   *kmsg.OffsetCommitKey
	OffsetValue *kmsg.OffsetCommitValue
	GroupKey    *kmsg.GroupMetadataKey
	GroupValue  *kmsg.GroupMetadataValue
	// Consumer is a record of the consumer group named ConsumerGroup.
	Consumer      *ConsumerRecord
	ConsumerGroup string
}

// DecodeRecord reads what Replay would apply. The result may refer to value.
func DecodeRecord(key, value []byte) (r StoredRecord, err error) {
	if len(key) < 2 {
		return r, errors.New("the key is too short to name a record type")
	}
	r.Type = binary.BigEndian.Uint16(key)
	if isConsumerRecord(key) {
		r.Consumer = new(ConsumerRecord)
		if r.ConsumerGroup, *r.Consumer, _, err = decodeConsumerRecord(key, value); err != nil {
			return StoredRecord{}, err
		}
		return r, nil
	}
	readable := value != nil && (len(value) < 2 || binary.BigEndian.Uint16(value) <= newestReadableVersion)
	switch r.Type {
	case legacyOffsetRecord, offsetRecord:
		r.OffsetKey = new(kmsg.OffsetCommitKey)
		if err = r.OffsetKey.ReadFrom(key); err == nil && readable {
			r.OffsetValue = &kmsg.OffsetCommitValue{LeaderEpoch: kafka.NoEpoch, ExpireTimestamp: kafka.NoTimestamp}
			err = r.OffsetValue.ReadFrom(value)
		}
	case groupRecord:
		r.GroupKey = new(kmsg.GroupMetadataKey)
		if err = r.GroupKey.ReadFrom(key); err == nil && readable {
			r.GroupValue = &kmsg.GroupMetadataValue{CurrentStateTimestamp: kafka.NoTimestamp}
			err = r.GroupValue.ReadFrom(value)
		}
	}
	if err != nil {
		return StoredRecord{}, fmt.Errorf("its key or value is cut short for record type %d", r.Type)
	}
	return r, nil
}
