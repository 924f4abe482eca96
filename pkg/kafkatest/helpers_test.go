package kafkatest_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/pkg/kafkatest"
)

const topic = "orders"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bounded turns a hang into a failure.
func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// briefly is for what must not finish. A slow machine can only make such a test pass.
func briefly(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 150*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func startThree(t *testing.T, options ...kafkatest.Option) (context.Context, *kafkatest.Cluster) {
	t.Parallel()
	return bounded(t), kafkatest.Start(t, append(options, kafkatest.Brokers(3), kafkatest.Topic(topic, 1))...)
}

// connect gives a client that is quick to try again.
func connect(t testing.TB, cluster *kafkatest.Cluster, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(cluster.Addrs()...), kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0), kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.MetadataMinAge(10 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
	}, options...)...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func write(ctx context.Context, client *kgo.Client, number int) error {
	return client.ProduceSync(ctx, kgo.StringRecord(strconv.Itoa(number))).FirstErr()
}

// expectNumbers reads as many records as there are numbers.
func expectNumbers(ctx context.Context, t testing.TB, reader *kgo.Client, want ...int) {
	t.Helper()
	var got []int
	for len(got) < len(want) {
		fetches := reader.PollFetches(ctx)
		must(t, fetches.Err())
		for record := range fetches.RecordsAll() {
			number, err := strconv.Atoi(string(record.Value))
			must(t, err)
			got = append(got, number)
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("read %v, want %v", got, want)
	}
}

func expectLog(ctx context.Context, t testing.TB, cluster *kafkatest.Cluster, want ...int) {
	t.Helper()
	expectNumbers(ctx, t, connect(t, cluster, kgo.ConsumeTopics(topic)), want...)
}

func leaderOf(ctx context.Context, t testing.TB, cluster *kafkatest.Cluster) int {
	t.Helper()
	leader, err := cluster.Leader(ctx, topic, 0)
	must(t, err)
	return leader
}

// firstRecord takes a cluster from its start to a record that a group has read.
func firstRecord(ctx context.Context, t testing.TB, options ...kafkatest.Option) (cluster *kafkatest.Cluster, client *kgo.Client) {
	cluster, err := kafkatest.New(ctx, append(options, kafkatest.Topic(topic, 1))...)
	must(t, err)
	client, err = kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.DefaultProduceTopic(topic), kgo.ConsumeTopics(topic), kgo.ConsumerGroup("readers"))
	must(t, err)
	must(t, write(ctx, client, 1))
	expectNumbers(ctx, t, client, 1)
	return cluster, client
}
