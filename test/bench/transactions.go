package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The brokers are so far apart that no number of transactions suits both, so a round is a span of time.
const transactionsRoundMs = 2000

// transactions has one producer commit one 100-byte record at a time, and then reads them all back.
func transactions(ctx context.Context, r *round) ([]float64, error) {
	if _, err := r.primedProducer(ctx, 1); err != nil {
		return nil, err
	}
	producer, err := r.client(kgo.TransactionalID(r.topic))
	if err != nil {
		return nil, err
	}
	value, committed := randomBytes(100), 0
	commit := func() error {
		if err := producer.BeginTransaction(); err != nil {
			return err
		}
		if err := producer.ProduceSync(ctx, &kgo.Record{Value: value}).FirstErr(); err != nil {
			return err
		}
		committed++
		return producer.EndTransaction(ctx, kgo.TryCommit)
	}
	// The first one finds the coordinator, and is not measured.
	if err := commit(); err != nil {
		return nil, err
	}
	took, err := r.measure(func() error {
		for end := time.Now().Add(time.Duration(r.scaled(transactionsRoundMs)) * time.Millisecond); ; {
			if err := commit(); err != nil || time.Now().After(end) {
				return err
			}
		}
	})
	if err != nil {
		return nil, err
	}
	reader, err := r.client(kgo.ConsumeTopics(r.topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return nil, err
	}
	const priming = 1
	measured := float64(committed - 1)
	return []float64{measured / took.elapsed.Seconds(), took.cpu.Seconds() * 1e6 / measured},
		consume(ctx, reader, priming+committed, func(*kgo.Record) {})
}
