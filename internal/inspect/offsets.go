package inspect

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

func decodeStored(r record.Record) (group.StoredRecord, error) {
	if len(r.Value) > maxGroupValueBytes {
		return group.StoredRecord{}, fmt.Errorf("its value of %d bytes is %w", len(r.Value), record.ErrTooLarge)
	}
	return group.DecodeRecord(r.Key, r.Value)
}

// describeStored adds what a record of the offsets topic means. raw says that
// not all of it was understood, so that its bytes should be shown too.
func describeStored(fields Fields, stored group.StoredRecord, r record.Record) (_ Fields, raw bool) {
	switch {
	case stored.OffsetKey != nil:
		key := stored.OffsetKey
		fields = append(fields, Fields{{"entry", Word("offset")}, {"group", text(key.Group)}, {"topic", text(key.Topic)}, {"partition", key.Partition}}...)
	case stored.GroupKey != nil:
		fields = fields.with("entry", Word("group")).with("group", text(stored.GroupKey.Group))
	case stored.Consumer != nil:
		fields = describeConsumerKey(fields, stored)
	default:
		fields, raw = fields.with("entry", nameRecordType(stored.Type)), true
	}
	switch {
	case r.Value == nil:
		return fields.with("tombstone", true), raw
	case stored.OffsetValue != nil:
		return describeOffset(fields, stored.OffsetValue), false
	case stored.GroupValue != nil:
		return describeGroup(fields, stored.GroupValue), false
	case stored.Consumer != nil && stored.Consumer.Value != nil:
		return describeConsumerValue(fields, stored.Consumer.Value)
	case !raw:
		fields = fields.with("unknownVersion", true)
	}
	return fields, true
}

// nameRecordType names the types of a consumer group's records.
func nameRecordType(number uint16) Word {
	name, known := map[uint16]Word{
		3: "consumer-group", 4: "consumer-group-partitions", 5: "consumer-group-member", 6: "consumer-group-target",
		7: "consumer-group-member-target", 8: "consumer-group-member-assignment", 16: "consumer-group-regex",
	}[number]
	if !known {
		return Word(fmt.Sprintf("unknown-%d", number))
	}
	return name
}

func describeOffset(fields Fields, value *kmsg.OffsetCommitValue) Fields {
	fields = append(fields, Fields{
		{"committed", value.Offset}, {"leaderEpoch", value.LeaderEpoch}, {"metadata", text(value.Metadata)}, {"commitTime", Millis(value.CommitTimestamp)},
	}...)
	if value.ExpireTimestamp >= 0 {
		fields = fields.with("expireTime", Millis(value.ExpireTimestamp))
	}
	if id := kafka.UUID(value.TopicID); !id.IsZero() {
		fields = fields.with("topicId", Word(id.String()))
	}
	return fields
}

func describeGroup(fields Fields, value *kmsg.GroupMetadataValue) Fields {
	return append(fields, Fields{
		{"generation", value.Generation}, {"protocolType", text(value.ProtocolType)}, {"protocol", nullableText(value.Protocol)},
		{"leader", nullableText(value.Leader)}, {"stateTime", Millis(value.CurrentStateTimestamp)},
		{"members", listOf(value.Members, func(m kmsg.GroupMetadataValueMember) any { return describeMember(m, value.ProtocolType) })},
	}...)
}

// describeMember leaves a subscription and an assignment as bytes, unless they are a consumer's.
func describeMember(m kmsg.GroupMetadataValueMember, protocolType string) Fields {
	fields := Fields{
		{"id", text(m.MemberID)}, {"instanceId", nullableText(m.InstanceID)}, {"clientId", text(m.ClientID)}, {"clientHost", text(m.ClientHost)},
		{"sessionTimeoutMs", m.SessionTimeoutMillis}, {"rebalanceTimeoutMs", m.RebalanceTimeoutMillis},
	}
	var subscription kmsg.ConsumerMemberMetadata
	if protocolType == "consumer" && subscription.ReadFrom(m.Subscription) == nil {
		fields = fields.with("topics", listOf(subscription.Topics, func(topic string) any { return text(topic) }))
	} else {
		fields = fields.with("subscription", Bytes(m.Subscription))
	}
	var assignment kmsg.ConsumerMemberAssignment
	if protocolType == "consumer" && assignment.ReadFrom(m.Assignment) == nil {
		return fields.with("assigned", listOf(assignment.Topics, func(t kmsg.ConsumerMemberAssignmentTopic) any {
			return Fields{{"topic", text(t.Topic)}, {"partitions", listOf(t.Partitions, func(partition int32) any { return partition })}}
		}))
	}
	return fields.with("assignment", Bytes(m.Assignment))
}
