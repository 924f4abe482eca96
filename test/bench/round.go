package main

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/pace"
	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// A round is one run of a workload, with a topic and clients of its own.
type round struct {
	nodes   []*cluster.Node
	topic   string
	topicID [16]byte
	scale   float64
	// size is how many the round makes of what its workload has many of. It is scaled already.
	size    int
	clients []*kgo.Client
}

// scaled returns how many operations to do in place of a standard count.
func (r *round) scaled(count int) int {
	return max(1, int(float64(count)*r.scale))
}

// client returns a client that is closed with the round. Its producer has franz-go's defaults of
// acks=all and idempotence. It retries quickly, so that a broker is not blamed for its back-off.
func (r *round) client(options ...kgo.Opt) (*kgo.Client, error) {
	var seeds []string
	for _, node := range r.nodes {
		seeds = append(seeds, node.Addr)
	}
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.DefaultProduceTopic(r.topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(0),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
		kgo.RequestRetries(10_000),
		kgo.UnknownTopicRetries(-1),
		kgo.DisableClientMetrics(),
	}, append(r.nodes[0].Access.Options(), options...)...)...)
	if err == nil {
		r.clients = append(r.clients, client)
	}
	return client, err
}

func (r *round) closeClients() {
	for _, client := range r.clients {
		client.Close()
	}
	r.clients = nil
}

// primedProducer creates the round's topic, and returns a client that has written an empty record to
// each partition. So the topic is usable, and connections and the producer id are in place.
func (r *round) primedProducer(ctx context.Context, partitions int32, options ...kgo.Opt) (*kgo.Client, error) {
	client, err := r.client(options...)
	if err != nil {
		return nil, err
	}
	created, err := kadm.NewClient(client).CreateTopic(ctx, partitions, int16(len(r.nodes)), nil, r.topic)
	if err != nil {
		return nil, err
	}
	r.topicID = created.ID
	records := make([]*kgo.Record, partitions)
	for partition := range partitions {
		records[partition] = &kgo.Record{Partition: partition}
	}
	return client, client.ProduceSync(ctx, records...).FirstErr()
}

// deleteTopic waits until the files are gone, so that the next round neither pays for that nor fills the disk.
func (r *round) deleteTopic(ctx context.Context) error {
	client, err := r.client()
	if err != nil {
		return err
	}
	if _, err := kadm.NewClient(client).DeleteTopic(ctx, r.topic); err != nil {
		return err
	}
	for _, node := range r.nodes {
		if err := awaitRemoval(ctx, filepath.Join(node.DataDir, r.topic+"-*")); err != nil {
			return err
		}
	}
	return nil
}

func awaitRemoval(ctx context.Context, pattern string) error {
	for {
		left, err := filepath.Glob(pattern)
		if len(left) == 0 {
			return err
		}
		if err := pause(ctx, 20*time.Millisecond); err != nil {
			return fmt.Errorf("waiting for %s to be removed: %w", left[0], err)
		}
	}
}

// A cost is what some work took: time on the clock, and the CPU time of all nodes.
type cost struct{ elapsed, cpu time.Duration }

func (r *round) measure(work func() error) (cost, error) {
	runtime.GC() // so that the client's garbage from before is not collected on this work's time
	before, err := r.cpuTime()
	if err != nil {
		return cost{}, err
	}
	began := time.Now()
	if err := work(); err != nil {
		return cost{}, err
	}
	elapsed := time.Since(began)
	after, err := r.cpuTime()
	return cost{elapsed, after - before}, err
}

func (r *round) cpuTime() (total time.Duration, err error) {
	for _, node := range r.nodes {
		used, err := node.CPUTime()
		if err != nil {
			return 0, err
		}
		total += used
	}
	return total, nil
}

// consume polls until it has visited count records.
func consume(ctx context.Context, client *kgo.Client, count int, visit func(*kgo.Record)) error {
	for count > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(visit)
		count -= fetches.NumRecords()
	}
	return nil
}

// pause sleeps, and returns the context's error if that cuts it short.
func pause(ctx context.Context, duration time.Duration) error {
	pace.Sleep(ctx, duration)
	return ctx.Err()
}
