//go:build clients

package compat

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestToolTopicsDescribes(t *testing.T) {
	tools, b := findKafkaTools(t), startBroker(t, nil)
	b.createTopic("orders", 2, map[string]string{"segment.bytes": "2000000"})
	id := topicID(b, "orders")

	output, err := tools.run(bounded(t), "", "topics", "--bootstrap-server", b.Addr, "--describe")
	must(t, "describing", err)
	expectTable(t, output,
		"Topic: orders TopicId: "+id+" PartitionCount: 2 ReplicationFactor: 1 Configs: min.insync.replicas=1,segment.bytes=2000000",
		"Topic: orders Partition: 0 Leader: 1 Replicas: 1 Isr: 1 Elr: LastKnownElr:",
		"Topic: orders Partition: 1 Leader: 1 Replicas: 1 Isr: 1 Elr: LastKnownElr:")
}

func TestToolConsumerGroupsDescribes(t *testing.T) {
	tools, b := findKafkaTools(t), startBroker(t, nil)
	consumer := startLaggingGroup(b)
	member, _ := consumer.GroupMetadata()
	describe := func(arguments ...string) string {
		arguments = append([]string{"--bootstrap-server", b.Addr, "--describe", "--group", "billing"}, arguments...)
		output, err := tools.run(bounded(t), "", "consumer-groups", arguments...)
		must(t, "describing", err)
		return output
	}

	const heading = "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID"
	expectTable(t, describe(), heading,
		"billing orders 0 3 10 7 "+member+" /127.0.0.1 biller",
		"billing orders 1 4 4 0 "+member+" /127.0.0.1 biller")
	expectTable(t, describe("--state"),
		"GROUP COORDINATOR (ID) ASSIGNMENT-STRATEGY STATE #MEMBERS",
		"billing "+b.Addr+" (1) range Stable 1")

	consumer.Close()
	expectTable(t, describe(), heading,
		"billing orders 0 3 10 7 - - -",
		"billing orders 1 4 4 0 - - -")
}

func TestToolFormattersDecodeTheOffsetsTopic(t *testing.T) {
	tools, b := findKafkaTools(t), startBroker(t, nil)
	member, generation := startLaggingGroup(b).GroupMetadata()

	t.Run("offsets", func(t *testing.T) {
		type key struct {
			Group, Topic string
			Partition    int32
		}
		type value struct {
			Offset            int64
			LeaderEpoch       int32
			Metadata, TopicID string
		}
		id := topicID(b, "orders")
		want := map[key]value{
			{"billing", "orders", 0}: {3, 0, member, id}, // franz-go puts its member id in the metadata
			{"billing", "orders", 1}: {4, 0, member, id},
		}
		if diff := cmp.Diff(want, formatOffsetsTopic[key, value](t, tools, b, "OffsetsMessageFormatter")); diff != "" {
			t.Errorf("commits (-want +decoded):\n%s", diff)
		}
	})

	t.Run("groups", func(t *testing.T) {
		type key struct{ Group string }
		type storedMember struct{ MemberID, ClientID, ClientHost string }
		type value struct {
			ProtocolType, Protocol, Leader string
			Generation                     int32
			Members                        []storedMember
		}
		want := map[key]value{
			{"billing"}: {"consumer", "range", member, generation, []storedMember{{member, "biller", "/127.0.0.1"}}},
		}
		if diff := cmp.Diff(want, formatOffsetsTopic[key, value](t, tools, b, "GroupMetadataMessageFormatter")); diff != "" {
			t.Errorf("groups (-want +decoded):\n%s", diff)
		}
	})
}

// formatOffsetsTopic reads all of __consumer_offsets with the console consumer, and returns each key's last value.
func formatOffsetsTopic[K comparable, V any](t *testing.T, tools kafkaTools, b *broker, formatter string) map[K]V {
	t.Helper()
	// Reading the one partition that is in use needs no group, whose records would join those being read.
	ends := b.ends("__consumer_offsets")
	maps.DeleteFunc(ends, func(_ int32, end int64) bool { return end == 0 })
	const partition = 9 // where Java's hash of "billing" falls among 50
	if len(ends) != 1 || ends[partition] == 0 {
		t.Fatalf("the partitions with records end at %v, want only partition %d", ends, partition)
	}
	output, err := tools.run(bounded(t), "", "console-consumer", "--bootstrap-server", b.Addr,
		"--topic", "__consumer_offsets", "--partition", fmt.Sprint(partition), "--offset", "earliest",
		"--max-messages", fmt.Sprint(ends[partition]), "--formatter", "org.apache.kafka.tools.consumer."+formatter)
	must(t, "consuming", err)

	last := map[K]V{}
	for decoder := json.NewDecoder(strings.NewReader(output)); decoder.More(); {
		var entry struct {
			Key   struct{ Data K }
			Value struct{ Data V }
		}
		must(t, "parsing "+output, decoder.Decode(&entry))
		last[entry.Key.Data] = entry.Value.Data
	}
	return last
}

// startLaggingGroup returns the one member of "billing". Of the topic "orders", it has committed
// 3 of the 10 records in partition 0, and all 4 in partition 1.
func startLaggingGroup(b *broker) *kgo.Client {
	t := b.t
	t.Helper()
	b.createTopic("orders", 2, nil)
	var records []*kgo.Record
	for i := range int32(14) {
		records = append(records, &kgo.Record{Topic: "orders", Partition: i / 10})
	}
	b.write(records)

	consumer := b.client(kgo.ClientID("biller"), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"),
		kgo.Balancers(kgo.RangeBalancer()), kgo.DisableAutoCommit())
	must(t, "consuming", consumer.PollFetches(bounded(t)).Err())
	must(t, "committing", consumer.CommitRecords(bounded(t),
		&kgo.Record{Topic: "orders", Partition: 0, Offset: 2},
		&kgo.Record{Topic: "orders", Partition: 1, Offset: 3}))
	return consumer
}

// topicID returns a topic's id as Kafka's tools print it.
func topicID(b *broker, topic string) string {
	b.t.Helper()
	var details kadm.TopicDetails
	eventually(b.t, "the id of "+topic, func() (err error) {
		if details, err = b.admin().ListTopics(bounded(b.t), topic); err != nil {
			return err
		}
		return details.Error()
	})
	id := details[topic].ID
	return base64.RawURLEncoding.EncodeToString(id[:])
}

// expectTable compares a tool's lines, apart from their order and their spacing.
func expectTable(t *testing.T, output string, want ...string) {
	t.Helper()
	var got []string
	for line := range strings.Lines(output) {
		if words := strings.Fields(line); len(words) > 0 {
			got = append(got, strings.Join(words, " "))
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the tool's output (-want +got):\n%s", diff)
	}
}
