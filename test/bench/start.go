package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// start launches an empty node, whose format step, if it has one, is already done.
func start(ctx context.Context, r *round) ([]float64, error) {
	node := r.nodes[0]
	var firstAnswer, firstRecord time.Duration
	launched := time.Now()
	// Restart's own polling is too coarse for a start of a few milliseconds, so it runs on the side.
	group, ctx := errgroup.WithContext(ctx)
	group.Go(node.Restart)
	group.Go(func() error {
		for !answersMetadata(node.Addr) {
			// Polling at a fiftieth of the time so far is precise, and takes no CPU from a slow start.
			if err := pause(ctx, time.Since(launched)/50); err != nil {
				return err
			}
		}
		firstAnswer = time.Since(launched)
		err := passOneRecord(ctx, r)
		firstRecord = time.Since(launched)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	resident, err := node.ResidentMB()
	return []float64{firstAnswer.Seconds() * 1e3, firstRecord.Seconds() * 1e3, resident}, err
}

func answersMetadata(address string) bool {
	conn, err := rawclient.Dial(address)
	if err != nil {
		return false
	}
	defer conn.Close()
	response, err := conn.Call(&kmsg.MetadataRequest{Version: 1})
	return err == nil && len(response.(*kmsg.MetadataResponse).Brokers) > 0
}

// passOneRecord creates the topic, writes a record, and reads it as the member of a group.
func passOneRecord(ctx context.Context, r *round) error {
	if _, err := r.primedProducer(ctx, 1); err != nil {
		return err
	}
	consumer, err := r.client(kgo.ConsumerGroup("first"), kgo.ConsumeTopics(r.topic))
	if err != nil {
		return err
	}
	return consume(ctx, consumer, 1, func(*kgo.Record) {})
}
