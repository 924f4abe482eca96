package main

import (
	"context"
	"encoding/binary"
	"runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const latencyInterval = time.Second / 500

// latency sends 100-byte records at a steady rate, and times each from the producer's call to the consumer's poll.
func latency(ctx context.Context, r *round) ([]float64, error) {
	producer, err := r.primedProducer(ctx, 1)
	if err != nil {
		return nil, err
	}
	consumer, err := r.client(kgo.ConsumeTopics(r.topic))
	if err != nil {
		return nil, err
	}
	if err := consume(ctx, consumer, 1, func(*kgo.Record) {}); err != nil {
		return nil, err
	}

	count := r.scaled(2000)
	delays := make([]time.Duration, 0, count)
	runtime.GC()
	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return sendSteadily(ctx, producer, count, began) })
	group.Go(func() error {
		return consume(ctx, consumer, count, func(record *kgo.Record) {
			delays = append(delays, time.Since(began)-time.Duration(binary.BigEndian.Uint64(record.Value)))
		})
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.Sort(delays)
	percentile := func(percent int) float64 { return delays[len(delays)*percent/100].Seconds() * 1e6 }
	return []float64{percentile(50), percentile(99)}, nil
}

// sendSteadily starts each record with its time since began. It never waits for an acknowledgement,
// which would hide a broker's stall from the records that were due during it.
func sendSteadily(ctx context.Context, producer *kgo.Client, count int, began time.Time) error {
	outcome := kgo.AbortingFirstErrPromise(producer)
	for i := range count {
		if err := pause(ctx, time.Until(began.Add(time.Duration(i)*latencyInterval))); err != nil {
			return err
		}
		value := make([]byte, 100)
		binary.BigEndian.PutUint64(value, uint64(time.Since(began)))
		producer.Produce(ctx, &kgo.Record{Value: value}, outcome.Promise())
	}
	return outcome.Err()
}
