package devcluster

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// applyTopics brings the topics up to the seed. What is there already stays, so
// it can be applied any number of times.
func (c *Cluster) applyTopics(ctx context.Context) error {
	for _, t := range c.options.Seed.Topics {
		if err := c.ensureTopic(ctx, t); err != nil {
			return t.origin.errorf("topic %q: %w", t.Name, err)
		}
		if len(t.records) > 0 {
			if err := c.fillIfBlank(ctx, t); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Cluster) ensureTopic(ctx context.Context, t Topic) error {
	const clusterDefault = -1
	wanted := kmsg.CreateTopicsRequestTopic{
		Topic: t.Name, NumPartitions: int32(cmp.Or(t.Partitions, clusterDefault)), ReplicationFactor: int16(cmp.Or(t.Replicas, clusterDefault)),
	}
	for key, value := range t.Settings {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	response, err := ask[*kmsg.CreateTopicsResponse](ctx, c.anyBroker(), &kmsg.CreateTopicsRequest{
		Version: 7, TimeoutMillis: adminTimeoutMs, Topics: []kmsg.CreateTopicsRequestTopic{wanted},
	})
	if err != nil {
		return err
	}
	err = kafka.ErrorFromWire(response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
	if errors.Is(err, kafka.TopicAlreadyExists) {
		if err = c.grow(ctx, t); err == nil {
			err = c.configure(ctx, t)
		}
	}
	if err == nil {
		_, err = c.awaitTopic(ctx, t.Name)
	}
	return err
}

// awaitTopic waits until every broker knows a topic as the others do.
func (c *Cluster) awaitTopic(ctx context.Context, topic string) (partitions []partitionState, err error) {
	err = c.await(ctx, func(ctx context.Context) (err error) {
		partitions, err = c.partitionsOf(ctx, topic)
		return err
	})
	return partitions, err
}

// grow adds the partitions that an existing topic lacks.
func (c *Cluster) grow(ctx context.Context, t Topic) error {
	partitions, err := c.awaitTopic(ctx, t.Name)
	if err != nil {
		return err
	}
	if replicas := len(partitions[0].Replicas); t.Replicas != 0 && t.Replicas != replicas || t.Partitions != 0 && t.Partitions < len(partitions) {
		c.log.Warn("a kept topic differs from the seed, and stays so until a reset",
			zap.String("topic", t.Name), zap.Int("partitions", len(partitions)), zap.Int("replicas", replicas))
	}
	if t.Partitions <= len(partitions) {
		return nil
	}
	response, err := ask[*kmsg.CreatePartitionsResponse](ctx, c.anyBroker(), &kmsg.CreatePartitionsRequest{
		Version: 3, TimeoutMillis: adminTimeoutMs, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: t.Name, Count: int32(t.Partitions)}},
	})
	if err != nil {
		return err
	}
	return kafka.ErrorFromWire(response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
}

func (c *Cluster) configure(ctx context.Context, t Topic) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: t.Name}
	for key, value := range t.Settings {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value})
	}
	response, err := ask[*kmsg.IncrementalAlterConfigsResponse](ctx, c.anyBroker(), &kmsg.IncrementalAlterConfigsRequest{
		Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource},
	})
	if err != nil {
		return err
	}
	return kafka.ErrorFromWire(response.Resources[0].ErrorCode, response.Resources[0].ErrorMessage)
}

// fillIfBlank writes a topic's records, unless it has ever held any.
func (c *Cluster) fillIfBlank(ctx context.Context, t Topic) error {
	var leaders []*member
	var blank bool
	err := c.await(ctx, func(ctx context.Context) error {
		partitions, err := c.partitionsOf(ctx, t.Name)
		leaders, blank = nil, true
		for _, p := range partitions {
			leader, err := c.leaderOf(t.Name, p)
			if err != nil {
				return err
			}
			end, err := offsetAt(ctx, leader, t.Name, p.Partition, latest)
			if err != nil {
				return err
			}
			leaders, blank = append(leaders, leader), blank && end == 0
		}
		return err
	})
	if err != nil {
		return t.origin.errorf("topic %q: %w", t.Name, err)
	}
	if !blank {
		c.log.Info("a kept topic has had records, so it gets none from the seed", zap.String("topic", t.Name))
		return nil
	}
	c.warnOfExpired(t)
	if err := fill(ctx, t, leaders); err != nil {
		// Half filled, it would pass for seeded at the next start.
		return errors.Join(err, c.deleteTopic(context.WithoutCancel(ctx), t.Name))
	}
	return nil
}

// warnOfExpired names the first of a topic's records that is too old to last.
func (c *Cluster) warnOfExpired(t Topic) {
	settings := c.settings.ResolveTopic(config.Layers{Topic: t.Settings})
	if !settings.Delete || settings.RetentionMs < 0 || settings.TimestampType == kafka.LogAppendTime {
		return
	}
	for _, f := range t.records {
		if !f.timestamp.IsZero() && time.Since(f.timestamp).Milliseconds() > settings.RetentionMs {
			c.log.Warn("check the seed", zap.Error(f.origin.errorf(
				"the record is older than the retention of %q, which may soon delete it; give the topic the setting retention.ms: -1", t.Name)))
			return
		}
	}
}

// fill places a record with a key where Java's producer would, and the others in turn.
func fill(ctx context.Context, t Topic, leaders []*member) error {
	byKey, turn := kgo.StickyKeyPartitioner(nil).ForTopic(t.Name), 0
	for _, f := range t.records {
		index := f.partition
		switch {
		case index >= len(leaders):
			return f.origin.errorf("there is no partition %d of %q; they go from 0 to %d", index, t.Name, len(leaders)-1)
		case index != anyPartition:
		case f.key != nil:
			index = byKey.Partition(&kgo.Record{Key: f.key}, len(leaders))
		default:
			index, turn = turn%len(leaders), turn+1
		}
		// A request for each record lets a refusal name its line.
		const allReplicas = -1
		response, err := ask[*kmsg.ProduceResponse](ctx, leaders[index], &kmsg.ProduceRequest{
			Version: 9, Acks: allReplicas, TimeoutMillis: adminTimeoutMs,
			Topics: []kmsg.ProduceRequestTopic{{Topic: t.Name, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: int32(index), Records: f.batch()}}}},
		})
		if err == nil {
			result := response.Topics[0].Partitions[0]
			err = kafka.ErrorFromWire(result.ErrorCode, result.ErrorMessage)
		}
		if err != nil {
			return f.origin.errorf("write the record: %w", err)
		}
	}
	return nil
}

// batch goes through kmsg, as record.Builder writes no headers.
func (f *fixture) batch() []byte {
	const lengthAt, lengthEnd, crcAt, crcEnd = 8, 12, 17, 21
	timestamp := cmp.Or(f.timestamp, time.Now()).UnixMilli()
	record := kmsg.Record{Key: f.key, Value: f.value, Headers: f.headers}
	record.Length = int32(len(record.AppendTo(nil)) - 1) // a length of 0 takes one byte
	batch := (&kmsg.RecordBatch{
		PartitionLeaderEpoch: kafka.NoEpoch, Magic: 2, FirstTimestamp: timestamp, MaxTimestamp: timestamp,
		ProducerID: kafka.NoProducerID, ProducerEpoch: kafka.NoProducerEpoch, FirstSequence: kafka.NoSequence,
		NumRecords: 1, Records: record.AppendTo(nil),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch)-lengthEnd))
	binary.BigEndian.PutUint32(batch[crcAt:], crc32.Checksum(batch[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

func (c *Cluster) deleteTopic(ctx context.Context, topic string) error {
	response, err := ask[*kmsg.DeleteTopicsResponse](ctx, c.anyBroker(), &kmsg.DeleteTopicsRequest{
		Version: 5, TimeoutMillis: adminTimeoutMs, TopicNames: []string{topic},
	})
	if err == nil {
		err = kafka.ErrorFromWire(response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
	}
	if err != nil {
		return fmt.Errorf("topic %q keeps a part of its records: %w", topic, err)
	}
	return nil
}
