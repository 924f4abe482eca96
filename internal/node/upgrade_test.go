package node_test

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"path"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// unpackLevel1 gives the node a directory that a release of format level 1
// wrote, which must never be made anew. That node was stopped once and then
// killed, so its metadata is a snapshot and entries.
func (m *machine) unpackLevel1() {
	m.t.Helper()
	archive, err := zip.OpenReader("testdata/level1.zip")
	if err != nil {
		m.t.Fatal(err)
	}
	defer archive.Close()
	err = fs.WalkDir(archive, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return vfs.MkdirAll(m.disk, path.Join("/data", name))
		}
		content, err := fs.ReadFile(archive, name)
		if err != nil {
			return err
		}
		return vfs.ReplaceFile(m.disk, path.Join("/data", name), content)
	})
	if err != nil {
		m.t.Fatal(err)
	}
}

// contents spells each record of a topic's first partition. Each batch has one.
func (m *machine) contents(topic string) (records []string) {
	m.t.Helper()
	request, asked := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	for asked.PartitionMaxBytes = 1; ; {
		request.Version, request.Topics = 12, []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
		answer := ask[*kmsg.FetchResponse](m, request).Topics[0].Partitions[0]
		batch, _, err := record.Next(answer.RecordBatches)
		var only kmsg.Record
		if err != nil || only.ReadFrom(batch[record.HeaderSize:]) != nil {
			return records
		}
		records, asked.FetchOffset = append(records, fmt.Sprintf("%d:%s=%s", batch.BaseOffset(), only.Key, only.Value)), batch.NextOffset()
	}
}

func (m *machine) setting(kind kmsg.ConfigResourceType, name, key string) string {
	m.t.Helper()
	request := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: []string{key}}}}
	return *ask[*kmsg.DescribeConfigsResponse](m, request).Resources[0].Configs[0].Value
}

func (m *machine) mustHoldWhatLevel1Stored() {
	m.t.Helper()
	m.mustHaveTopics("__consumer_offsets", "late", "orders", "prices")
	offsets := ask[*kmsg.OffsetFetchResponse](m, &kmsg.OffsetFetchRequest{Version: 5, Group: "billing"})
	got := fmt.Sprintln(*m.metadata().ClusterID, len(m.topics()["orders"]), m.contents("orders"), m.contents("prices"), offsets.Topics[0].Partitions[0].Offset,
		m.setting(kmsg.ConfigResourceTypeTopic, "prices", "cleanup.policy"), m.setting(kmsg.ConfigResourceTypeTopic, "late", "max.message.bytes"))
	if want := "released 2 [0:=order 0 1:=order 1 2:=order 2] [1:b=2 2:a=3 3:c=4] 2 compact 500000\n"; got != want {
		m.t.Errorf("the node holds %s, want %s", got, want)
	}
}

func TestADirectoryOfLevel1OpensWholeAndRisesWhenItMust(t *testing.T) {
	const key, raised = "consumer.session.timeout.ms", "raised the metadata format level"
	inCluster(t, func(c *cluster) {
		m := c.add(1)
		m.unpackLevel1()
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
			var builder record.Builder
			builder.SetProducer(0, 0, next.sequence)
			builder.Add(time.Now().UnixMilli(), nil, []byte("more"))
			if got := m.offer("orders", builder.Batch()); got != next.want {
				t.Errorf("sequence %d gives %v, want %v", next.sequence, got, next.want)
			}
		}
		if got, id := m.contents("orders"), m.producerID(); len(got) != 4 || id == 0 {
			t.Errorf("a retry and a write leave %q, and a new producer gets the id %d", got, id)
		}
	})
}
