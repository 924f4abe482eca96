// Package outside is a user's test. It is copied into a module of its own.
package outside

import (
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/pkg/kafkatest"
)

func TestEveryRecordSurvivesTheLeader(t *testing.T) {
	const records, inFlight = 2000, 100
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx := t.Context()
	cluster := kafkatest.Start(t, kafkatest.Brokers(3), kafkatest.Topic("orders", 1, "min.insync.replicas=2"))
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.MetadataMinAge(100*time.Millisecond), kgo.MaxBufferedRecords(inFlight),
		kgo.DefaultProduceTopic("orders"), kgo.ConsumeTopics("orders"), kgo.ConsumerGroup("billing"), kgo.DisableAutoCommit())
	must(err)
	defer client.Close()
	leader, err := cluster.Leader(ctx, "orders", 0)
	must(err)

	outcomes := make(chan error, records)
	for i := range records {
		client.Produce(ctx, kgo.StringRecord(strconv.Itoa(i)), func(_ *kgo.Record, err error) { outcomes <- err })
		if i == records/2 {
			must(cluster.Crash(ctx, leader))
		}
	}
	for range records {
		must(<-outcomes)
	}

	for next := 0; next < records; {
		for record := range client.PollFetches(ctx).RecordsAll() {
			if string(record.Value) != strconv.Itoa(next) {
				t.Fatalf("record %d is %s", next, record.Value)
			}
			next++
		}
	}
	must(client.CommitUncommittedOffsets(ctx))
	must(cluster.WaitCaughtUp(ctx, "billing", "orders"))
}
