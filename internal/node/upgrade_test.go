package node_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (m *machine) setting(kind kmsg.ConfigResourceType, name, key string) string {
	m.t.Helper()
	request := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: []string{key}}}}
	return *ask[*kmsg.DescribeConfigsResponse](m, request).Resources[0].Configs[0].Value
}

func (m *machine) mustHoldWhatLevel1Stored() {
	m.t.Helper()
	m.mustHaveTopics("__consumer_offsets", "late", "orders", "prices")
	offsets := ask[*kmsg.OffsetFetchResponse](m, &kmsg.OffsetFetchRequest{Version: 5, Group: "billing"})
	got := fmt.Sprintln(*m.metadata().ClusterID, len(m.topics()["orders"]), m.contents("orders", 0), m.contents("prices", 0), offsets.Topics[0].Partitions[0].Offset,
		m.setting(kmsg.ConfigResourceTypeTopic, "prices", "cleanup.policy"), m.setting(kmsg.ConfigResourceTypeTopic, "late", "max.message.bytes"))
	if want := "released 2 [0:=order 0 1:=order 1 2:=order 2] [1:b=2 2:a=3 3:c=4] 2 compact 500000\n"; got != want {
		m.t.Errorf("the node holds %s, want %s", got, want)
	}
}

// A release of format level 1 wrote this directory, which must never be made anew. That node
// was stopped once and then killed, so its metadata is a snapshot and entries.
func TestADirectoryOfLevel1OpensWholeAndRisesWhenItMust(t *testing.T) {
	const key, raised = "consumer.session.timeout.ms", "raised the metadata format level"
	inCluster(t, func(c *cluster) {
		m := c.add(1)
		m.unpack("testdata/level1.zip")
		startAll(m)[0].mustHoldWhatLevel1Stored()
		m.alter("late", "segment.ms=5000")
		c.mustNotHaveLogged(raised)

		result := ask[*kmsg.IncrementalAlterConfigsResponse](m, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "billing",
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: new("50000")}},
		}}}).Resources[0]
		if result.ErrorCode != 0 || c.logged(raised).Len() != 1 {
			t.Fatalf("a group's setting gives error %d, and raised the level %d times", result.ErrorCode, c.logged(raised).Len())
		}
		for _, end := range []func(){m.losePower, m.stop} {
			end()
			startAll(m)[0].mustHoldWhatLevel1Stored()
			if got := m.setting(kmsg.ConfigResourceTypeGroupConfig, "billing", key); got != "50000" {
				t.Errorf("the group's setting came back as %s", got)
			}
		}

		// Producer 0 wrote the sequences 0 to 2.
		for _, next := range []struct {
			sequence int32
			want     kafka.ErrorCode
		}{{9, kafka.OutOfOrderSequenceNumber}, {2, kafka.None}, {3, kafka.None}} {
			if got := m.offer("orders", sequenced(0, next.sequence, "more")); got != next.want {
				t.Errorf("sequence %d gives %v, want %v", next.sequence, got, next.want)
			}
		}
		if got, id := m.contents("orders", 0), m.producerID(); len(got) != 4 || id == 0 {
			t.Errorf("a retry and a write leave %q, and a new producer gets the id %d", got, id)
		}
	})
}
