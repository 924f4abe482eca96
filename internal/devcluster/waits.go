package devcluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// awaitBrokers waits until each broker knows of all the others.
func (c *Cluster) awaitBrokers(ctx context.Context) error {
	return c.await(ctx, func(ctx context.Context) error {
		view, err := c.describe(ctx)
		if err == nil && len(view.Brokers) < len(c.brokers) {
			err = fmt.Errorf("only %d of %d brokers have joined", len(view.Brokers), len(c.brokers))
		}
		return err
	})
}

// loadCoordinators has the coordinators' topics made, and waits until they are loaded.
func (c *Cluster) loadCoordinators(ctx context.Context) error {
	const groupKey, transactionKey = 0, 1
	return c.await(ctx, func(ctx context.Context) error {
		for _, kind := range []int8{groupKey, transactionKey} {
			found, err := ask[*kmsg.FindCoordinatorResponse](ctx, c.anyBroker(), &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "any", CoordinatorType: kind})
			if err != nil {
				return err
			}
			if found.ErrorCode != 0 {
				return fmt.Errorf("a coordinator is missing: %w", kafka.ErrorFromWire(found.ErrorCode, found.ErrorMessage))
			}
		}
		if err := c.checkInSync(ctx); err != nil {
			return err
		}
		for _, b := range c.brokers {
			if err := checkLoaded(ctx, b); err != nil {
				return fmt.Errorf("the coordinators of %s are not loaded: %w", b.name, err)
			}
		}
		return nil
	})
}

// checkLoaded asks what every shard must help to answer.
func checkLoaded(ctx context.Context, b *member) error {
	groups, err := ask[*kmsg.ListGroupsResponse](ctx, b, &kmsg.ListGroupsRequest{})
	if err != nil {
		return err
	}
	transactions, err := ask[*kmsg.ListTransactionsResponse](ctx, b, &kmsg.ListTransactionsRequest{})
	if err != nil {
		return err
	}
	return kafka.ErrorFromWire(cmp.Or(groups.ErrorCode, transactions.ErrorCode), nil)
}

// WaitInSync waits until the in-sync replicas of every partition are those on
// the brokers that are up, and one of them leads it.
func (c *Cluster) WaitInSync(ctx context.Context) error { return c.await(ctx, c.checkInSync) }

func (c *Cluster) checkInSync(ctx context.Context) error {
	view, err := c.describe(ctx)
	if err != nil {
		return err
	}
	for _, topic := range view.Topics {
		for _, p := range topic.Partitions {
			if !slices.ContainsFunc(p.Replicas, c.isUp) {
				continue
			}
			if _, err := c.leaderOf(*topic.Topic, p); err != nil {
				return err
			}
			if slices.ContainsFunc(p.Replicas, func(id int32) bool { return c.isUp(id) != slices.Contains(p.ISR, id) }) {
				return fmt.Errorf("of the replicas %v of %s-%d, %v count as in sync", p.Replicas, *topic.Topic, p.Partition, p.ISR)
			}
		}
	}
	return nil
}

// WaitCaughtUp waits until a group has committed past every record of a topic.
func (c *Cluster) WaitCaughtUp(ctx context.Context, group, topic string) error {
	return c.await(ctx, func(ctx context.Context) error {
		partitions, err := c.partitionsOf(ctx, topic)
		if err != nil {
			return err
		}
		committed, err := c.committedOffsets(ctx, group, topic)
		if err != nil {
			return err
		}
		for _, p := range partitions {
			leader, err := c.leaderOf(topic, p)
			if err == nil {
				err = checkNothingFollows(ctx, leader, topic, p.Partition, committed[p.Partition])
			}
			if err != nil {
				return fmt.Errorf("group %q has not caught up on %s-%d: %w", group, topic, p.Partition, err)
			}
		}
		return nil
	})
}

func (c *Cluster) committedOffsets(ctx context.Context, group, topic string) (map[int32]int64, error) {
	id, err := c.Coordinator(ctx, group)
	if err != nil {
		return nil, err
	}
	response, err := ask[*kmsg.OffsetFetchResponse](ctx, c.brokers[id-1], &kmsg.OffsetFetchRequest{Version: 5, Group: group})
	if err != nil {
		return nil, err
	}
	committed := map[int32]int64{}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if t.Topic == topic {
				committed[p.Partition] = p.Offset
			}
		}
	}
	return committed, kafka.ErrorFromWire(response.ErrorCode, nil)
}

// checkNothingFollows reads on from an offset. Comparing it with the end would
// not do, as no consumer commits past markers and aborted records.
func checkNothingFollows(ctx context.Context, leader *member, topic string, index int32, offset int64) error {
	start, err := offsetAt(ctx, leader, topic, index, earliest)
	if err != nil {
		return err
	}
	end, err := offsetAt(ctx, leader, topic, index, latest)
	if err != nil {
		return err
	}
	for offset = max(offset, start); offset < end; {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = index, offset, 1 // which gives one batch
		request := kmsg.NewPtrFetchRequest()
		request.Version, request.IsolationLevel = 11, int8(kafka.ReadCommitted)
		request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
		response, err := ask[*kmsg.FetchResponse](ctx, leader, request)
		if err != nil {
			return err
		}
		if response.ErrorCode != 0 {
			return kafka.ErrorCode(response.ErrorCode)
		}
		read, next := kgo.ProcessFetchPartition(
			kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: topic, Partition: index},
			&response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		if read.Err != nil {
			return read.Err
		}
		if len(read.Records) > 0 || next <= offset {
			return fmt.Errorf("it is at offset %d of %d", offset, end)
		}
		offset = next
	}
	return nil
}
