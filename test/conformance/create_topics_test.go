package conformance

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// assignedTopic places partition i on replicas[i].
func assignedTopic(name string, replicas ...[]int32) kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for i, brokers := range replicas {
		t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: brokers})
	}
	return t
}

// tryCreate returns the results by name. No name may come twice.
func (c *client) tryCreate(version int16, r *kmsg.CreateTopicsRequest) map[string]kmsg.CreateTopicsResponseTopic {
	c.t.Helper()
	response := call(c, version, r)
	results := map[string]kmsg.CreateTopicsResponseTopic{}
	for _, result := range response.Topics {
		results[result.Topic] = result
		if code(result.ErrorCode) == none && !r.ValidateOnly {
			c.tidyUp(result.Topic)
		}
	}
	wantEqual(c.t, "distinct results", len(results), len(response.Topics))
	return results
}

func validationOf(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	r := createTopicsRequest(topics...)
	r.ValidateOnly = true
	return r
}

func TestCreateTopicsAtEachVersion(t *testing.T) {
	eachVersion(t, oldestServed(t, 2), createTopicsVersion, func(t *testing.T, c *client, version int16) {
		name := uniqueName()
		r := createTopicsRequest(newTopic(name, 2, "retention.ms=86400000"))
		result := c.tryCreate(version, r)[name]
		wantCode(t, "create", result.ErrorCode, none)
		wantEqual(t, "message", result.ErrorMessage, nil)
		wantEqual(t, "partitions", result.NumPartitions, since[int32](5, version, 2, -1))
		wantEqual(t, "replicas", result.ReplicationFactor, since[int16](5, version, 1, -1))
		wantEqual(t, "id", result.TopicID, since(7, version, c.awaitTopic(name, 2).id, [16]byte{}))
		wantEqual(t, "settings", ownSettings(c.describeSettings(topicResource(name))), map[string]string{"retention.ms": "86400000"})
		wantCode(t, "create again", c.tryCreate(version, r)[name].ErrorCode, topicAlreadyExists)
	})
}

func TestCreateTopicsReturnsAUsableTopic(t *testing.T) {
	mustWait := differs(t, difference[bool]{kafka: true, tidemark: false, because: "A topic is usable when CreateTopics returns, as many programs write at once."})
	c := connect(t)
	for range 10 {
		name := uniqueName()
		created := topic{name: name, id: c.tryCreate(createTopicsVersion, createTopicsRequest(newTopic(name, 3)))[name].TopicID}
		if mustWait {
			c.awaitTopic(name, 3)
		}
		wantEqual(t, "first offset", c.produce(created, 2, batchOf("first")), 0)
		wantEqual(t, "partitions", len(c.describeTopic(name).Partitions), 3)
	}
}

func TestAdminWritesWithoutTimeTimeOut(t *testing.T) {
	c := connect(t)
	existing, name := c.createTopic(1), uniqueName()
	for _, timeout := range []int32{0, -1} {
		create, grow, remove := createTopicsRequest(newTopic(name, 1)), growthOf(existing.name, 2), deleteTopicsRequest(existing.name)
		create.TimeoutMillis, grow.TimeoutMillis, remove.TimeoutMillis = timeout, timeout, timeout
		wantCode(t, "create", c.tryCreate(createTopicsVersion, create)[name].ErrorCode, requestTimedOut)
		wantCode(t, "grow", only(t, call(c, createPartitionsVersion, grow).Topics).ErrorCode, requestTimedOut)
		wantCode(t, "delete", only(t, call(c, deleteTopicsVersion, remove).Topics).ErrorCode, requestTimedOut)
	}
	c.wantNoTopics(name)
	wantEqual(t, "partitions", len(c.describeTopic(existing.name).Partitions), 1)
}

func TestAdminWritesWithoutTopicsAnswerNone(t *testing.T) {
	c := connect(t)
	wantEqual(t, "created", len(call(c, createTopicsVersion, createTopicsRequest()).Topics), 0)
	wantEqual(t, "grown", len(call(c, createPartitionsVersion, &kmsg.CreatePartitionsRequest{TimeoutMillis: patienceMs}).Topics), 0)
	wantEqual(t, "deleted", len(call(c, deleteTopicsVersion, deleteTopicsRequest()).Topics), 0)
}

func TestCreateTopicsDescribesTheTopicInBothModes(t *testing.T) {
	eachVersion(t, 5, createTopicsVersion, func(t *testing.T, c *client, version int16) {
		name := uniqueName()
		asked := newTopic(name, -1, "cleanup.policy=compact", "retention.ms=604800000")
		asked.ReplicationFactor = -1
		validated := c.tryCreate(version, validationOf(asked))[name]
		c.wantNoTopics(name)
		created := c.tryCreate(version, createTopicsRequest(asked))[name]
		c.awaitTopic(name, 1)

		described := c.describeSettings(topicResource(name))
		for mode, result := range map[string]kmsg.CreateTopicsResponseTopic{"validated": validated, "created": created} {
			wantCode(t, mode, result.ErrorCode, none)
			wantEqual(t, mode+" partitions", result.NumPartitions, 1)
			wantEqual(t, mode+" replicas", result.ReplicationFactor, 1)
			wantEqual(t, mode+" settings", len(result.Configs), len(described))
			for _, got := range result.Configs {
				want := described[got.Name]
				wantEqual(t, mode+" "+got.Name, got, kmsg.CreateTopicsResponseTopicConfig{Name: want.Name, Value: want.Value, Source: int8(want.Source)})
			}
		}
	})
}

type faultyTopic struct {
	fault string
	topic kmsg.CreateTopicsRequestTopic
	want  code
}

// faultyTopics has a topic for each fault, beside an existing one whose name ends in ".a".
func faultyTopics(existing string, broker int32) []faultyTopic {
	shaped := func(partitions int32, replicas int16, configs ...string) kmsg.CreateTopicsRequestTopic {
		t := newTopic(uniqueName(), partitions, configs...)
		t.ReplicationFactor = replicas
		return t
	}
	here := []int32{broker}
	numbered := func(first, second int32) kmsg.CreateTopicsRequestTopic {
		t := assignedTopic(uniqueName(), here, here)
		t.ReplicaAssignment[0].Partition, t.ReplicaAssignment[1].Partition = first, second
		return t
	}
	withCount, withFactor, nullConfig := numbered(0, 1), numbered(0, 1), shaped(1, 1)
	withCount.NumPartitions, withFactor.ReplicationFactor = 2, 1
	nullConfig.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms"}}

	faults := []faultyTopic{
		{"taken", newTopic(existing, 0, "unknown=1"), topicAlreadyExists},
		{"colliding", newTopic(strings.TrimSuffix(existing, ".a")+"_a", 1), invalidTopic},
		{"the metadata log", newTopic("__cluster_metadata", 1), invalidRequest},
		{"no partitions", shaped(0, 1), invalidPartitions},
		{"negative partitions", shaped(-2, 1), invalidPartitions},
		{"no replicas", shaped(1, 0), invalidReplicationFactor},
		{"negative replicas", shaped(1, -2), invalidReplicationFactor},
		{"more replicas than brokers", shaped(1, math.MaxInt16), invalidReplicationFactor},
		{"no replicas and no partitions", shaped(0, 0), invalidReplicationFactor},
		{"too many replicas and no partitions", shaped(0, 2), invalidPartitions},
		{"unknown config", shaped(1, 1, "unknown=1"), invalidConfig},
		{"unknown config and no partitions", shaped(0, 1, "unknown=1"), invalidConfig},
		{"null config", nullConfig, invalidConfig},
		{"assignment and count", withCount, invalidRequest},
		{"assignment and factor", withFactor, invalidRequest},
		{"unknown broker", assignedTopic(uniqueName(), []int32{broker + 1}), invalidReplicaAssignment},
		{"negative broker", assignedTopic(uniqueName(), []int32{-1}), invalidReplicaAssignment},
		{"repeated broker", assignedTopic(uniqueName(), []int32{broker, broker}), invalidReplicaAssignment},
		{"no broker", assignedTopic(uniqueName(), here, nil), invalidReplicaAssignment},
		{"gap", numbered(0, 2), invalidReplicaAssignment},
		{"no partition 0", numbered(1, 2), invalidReplicaAssignment},
		{"negative partition", numbered(-1, 0), invalidReplicaAssignment},
	}
	for _, name := range illegalTopicNames() {
		faults = append(faults, faultyTopic{fmt.Sprintf("name %.20q", name), newTopic(name, 1), invalidTopic})
	}
	return faults
}

func TestCreateTopicsRefusesEachTopicAlone(t *testing.T) {
	for _, validateOnly := range []bool{true, false} {
		c := connect(t)
		faults, sound := faultyTopics(c.createNamedTopic(uniqueName()+".a", 1).name, c.broker().NodeID), uniqueName()
		r := createTopicsRequest(newTopic(sound, 1))
		r.ValidateOnly = validateOnly
		for _, f := range faults {
			r.Topics = append(r.Topics, f.topic)
		}
		results := c.tryCreate(createTopicsVersion, r)
		wantEqual(t, "results", len(results), len(r.Topics))
		wantCode(t, "the sound topic", results[sound].ErrorCode, none)
		var absent []string
		for _, f := range faults {
			got := results[f.topic.Topic]
			if got.ErrorMessage == nil || *got.ErrorMessage == "" {
				t.Errorf("%s: no message", f.fault)
			}
			wantEqual(t, f.fault, got, kmsg.CreateTopicsResponseTopic{
				Topic: f.topic.Topic, ErrorCode: int16(f.want), ErrorMessage: got.ErrorMessage,
				NumPartitions: -1, ReplicationFactor: -1, Configs: []kmsg.CreateTopicsResponseTopicConfig{},
			})
			if f.want != topicAlreadyExists && f.want != invalidTopic {
				absent = append(absent, f.topic.Topic)
			}
		}
		c.wantNoTopics(absent...)
	}
}

func TestCreateTopicsChecksSettings(t *testing.T) {
	c := connect(t)
	for want, cases := range map[code][]string{
		none: {
			"segment.bytes=1048576", "retention.ms=-1", "retention.ms= 5 ", "retention.ms=+5", "retention.bytes=-7", "preallocate=TRUE",
			"cleanup.policy=compact, delete", "cleanup.policy=", "cleanup.policy=delete,delete", "min.cleanable.dirty.ratio=1e-1",
			"compression.gzip.level=-1", "compression.zstd.level=-131072", "min.insync.replicas=9", "max.message.bytes=0", "flush.ms=0",
			"leader.replication.throttled.replicas=*", "leader.replication.throttled.replicas=0:1,1:1",
			"retention.ms=soon;retention.ms=5", "min.compaction.lag.ms=5;max.compaction.lag.ms=5",
		},
		invalidConfig: {
			"=1", "Retention.ms=5", "log.retention.ms=5", "message.format.version=3.0", "segment.bytes=1048575", "segment.bytes=2147483648",
			"retention.ms=", "retention.ms=soon", "retention.ms=-2", "retention.ms=1.0", "retention.ms=0x10", "retention.ms=1_000",
			"retention.ms=9223372036854775808", "preallocate=yes", "cleanup.policy=Compact", "cleanup.policy=delete,",
			"compression.type=none", "compression.type=GZIP", "compression.gzip.level=0", "compression.lz4.level=18",
			"message.timestamp.type=createtime", "min.cleanable.dirty.ratio=1.1", "min.insync.replicas=0", "max.message.bytes=-1",
			"flush.messages=0", "segment.ms=0", "segment.index.bytes=3", "index.interval.bytes=-1", "max.compaction.lag.ms=0",
			"leader.replication.throttled.replicas=all", "remote.storage.enable=true",
			"retention.ms=5;retention.ms=soon", "min.compaction.lag.ms=6;max.compaction.lag.ms=5",
		},
	} {
		for _, settings := range cases {
			name := uniqueName()
			got := c.tryCreate(createTopicsVersion, validationOf(newTopic(name, 1, strings.Split(settings, ";")...)))[name]
			wantEqual(t, settings, code(got.ErrorCode).String(), want.String())
		}
	}
}

func TestCreateTopicsTakesAnAssignmentInAnyOrder(t *testing.T) {
	c := connect(t)
	here := []int32{c.broker().NodeID}
	asked := assignedTopic(uniqueName(), here, here, here)
	slices.Reverse(asked.ReplicaAssignment)
	result := c.tryCreate(createTopicsVersion, createTopicsRequest(asked))[asked.Topic]
	wantCode(t, "create", result.ErrorCode, none)
	wantEqual(t, "partitions", result.NumPartitions, 3)
	c.awaitTopic(asked.Topic, 3)
}

func TestCreateTopicsRefusesARepeatedNameOnce(t *testing.T) {
	for _, repeats := range []int{2, 20} {
		c, repeated, sound := connect(t), uniqueName(), uniqueName()
		topics := append(slices.Repeat([]kmsg.CreateTopicsRequestTopic{newTopic(repeated, 1)}, repeats), newTopic(sound, 1))
		results := c.tryCreate(createTopicsVersion, createTopicsRequest(topics...))
		wantCode(t, "the repeated topic", results[repeated].ErrorCode, invalidRequest)
		wantCode(t, "the other", results[sound].ErrorCode, none)
		c.wantNoTopics(repeated)
	}
}

func TestCreateTopicsJudgesNamesThatCollideInOneRequest(t *testing.T) {
	c, prefix := connect(t), uniqueName()
	results := c.tryCreate(createTopicsVersion, validationOf(newTopic(prefix+".a", 1), newTopic(prefix+"_a", 1)))
	wantCode(t, "the first", results[prefix+".a"].ErrorCode, none)
	wantCode(t, "the second", results[prefix+"_a"].ErrorCode, differs(t, difference[code]{
		kafka: none, tidemark: invalidTopic, because: "Names that differ only in a dot and an underscore collide within one request, as they would in two.",
	}))
}

func TestCreateTopicsLimitsThePartitionsOfARequest(t *testing.T) {
	c := connect(t)
	for _, counts := range [][]int32{{10_001}, {math.MaxInt32}, {5000, 5001}} {
		r := validationOf()
		for _, count := range counts {
			r.Topics = append(r.Topics, newTopic(uniqueName(), count))
		}
		results := c.tryCreate(createTopicsVersion, r)
		for _, asked := range r.Topics {
			wantCode(t, fmt.Sprint(counts), results[asked.Topic].ErrorCode, policyViolation)
		}
	}
	name, most := uniqueName(), differs(t, difference[int32]{kafka: 9999, tidemark: 10_000, because: "A new topic may have 10,000 partitions. Kafka counts the topic itself too, and allows 9,999."})
	wantCode(t, "at the limit", c.tryCreate(createTopicsVersion, validationOf(newTopic(name, most)))[name].ErrorCode, none)
}

func TestTopicsWithOddLegalNamesWork(t *testing.T) {
	c := connect(t)
	padded := (uniqueName() + strings.Repeat("x", 249))[:249]
	for _, name := range []string{padded, "..." + uniqueName(), "-" + uniqueName() + "-0", uniqueName() + "-delete", strings.ToUpper(uniqueName())} {
		// The second round finds whatever the first left on disk.
		for range 2 {
			created := c.createNamedTopic(name, 11)
			c.produce(created, 10, batchOf("kept"))
			wantEqual(t, "records", values(c.readLog(created, 10)), []string{"kept"})
			c.deleteTopic(name)
		}
	}
}

func TestTheLongestStringIsAnIllegalTopicName(t *testing.T) {
	c, name := connect(t), strings.Repeat("x", math.MaxInt16)
	wantCode(t, "metadata", c.describeTopic(name).ErrorCode, invalidTopic)
	want := differs(t, difference[code]{
		kafka: unknownServerError, tidemark: invalidTopic, because: "A name of the greatest length that a request can carry is refused like any illegal one.",
	})
	wantCode(t, "create", c.tryCreate(createTopicsVersion, createTopicsRequest(newTopic(name, 1)))[name].ErrorCode, want)
	described := call(c, describeConfigsVersion, describeConfigsRequest(topicResource(name)))
	wantCode(t, "describe its settings", only(t, described.Resources).ErrorCode, want)
}
