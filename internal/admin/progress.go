package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// progress is a group member's position in each partition that it owns. Like
// Java's consumer, it commits those where it has read nothing too. Otherwise
// the group's next run would skip what was written in between.
type progress struct {
	client *Client

	mutex     sync.Mutex
	positions map[TopicPartition]kgo.EpochOffset
}

// begin takes newly assigned partitions, and settles where those without a commit start.
func (p *progress) begin(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	var fresh []TopicPartition
	for topic, partitions := range offsets {
		for partition, offset := range partitions {
			if offset.EpochOffset().Offset < 0 {
				fresh = append(fresh, TopicPartition{topic, partition})
			}
		}
	}
	list := p.client.admin.ListEndOffsets
	switch settings := p.client.settings; {
	case settings.fromBeginning:
		list = p.client.admin.ListStartOffsets
	case settings.readsCommitted:
		list = p.client.admin.ListCommittedOffsets
	}
	// The client finds the start of a partition that can't be listed yet by itself.
	starts, _ := listOffsets(ctx, list, fresh)
	for partition, start := range starts {
		offsets[partition.Topic][partition.Partition] = kgo.NewOffset().At(start.Offset)
	}

	p.mutex.Lock()
	defer p.mutex.Unlock()
	for topic, partitions := range offsets {
		for partition, offset := range partitions {
			p.positions[TopicPartition{topic, partition}] = offset.EpochOffset()
		}
	}
	return offsets, nil
}

func (p *progress) advance(records []*kgo.Record) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, record := range records {
		partition := TopicPartition{record.Topic, record.Partition}
		if _, owned := p.positions[partition]; owned {
			p.positions[partition] = kgo.EpochOffset{Epoch: record.LeaderEpoch, Offset: record.Offset + 1}
		}
	}
}

func (p *progress) revoked(ctx context.Context, consumer *kgo.Client, partitions map[string][]int32) {
	if err := p.commit(ctx, consumer); err != nil && ctx.Err() == nil {
		p.client.warn(err.Error())
	}
	p.lost(ctx, consumer, partitions)
}

func (p *progress) lost(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for topic, indexes := range partitions {
		for _, index := range indexes {
			delete(p.positions, TopicPartition{topic, index})
		}
	}
}

func (p *progress) commit(ctx context.Context, consumer *kgo.Client) error {
	offsets := p.known()
	if len(offsets) == 0 {
		return nil
	}
	var failure error
	consumer.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		if failure = err; err != nil {
			return
		}
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				failure = cmp.Or(failure, refused(partition.ErrorCode, nil))
			}
		}
	})
	if failure != nil {
		return fmt.Errorf("committing offsets: %w", failure)
	}
	return nil
}

func (p *progress) known() map[string]map[int32]kgo.EpochOffset {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	offsets := map[string]map[int32]kgo.EpochOffset{}
	for partition, position := range p.positions {
		if position.Offset < 0 {
			continue
		}
		if offsets[partition.Topic] == nil {
			offsets[partition.Topic] = map[int32]kgo.EpochOffset{}
		}
		offsets[partition.Topic][partition.Partition] = position
	}
	return offsets
}

// isRejoin reports whether an error only means that the member has to join its group again.
func isRejoin(err error) bool {
	return errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) ||
		errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.FencedMemberEpoch)
}
