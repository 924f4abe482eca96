package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	electionNotNeeded        code = 84
	noReassignmentInProgress code = 85
	brokerIDNotRegistered    code = 102
)

// absentBroker is an id that no broker under test has.
const absentBroker = 4242

// electionCodes gives the answer for each partition of each topic.
func electionCodes(response *kmsg.ElectLeadersResponse) map[string]map[int32]code {
	codes := make(map[string]map[int32]code)
	for _, t := range response.Topics {
		codes[t.Topic] = make(map[int32]code)
		for _, p := range t.Partitions {
			codes[t.Topic][p.Partition] = code(p.ErrorCode)
		}
	}
	return codes
}

func TestElectLeadersAnswersForEachPartition(t *testing.T) {
	name, missing := connect(t).createTopic(2).name, uniqueName()
	eachVersion(t, 0, 2, func(t *testing.T, c *client, version int16) {
		for electionType := range int8(2) {
			response := call(c, version, &kmsg.ElectLeadersRequest{
				ElectionType: electionType, TimeoutMillis: patienceMs,
				Topics: []kmsg.ElectLeadersRequestTopic{{Topic: name, Partitions: []int32{1, 2, -1}}, {Topic: missing, Partitions: []int32{0}}},
			})
			wantCode(t, "the request", response.ErrorCode, none)
			wantEqual(t, "codes", electionCodes(response), map[string]map[int32]code{
				name:    {1: electionNotNeeded, 2: unknownTopicOrPartition, -1: unknownTopicOrPartition},
				missing: {0: unknownTopicOrPartition},
			})
		}
	})
}

func TestElectLeadersTellsAllPartitionsFromNone(t *testing.T) {
	name := connect(t).createTopic(2).name
	eachVersion(t, 0, 2, func(t *testing.T, c *client, version int16) {
		all := call(c, version, &kmsg.ElectLeadersRequest{TimeoutMillis: patienceMs})
		wantCode(t, "a null list", all.ErrorCode, none)
		wantEqual(t, "a topic that needs no election", electionCodes(all)[name], map[int32]code{})

		empty := call(c, version, &kmsg.ElectLeadersRequest{TimeoutMillis: patienceMs, Topics: []kmsg.ElectLeadersRequestTopic{}})
		wantCode(t, "an empty list", empty.ErrorCode, none)
		wantEqual(t, "topics", len(empty.Topics), 0)
	})
}

func TestElectLeadersRefusesAsAWhole(t *testing.T) {
	name := connect(t).createTopic(1).name
	for what, test := range map[string]struct {
		request kmsg.ElectLeadersRequest
		want    code
	}{
		"an unknown type": {kmsg.ElectLeadersRequest{ElectionType: 2, TimeoutMillis: patienceMs}, invalidRequest},
		"no time":         {kmsg.ElectLeadersRequest{}, requestTimedOut},
	} {
		t.Run(what, func(t *testing.T) {
			test.request.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: name, Partitions: []int32{0}}}
			response := call(connect(t), 2, &test.request)
			wantCode(t, "the request", response.ErrorCode, test.want)
			wantEqual(t, "codes", electionCodes(response), map[string]map[int32]code{name: {0: test.want}})
		})
	}
}

func reassignRequest(name string, partition int32, replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
	return &kmsg.AlterPartitionAssignmentsRequest{
		TimeoutMillis: patienceMs, AllowReplicationFactorChange: true,
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
			Topic: name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}},
		}},
	}
}

func TestReassignOnOneBroker(t *testing.T) {
	c := connect(t)
	name, self := c.createTopic(1).name, c.broker().NodeID
	tests := []struct {
		what      string
		topic     string
		partition int32
		replicas  []int32
		want      code
	}{
		{"where it is", name, 0, []int32{self}, none},
		{"the offsets topic", c.offsetsTopic().name, 0, []int32{self}, none},
		{"a cancellation", name, 0, nil, noReassignmentInProgress},
		{"no replicas", name, 0, []int32{}, invalidReplicaAssignment},
		{"a broker twice", name, 0, []int32{self, self}, invalidReplicaAssignment},
		{"an unregistered broker", name, 0, []int32{self, absentBroker}, invalidReplicaAssignment},
		{"a negative broker", name, 0, []int32{-1}, invalidReplicaAssignment},
		{"a missing partition", name, 1, []int32{self}, unknownTopicOrPartition},
		{"a missing topic", uniqueName(), 0, []int32{self}, unknownTopicOrPartition},
		{"a cancellation for a missing topic", uniqueName(), 0, nil, unknownTopicOrPartition},
	}
	eachVersion(t, 0, 1, func(t *testing.T, c *client, version int16) {
		for _, test := range tests {
			for _, allow := range []bool{true, false} {
				request := reassignRequest(test.topic, test.partition, test.replicas)
				request.AllowReplicationFactorChange = allow
				response := call(c, version, request)
				wantCode(t, test.what+": the request", response.ErrorCode, none)
				wantEqual(t, test.what+": the echoed flag", response.AllowReplicationFactorChange, since(1, version, allow, true))
				result := only(t, only(t, response.Topics).Partitions)
				wantEqual(t, test.what, code(result.ErrorCode), test.want)
				wantEqual(t, test.what+": the partition", result.Partition, test.partition)
			}
		}
	})

	listed := call(c, 0, &kmsg.ListPartitionReassignmentsRequest{
		TimeoutMillis: patienceMs,
		Topics:        []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: name, Partitions: []int32{0, 1}}, {Topic: uniqueName(), Partitions: []int32{0}}},
	})
	wantCode(t, "the listing", listed.ErrorCode, none)
	wantEqual(t, "topics that are moving", len(listed.Topics), 0)
	partition := only(t, c.describeTopic(name).Partitions)
	wantEqual(t, "replicas", partition.Replicas, []int32{self})
	wantEqual(t, "leader epoch", partition.LeaderEpoch, 0)
}

func TestReassignWithNoTimeIsRefusedAsAWhole(t *testing.T) {
	c := connect(t)
	request := reassignRequest(c.createTopic(1).name, 0, []int32{c.broker().NodeID})
	request.TimeoutMillis = 0
	response := call(c, 1, request)
	wantCode(t, "the request", response.ErrorCode, requestTimedOut)
	wantCode(t, "the partition", only(t, only(t, response.Topics).Partitions).ErrorCode, requestTimedOut)
}

func TestUnregisterBrokerThatIsNotRegistered(t *testing.T) {
	for _, id := range []int32{absentBroker, -1} {
		wantCode(t, "unregister", call(connect(t), 0, &kmsg.UnregisterBrokerRequest{BrokerID: id}).ErrorCode, brokerIDNotRegistered)
	}
}
