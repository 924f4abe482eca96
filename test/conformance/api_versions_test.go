package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

func apiVersionsRequest() *kmsg.ApiVersionsRequest {
	r := kmsg.NewPtrApiVersionsRequest()
	r.ClientSoftwareName, r.ClientSoftwareVersion = "conformance", "1.0"
	return r
}

// versionRange is the oldest and the newest version of a request.
type versionRange [2]int16

func listedRanges(response *kmsg.ApiVersionsResponse) map[kmsg.Key]versionRange {
	ranges := map[kmsg.Key]versionRange{}
	for _, api := range response.ApiKeys {
		ranges[kmsg.Key(api.ApiKey)] = versionRange{api.MinVersion, api.MaxVersion}
	}
	return ranges
}

// oldestServed is the first version of a request of which Kafka 4 has dropped those before inKafka.
func oldestServed(t *testing.T, inKafka int16) int16 {
	t.Helper()
	return differs(t, difference[int16]{kafka: inKafka, tidemark: 0, because: "Versions that Kafka 4 dropped are served, for clients that do not negotiate."})
}

func TestApiVersionsListsTheRanges(t *testing.T) {
	want := map[kmsg.Key]versionRange{
		kmsg.Produce:                    {0, produceVersion},
		kmsg.Fetch:                      {4, fetchVersion},
		kmsg.ListOffsets:                {oldestServed(t, 1), listOffsetsVersion},
		kmsg.OffsetForLeaderEpoch:       {oldestServed(t, 2), epochEndVersion},
		kmsg.CreateTopics:               {oldestServed(t, 2), createTopicsVersion},
		kmsg.DeleteTopics:               {oldestServed(t, 1), deleteTopicsVersion},
		kmsg.AlterConfigs:               {0, alterConfigsVersion},
		kmsg.IncrementalAlterConfigs:    {0, incrementalAlterVersion},
		kmsg.DescribeConfigs:            {oldestServed(t, 1), describeConfigsVersion},
		kmsg.DeleteRecords:              {0, deleteRecordsVersion},
		kmsg.Metadata:                   {0, metadataVersion},
		kmsg.ApiVersions:                {0, apiVersionsVersion},
		kmsg.InitProducerID:             {0, initProducerIDVersion},
		kmsg.CreatePartitions:           {0, createPartitionsVersion},
		kmsg.DescribeCluster:            {0, describeClusterVersion},
		kmsg.DescribeTopicPartitions:    {0, 0},
		kmsg.ListPartitionReassignments: {0, 0},
	}
	eachVersion(t, 0, apiVersionsVersion, func(t *testing.T, c *client, version int16) {
		response := call(c, version, apiVersionsRequest())
		wantCode(t, "ApiVersions", response.ErrorCode, none)
		got := listedRanges(response)
		wantEqual(t, "distinct keys", len(got), len(response.ApiKeys))
		for key, versions := range want {
			wantEqual(t, key.Name(), got[key], versions)
		}
		for _, feature := range response.SupportedFeatures {
			if version < 4 && feature.MinVersion == 0 {
				t.Errorf("feature %s starts at level 0, on which older Java clients throw", feature.Name)
			}
		}
	})
}

// librdkafka before 2.11.1 switches compression and groups on by these versions, and other clients send them unasked.
func TestApiVersionsListsWhatOldClientsLookFor(t *testing.T) {
	got := listedRanges(call(connect(t), 0, apiVersionsRequest()))
	for key, needed := range map[kmsg.Key]versionRange{
		kmsg.FindCoordinator: {0, 0},
		kmsg.JoinGroup:       {0, 2},
		kmsg.SyncGroup:       {0, 1},
		kmsg.Heartbeat:       {0, 1},
		kmsg.LeaveGroup:      {0, 1},
		kmsg.ListGroups:      {0, 1},
		kmsg.OffsetCommit:    {2, 2},
		kmsg.OffsetFetch:     {1, 1},
	} {
		if versions, listed := got[key]; !listed || versions[0] > needed[0] || versions[1] < needed[1] {
			t.Errorf("%s: got %v (listed: %t), want it to cover %v", key.Name(), versions, listed, needed)
		}
	}
}

func TestApiVersionsHidesTheControllersRequestsFromClients(t *testing.T) {
	got := listedRanges(call(connect(t), apiVersionsVersion, apiVersionsRequest()))
	for _, key := range []kmsg.Key{
		kmsg.Vote, kmsg.BeginQuorumEpoch, kmsg.EndQuorumEpoch, kmsg.AlterPartition, kmsg.Envelope,
		kmsg.FetchSnapshot, kmsg.BrokerRegistration, kmsg.BrokerHeartbeat, kmsg.AllocateProducerIDs,
	} {
		if _, listed := got[key]; listed {
			t.Errorf("%s is listed", key.Name())
		}
	}
	for key := range got {
		if key.Request() == nil {
			t.Errorf("key %d is listed, and is none of Kafka's", key)
		}
	}
}

func TestApiVersionsAnswersAnUnknownVersionInTheOldestLayout(t *testing.T) {
	c := connect(t)
	for _, version := range []int16{apiVersionsVersion + 1, 32767, -1} {
		response := sendBody(c, 0, apiVersionsRequest(), []byte("\xffno body of any version"), func(h *rawclient.Header) {
			h.Version, h.Flexible = version, version > 0
		}).await()
		wantCode(t, "ApiVersions", response.ErrorCode, unsupportedVersion)
		wantEqual(t, "ranges", listedRanges(response), map[kmsg.Key]versionRange{kmsg.ApiVersions: {0, apiVersionsVersion}})
		wantCode(t, "the second try", call(c, apiVersionsVersion, apiVersionsRequest()).ErrorCode, none)
	}
}

func TestApiVersionsChecksWhomTheClientMeantToReach(t *testing.T) {
	described := call(connect(t), metadataVersion, metadataRequest())
	ours, node, other := described.ClusterID, only(t, described.Brokers).NodeID, new("b3RoZXItY2x1c3Rlci1pZA")
	for name, test := range map[string]struct {
		cluster *string
		node    int32
		want    code
	}{
		"neither":          {nil, -1, none},
		"both ours":        {ours, node, none},
		"another cluster":  {other, node, rebootstrapRequired},
		"empty cluster id": {new(""), node, rebootstrapRequired},
		"another node":     {ours, node + 1, rebootstrapRequired},
		"negative node":    {ours, -2, rebootstrapRequired},
		"only the cluster": {ours, -1, invalidRequest},
		"only the node":    {nil, node, invalidRequest},
	} {
		t.Run(name, func(t *testing.T) {
			r := apiVersionsRequest()
			r.ClusterID, r.NodeID = test.cluster, test.node
			response := call(connect(t), apiVersionsVersion, r)
			wantCode(t, "ApiVersions", response.ErrorCode, test.want)
			wantEqual(t, "ranges are listed", len(response.ApiKeys) > 0, test.want == none)
		})
	}
}

func TestApiVersionsChecksTheSoftwareLabels(t *testing.T) {
	for label, want := range map[string]code{
		"a": none, "2.16.1-RC1": none,
		"": invalidRequest, "two words": invalidRequest, "-a": invalidRequest, "a.": invalidRequest, "a_b": invalidRequest, "é": invalidRequest,
	} {
		c, badName, badVersion := connect(t), apiVersionsRequest(), apiVersionsRequest()
		badName.ClientSoftwareName, badVersion.ClientSoftwareVersion = label, label
		wantCode(t, "name "+label, call(c, 3, badName).ErrorCode, want)
		wantCode(t, "version "+label, call(c, 3, badVersion).ErrorCode, want)
	}
}
