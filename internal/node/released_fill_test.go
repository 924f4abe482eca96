package node_test

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/json"
	"fmt"
	"hash"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

const (
	openTransaction = "left-open"
	keptPassword    = "kept-secret"
	// lasting is the time-out of each session and transaction, in milliseconds.
	lasting = 900_000
)

// addKeeper adds the node that fills a directory, or opens one.
func (c *cluster) addKeeper() *machine {
	return c.add(1, "process.roles=broker,controller", "controller.quorum.voters=1@n1:9093",
		"listeners=PLAINTEXT://:9092,CONTROLLER://:9093,USERS://:9094", "advertised.listeners=PLAINTEXT://n1:9092,USERS://n1:9094",
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,USERS:SASL_PLAINTEXT",
		"sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512", withAuthorizer, "super.users=User:ANONYMOUS",
		"offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1", "group.initial.rebalance.delay.ms=0",
		fmt.Sprint("group.consumer.session.timeout.ms=", lasting), fmt.Sprint("group.consumer.max.session.timeout.ms=", lasting))
}

// fill stores one of everything. A stop in the middle leaves the first half in snapshots and
// checkpoints, and the second only in the logs.
func (m *machine) fill() {
	for _, topic := range []string{"orders", "prices", "payments", "gone"} {
		m.mustCreate(topic, 1, 1)
	}
	m.alter("orders", "internal.segment.bytes=300", "index.interval.bytes=1")
	m.alter("prices", "cleanup.policy=compact", "internal.segment.bytes=200", "min.cleanable.dirty.ratio=0")
	m.succeed(&kmsg.FindCoordinatorRequest{Version: 1, CoordinatorKey: "any"})
	m.succeed(&kmsg.FindCoordinatorRequest{Version: 1, CoordinatorKey: "any", CoordinatorType: 1})
	writer := m.producerID()

	m.fillAdministration("early", 0)
	m.fillOrders(writer, 0)
	m.wantDeletion("orders", 1, kafka.None)
	for _, pair := range [][2]string{{"a", "1"}, {"b", "2"}, {"a", "3"}, {"c", "4"}, {"c"}, {"d", "5"}, {"d", "6"}} {
		m.writePrice(pair[0], pair[1])
	}
	m.within(time.Minute, "compaction", func() bool { return m.contents("prices", 0)[0] != "0:a=1" })
	m.end(m.begin("early-committed", true), true)
	m.end(m.begin("early-aborted", true), false)
	m.fillClassicGroups()
	m.stop()

	startAll(m)
	m.fillAdministration("late", 1)
	m.fillOrders(writer, 1)
	m.writePrice("b", "7")
	m.fillConsumerGroup()
	m.succeed(&kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"gone"}, TimeoutMillis: 1000})
	m.succeed(&kmsg.CreatePartitionsRequest{TimeoutMillis: 1000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "payments", Count: 2}}})
	m.succeed(&kmsg.UpdateFeaturesRequest{Version: 1, TimeoutMillis: 1000, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{
		{Feature: "transaction.version", MaxVersionLevel: 1, UpgradeType: 2},
	}})
	m.end(m.begin("late-aborted", false), false)
	m.end(m.begin("late-committed", false), true)
	m.begin(openTransaction, false)
}

// succeed demands an answer without an error code anywhere in it.
func (m *machine) succeed(request kmsg.Request) kmsg.Response {
	m.t.Helper()
	response := ask[kmsg.Response](m, request)
	spelled, err := json.Marshal(response)
	if err != nil || regexp.MustCompile(`"ErrorCode":[^0]`).Match(spelled) {
		m.t.Fatalf("%s is answered with %s (%v)", kmsg.NameForKey(request.Key()), spelled, err)
	}
	return response
}

// fillAdministration adds two of each thing, and removes one.
func (m *machine) fillAdministration(name string, half int) {
	const iterations = 4096
	mechanism, salt := int8(1+half), []byte("salt of "+name)
	digest := []func() hash.Hash{sha256.New, sha512.New}[half]
	salted, err := pbkdf2.Key(digest, keptPassword, salt, iterations, digest().Size())
	m.must(err)
	for _, user := range []string{name, "gone"} {
		m.succeed(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: user, Mechanism: mechanism, Iterations: iterations, Salt: salt, SaltedPassword: salted},
		}})
		m.mustCreateACLs(kmsg.CreateACLsRequestCreation{
			Principal: "User:" + user, Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: []string{"orders", "p"}[half],
			ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral + kmsg.ACLResourcePatternType(half),
		})
		m.setQuota("user", &user, "producer_byte_rate", 1e6)
	}
	m.succeed(&kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "gone", Mechanism: mechanism}}})
	m.succeed(&kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{{
		Principal: new("User:gone"), ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}}})
	m.setQuota("user", new("gone"), "producer_byte_rate", 0)
	m.setQuota([]string{"client-id", "ip"}[half], nil, []string{"consumer_byte_rate", "connection_creation_rate"}[half], 5e6)

	m.alter(nil, []string{"log.retention.ms=-1", "message.max.bytes=500000"}[half])
	m.alter(m, []string{"log.cleaner.backoff.ms=1000", "max.connections=900"}[half])
	m.alter("payments", "segment.ms=60000", []string{"max.message.bytes=9000", "retention.bytes=1000000"}[half])
	m.alter("payments", "segment.ms")
	m.succeed(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "shipping",
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: []string{"consumer.assignment.interval.ms", "consumer.heartbeat.interval.ms"}[half], Value: new([]string{"0", "7000"}[half])},
		},
	}}})
}

func sequenced(producer int64, sequence int32, value string) record.Batch {
	var builder record.Builder
	builder.SetProducer(producer, 0, sequence)
	builder.Add(time.Now().UnixMilli(), nil, []byte(value))
	return builder.Batch()
}

// fillOrders writes a batch with each codec, a second apart.
func (m *machine) fillOrders(writer int64, half int32) {
	all := []kafka.Codec{kafka.Uncompressed, kafka.Gzip, kafka.Snappy, kafka.LZ4, kafka.Zstd}
	codecs := record.NewCodecs()
	defer codecs.Close()
	for i, codec := range all {
		time.Sleep(time.Second)
		batch, err := sequenced(writer, half*int32(len(all))+int32(i), codec.String()), error(nil)
		if codec != kafka.Uncompressed {
			batch, err = codecs.Compress(batch, codec)
		}
		m.must(err)
		m.mustWrite("orders", batch)
	}
}

// writePrice writes a tombstone for an empty value.
func (m *machine) writePrice(key, value string) {
	var builder record.Builder
	builder.Add(time.Now().UnixMilli(), []byte(key), append([]byte(nil), value...))
	m.mustWrite("prices", builder.Batch())
}

// A transactor that is implicit uses the second transaction protocol, which adds partitions by writing to them.
type transactor struct {
	id       string
	producer int64
	epoch    int16
	implicit bool
}

// begin leaves a transaction open, with a record in payments and an offset of the group ledger.
func (m *machine) begin(id string, implicit bool) *transactor {
	given := m.succeed(&kmsg.InitProducerIDRequest{Version: 1, TransactionalID: &id, TransactionTimeoutMillis: lasting}).(*kmsg.InitProducerIDResponse)
	tr := &transactor{id, given.ProducerID, given.ProducerEpoch, implicit}
	produceVersion, commitVersion := int16(12), int16(5)
	if !implicit {
		produceVersion, commitVersion = 11, 3
		m.succeed(&kmsg.AddOffsetsToTxnRequest{TransactionalID: id, ProducerID: tr.producer, ProducerEpoch: tr.epoch, Group: "ledger"})
		m.succeed(&kmsg.AddPartitionsToTxnRequest{
			TransactionalID: id, ProducerID: tr.producer, ProducerEpoch: tr.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "payments", Partitions: []int32{0}}},
		})
	}
	var builder record.Builder
	builder.SetTransactional(tr.producer, tr.epoch)
	builder.Add(time.Now().UnixMilli(), nil, []byte(id))
	m.succeed(&kmsg.ProduceRequest{Version: produceVersion, TransactionID: &id, Acks: -1, TimeoutMillis: 1000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "payments", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Batch()}}},
	}})
	m.succeed(&kmsg.TxnOffsetCommitRequest{
		Version: commitVersion, TransactionalID: id, ProducerID: tr.producer, ProducerEpoch: tr.epoch, Group: "ledger", Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "orders", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 2, Metadata: &id}}}},
	})
	return tr
}

func (m *machine) end(tr *transactor, commit bool) {
	request := &kmsg.EndTxnRequest{Version: 3, TransactionalID: tr.id, ProducerID: tr.producer, ProducerEpoch: tr.epoch, Commit: commit}
	if tr.implicit {
		request.Version = 5
	}
	m.succeed(request)
	m.within(time.Second, "the markers", func() bool { return strings.HasPrefix(m.transaction(tr.id).State, "Complete") })
}

func (m *machine) commitAs(group, member string, epoch int32, topic string, offset int64) {
	m.succeed(&kmsg.OffsetCommitRequest{Version: 9, Group: group, MemberID: member, Generation: epoch, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, Metadata: new("by " + group)}}},
	}})
}

func (m *machine) fillClassicGroups() {
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: []string{"orders"}}).AppendTo(nil)
	assignment := (&kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "orders", Partitions: []int32{0}}}}).AppendTo(nil)
	joined := m.succeed(&kmsg.JoinGroupRequest{
		Version: 5, Group: "billing", InstanceID: new("desk"), SessionTimeoutMillis: lasting, RebalanceTimeoutMillis: lasting,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription}},
	}).(*kmsg.JoinGroupResponse)
	m.succeed(&kmsg.SyncGroupRequest{
		Version: 3, Group: "billing", MemberID: joined.MemberID, Generation: joined.Generation,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: assignment}},
	})
	m.commitAs("billing", joined.MemberID, joined.Generation, "orders", 3)
	for _, group := range []string{"memberless", "gone"} {
		m.commitAs(group, "", -1, "prices", 4)
		m.commitAs(group, "", -1, "gone", 1)
	}
	m.succeed(&kmsg.DeleteGroupsRequest{Groups: []string{"gone"}})
}

// fillConsumerGroup has one member subscribe by name, and one by a pattern.
func (m *machine) fillConsumerGroup() {
	for _, join := range []*kmsg.ConsumerGroupHeartbeatRequest{
		{MemberID: "by-name", SubscribedTopicNames: []string{"orders"}, InstanceID: new("dock"), RackID: new("east")},
		{MemberID: "by-pattern", SubscribedTopicRegex: new("pri.*")},
	} {
		join.Version, join.Group, join.RebalanceTimeoutMillis, join.Topics = 1, "shipping", lasting, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		m.succeed(join)
	}
	m.within(time.Minute, "a stable group", func() bool {
		group := m.consumerGroup("shipping")
		for _, member := range group.Members {
			m.succeed(&kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "shipping", MemberID: member.MemberID, MemberEpoch: member.MemberEpoch, RebalanceTimeoutMillis: -1})
		}
		return group.State == "Stable" && len(group.Members[1].Assignment.TopicPartitions) > 0
	})
	member := m.consumerGroup("shipping").Members[0]
	m.commitAs("shipping", member.MemberID, member.MemberEpoch, "orders", 7)
}
