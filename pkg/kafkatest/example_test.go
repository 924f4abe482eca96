package kafkatest_test

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/pkg/kafkatest"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// In a test, Start(t, ...) takes the place of New and Close.
func Example() {
	ctx := context.Background()
	cluster, err := kafkatest.New(ctx, kafkatest.Topic("orders", 6))
	check(err)
	defer cluster.Close()

	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.ConsumeTopics("orders"), kgo.ConsumerGroup("billing"))
	check(err)
	defer client.Close()
	check(client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte("two kippers")}).FirstErr())
	for record := range client.PollFetches(ctx).RecordsAll() {
		fmt.Println(string(record.Value))
	}
	check(client.CommitUncommittedOffsets(ctx))
	fmt.Println(cluster.WaitCaughtUp(ctx, "billing", "orders"))
	// Output:
	// two kippers
	// <nil>
}

func ExampleCluster_Crash() {
	ctx := context.Background()
	cluster, err := kafkatest.New(ctx, kafkatest.Brokers(3), kafkatest.Topic("orders", 1, "min.insync.replicas=2"))
	check(err)
	defer cluster.Close()

	before, err := cluster.Leader(ctx, "orders", 0)
	check(err)
	check(cluster.Crash(ctx, before))
	after, err := cluster.Leader(ctx, "orders", 0)
	check(err)
	fmt.Println("another broker leads:", after != before)

	check(cluster.Restart(ctx, before))
	check(cluster.WaitInSync(ctx))
	// Output: another broker leads: true
}

func ExampleCluster_Fail() {
	ctx := context.Background()
	cluster, err := kafkatest.New(ctx, kafkatest.Topic("orders", 1))
	check(err)
	defer cluster.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.DefaultProduceTopic("orders"))
	check(err)
	defer client.Close()

	check(cluster.Fail(ctx, "Produce", "TOPIC_AUTHORIZATION_FAILED", 1))
	fmt.Println(client.ProduceSync(ctx, kgo.StringRecord("two kippers")).FirstErr())
	// Output: TOPIC_AUTHORIZATION_FAILED: Not authorized to access topics: [Topic authorization failed.]
}
