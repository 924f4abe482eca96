package api

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func describeOnEmptyCluster(t *testing.T, request *kmsg.DescribeConfigsRequest) []kmsg.DescribeConfigsResponseResource {
	t.Helper()
	node, err := config.Load(nil, []string{"num.partitions=3"})
	if err != nil {
		t.Fatal(err)
	}
	a := &API{Options: Options{Config: node}}
	return a.describeConfigsIn(clusterView{Image: metadata.Empty()}, request).Resources
}

func TestDescribeConfigsBoundsRepeats(t *testing.T) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for width := range maxRepeatedResources + 2 {
		// 1, 01 and 001 are the same broker.
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: fmt.Sprintf("%0*d", width, 1),
		})
	}
	results := describeOnEmptyCluster(t, request)
	if last := results[maxRepeatedResources]; last.ErrorCode != 0 || len(last.Configs) == 0 {
		t.Errorf("the last repeat within the bound: code %d, %d settings", last.ErrorCode, len(last.Configs))
	}
	if over := results[maxRepeatedResources+1]; over.ErrorCode != int16(kafka.InvalidRequest) || len(over.Configs) > 0 {
		t.Errorf("the first beyond it: code %d, %d settings", over.ErrorCode, len(over.Configs))
	}
}

func TestDescribeConfigsSendsOnlyWhatIsAsked(t *testing.T) {
	for _, extras := range []bool{false, true} {
		results := describeOnEmptyCluster(t, &kmsg.DescribeConfigsRequest{
			IncludeSynonyms: extras, IncludeDocumentation: extras,
			Resources: []kmsg.DescribeConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1",
				ConfigNames: []string{"num.partitions", "unknown", "fetch.max.bytes", "num.partitions"},
			}},
		})
		var got []string
		for _, entry := range results[0].Configs {
			got = append(got, fmt.Sprint(entry.Name, " default: ", entry.IsDefault))
			if (entry.Documentation != nil) != extras || (entry.ConfigSynonyms != nil) != extras {
				t.Errorf("with extras %v: %+v", extras, entry)
			}
		}
		if want := []string{"fetch.max.bytes default: true", "num.partitions default: false"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
