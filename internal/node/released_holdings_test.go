package node_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/auth"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// An inventory has a line for each thing that a node tells clients it holds. The kept directories
// come with theirs, so a line's form must stay. Something new gets a line of its own.
type inventory struct {
	*machine
	lines []string
}

func (m *machine) holdings() []string {
	m.t.Helper()
	v := &inventory{machine: m}
	v.note("cluster", *m.metadata().ClusterID)
	for _, feature := range m.succeed(&kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "test", ClientSoftwareVersion: "1"}).(*kmsg.ApiVersionsResponse).FinalizedFeatures {
		// That one follows the release of Kafka whose protocol is served.
		if feature.Name != "metadata.version" {
			v.note("feature "+feature.Name, feature.MaxVersionLevel)
		}
	}
	v.noteTopics()
	v.noteGroups()
	v.noteTransactions()
	v.noteAccess()
	v.noteSettings(kmsg.ConfigResourceTypeBroker, "", kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	v.noteSettings(kmsg.ConfigResourceTypeBroker, "1", kmsg.ConfigSourceDynamicBrokerConfig)
	v.noteSettings(kmsg.ConfigResourceTypeGroupConfig, "shipping", kmsg.ConfigSourceGroupConfig)
	slices.Sort(v.lines)
	return v.lines
}

func (v *inventory) note(subject string, facts ...any) {
	v.lines = append(v.lines, subject+": "+strings.TrimSpace(fmt.Sprintln(facts...)))
}

// spelled lists items in an order that does not depend on the answer's.
func spelled[Item any](items []Item, spell func(Item) []any) string {
	var all []string
	for _, item := range items {
		all = append(all, strings.TrimSpace(fmt.Sprintln(spell(item)...)))
	}
	slices.Sort(all)
	return "[" + strings.Join(all, ", ") + "]"
}

func orDash(text *string) string {
	if text == nil {
		return "-"
	}
	return *text
}

func (v *inventory) noteTopics() {
	v.note("topics", slices.Sorted(maps.Keys(v.topics())))
	for _, topic := range v.metadata().Topics {
		name := *topic.Topic
		v.note("topic "+name, kafka.UUID(topic.TopicID), spelled(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) []any {
			return []any{p.Partition, "on", p.Replicas}
		}))
		v.noteSettings(kmsg.ConfigResourceTypeTopic, name, kmsg.ConfigSourceDynamicTopicConfig)
		if topic.IsInternal {
			continue
		}
		start := v.offsetAt(name, -2).Offset
		committed := v.fetch(name, start, kafka.ReadCommitted)
		v.note("offsets of "+name, "from", start, "stable to", committed.LastStableOffset, "of", committed.HighWatermark)
		v.note("aborted in "+name, spelled(committed.AbortedTransactions, func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) []any {
			return []any{"producer", a.ProducerID, "from", a.FirstOffset}
		}))
		v.note("producers of "+name, spelled(v.producersOf(name), func(p kmsg.DescribeProducersResponseTopicPartitionActiveProducer) []any {
			return []any{p.ProducerID, "epoch", p.ProducerEpoch, "sequence", p.LastSequence, "open from", p.CurrentTxnStartOffset}
		}))
		v.eachRecord(name, start, func(batch record.Batch, r record.Record) {
			found := v.offsetAt(name, r.Timestamp)
			v.note(fmt.Sprintf("record %s/%02d", name, r.Offset), fmt.Sprintf("%q=%q", r.Key, r.Value), batch.Codec(), "tombstone", r.Value == nil,
				"time", r.Timestamp, "finds", found.Offset, "of epoch", found.LeaderEpoch)
		})
		v.note("records in "+name, len(v.contents(name, start)))
	}
}

func (m *machine) fetch(topic string, offset int64, isolation kafka.Isolation) kmsg.FetchResponseTopicPartition {
	m.t.Helper()
	request, asked := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	asked.FetchOffset, asked.PartitionMaxBytes = offset, 1<<20
	request.Version, request.IsolationLevel = 12, int8(isolation)
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	return m.succeed(request).(*kmsg.FetchResponse).Topics[0].Partitions[0]
}

// eachRecord reads a topic's first partition, with a fetch for each batch.
func (m *machine) eachRecord(topic string, offset int64, visit func(record.Batch, record.Record)) {
	m.t.Helper()
	codecs := record.NewCodecs()
	defer codecs.Close()
	for {
		fetched := m.fetch(topic, offset, kafka.ReadUncommitted).RecordBatches
		if len(fetched) == 0 {
			return
		}
		batch, _, err := record.Next(fetched)
		m.must(err)
		m.must(batch.CheckCRC())
		m.must(codecs.Each(batch, func(r record.Record) bool { visit(batch, r); return true }))
		offset = batch.NextOffset()
	}
}

func (m *machine) contents(topic string, from int64) (records []string) {
	m.t.Helper()
	m.eachRecord(topic, from, func(_ record.Batch, r record.Record) {
		records = append(records, fmt.Sprintf("%d:%s=%s", r.Offset, r.Key, r.Value))
	})
	return records
}

func (m *machine) offsetAt(topic string, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	return m.succeed(&kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: kafka.NoEpoch, Timestamp: timestamp}}},
	}}).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
}

func (m *machine) producersOf(topic string) []kmsg.DescribeProducersResponseTopicPartitionActiveProducer {
	request := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: []int32{0}}}}
	return m.succeed(request).(*kmsg.DescribeProducersResponse).Topics[0].Partitions[0].ActiveProducers
}

func (v *inventory) noteSettings(kind kmsg.ConfigResourceType, name string, source kmsg.ConfigSource) {
	request := &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}
	all := v.succeed(request).(*kmsg.DescribeConfigsResponse).Resources[0].Configs
	own := slices.DeleteFunc(all, func(c kmsg.DescribeConfigsResponseResourceConfig) bool { return c.Source != source })
	v.note(fmt.Sprintf("settings of kind %d for %q", kind, name), spelled(own, func(c kmsg.DescribeConfigsResponseResourceConfig) []any {
		return []any{c.Name, orDash(c.Value)}
	}))
}

func (v *inventory) noteGroups() {
	groups := v.succeed(&kmsg.ListGroupsRequest{Version: 5}).(*kmsg.ListGroupsResponse).Groups
	v.note("groups", spelled(groups, func(g kmsg.ListGroupsResponseGroup) []any { return []any{g.Group, g.GroupType, g.GroupState} }))
	for _, listed := range groups {
		v.note("offsets of group "+listed.Group, v.offsetsOf(listed.Group))
		if listed.GroupType == "classic" {
			group := v.classicGroup(listed.Group)
			v.note("group "+group.Group, group.ProtocolType, group.Protocol, spelled(group.Members, func(m kmsg.DescribeGroupsResponseGroupMember) []any {
				return []any{m.MemberID, orDash(m.InstanceID), m.ClientHost, fmt.Sprintf("%x %x", m.ProtocolMetadata, m.MemberAssignment)}
			}))
			continue
		}
		group := v.consumerGroup(listed.Group)
		v.note("group "+group.Group, "epoch", group.Epoch, "assigned in", group.AssignmentEpoch, "members", len(group.Members))
		for _, m := range group.Members {
			owned := func(t kmsg.AssignmentTopicPartition) []any { return []any{t.Topic, t.Partitions} }
			v.note("member "+m.MemberID, "epoch", m.MemberEpoch, orDash(m.InstanceID), orDash(m.RackID), m.SubscribedTopics, orDash(m.SubscribedTopicRegex),
				"has", spelled(m.Assignment.TopicPartitions, owned), "of", spelled(m.TargetAssignment.TopicPartitions, owned))
		}
	}
}

func (m *machine) classicGroup(id string) kmsg.DescribeGroupsResponseGroup {
	return m.succeed(&kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{id}}).(*kmsg.DescribeGroupsResponse).Groups[0]
}

func (m *machine) consumerGroup(id string) kmsg.ConsumerGroupDescribeResponseGroup {
	return m.succeed(&kmsg.ConsumerGroupDescribeRequest{Groups: []string{id}}).(*kmsg.ConsumerGroupDescribeResponse).Groups[0]
}

func (m *machine) offsetsOf(group string) string {
	topics := m.succeed(&kmsg.OffsetFetchRequest{Version: 7, Group: group}).(*kmsg.OffsetFetchResponse).Topics
	return spelled(topics, func(t kmsg.OffsetFetchResponseTopic) []any {
		return []any{t.Topic, t.Partitions[0].Offset, orDash(t.Partitions[0].Metadata)}
	})
}

func (v *inventory) noteTransactions() {
	all := v.succeed(&kmsg.ListTransactionsRequest{DurationFilterMillis: -1}).(*kmsg.ListTransactionsResponse).TransactionStates
	v.note("transactions", len(all))
	for _, listed := range all {
		t := v.transaction(listed.TransactionalID)
		v.note("transaction "+t.TransactionalID, t.State, "producer", t.ProducerID, "epoch", t.ProducerEpoch, "time-out", t.TimeoutMillis, "since", t.StartTimestamp,
			spelled(t.Topics, func(t kmsg.DescribeTransactionsResponseTransactionStateTopic) []any {
				return []any{t.Topic, t.Partitions}
			}))
	}
}

func (m *machine) transaction(id string) kmsg.DescribeTransactionsResponseTransactionState {
	return m.succeed(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{id}}).(*kmsg.DescribeTransactionsResponse).TransactionStates[0]
}

func (v *inventory) noteAccess() {
	acls := v.succeed(&kmsg.DescribeACLsRequest{
		Version: 3, ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}).(*kmsg.DescribeACLsResponse).Resources
	v.note("ACLs", spelled(acls, func(r kmsg.DescribeACLsResponseResource) []any {
		return []any{r.ResourceType, r.ResourcePatternType, r.ResourceName, spelled(r.ACLs, func(a kmsg.DescribeACLsResponseResourceACL) []any {
			return []any{a.PermissionType, a.Operation, a.Principal, a.Host}
		})}
	}))
	quotas := v.succeed(&kmsg.DescribeClientQuotasRequest{}).(*kmsg.DescribeClientQuotasResponse).Entries
	v.note("quotas", spelled(quotas, func(e kmsg.DescribeClientQuotasResponseEntry) []any {
		return []any{e.Entity[0].Type, orDash(e.Entity[0].Name), e.Values[0].Key, e.Values[0].Value}
	}))
	users := v.succeed(&kmsg.DescribeUserSCRAMCredentialsRequest{}).(*kmsg.DescribeUserSCRAMCredentialsResponse).Results
	v.note("users", spelled(users, func(u kmsg.DescribeUserSCRAMCredentialsResponseResult) []any {
		mechanism := []string{1: "SCRAM-SHA-256", 2: "SCRAM-SHA-512"}[u.CredentialInfos[0].Mechanism]
		return []any{u.User, mechanism, u.CredentialInfos[0].Iterations, "logs in and sees", v.topicsSeenBy(u.User, mechanism)}
	}))
}

func (m *machine) topicsSeenBy(user, mechanism string) string {
	m.t.Helper()
	login := &auth.Client{Mechanism: mechanism, User: user, Password: keptPassword}
	conn := peer.New(peer.Options{Dial: peer.Secure(m.network.Host("client").Dial, login), Address: m.name + ":9094"})
	defer conn.Close()
	response, err := conn.Request(m.t.Context(), &kmsg.MetadataRequest{Version: 12})
	m.must(err)
	return spelled(response.(*kmsg.MetadataResponse).Topics, func(t kmsg.MetadataResponseTopic) []any { return []any{*t.Topic} })
}
