package broker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

const (
	// reportInterval is how often reports are repeated, for a new controller knows none of them.
	reportInterval = time.Second
	// reportedEpochs is how far back two logs can be compared.
	reportedEpochs = 64
	// Partitions that stay without a leader are logged after the first, and then once in each of the second.
	firstComplaint    = 3 * time.Second
	complaintInterval = 30 * time.Second
)

// leaderless is the set of hosted partitions that have no leader.
type leaderless struct {
	mu     sync.Mutex
	copies map[*partition.Partition]partition.Copy
	added  chan struct{}
}

func (l *leaderless) update(changed []*partition.Partition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range changed {
		c, following := p.Following()
		if !following || c.Leader != kafka.NoNode {
			delete(l.copies, p)
		} else if l.copies[p] != c {
			l.copies[p] = c
			select {
			case l.added <- struct{}{}:
			default:
			}
		}
	}
}

func (l *leaderless) list() []partition.Copy {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.copies))
}

// reportLogs tells the controller what this broker holds of each partition that
// has no leader. When no replica is known to be whole, it elects by these reports.
func (b *Broker) reportLogs(ctx context.Context, brokerEpoch int64) {
	var again, complain <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.leaderless.added:
		case <-again:
		case <-complain:
			b.logLeaderless()
			complain = time.After(complaintInterval)
		}
		all := b.leaderless.list()
		if again = nil; len(all) == 0 {
			complain = nil
		} else if complain == nil {
			complain = time.After(firstComplaint)
		}
		for copies := range slices.Chunk(all, maxPartitionsPerRequest) {
			again = time.After(reportInterval)
			if err := b.report(ctx, brokerEpoch, copies); err != nil {
				again = time.After(controllerPause)
				break
			}
		}
	}
}

// logLeaderless names the brokers that one such partition may be waiting for.
func (b *Broker) logLeaderless() {
	copies, image := b.leaderless.list(), b.Image()
	for _, c := range copies {
		topic := image.TopicByID(c.TopicID())
		if topic == nil || int(c.Name().Partition) >= len(topic.Partitions) {
			continue // its image is about to be published
		}
		absent := slices.DeleteFunc(slices.Clone(topic.Partitions[c.Name().Partition].Replicas), func(id int32) bool { return image.Broker(id).Active() })
		b.Log.Warn("partitions have no leader; start the absent brokers, or unregister those that are gone for good",
			zap.Int("partitions", len(copies)), zap.Stringer("first", c.Name()), zap.Int32s("absent", absent))
		return
	}
}

func (b *Broker) report(ctx context.Context, brokerEpoch int64, copies []partition.Copy) error {
	request := &wire.ReportLogsRequest{BrokerID: b.Config.ID, BrokerEpoch: brokerEpoch}
	for _, c := range copies {
		extent, err := c.Extent()
		if err == nil {
			request.Logs = append(request.Logs, wire.LogReport{
				TopicID: c.TopicID(), Partition: c.Name().Partition, LeaderEpoch: c.Epoch,
				LastEpoch: extent.LastEpoch, EndOffset: extent.End, Epochs: recentEpochs(c),
			})
		} else if c.IsCurrent() {
			b.Troubles.Warn("cannot offer a log for election", zap.Stringer("partition", c.Name()), zap.Error(err))
		}
	}
	response, err := b.ask(ctx, request)
	if err != nil {
		return err
	}
	return kafka.ErrorFromWire(response.(*wire.ReportLogsResponse).ErrorCode, nil)
}

func recentEpochs(c partition.Copy) (starts []wire.EpochStart) {
	for epoch, offset := range c.Epochs() {
		starts = append(starts, wire.EpochStart{Epoch: epoch, Offset: offset})
	}
	return starts[max(len(starts)-reportedEpochs, 0):]
}
