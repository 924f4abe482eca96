package compat

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

func TestABrokerAboveItsPartitionLimitServesWhatItHas(t *testing.T) {
	if *onKafka {
		t.Skip("Kafka has no such limit")
	}
	b := startBroker(t, map[string]string{"tidemark.max.broker.partitions": "8"})
	b.createTopic("kept", 8, nil)
	b.stop()
	properties, err := os.ReadFile(b.PropertiesFile)
	must(t, "reading the settings", err)
	must(t, "lowering the limit", os.WriteFile(b.PropertiesFile, bytes.Replace(properties, []byte("partitions=8"), []byte("partitions=2"), 1), 0o600))
	b.start()

	var records []*kgo.Record
	for partition := range int32(8) {
		records = append(records, &kgo.Record{Topic: "kept", Partition: partition})
	}
	b.write(records, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	refused, err := b.admin().CreateTopic(bounded(t), 1, 1, nil, "more")
	if !errors.Is(err, kerr.PolicyViolation) || !strings.Contains(refused.ErrMessage, "may have 2 partitions, and broker 1 would have 9") {
		t.Errorf("one more partition gives %v, %q", err, refused.ErrMessage)
	}
}

func TestARequestForTooManyPartitionsCostsItsConnection(t *testing.T) {
	if *onKafka {
		t.Skip("Kafka has no such limits")
	}
	b := startBroker(t, nil)
	for _, test := range []struct {
		fits, passes int
		reason       string
		request      func(count int) kmsg.Request
	}{
		{65_536, 65_537, "more than 65536 partitions", func(count int) kmsg.Request {
			return &kmsg.ProduceRequest{Version: 9, Acks: 1, Topics: []kmsg.ProduceRequestTopic{{Topic: "t", Partitions: make([]kmsg.ProduceRequestTopicPartition, count)}}}
		}},
		{60_000, 64_000, "Fetch (key 1) v12: a frame of", func(count int) kmsg.Request {
			partitions := slices.Repeat([]kmsg.FetchRequestTopicPartition{kmsg.NewFetchRequestTopicPartition()}, count)
			return &kmsg.FetchRequest{Version: 12, ReplicaID: -1, Topics: []kmsg.FetchRequestTopic{{Topic: "t", Partitions: partitions}}}
		}},
		{120_000, 124_000, "ListOffsets (key 2) v6: a frame of", func(count int) kmsg.Request {
			return &kmsg.ListOffsetsRequest{Version: 6, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: "t", Partitions: make([]kmsg.ListOffsetsRequestTopicPartition, count)}}}
		}},
	} {
		conn, err := rawclient.Dial(b.Addr)
		must(t, "connecting", err)
		_, err = conn.Call(test.request(test.fits))
		must(t, fmt.Sprintf("asking about %d partitions", test.fits), err)
		if _, err := conn.Call(test.request(test.passes)); err == nil {
			t.Errorf("a request about %d partitions was answered", test.passes)
		}
		conn.Close()
		eventually(t, "the reason in the log", func() error {
			if !strings.Contains(b.Output(), test.reason) {
				return fmt.Errorf("it lacks %q", test.reason)
			}
			return nil
		})
	}
}
