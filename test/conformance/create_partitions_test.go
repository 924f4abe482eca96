package conformance

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// growthOf raises a topic's partitions to total, and places the new ones on replicas if there are any.
func growthOf(name string, total int32, replicas ...[]int32) *kmsg.CreatePartitionsRequest {
	asked := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: total}
	for _, brokers := range replicas {
		asked.Assignment = append(asked.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: brokers})
	}
	return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{asked}, TimeoutMillis: patienceMs}
}

func TestCreatePartitionsTakesTheNewTotal(t *testing.T) {
	eachVersion(t, 0, createPartitionsVersion, func(t *testing.T, c *client, version int16) {
		grown, here := c.createTopic(1, "max.message.bytes=200"), []int32{c.broker().NodeID}
		c.produce(grown, 0, batchOf("old"))
		for _, r := range []*kmsg.CreatePartitionsRequest{growthOf(grown.name, 3), growthOf(grown.name, 5, here, here)} {
			wantEqual(t, "result", only(t, call(c, version, r).Topics), kmsg.CreatePartitionsResponseTopic{Topic: grown.name})
			wantEqual(t, "topic", c.awaitTopic(grown.name, r.Topics[0].Count), grown)
		}
		wantEqual(t, "old records", values(c.readLog(grown, 0)), []string{"old"})
		wantEqual(t, "first offset of a new partition", c.produce(grown, 4, batchOfSize(t, 200)), 0)
		tooLarge := call(c, produceVersion, produceRequest(grown, 4, batchOfSize(t, 201).Bytes()))
		wantCode(t, "a batch above the topic's limit", only(t, only(t, tooLarge.Topics).Partitions).ErrorCode, messageTooLarge)
	})
}

func TestCreatePartitionsRefusals(t *testing.T) {
	c := connect(t)
	name, broker := c.createTopic(2).name, c.broker().NodeID
	here := []int32{broker}
	emptyAssignment := growthOf(name, 3)
	emptyAssignment.Topics[0].Assignment = []kmsg.CreatePartitionsRequestTopicAssignment{}
	for fault, test := range map[string]struct {
		request *kmsg.CreatePartitionsRequest
		want    code
	}{
		"the same total":      {growthOf(name, 2), invalidPartitions},
		"a lower total":       {growthOf(name, 1), invalidPartitions},
		"a negative total":    {growthOf(name, -1), invalidPartitions},
		"a missing topic":     {growthOf(uniqueName(), 3), unknownTopicOrPartition},
		"an illegal name":     {growthOf("not legal", 3), unknownTopicOrPartition},
		"an empty assignment": {emptyAssignment, invalidReplicaAssignment},
		"too few assigned":    {growthOf(name, 4, here), invalidReplicaAssignment},
		"the old assigned":    {growthOf(name, 3, here, here, here), invalidReplicaAssignment},
		"an unknown broker":   {growthOf(name, 3, []int32{broker + 1}), invalidReplicaAssignment},
		"a repeated broker":   {growthOf(name, 3, []int32{broker, broker}), invalidReplicaAssignment},
		"no broker":           {growthOf(name, 4, here, nil), invalidReplicaAssignment},
	} {
		for _, test.request.ValidateOnly = range []bool{true, false} {
			got := only(t, call(c, createPartitionsVersion, test.request).Topics)
			wantCode(t, fault, got.ErrorCode, test.want)
			wantEqual(t, fault+" has a message", got.ErrorMessage != nil, test.want != unknownTopicOrPartition)
		}
	}
	wantEqual(t, "partitions", len(c.describeTopic(name).Partitions), 2)
}

func TestCreatePartitionsValidateOnlyAddsNothing(t *testing.T) {
	c := connect(t)
	name := c.createTopic(1).name
	trial := growthOf(name, 5)
	trial.ValidateOnly = true
	wantCode(t, "validate", only(t, call(c, createPartitionsVersion, trial).Topics).ErrorCode, none)
	wantCode(t, "a lower total", only(t, call(c, createPartitionsVersion, growthOf(name, 2)).Topics).ErrorCode, none)
	c.awaitTopic(name, 2)
}

func TestCreatePartitionsRefusesARepeatedNameOnce(t *testing.T) {
	// Kafka's parser spends many minutes on thousands of repeats.
	for _, repeats := range []int{2, 20} {
		c := connect(t)
		repeated, sound := c.createTopic(1).name, c.createTopic(1).name
		r := growthOf(sound, 2)
		r.Topics = append(r.Topics, slices.Repeat(growthOf(repeated, 2).Topics, repeats)...)
		response, got := call(c, createPartitionsVersion, r), map[string]code{}
		for _, result := range response.Topics {
			got[result.Topic] = code(result.ErrorCode)
		}
		wantEqual(t, "results", len(response.Topics), 2)
		wantEqual(t, "codes", got, map[string]code{repeated: invalidRequest, sound: none})
		c.awaitTopic(sound, 2)
		c.awaitTopic(repeated, 1)
	}
}

func TestCreatePartitionsLimitsThePartitionsOfARequest(t *testing.T) {
	c := connect(t)
	r := growthOf(c.createTopic(1).name, 10_002)
	r.ValidateOnly = true
	wantCode(t, "grow", only(t, call(c, createPartitionsVersion, r).Topics).ErrorCode, policyViolation)
}

func TestCreatePartitionsOnTheOffsetsTopic(t *testing.T) {
	c := connect(t)
	r := growthOf(c.offsetsTopic().name, 51)
	r.ValidateOnly = true
	wantCode(t, "grow", only(t, call(c, createPartitionsVersion, r).Topics).ErrorCode, differs(t, difference[code]{
		kafka: none, tidemark: invalidRequest, because: "The offsets topic takes no more partitions, as that would part groups from their offsets.",
	}))
}
