package admin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
)

// NoOffset stands for an offset that there is not, or that is not known.
const NoOffset = -1

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func (p TopicPartition) String() string { return fmt.Sprintf("%s-%d", p.Topic, p.Partition) }

// Compare orders partitions by topic, then by number.
func (p TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Partition, other.Partition))
}

// Committed gives a group's committed offsets.
func (c *Client) Committed(ctx context.Context, group string) (map[TopicPartition]kadm.Offset, error) {
	fetched, err := c.admin.FetchOffsets(ctx, group)
	if err = cmp.Or(err, fetched.Error()); err != nil {
		return nil, explained(err, "")
	}
	committed := map[TopicPartition]kadm.Offset{}
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			committed[TopicPartition{o.Topic, o.Partition}] = o.Offset
		}
	})
	return committed, nil
}

// CheckOffset fails unless a consumer can start at an offset.
func (c *Client) CheckOffset(ctx context.Context, p TopicPartition, offset int64) error {
	starts, startErr := listOffsets(ctx, c.admin.ListStartOffsets, []TopicPartition{p})
	ends, endErr := listOffsets(ctx, c.admin.ListEndOffsets, []TopicPartition{p})
	if err := cmp.Or(startErr, endErr); err != nil {
		return err
	}
	if start, end := starts[p].Offset, ends[p].Offset; offset < start || offset > end {
		return fmt.Errorf("%s has no offset %d; it starts at %d, and its next record will be %d", p, offset, start, end)
	}
	return nil
}

// offsetLister is one of kadm's ways to list offsets.
type offsetLister func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error)

// listOffsets gives what offsets it can, and an error if any partition is left without.
func listOffsets(ctx context.Context, list offsetLister, partitions []TopicPartition) (map[TopicPartition]kadm.ListedOffset, error) {
	if len(partitions) == 0 {
		return nil, nil // no topic would mean every topic
	}
	var topics kadm.TopicsSet
	for _, p := range partitions {
		topics.Add(p.Topic, p.Partition)
	}
	listed, cause := list(ctx, topics.Topics()...)
	offsets := map[TopicPartition]kadm.ListedOffset{}
	var failure error
	for _, p := range partitions {
		switch o, found := listed.Lookup(p.Topic, p.Partition); {
		case found && o.Err == nil:
			offsets[p] = o
		case o.Err != nil || cause != nil:
			failure = cmp.Or(failure, fmt.Errorf("the offsets of %s: %w", p, explained(cmp.Or(o.Err, cause), "")))
		default:
			failure = cmp.Or(failure, fmt.Errorf("the partition %s does not exist", p))
		}
	}
	return offsets, failure
}
