package conformance

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The authorized operations, as bit sets, of a client that may do everything.
const (
	operationsNotAsked    = math.MinInt32
	everyTopicOperation   = 0b1101_1111_1000
	everyClusterOperation = 0b1_1111_1010_0000
)

func illegalTopicNames() []string {
	return []string{"", ".", "..", "a b", "a/b", "../a", "a:b", "é", "a\x00", strings.Repeat("x", 250), strings.Repeat("x", 5000)}
}

// topicCodes gives each listed topic's error. No name may come twice.
func topicCodes(t *testing.T, response *kmsg.MetadataResponse) map[string]code {
	t.Helper()
	codes := map[string]code{}
	for _, listed := range response.Topics {
		codes[*listed.Topic] = code(listed.ErrorCode)
	}
	wantEqual(t, "distinct topics", len(codes), len(response.Topics))
	return codes
}

func autoCreateRequest(names ...string) *kmsg.MetadataRequest {
	r := metadataRequest(names...)
	r.AllowAutoTopicCreation = true
	return r
}

// wantNoTopics checks that topics are missing and not on their way either: a
// topic that was asked for later is there already.
func (c *client) wantNoTopics(names ...string) {
	c.t.Helper()
	c.createTopic(1)
	for _, name := range names {
		wantCode(c.t, "metadata of "+name, c.describeTopic(name).ErrorCode, unknownTopicOrPartition)
	}
}

func TestMetadataEmptyAndNullLists(t *testing.T) {
	existing := connect(t).createTopic(1)
	eachVersion(t, 0, metadataVersion, func(t *testing.T, c *client, version int16) {
		everything := metadataRequest()
		if version > 0 {
			response := call(c, version, metadataRequest())
			wantEqual(t, "topics for an empty list", len(response.Topics), 0)
			only(t, response.Brokers)
			everything.Topics = nil
		}
		all := topicCodes(t, call(c, version, everything))
		if got, listed := all[existing.name]; !listed || got != none {
			t.Errorf("the topic is listed: %t, with %s", listed, got)
		}
		if _, listed := all["__cluster_metadata"]; listed {
			t.Error("the metadata log is listed")
		}
	})
}

func TestMetadataFields(t *testing.T) {
	existing := connect(t).createTopic(3)
	if existing.id == [16]byte{} {
		t.Fatal("the topic has no id")
	}
	eachVersion(t, 0, metadataVersion, func(t *testing.T, c *client, version int16) {
		response := call(c, version, metadataRequest(existing.name))
		broker := only(t, response.Brokers)
		wantEqual(t, "rack", broker.Rack, nil)
		wantEqual(t, "controller", response.ControllerID, since(1, version, broker.NodeID, -1))
		if version >= 2 {
			wantEqual(t, "length of the cluster id", len(*response.ClusterID), 22)
		}

		want := kmsg.NewMetadataResponseTopic()
		want.Topic, want.TopicID = &existing.name, since(10, version, existing.id, [16]byte{})
		for index := range int32(3) {
			want.Partitions = append(want.Partitions, kmsg.MetadataResponseTopicPartition{
				Partition: index, Leader: broker.NodeID, LeaderEpoch: since[int32](7, version, 0, -1),
				Replicas: []int32{broker.NodeID}, ISR: []int32{broker.NodeID},
			})
		}
		got := only(t, response.Topics)
		slices.SortFunc(got.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return int(a.Partition - b.Partition) })
		wantEqual(t, "topic", got, want)
	})
}

func TestMetadataGivesOperationsOnRequest(t *testing.T) {
	existing := connect(t).createTopic(1)
	eachVersion(t, 8, metadataVersion, func(t *testing.T, c *client, version int16) {
		for _, name := range []string{existing.name, uniqueName(), "not legal"} {
			r := metadataRequest(name)
			response := call(c, version, r)
			wantEqual(t, "cluster operations, unasked", response.AuthorizedOperations, operationsNotAsked)
			wantEqual(t, "topic operations, unasked", only(t, response.Topics).AuthorizedOperations, operationsNotAsked)

			r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = true, true
			response = call(c, version, r)
			wantEqual(t, "cluster operations", response.AuthorizedOperations, since[int32](11, version, operationsNotAsked, everyClusterOperation))
			wantEqual(t, "operations on "+name, only(t, response.Topics).AuthorizedOperations, everyTopicOperation)
		}
	})
}

func TestMetadataByID(t *testing.T) {
	existing, other, missing := connect(t).createTopic(1), connect(t).createTopic(1), missingTopic()
	eachVersion(t, 12, metadataVersion, func(t *testing.T, c *client, version int16) {
		ask := func(topics ...kmsg.MetadataRequestTopic) kmsg.MetadataResponseTopic {
			return only(t, call(c, version, &kmsg.MetadataRequest{Topics: topics}).Topics)
		}
		byID, byName := kmsg.MetadataRequestTopic{TopicID: existing.id}, ask(kmsg.MetadataRequestTopic{Topic: &existing.name})
		wantEqual(t, "by id", ask(byID), byName)
		wantEqual(t, "by id twice", ask(byID, byID), byName)
		wantEqual(t, "by id, with another's name", ask(kmsg.MetadataRequestTopic{TopicID: existing.id, Topic: &other.name}), byName)
		wantEqual(t, "by id, beside a topic by name", ask(kmsg.MetadataRequestTopic{Topic: &other.name}, byID), byName)

		wantEqual(t, "unknown id", ask(kmsg.MetadataRequestTopic{TopicID: missing.id}),
			kmsg.MetadataResponseTopic{ErrorCode: int16(unknownTopicID), TopicID: missing.id, AuthorizedOperations: operationsNotAsked})
		wantEqual(t, "unknown name", ask(kmsg.MetadataRequestTopic{Topic: &missing.name}),
			kmsg.MetadataResponseTopic{ErrorCode: int16(unknownTopicOrPartition), Topic: &missing.name, AuthorizedOperations: operationsNotAsked})
	})
}

func TestMetadataRefusesIDsThatItsVersionCannotAnswer(t *testing.T) {
	existing := connect(t).createTopic(1)
	eachVersion(t, 10, 11, func(t *testing.T, c *client, version int16) {
		for _, asked := range []kmsg.MetadataRequestTopic{{TopicID: existing.id}, {TopicID: existing.id, Topic: &existing.name}, {}} {
			response := call(c, version, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{asked}})
			wantCode(t, "topic", only(t, response.Topics).ErrorCode, invalidRequest)
			wantEqual(t, "id", only(t, response.Topics).TopicID, asked.TopicID)
			wantEqual(t, "brokers", len(response.Brokers), 0)
		}
	})
}

func TestMetadataRefusesATopicWithNeitherNameNorID(t *testing.T) {
	want := differs(t, difference[code]{kafka: unknownServerError, tidemark: invalidRequest, because: "A topic with neither name nor id is the client's fault."})
	eachVersion(t, 12, metadataVersion, func(t *testing.T, c *client, version int16) {
		response := call(c, version, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{}}})
		wantCode(t, "topic", only(t, response.Topics).ErrorCode, want)
		wantCode(t, "request", response.ErrorCode, since(13, version, want, none))
	})
}

func TestMetadataAnswersARepeatedTopicOnce(t *testing.T) {
	c := connect(t)
	existing, missing := c.createTopic(2), uniqueName()
	response := call(c, metadataVersion, metadataRequest(slices.Repeat([]string{existing.name, missing, ""}, 100)...))
	wantEqual(t, "topics", topicCodes(t, response), map[string]code{existing.name: none, missing: unknownTopicOrPartition, "": invalidTopic})
}

func TestMetadataCreatesATopic(t *testing.T) {
	eachVersion(t, 0, metadataVersion, func(t *testing.T, c *client, version int16) {
		name := uniqueName()
		c.tidyUp(name)
		r := metadataRequest(name, name)
		r.AllowAutoTopicCreation = version >= 4
		// Tidemark waits a moment for the topic, which a busy machine can outlast.
		if got := code(only(t, call(c, version, r).Topics).ErrorCode); got != none && got != unknownTopicOrPartition {
			t.Fatalf("the first answer is %s", got)
		}
		c.awaitTopic(name, 1)
	})
}

func TestOnlyMetadataWithItsFlagCreatesATopic(t *testing.T) {
	c, missing := connect(t), missingTopic()
	for version := int16(4); version <= metadataVersion; version++ {
		wantCode(t, fmt.Sprint("metadata v", version), only(t, call(c, version, metadataRequest(missing.name)).Topics).ErrorCode, unknownTopicOrPartition)
	}
	const lastByName = 12
	produced := call(c, lastByName, produceRequest(missing, 0, batchOf("lost").Bytes()))
	wantCode(t, "produce", only(t, only(t, produced.Topics).Partitions).ErrorCode, unknownTopicOrPartition)
	wantCode(t, "fetch", c.fetchOne(lastByName, fetchRequest(from(missing, 0, 0))).ErrorCode, unknownTopicOrPartition)
	byID := autoCreateRequest(missing.name)
	byID.Topics[0].TopicID = missing.id
	wantCode(t, "metadata by id", only(t, call(c, metadataVersion, byID).Topics).ErrorCode, unknownTopicID)
	c.wantNoTopics(missing.name)
}

func TestMetadataCreatesNothingThatCreateTopicsWouldRefuse(t *testing.T) {
	c, prefix := connect(t), uniqueName()
	c.createNamedTopic(prefix+".a", 1)
	for _, name := range []string{prefix + "_a", "__cluster_metadata"} {
		wantCode(t, name, only(t, call(c, metadataVersion, autoCreateRequest(name)).Topics).ErrorCode, unknownTopicOrPartition)
		c.wantNoTopics(name)
	}
}

func TestMetadataRefusesIllegalNames(t *testing.T) {
	want := map[string]code{}
	for _, name := range illegalTopicNames() {
		want[name] = invalidTopic
	}
	eachVersion(t, 0, metadataVersion, func(t *testing.T, c *client, version int16) {
		wantEqual(t, "without the flag", topicCodes(t, call(c, version, metadataRequest(illegalTopicNames()...))), want)
		wantEqual(t, "with the flag", topicCodes(t, call(c, version, autoCreateRequest(illegalTopicNames()...))), want)
	})
}

func TestMetadataMarksOnlyKafkasOwnTopicsInternal(t *testing.T) {
	c := connect(t)
	lookalike, offsets := c.createNamedTopic("__"+uniqueName(), 1), c.offsetsTopic()
	wantEqual(t, "two underscores are internal", c.describeTopic(lookalike.name).IsInternal, false)
	c.produce(lookalike, 0, batchOf("allowed"))

	wantEqual(t, "the offsets are internal", c.describeTopic(offsets.name).IsInternal, true)
	wantCode(t, "produce to the offsets", c.tryProduce(offsets, batchOf("forged").Bytes()).ErrorCode, invalidTopic)
	wantEqual(t, "the offsets' own settings", ownSettings(c.describeSettings(topicResource(offsets.name))),
		map[string]string{"cleanup.policy": "compact", "compression.type": "producer", "segment.bytes": "104857600"})
}
