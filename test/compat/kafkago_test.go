package compat

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
)

func TestClientKafkaGo(t *testing.T) {
	testClient(t, kafkaGo{}, features{codecs: allCodecs()})
}

type kafkaGo struct{}

func (kafkaGo) createTopic(ctx context.Context, job job) error {
	conn, err := kafka.DialContext(ctx, "tcp", job.Broker)
	if err != nil {
		return err
	}
	err = conn.CreateTopics(kafka.TopicConfig{Topic: job.Topic, NumPartitions: int(job.Partitions), ReplicationFactor: 1})
	return errors.Join(err, conn.Close())
}

func (kafkaGo) produce(ctx context.Context, job job, records []record) error {
	// The default transport is global, and would keep connections to a broker that has since restarted.
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	writer := &kafka.Writer{
		Addr: kafka.TCP(job.Broker), Topic: job.Topic, Transport: transport,
		Balancer: &kafka.Hash{}, RequiredAcks: kafka.RequireAll, BatchTimeout: 10 * time.Millisecond,
	}
	if err := writer.Compression.UnmarshalText([]byte(job.Codec)); err != nil {
		return err
	}
	var messages []kafka.Message
	for _, r := range records {
		messages = append(messages, kafka.Message{
			Key: []byte(r.Key), Value: []byte(r.Value),
			Headers: []kafka.Header{{Key: headerKey, Value: []byte(headerValue)}},
		})
	}
	return errors.Join(writer.WriteMessages(ctx, messages...), writer.Close())
}

func (kafkaGo) consume(ctx context.Context, job job) ([]record, error) {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: []string{job.Broker}, Topic: job.Topic, GroupID: job.Group,
		Dialer:            &kafka.Dialer{ClientID: job.ClientID, Timeout: patience},
		HeartbeatInterval: heartbeatInterval, MaxWait: 500 * time.Millisecond,
	})
	var messages []kafka.Message
	var read []record
	for len(read) < job.Count {
		m, err := reader.FetchMessage(ctx)
		if err != nil {
			return read, errors.Join(err, reader.Close())
		}
		var headers []string
		for _, header := range m.Headers {
			headers = append(headers, header.Key+"="+string(header.Value))
		}
		messages = append(messages, m)
		read = append(read, record{int32(m.Partition), m.Offset, m.Time.UnixMilli(), strings.Join(headers, ","), string(m.Key), string(m.Value)})
	}
	return read, errors.Join(reader.CommitMessages(ctx, messages...), reader.Close())
}
