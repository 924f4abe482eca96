package sim

import (
	"context"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// maxBatchBytes fits the smallest segments.
const maxBatchBytes = 1500

// segmentBytes is the setting that segment.bytes would be without its floor.
const segmentBytes = "internal.segment.bytes"

// client returns a franz-go client on a host of its own, which is closed when
// the run ends. Its timeouts are short, so that it is back at work between faults.
func (c *cluster) client(name string, options ...kgo.Opt) *kgo.Client {
	h := c.host(name)
	c.clientHosts = append(c.clientHosts, h)
	var seeds []string
	for _, m := range c.brokerNodes() {
		seeds = append(seeds, brokerAddress(m.id))
		// The client repeats some refused fetches at once, which over an instant link would stop the clock.
		c.delay(link{m.data, h}, max(c.latency, time.Millisecond))
	}
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.ClientID(name),
		kgo.SeedBrokers(seeds...),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
			defer cancel()
			return h.Dial(ctx, address)
		}),
		kgo.RequestTimeoutOverhead(time.Second),
		kgo.RetryBackoffFn(func(failures int) time.Duration { return time.Duration(min(failures+1, 8)) * 40 * time.Millisecond }),
		kgo.MetadataMinAge(150 * time.Millisecond),
		kgo.MetadataMaxAge(5 * time.Second),
		kgo.AlwaysRetryEOF(),
		kgo.DisableClientMetrics(),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProduceRequestTimeout(time.Second),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(maxBatchBytes),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.UnknownTopicRetries(-1),
		kgo.FetchMaxWait(time.Second),
	}, options)...)
	c.must(err)
	c.tasks.Go(func() {
		<-c.ctx.Done()
		client.Close()
	})
	return client
}

// newTopic is a request for one topic with the cluster's replication factor and segment size.
// Settings are the topic's keys and values in turn.
func (c *cluster) newTopic(name string, partitions int, settings ...string) *kmsg.CreateTopicsRequest {
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = name, int32(partitions), int16(c.replicas)
	if c.segmentBytes > 0 && !slices.Contains(settings, segmentBytes) {
		settings = append(settings, segmentBytes, strconv.Itoa(c.segmentBytes))
	}
	for setting := range slices.Chunk(settings, 2) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: setting[0], Value: &setting[1]})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Version, request.TimeoutMillis, request.Topics = 7, 2000, []kmsg.CreateTopicsRequestTopic{topic}
	return request
}

// create makes a topic in a healthy cluster, and waits until the observers have seen it.
func (c *cluster) create(request *kmsg.CreateTopicsRequest) (partitions []kafka.TopicPartition) {
	created := c.node(1).call(request).(*kmsg.CreateTopicsResponse).Topics[0]
	c.must(kerr.ErrorForCode(created.ErrorCode))
	for index := range created.NumPartitions {
		partitions = append(partitions, kafka.TopicPartition{Topic: created.Topic, Partition: index})
	}
	for _, m := range c.brokerNodes() {
		c.await(m.name+" has the new topic", func() bool { return m.sight().states[partitions[0]].whole() })
	}
	return partitions
}
