package compat

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/IBM/sarama"
)

func TestClientSarama(t *testing.T) {
	testClient(t, saramaClient{}, features{codecs: allCodecs(), idempotent: true, cooperative: true, static: true})
}

type saramaClient struct{}

func (saramaClient) createTopic(_ context.Context, job job) error {
	admin, err := sarama.NewClusterAdmin([]string{job.Broker}, sarama.NewConfig())
	if err != nil {
		return err
	}
	err = admin.CreateTopic(job.Topic, &sarama.TopicDetail{NumPartitions: job.Partitions, ReplicationFactor: 1}, false)
	return errors.Join(err, admin.Close())
}

func (saramaClient) produce(_ context.Context, job job, records []record) error {
	config := sarama.NewConfig()
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Net.MaxOpenRequests = 1
	if err := config.Producer.Compression.UnmarshalText([]byte(job.Codec)); err != nil {
		return err
	}
	producer, err := sarama.NewSyncProducer([]string{job.Broker}, config)
	if err != nil {
		return err
	}
	var messages []*sarama.ProducerMessage
	for _, r := range records {
		messages = append(messages, &sarama.ProducerMessage{
			Topic: job.Topic, Key: sarama.StringEncoder(r.Key), Value: sarama.StringEncoder(r.Value),
			Headers: []sarama.RecordHeader{{Key: []byte(headerKey), Value: []byte(headerValue)}},
		})
	}
	return errors.Join(producer.SendMessages(messages), producer.Close())
}

func (saramaClient) consume(ctx context.Context, job job) ([]record, error) {
	config := sarama.NewConfig()
	config.ClientID = job.ClientID
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Group.Heartbeat.Interval = heartbeatInterval
	config.Consumer.Group.InstanceId = job.Instance
	if job.Cooperative {
		config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
	}
	group, err := sarama.NewConsumerGroup([]string{job.Broker}, job.Group, config)
	if err != nil {
		return nil, err
	}
	reading, finish := context.WithCancel(ctx)
	defer finish()
	reader := &saramaReader{count: job.Count, finish: finish}
	// Consume returns at each rebalance, and commits the marked offsets as it does.
	for err == nil && reading.Err() == nil {
		err = group.Consume(reading, []string{job.Topic}, reader)
	}
	return reader.read, errors.Join(err, ctx.Err(), group.Close())
}

// A saramaReader gathers records from the goroutines of all claimed partitions.
type saramaReader struct {
	count  int
	finish func()

	mu   sync.Mutex
	read []record
}

func (*saramaReader) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*saramaReader) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (r *saramaReader) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		var headers []string
		for _, header := range m.Headers {
			headers = append(headers, string(header.Key)+"="+string(header.Value))
		}
		session.MarkMessage(m, "")
		r.add(record{m.Partition, m.Offset, m.Timestamp.UnixMilli(), strings.Join(headers, ","), string(m.Key), string(m.Value)})
	}
	return nil
}

func (r *saramaReader) add(read record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.read = append(r.read, read)
	if len(r.read) == r.count {
		r.finish()
	}
}
