package conformance

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// wantClusterAsInMetadata checks DescribeCluster against Metadata.
func (c *client) wantClusterAsInMetadata(version int16) {
	c.t.Helper()
	metadata := call(c, metadataVersion, metadataRequest())
	broker := only(c.t, metadata.Brokers)
	want := kmsg.NewPtrDescribeClusterResponse()
	want.Version, want.ClusterID, want.ControllerID = version, *metadata.ClusterID, metadata.ControllerID
	want.Brokers = []kmsg.DescribeClusterResponseBroker{{NodeID: broker.NodeID, Host: broker.Host, Port: broker.Port, Rack: broker.Rack}}
	r := kmsg.NewPtrDescribeClusterRequest()
	wantEqual(c.t, "cluster", call(c, version, r), want)

	r.IncludeClusterAuthorizedOperations, r.IncludeFencedBrokers = true, true
	want.ClusterAuthorizedOperations = everyClusterOperation
	wantEqual(c.t, "cluster with operations and fenced brokers", call(c, version, r), want)
}

func TestDescribeClusterAgreesWithMetadata(t *testing.T) {
	eachVersion(t, 0, describeClusterVersion, func(_ *testing.T, c *client, version int16) { c.wantClusterAsInMetadata(version) })
}

func TestDescribeClusterRefusesOtherEndpointTypes(t *testing.T) {
	eachVersion(t, 1, describeClusterVersion, func(t *testing.T, c *client, version int16) {
		for endpointType, want := range map[int8]code{2: mismatchedEndpointType, 0: unsupportedEndpointType, 3: unsupportedEndpointType, -1: unsupportedEndpointType} {
			response := call(c, version, &kmsg.DescribeClusterRequest{EndpointType: endpointType})
			wantCode(t, fmt.Sprint("type ", endpointType), response.ErrorCode, want)
			wantEqual(t, "there is a message", response.ErrorMessage != nil, true)
			wantEqual(t, "controller", response.ControllerID, -1)
			wantEqual(t, "brokers", len(response.Brokers), 0)
		}
	})
}

func TestListPartitionReassignmentsWithNothingUnderWay(t *testing.T) {
	c := connect(t)
	name := c.createTopic(2).name
	for what, topics := range map[string][]kmsg.ListPartitionReassignmentsRequestTopic{
		"all topics":         nil,
		"no topics":          {},
		"a topic":            {{Topic: name, Partitions: []int32{0, 1}}},
		"no partitions":      {{Topic: name}},
		"missing partitions": {{Topic: name, Partitions: []int32{-1, 2}}},
		"a topic twice":      {{Topic: name, Partitions: []int32{0, 0}}, {Topic: name, Partitions: []int32{0}}},
		"missing topics":     {{Topic: uniqueName(), Partitions: []int32{0}}, {Topic: "not legal", Partitions: []int32{0}}},
	} {
		response := call(c, 0, &kmsg.ListPartitionReassignmentsRequest{Topics: topics, TimeoutMillis: patienceMs})
		wantEqual(t, what, response, &kmsg.ListPartitionReassignmentsResponse{})
	}
}
