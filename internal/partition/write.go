package partition

import (
	"context"
	"time"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// Write is a client's batch and what its request demands.
type Write struct {
	// Records is changed in place, and not kept.
	Records []byte
	// AllReplicas is acks=all: refuse the write if too few replicas are in sync.
	AllReplicas bool
	// RefuseZstd is set for request versions that predate the codec.
	RefuseZstd bool
	// Guard is needed for a transactional batch, once the coordinator has agreed to it.
	Guard *Guard
}

// Receipt says where a write went.
type Receipt struct {
	BaseOffset int64
	// End is the offset after the batch.
	End int64
	// LogAppendTime is what the producer is told: the broker's time if the
	// topic uses it, a duplicate's first timestamp, or else kafka.NoTimestamp.
	LogAppendTime  int64
	LogStartOffset int64
	LeaderEpoch    int32
	// OwesSync means that the caller must call Settle or AwaitReplicated.
	OwesSync bool
}

// Append validates a client's batch and adds it to the log. After an error
// nothing was written.
func (p *Partition) Append(write Write) (Receipt, error) {
	epoch, leading := p.LeaderEpoch()
	if !leading {
		return Receipt{}, kafka.NotLeaderOrFollower
	}
	rules := p.settings.Load().rules
	rules.RefuseZstd = write.RefuseZstd
	batch, err := p.codecs.Validate(write.Records, &rules, time.Now().UnixMilli())
	if err != nil {
		return Receipt{}, err
	}
	stamp := rules.TimestampType == kafka.LogAppendTime
	how := appending{leaderEpoch: epoch, allReplicas: write.AllReplicas, stamp: stamp}
	if batch.IsTransactional() {
		if g := write.Guard; g == nil || g.Writer.ID != batch.ProducerID() || g.Writer.Epoch != batch.ProducerEpoch() {
			return Receipt{}, kafka.InvalidTxnState.Errorf("The batch is not part of a verified transaction.")
		}
		how.guard, how.origin.EpochPerTransaction = write.Guard, write.Guard.Writer.Adds
	}
	appended, err := p.append(batch, how)
	if err != nil {
		return Receipt{}, err
	}
	receipt := Receipt{
		BaseOffset:     appended.BaseOffset,
		End:            appended.End.Offset,
		LogAppendTime:  kafka.NoTimestamp,
		LogStartOffset: p.log.StartOffset(),
		LeaderEpoch:    epoch,
		// A retry must not overtake the sync that its first copy waits for.
		OwesSync: appended.OwesSync || appended.Duplicate && p.log.Settled().Offset < appended.End.Offset,
	}
	if stamp || appended.Duplicate {
		receipt.LogAppendTime = appended.Timestamp
	}
	return receipt, nil
}

// AppendInternal adds a coordinator's own batch, and gives the offset after it.
func (p *Partition) AppendInternal(batch record.Batch, leaderEpoch int32) (end int64, err error) {
	if batch.Size() > p.settings.Load().rules.MaxBatchBytes {
		return 0, kafka.MessageTooLarge
	}
	return p.appendOwn(batch, leaderEpoch, producer.Origin{Broker: true})
}

func (p *Partition) appendOwn(batch record.Batch, leaderEpoch int32, origin producer.Origin) (end int64, err error) {
	stamp := p.settings.Load().rules.TimestampType == kafka.LogAppendTime
	appended, err := p.append(batch, appending{origin: origin, leaderEpoch: leaderEpoch, allReplicas: true, stamp: stamp})
	return appended.End.Offset, err
}

// MaxBatchBytes is the size of the largest batch that the partition takes.
func (p *Partition) MaxBatchBytes() int {
	s := p.settings.Load()
	return min(s.rules.MaxBatchBytes, s.log.SegmentBytes)
}

// admit decides whether a write may go ahead. It needs appendMu.
func (p *Partition) admit(epoch int32, allReplicas bool, now time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.role.leadsIn(epoch):
		return kafka.NotLeaderOrFollower
	case allReplicas && p.role.lead.UnderMinimum():
		return kafka.NotEnoughReplicas.Errorf("Only %d replicas of %v are in sync.", p.role.lead.InSync(), p.name)
	}
	p.role.lead.Appending(p.log.End().Offset, now)
	return nil
}

// appending says how a batch is to be appended.
type appending struct {
	origin      producer.Origin
	leaderEpoch int32
	allReplicas bool
	stamp       bool // with the broker's time
	guard       *Guard
}

func (p *Partition) append(batch record.Batch, how appending) (commitlog.Appended, error) {
	p.appendMu.Lock()
	defer p.appendMu.Unlock()
	now := time.Now()
	if err := p.admit(how.leaderEpoch, how.allReplicas, now); err != nil {
		return commitlog.Appended{}, err
	}
	if how.guard != nil {
		if err := p.CheckGuard(how.guard); err != nil {
			return commitlog.Appended{}, err
		}
	}
	if how.stamp {
		// Under the lock, so that times rise with offsets.
		batch.SetLogAppendTime(now.UnixMilli())
	}
	appended, err := p.log.AppendFrom(how.origin, batch, how.leaderEpoch)
	if err != nil {
		return appended, err
	}
	if !appended.Duplicate {
		p.traffic.WrittenRecords.Add(int64(batch.Count()))
		p.traffic.WrittenBytes.Add(int64(len(batch)))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notifyTailers()
	p.advanceHighWatermark()
	return appended, nil
}

// Settle does the sync, if any, that flush.messages demands before the offsets
// below end may be acknowledged.
func (p *Partition) Settle(end int64) error {
	if err := p.settle(end); err != nil {
		// The batch may survive, and only a few codes tell clients so.
		return kafka.NotLeaderOrFollower.Errorf("%v could not be synced: %v", p.name, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.advanceHighWatermark()
	return nil
}

func (p *Partition) settle(end int64) error {
	if p.log.Settled().Offset >= end {
		return nil
	}
	return p.log.Sync(end)
}

// Replicated reports whether the high watermark has reached end while this
// broker still leads in leaderEpoch. An error means that the outcome is unknown.
func (p *Partition) Replicated(end int64, leaderEpoch int32) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.role.leadsIn(leaderEpoch):
		return false, kafka.NotLeaderOrFollower
	case p.highWatermark >= end:
		return true, nil
	case p.role.lead.UnderMinimum():
		return false, kafka.NotEnoughReplicasAfterAppend
	}
	return false, nil
}

// AwaitReplicated waits until Replicated holds or fails, or ctx ends.
func (p *Partition) AwaitReplicated(ctx context.Context, end int64, leaderEpoch int32) error {
	if err := p.Settle(end); err != nil {
		return err
	}
	return p.await(ctx, func() (bool, error) { return p.Replicated(end, leaderEpoch) })
}

// await checks again after each change that a Watcher hears of.
func (p *Partition) await(ctx context.Context, check func() (done bool, err error)) error {
	if done, err := check(); done || err != nil {
		return err
	}
	changed := make(signal, 1)
	p.Watch(changed)
	defer p.Unwatch(changed)
	for {
		if done, err := check(); done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return kafka.RequestTimedOut
		}
	}
}

// signal is a Watcher that wakes one goroutine.
type signal chan struct{}

func (s signal) Changed() {
	select {
	case s <- struct{}{}:
	default:
	}
}
