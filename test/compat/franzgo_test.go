package compat

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestClientFranzGo(t *testing.T) {
	testClient(t, franzGo{}, features{codecs: allCodecs(), idempotent: true, cooperative: true, static: true})
}

type franzGo struct{}

func (franzGo) createTopic(ctx context.Context, job job) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(job.Broker))
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(ctx, job.Partitions, 1, nil, job.Topic)
	return err
}

func (franzGo) produce(ctx context.Context, job job, records []record) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(job.Broker), franzCodec(job.Codec))
	if err != nil {
		return err
	}
	defer client.Close()
	var batch []*kgo.Record
	for _, r := range records {
		batch = append(batch, toFranz(job.Topic, r))
	}
	return client.ProduceSync(ctx, batch...).FirstErr()
}

func (franzGo) consume(ctx context.Context, job job) ([]record, error) {
	balancer := kgo.RangeBalancer()
	if job.Cooperative {
		balancer = kgo.CooperativeStickyBalancer()
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(job.Broker), kgo.ClientID(job.ClientID), kgo.ConsumeTopics(job.Topic),
		kgo.ConsumerGroup(job.Group), kgo.Balancers(balancer), kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(heartbeatInterval), kgo.FetchMaxWait(500 * time.Millisecond),
	}
	if job.Instance != "" {
		options = append(options, kgo.InstanceID(job.Instance))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var read []record
	for len(read) < job.Count {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return read, err
		}
		for r := range fetches.RecordsAll() {
			read = append(read, fromFranz(r))
		}
	}
	return read, client.CommitUncommittedOffsets(ctx)
}

func franzCodec(name string) kgo.Opt {
	return kgo.ProducerBatchCompression(map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}[name])
}

func toFranz(topic string, r record) *kgo.Record {
	return &kgo.Record{
		Topic: topic, Key: []byte(r.Key), Value: []byte(r.Value),
		Headers: []kgo.RecordHeader{{Key: headerKey, Value: []byte(headerValue)}},
	}
}

func fromFranz(r *kgo.Record) record {
	var headers []string
	for _, header := range r.Headers {
		headers = append(headers, header.Key+"="+string(header.Value))
	}
	return record{r.Partition, r.Offset, r.Timestamp.UnixMilli(), strings.Join(headers, ","), string(r.Key), string(r.Value)}
}
