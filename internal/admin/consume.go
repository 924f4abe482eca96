package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const commitInterval = 5 * time.Second

// ErrIdle ends a consumption that has seen no record for its IdleTimeout.
var ErrIdle = errors.New("no record came in time")

// Consumption says what to read. With the property group.id, it reads as a member of that group.
type Consumption struct {
	Topic string
	// IsPattern makes Topic a regular expression for whole names.
	IsPattern bool
	// Partition, if set, is the only one that is read, from Offset on and outside any group.
	Partition *int32
	Offset    kgo.Offset

	MaxRecords  int64         // 0 for no limit
	IdleTimeout time.Duration // 0 for none
}

// Consume hands records to handle, a fetch at a time, until a limit is met, ctx ends or handle fails.
// A group's offsets are committed up to the last records that handle took.
func (c *Client) Consume(ctx context.Context, what Consumption, handle func([]*kgo.Record) error) error {
	progress := &progress{client: c, positions: map[TopicPartition]kgo.EpochOffset{}}
	consumer, err := c.newClient(c.consumerOptions(what, progress)...)
	if err != nil {
		return err
	}
	defer consumer.Close()
	err = c.poll(ctx, consumer, what, progress, handle)

	// An interrupted consumer still commits.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.settings.patience)
	defer cancel()
	return cmp.Or(progress.commit(ctx, consumer), err)
}

func (c *Client) consumerOptions(what Consumption, progress *progress) []kgo.Opt {
	start := kgo.NewOffset().AtEnd()
	if c.settings.fromBeginning {
		start = kgo.NewOffset().AtStart()
	}
	options := append(slices.Clone(c.settings.consumer), kgo.ConsumeResetOffset(start))
	switch {
	case what.Partition != nil:
		return append(options, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{what.Topic: {*what.Partition: what.Offset}}))
	case what.IsPattern:
		options = append(options, kgo.ConsumeRegex(), kgo.ConsumeTopics("^(?:"+what.Topic+")$"))
	default:
		options = append(options, kgo.ConsumeTopics(what.Topic))
	}
	if c.settings.group == "" {
		return options
	}
	options = append(options, kgo.ConsumerGroup(c.settings.group), kgo.DisableAutoCommit())
	if c.settings.commits {
		options = append(options, kgo.AdjustFetchOffsetsFn(progress.begin), kgo.OnPartitionsRevoked(progress.revoked), kgo.OnPartitionsLost(progress.lost))
	}
	return append(options, c.settings.groupOptions...)
}

func (c *Client) poll(ctx context.Context, consumer *kgo.Client, what Consumption, progress *progress, handle func([]*kgo.Record) error) error {
	lastRecord, nextCommit := time.Now(), time.Now().Add(commitInterval)
	for count := int64(0); ctx.Err() == nil && (what.MaxRecords == 0 || count < what.MaxRecords); {
		wait := time.Until(nextCommit)
		if what.IdleTimeout > 0 {
			wait = min(wait, what.IdleTimeout-time.Since(lastRecord))
		}
		pollCtx, cancel := context.WithTimeout(ctx, wait)
		fetches := consumer.PollRecords(pollCtx, int(max(what.MaxRecords-count, 0)))
		cancel()

		if records := fetches.Records(); len(records) > 0 {
			if err := handle(records); err != nil {
				return err
			}
			progress.advance(records)
			count, lastRecord = count+int64(len(records)), time.Now()
		} else if what.IdleTimeout > 0 && time.Since(lastRecord) >= what.IdleTimeout {
			return ErrIdle
		}
		if err := c.fatalError(fetches); err != nil {
			return err
		}
		if time.Now().After(nextCommit) {
			if err := progress.commit(ctx, consumer); err != nil && ctx.Err() == nil {
				c.warn(err.Error())
			}
			nextCommit = time.Now().Add(commitInterval)
		}
	}
	return nil
}

// fatalError warns of the errors that the client gets over by itself, and gives the first of the others.
func (c *Client) fatalError(fetches kgo.Fetches) error {
	for _, failure := range fetches.Errors() {
		err := explained(failure.Err, "")
		refusal, isRefusal := errors.AsType[*Refusal](err)
		if failure.Topic != "" {
			err = fmt.Errorf("reading %s: %w", failure.Topic, err)
		}
		switch {
		case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		case isRefusal && !refusal.Code.Retriable && !isRejoin(err):
			return err
		default:
			c.warn(err.Error())
		}
	}
	return nil
}
