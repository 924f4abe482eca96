package devcluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// AnyBroker leaves the choice of a broker to the cluster.
const AnyBroker = 0

// Leader waits until a partition has a leader that is up, and gives its id.
func (c *Cluster) Leader(ctx context.Context, topic string, index int) (id int, err error) {
	err = c.await(ctx, func(ctx context.Context) error {
		p, err := c.partition(ctx, topic, index)
		if err != nil {
			return err
		}
		leader, err := c.leaderOf(topic, p)
		if err == nil {
			id = leader.id
		}
		return err
	})
	return id, err
}

// Coordinator waits until a group has a coordinator that is up, and gives its id.
func (c *Cluster) Coordinator(ctx context.Context, group string) (int, error) {
	index, err := c.coordinatorPartition(ctx, kafka.OffsetsTopic, group)
	if err != nil {
		return 0, err
	}
	return c.Leader(ctx, kafka.OffsetsTopic, index)
}

func (c *Cluster) coordinatorPartition(ctx context.Context, topic, key string) (index int, err error) {
	if key == "" {
		return 0, mistakef("name a group")
	}
	err = c.await(ctx, func(ctx context.Context) error {
		partitions, err := c.partitionsOf(ctx, topic)
		if err == nil {
			index = int(kafka.CoordinatorPartition(key, len(partitions)))
		}
		return err
	})
	return index, err
}

// MoveCoordinator makes a broker the coordinator of a group, and so of the
// groups that share its partition of the offsets topic.
func (c *Cluster) MoveCoordinator(ctx context.Context, group string, to int) error {
	return c.moveCoordinator(ctx, kafka.OffsetsTopic, group, to)
}

func (c *Cluster) moveCoordinator(ctx context.Context, topic, key string, to int) error {
	index, err := c.coordinatorPartition(ctx, topic, key)
	if err != nil {
		return err
	}
	return c.MoveLeader(ctx, topic, index, to)
}

// MoveLeader makes a broker the leader of a partition, or with AnyBroker
// another than its leader. One that has no replica takes over the leader's.
func (c *Cluster) MoveLeader(ctx context.Context, topic string, index, to int) error {
	var replicas []int32
	return c.await(ctx, func(ctx context.Context) error {
		p, err := c.partition(ctx, topic, index)
		if err != nil {
			return err
		}
		if replicas == nil {
			if replicas, err = c.replicasLedBy(topic, p, to); err != nil {
				return err
			}
			c.log.Info("fault: move a leader", zap.String("topic", topic), zap.Int("partition", index), zap.Int32("to", replicas[0]))
		}
		switch {
		case !slices.Equal(p.Replicas, replicas):
			err = c.reassign(ctx, topic, p.Partition, replicas)
		case p.Leader != replicas[0]:
			err = c.electPreferred(ctx, []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{p.Partition}}})
		default:
			return nil
		}
		if err != nil {
			return err
		}
		return fmt.Errorf("broker %d is not in sync on %s-%d", replicas[0], topic, index)
	})
}

// replicasLedBy gives the assignment in which a broker is the preferred leader.
func (c *Cluster) replicasLedBy(topic string, p partitionState, to int) ([]int32, error) {
	if _, err := c.leaderOf(topic, p); err != nil {
		return nil, err
	}
	if to == AnyBroker {
		candidates := slices.Clone(p.ISR)
		for _, b := range c.brokers {
			candidates = append(candidates, int32(b.id))
		}
		i := slices.IndexFunc(candidates, func(id int32) bool { return id != p.Leader && c.isUp(id) && !c.brokers[id-1].hold.isShut() })
		if i < 0 {
			return nil, mistakef("no other broker is up to lead %s-%d", topic, p.Partition)
		}
		to = int(candidates[i])
	}
	if _, err := c.broker(to); err != nil {
		return nil, err
	}
	leader, displaced := int32(to), int32(to)
	if !c.isUp(leader) {
		return nil, mistakef("broker %d is not up", to)
	}
	if !slices.Contains(p.Replicas, leader) {
		displaced = p.Leader
	}
	return append([]int32{leader}, slices.DeleteFunc(p.Replicas, func(id int32) bool { return id == displaced })...), nil
}

func (c *Cluster) reassign(ctx context.Context, topic string, index int32, replicas []int32) error {
	response, err := ask[*kmsg.AlterPartitionAssignmentsResponse](ctx, c.anyBroker(), &kmsg.AlterPartitionAssignmentsRequest{
		TimeoutMillis: adminTimeoutMs,
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: index, Replicas: replicas}}},
		},
	})
	if err != nil {
		return err
	}
	if response.ErrorCode != 0 {
		return kafka.ErrorFromWire(response.ErrorCode, response.ErrorMessage)
	}
	result := response.Topics[0].Partitions[0]
	return kafka.ErrorFromWire(result.ErrorCode, result.ErrorMessage)
}

// electPreferred takes nil for every partition. The metadata tell how each fared.
func (c *Cluster) electPreferred(ctx context.Context, topics []kmsg.ElectLeadersRequestTopic) error {
	response, err := ask[*kmsg.ElectLeadersResponse](ctx, c.anyBroker(), &kmsg.ElectLeadersRequest{Version: 2, Topics: topics, TimeoutMillis: adminTimeoutMs})
	if err != nil {
		return err
	}
	return kafka.ErrorFromWire(response.ErrorCode, nil)
}

// restoreLeaders spreads the partitions of kept data, which the first broker to start has all taken.
func (c *Cluster) restoreLeaders(ctx context.Context) error {
	if c.options.Dir == "" {
		return nil
	}
	if err := c.WaitInSync(ctx); err != nil {
		return err
	}
	return c.electPreferred(ctx, nil)
}
