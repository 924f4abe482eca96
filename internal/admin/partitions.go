package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// PartitionListError is a list after a topic's name that has something other than numbers.
type PartitionListError struct{ Choice, Item string }

func (e *PartitionListError) Error() string {
	return fmt.Sprintf("%q in %q is not a partition's number", e.Item, e.Choice)
}

// ChoosePartitions reads choices such as "orders", for all of a topic's
// partitions, and "orders:0,1". Those that are listed may not exist.
func (c *Client) ChoosePartitions(ctx context.Context, choices []string) (partitions []TopicPartition, _ error) {
	for _, choice := range choices {
		name, list, isListed := strings.Cut(choice, ":")
		if !isListed {
			topic, err := c.Topic(ctx, name)
			if err != nil {
				return nil, fmt.Errorf("topic %s: %w", name, err)
			}
			for _, p := range topic.Partitions {
				partitions = append(partitions, TopicPartition{name, p.Index})
			}
			continue
		}
		for item := range strings.SplitSeq(list, ",") {
			index, err := strconv.ParseUint(item, 10, 31)
			if err != nil {
				return nil, &PartitionListError{choice, item}
			}
			partitions = append(partitions, TopicPartition{name, int32(index)})
		}
	}
	slices.SortFunc(partitions, TopicPartition.Compare)
	return slices.Compact(partitions), nil
}

// CommittedPartitions lists those that a group has an offset in.
func (c *Client) CommittedPartitions(ctx context.Context, group string) ([]TopicPartition, error) {
	committed, err := c.Committed(ctx, group)
	return slices.SortedFunc(maps.Keys(committed), TopicPartition.Compare), err
}
