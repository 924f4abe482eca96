package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const (
	concurrentClients = 32
	requestsPerClient = 2000
)

// smallWrites sends one 100-byte record a request.
func smallWrites(ctx context.Context, r *round) ([]float64, error) {
	value := randomBytes(100)
	return hammer(ctx, r, func(client *kgo.Client, clientIndex, _ int) error {
		return client.ProduceSync(ctx, &kgo.Record{Partition: int32(clientIndex % partitions), Value: value}).FirstErr()
	})
}

// commits has each client commit one partition's offset, for a group of its own.
func commits(ctx context.Context, r *round) ([]float64, error) {
	groups := make([]string, concurrentClients)
	for i := range groups {
		groups[i] = fmt.Sprint("group-", i)
	}
	return hammer(ctx, r, func(client *kgo.Client, clientIndex, requestIndex int) error {
		partition := kmsg.NewOffsetCommitRequestTopicPartition()
		partition.Offset = int64(requestIndex)
		request := kmsg.NewPtrOffsetCommitRequest()
		request.Group = groups[clientIndex]
		request.Topics = []kmsg.OffsetCommitRequestTopic{
			{Topic: r.topic, TopicID: r.topicID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{partition}},
		}
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	})
}

// hammer has many clients each send one request after another, and returns the requests per second
// and the broker's CPU microseconds per request. Each client's first request is not measured.
func hammer(ctx context.Context, r *round, send func(client *kgo.Client, clientIndex, requestIndex int) error) ([]float64, error) {
	if _, err := r.primedProducer(ctx, partitions); err != nil {
		return nil, err
	}
	clients := make([]*kgo.Client, concurrentClients)
	for i := range clients {
		var err error
		if clients[i], err = r.client(); err != nil {
			return nil, err
		}
		if err := send(clients[i], i, 0); err != nil {
			return nil, err
		}
	}
	each := r.scaled(requestsPerClient)
	took, err := r.measure(func() error {
		var group errgroup.Group
		for i, client := range clients {
			group.Go(func() error {
				for request := range each {
					if err := send(client, i, request+1); err != nil {
						return err
					}
				}
				return nil
			})
		}
		return group.Wait()
	})
	requests := float64(each * concurrentClients)
	return []float64{requests / took.elapsed.Seconds(), took.cpu.Seconds() * 1e6 / requests}, err
}
