package compat

import (
	"context"
	"flag"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

var (
	long    = flag.Bool("long", false, "run many more rounds of the crash and cluster tests, and longer floods")
	onKafka = flag.Bool("kafka", false, "run on Apache Kafka, to check the tests themselves")
)

// patience bounds every wait. It is generous because JVMs start slowly on a busy machine.
const patience = 2 * time.Minute

// A site is what clients see of a test's broker or cluster.
type site struct {
	t      *testing.T
	seeds  []string
	access rawclient.Access
}

// A broker is one process that belongs to one test.
type broker struct {
	*cluster.Node
	site
}

func kindUnderTest() cluster.Kind {
	if *onKafka {
		return cluster.Kafka
	}
	return cluster.Tidemark
}

func startBroker(t *testing.T, settings map[string]string) *broker {
	t.Helper()
	node, err := cluster.Start(cluster.Options{Kind: kindUnderTest(), Settings: settings})
	if err != nil {
		t.Fatalf("starting the broker: %v", err)
	}
	t.Cleanup(func() {
		if err := node.Stop(); err != nil {
			t.Errorf("stopping the broker: %v", err)
		}
		if t.Failed() {
			t.Logf("the broker's output:\n%s", node.Output())
		}
		if err := node.Close(); err != nil {
			t.Errorf("cleaning up after the broker: %v", err)
		}
	})
	return &broker{Node: node, site: site{t: t, seeds: []string{node.Addr}}}
}

func (b *broker) stop() {
	b.t.Helper()
	must(b.t, "stopping the broker", b.Stop())
}

func (b *broker) kill() {
	b.t.Helper()
	must(b.t, "killing the broker", b.Kill())
}

// start brings a stopped or killed broker back, on the same ports and data.
func (b *broker) start() {
	b.t.Helper()
	must(b.t, "starting the broker again", b.Restart())
}

// client returns a franz-go client that retries quickly and is closed with the test.
func (s site) client(options ...kgo.Opt) *kgo.Client {
	s.t.Helper()
	client, err := s.newClient(options...)
	must(s.t, "creating a client", err)
	s.t.Cleanup(client.Close)
	return client
}

// newClient is client for a caller that closes it.
func (s site) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(s.seeds...),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }),
		kgo.RequestRetries(1000),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
	}, append(s.access.Options(), options...)...)...)
}

func (s site) admin() *kadm.Client {
	s.t.Helper()
	return kadm.NewClient(s.client())
}

// createTopic gives the topic a replica on each broker.
func (s site) createTopic(name string, partitions int32, configs map[string]string) {
	s.t.Helper()
	values := map[string]*string{}
	for key, value := range configs {
		values[key] = &value
	}
	_, err := s.admin().CreateTopic(bounded(s.t), partitions, int16(len(s.seeds)), values, name)
	must(s.t, "creating topic "+name, err)
}

// write stores the records, and fills in their offsets.
func (s site) write(records []*kgo.Record, options ...kgo.Opt) {
	s.t.Helper()
	client := s.client(options...)
	defer client.Close()
	must(s.t, "producing", client.ProduceSync(bounded(s.t), records...).FirstErr())
}

// ends returns the end offset of each partition of a topic.
func (s site) ends(topic string) map[int32]int64 {
	s.t.Helper()
	admin := s.admin()
	defer admin.Close()
	ends := map[int32]int64{}
	eventually(s.t, "the end offsets of "+topic, func() error {
		listed, err := admin.ListEndOffsets(bounded(s.t), topic)
		if err != nil {
			return err
		}
		listed.Each(func(end kadm.ListedOffset) { ends[end.Partition] = end.Offset })
		return listed.Error()
	})
	return ends
}

// scan visits every record of a topic, and checks that each partition's offsets run from 0 without a gap.
func (s site) scan(topic string, visit func(*kgo.Record)) {
	s.t.Helper()
	var left int64
	for _, end := range s.ends(topic) {
		left += end
	}
	client := s.client(kgo.ConsumeTopics(topic), kgo.FetchMaxWait(100*time.Millisecond))
	defer client.Close()
	ctx := bounded(s.t)
	next := map[int32]int64{}
	for left > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			s.t.Fatalf("reading %s, with %d records to go: %v", topic, left, err)
		}
		for stored := range fetches.RecordsAll() {
			if stored.Offset != next[stored.Partition] {
				s.t.Fatalf("%s-%d has offset %d where %d belongs", topic, stored.Partition, stored.Offset, next[stored.Partition])
			}
			next[stored.Partition]++
			left--
			visit(stored)
		}
	}
}

// committed returns a group's offsets for the partitions of a topic.
func (s site) committed(group, topic string) map[int32]int64 {
	s.t.Helper()
	var fetched kadm.OffsetResponses
	eventually(s.t, "the offsets of "+group, func() (err error) {
		// For this request a client would keep to a coordinator that has died.
		admin := s.admin()
		defer admin.Close()
		fetched, err = admin.FetchOffsets(bounded(s.t), group)
		return err
	})
	must(s.t, "fetching the offsets of "+group, fetched.Error())
	offsets := map[int32]int64{}
	for partition, offset := range fetched[topic] {
		offsets[partition] = offset.At
	}
	return offsets
}

// bounded returns a context that ends with the test, or when patience runs out.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, doing string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", doing, err)
	}
}

// eventually polls until check returns nil.
func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	ctx := bounded(t)
	poll := time.NewTicker(20 * time.Millisecond)
	defer poll.Stop()
	for {
		err := check()
		if err == nil {
			return
		}
		select {
		case <-ctx.Done():
			t.Fatalf("waiting for %s: %v", what, err)
		case <-poll.C:
		}
	}
}
