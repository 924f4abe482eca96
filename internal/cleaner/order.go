package cleaner

import (
	"context"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/insight"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const (
	// settleTime is how long an order waits for the writes that were under way to be committed.
	settleTime = time.Second
	settlePoll = 10 * time.Millisecond
)

// order asks for logs to be compacted, however little of them is dirty.
type order struct {
	ctx context.Context
	// until gives, for each log that is left, the offset below which it is to be clean.
	until map[*commitlog.Log]int64
	done  chan error
}

// CompactNow compacts this broker's replicas of a topic, with what their active
// segments hold. The topic's minimum lag, open transactions and the retention of
// tombstones still apply.
func (c *Cleaner) CompactNow(ctx context.Context, topic string) ([]insight.Compaction, error) {
	logsOfTopic := func() []Log {
		return slices.DeleteFunc(c.options.Logs(), func(l Log) bool { return l.Name.Topic != topic })
	}
	o, logs := &order{ctx: ctx, until: map[*commitlog.Log]int64{}, done: make(chan error, 1)}, logsOfTopic()
	results := make([]insight.Compaction, len(logs))
	for i, l := range logs {
		if !l.Policy.Compact {
			return nil, kafka.InvalidRequest.Errorf("The topic's cleanup.policy does not include compact.")
		}
		var err error
		if o.until[l.Log], err = l.Log.Roll(); err != nil {
			return nil, err
		}
		results[i] = insight.Compaction{Partition: l.Name.Partition, BytesBefore: l.Log.Size()}
	}
	isBehind := func(l Log) bool { return l.HighWatermark < o.until[l.Log] }
	for began := time.Now(); ctx.Err() == nil && time.Since(began) < settleTime && slices.ContainsFunc(logsOfTopic(), isBehind); {
		time.Sleep(settlePoll)
	}
	if err := c.carryOut(o); err != nil {
		return nil, err
	}
	for i, l := range logs {
		results[i].BytesAfter = l.Log.Size()
	}
	return results, nil
}

func (c *Cleaner) carryOut(o *order) error {
	for orders := c.orders; ; orders = nil {
		select {
		case orders <- o:
		case err := <-o.done:
			return err
		case <-o.ctx.Done():
			return kafka.RequestTimedOut
		case <-c.stopped:
			return kafka.BrokerNotAvailable.Errorf("The broker is stopping.")
		}
	}
}

// isOrdered reports whether an order waits for what a cleaning of b would do.
func (s *scheduler) isOrdered(b backlog) bool {
	return b.dirtyRatio > 0 && slices.ContainsFunc(s.orders, func(o *order) bool { return b.from < o.until[b.Log.Log] })
}

// settleOrders ends the orders for which no cleaning is due or running.
func (s *scheduler) settleOrders(due []backlog, threads int) {
	if len(s.orders) == 0 {
		return
	}
	waiting := make(map[*commitlog.Log]bool, len(due))
	for _, b := range due {
		waiting[b.Log.Log] = true
	}
	s.orders = slices.DeleteFunc(s.orders, func(o *order) bool {
		var err error
		for log, until := range o.until {
			if f, failing := s.failing[log]; failing {
				err = kafka.StorageError.Errorf("A partition cannot be compacted: %v", f.cause)
			} else if !waiting[log] && !s.cleaning[log] || log.CleanedTo() >= until {
				delete(o.until, log)
			}
		}
		if threads == 0 {
			err = kafka.InvalidRequest.Errorf("The broker's cleaner is turned off.")
		}
		if err == nil && len(o.until) > 0 {
			return o.ctx.Err() != nil
		}
		o.done <- err
		return true
	})
}
