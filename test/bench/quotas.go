package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	quotaBytesPerSecond = 1_000_000
	quotaRecordBytes    = 1000
	// The limited client has partition 0, and the other has this one.
	freePartition = 1
)

func quotasSuite() suite {
	const limited, other = "A client's first 10 MB under a quota of 1 MB/s", "Another client meanwhile"
	return suite{name: "quotas", rounds: 3, workloads: []workload{{
		name: "quotas", run: quotas,
		figures: []figure{
			{limited, "MB/s written", lower, 0, 0},
			{limited, "MB/s read", lower, 0, 0},
			{other, "writes, % of its rate alone", higher, 0, 0},
			{other, "reads, % of its rate alone", higher, 0, 0},
		},
	}}}
}

// quotas has one client write and read as fast as its quota lets it. Another,
// which has none, sends one request after the other, beside it and alone.
func quotas(ctx context.Context, r *round) ([]float64, error) {
	free, err := r.primedProducer(ctx, 2)
	if err != nil {
		return nil, err
	}
	// Each round's client is a newcomer.
	id := r.topic
	if err := setByteRates(ctx, free, id); err != nil {
		return nil, err
	}
	count := r.scaled(10_000)
	limited, err := r.client(kgo.ClientID(id), kgo.ProducerBatchMaxBytes(64<<10))
	if err != nil {
		return nil, err
	}
	value := randomBytes(quotaRecordBytes)
	writing, writes, err := beside(func() error {
		outcome := kgo.AbortingFirstErrPromise(limited)
		for range count {
			limited.Produce(ctx, &kgo.Record{Value: value}, outcome.Promise())
		}
		return errors.Join(limited.Flush(ctx), outcome.Err())
	}, func() error {
		return free.ProduceSync(ctx, &kgo.Record{Partition: freePartition, Value: value}).FirstErr()
	})
	if err != nil {
		return nil, err
	}
	reading, reads, err := beside(func() error {
		limited.AddConsumePartitions(map[string]map[int32]kgo.Offset{r.topic: {0: kgo.NewOffset().AtStart()}})
		return consume(ctx, limited, count+1, func(*kgo.Record) {})
	}, func() error { return fetchOnce(ctx, r, free) })
	bytes := count * quotaRecordBytes
	return []float64{writing.megabytesPerSecond(bytes), reading.megabytesPerSecond(bytes), writes, reads}, err
}

func setByteRates(ctx context.Context, client *kgo.Client, id string) error {
	admin := kadm.NewClient(client)
	altered, err := admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &id}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: quotaBytesPerSecond}, {Key: "consumer_byte_rate", Value: quotaBytesPerSecond}},
	}})
	if err != nil {
		return err
	}
	// Kafka answers before its broker has heard.
	return errors.Join(altered[0].Err, pause(ctx, 500*time.Millisecond))
}

// fetchOnce reads the first 64 KiB of the free client's partition.
func fetchOnce(ctx context.Context, r *round, client *kgo.Client) error {
	request, p := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.PartitionMaxBytes = freePartition, 64<<10
	request.Topics = []kmsg.FetchRequestTopic{{Topic: r.topic, TopicID: r.topicID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	response, err := request.RequestWith(ctx, client.Broker(int(r.nodes[0].ID)))
	if err == nil && (len(response.Topics) == 0 || len(response.Topics[0].Partitions[0].RecordBatches) == 0) {
		err = fmt.Errorf("a fetch without a quota got no records: %+v", response)
	}
	return err
}

// beside times work while request is repeated. It gives the rate of those as a
// percentage of their rate alone, which is taken before and after.
func beside(work, request func() error) (took cost, percent float64, err error) {
	rateDuring := func(work func() error) (float64, error) {
		done, began := make(chan error, 1), time.Now()
		go func() { done <- work() }()
		for count := 0.0; ; count++ {
			select {
			case err := <-done:
				return count / time.Since(began).Seconds(), err
			default:
			}
			if err := request(); err != nil {
				return 0, errors.Join(err, <-done)
			}
		}
	}
	idle := func() error { time.Sleep(2 * time.Second); return nil }
	before, beforeErr := rateDuring(idle)
	began := time.Now()
	during, err := rateDuring(work)
	took.elapsed = time.Since(began)
	after, afterErr := rateDuring(idle)
	return took, 100 * during / ((before + after) / 2), errors.Join(beforeErr, err, afterErr)
}
