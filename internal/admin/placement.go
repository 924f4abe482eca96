package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-broker/tidemark/internal/pace"
)

// Reassign begins to move partitions of a topic to other brokers.
func (c *Client) Reassign(ctx context.Context, topic string, replicas map[int32][]int32) error {
	answers, err := c.admin.AlterPartitionAssignments(ctx, kadm.AlterPartitionAssignmentsReq{topic: replicas})
	for _, answer := range answers.Sorted() {
		err = cmp.Or(err, explained(answer.Err, answer.ErrMessage))
	}
	return explained(err, "")
}

// AwaitReassignment returns when none of a topic's partitions is moving. Meanwhile it tells
// how many offsets the new replicas have copied, of how many; against Kafka, none until a partition is done.
func (c *Client) AwaitReassignment(ctx context.Context, topic string, tell func(copied, total int64)) error {
	var most int64
	for {
		described, err := c.Topic(ctx, topic)
		if err == nil {
			err = c.AddDetails(ctx, []Topic{described})
		}
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(described.Partitions, func(p Partition) bool { return len(p.Adding)+len(p.Removing) > 0 }) {
			return nil
		}
		states, _, err := c.PartitionStates(ctx, topic)
		if err != nil {
			return err
		}
		var left, total int64
		for i, s := range states[:min(len(states), len(described.Partitions))] {
			for j, id := range s.Replicas {
				if slices.Contains(described.Partitions[i].Adding, id) {
					total += s.HighWatermark - s.Start
					left += max(s.HighWatermark-max(s.Ends[j], s.Start), 0)
				}
			}
		}
		most = max(most, total) // a partition that is done no longer shows
		tell(most-left, most)
		if !pace.Sleep(ctx, retryPause) {
			return ctx.Err()
		}
	}
}

// ElectPreferred gives each partition back to its first replica, and lists those that moved or could not.
func (c *Client) ElectPreferred(ctx context.Context) (map[TopicPartition]error, error) {
	answers, err := c.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
	outcomes := map[TopicPartition]error{}
	for _, partitions := range answers {
		for _, answer := range partitions {
			if !errors.Is(answer.Err, kerr.ElectionNotNeeded) {
				outcomes[TopicPartition{answer.Topic, answer.Partition}] = explained(answer.Err, answer.ErrMessage)
			}
		}
	}
	return outcomes, explained(err, "")
}
