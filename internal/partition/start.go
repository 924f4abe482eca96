package partition

import (
	"context"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// UpToHighWatermark asks DeleteRecords for all that is committed.
const UpToHighWatermark = -1

// Deletion is a log start that the leader shows, and that is not yet safe to acknowledge.
type Deletion struct {
	Start       int64
	partition   *Partition
	leaderEpoch int32
}

// DeleteRecords raises the log start to offset, unless it is higher already.
func (p *Partition) DeleteRecords(offset int64) (Deletion, error) {
	p.appendMu.Lock()
	defer p.appendMu.Unlock()
	view, err := p.View(kafka.NoEpoch)
	policy := p.settings.Load().policy
	switch beyond := offset > view.highWatermark; {
	case err != nil:
		return Deletion{}, err
	case policy.Compact && !policy.Delete:
		return Deletion{}, kafka.PolicyViolation.Errorf("The cleanup.policy of %s lacks delete.", p.name.Topic)
	case (beyond || offset == UpToHighWatermark) && view.highWatermark < view.epochStart:
		// The last leader may have shown clients a higher mark than ours.
		return Deletion{}, kafka.LeaderNotAvailable.Errorf("The new leader of %v does not know its high watermark yet.", p.name)
	case offset == UpToHighWatermark:
		offset = view.highWatermark
	case beyond || offset < 0:
		return Deletion{}, kafka.OffsetOutOfRange.Errorf("Offset %d is not between 0 and the high watermark, %d.", offset, view.highWatermark)
	}
	p.advanceStart(offset)
	return Deletion{Start: p.log.StartOffset(), partition: p, leaderEpoch: view.LeaderEpoch}, nil
}

// Await returns once the start is durable here, and on every replica that is
// live or could be elected. After an error the records may be gone or not.
func (d Deletion) Await(ctx context.Context) error {
	if err := d.partition.saveStart(); err != nil {
		return err
	}
	return d.partition.await(ctx, d.replicated)
}

func (d Deletion) replicated() (bool, error) {
	p := d.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.role.leadsIn(d.leaderEpoch) {
		return false, kafka.NotLeaderOrFollower
	}
	return p.role.lead.AllStartAt(d.Start), nil
}

// advanceStart raises the log start, at most to the high watermark. It needs appendMu.
func (p *Partition) advanceStart(offset int64) {
	if offset <= p.log.StartOffset() {
		return
	}
	p.mu.Lock()
	offset = min(offset, p.highWatermark)
	p.mu.Unlock()

	p.log.AdvanceStart(offset)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notifyAll()
}

// saveStart works on a full disk, if the segments below the start make room.
// Otherwise it leaves them to the cleaner.
func (p *Partition) saveStart() error {
	if p.log.SaveStart() == nil {
		return nil
	}
	if err := p.log.DeleteBelow(0); err != nil {
		return err
	}
	return p.log.SaveStart()
}
