package partition

import (
	"errors"
	"math"
	"time"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// epochPerTransactionVersion is the first transaction version whose markers raise the producer's epoch.
const epochPerTransactionVersion = 2

// Guard keeps a transactional write from landing after its transaction's
// marker, where it would open one that nobody ends. It is taken before the
// coordinator is asked about the write, and checked as the write is appended.
type Guard struct {
	// Open means that the transaction has written here already, so the coordinator need not be asked.
	Open bool

	producerID    int64
	producerEpoch int16
	leaderEpoch   int32
	since         int64
}

// Guard fails with kafka.InvalidProducerEpoch if the partition has seen a later epoch.
func (p *Partition) Guard(producerID int64, producerEpoch int16) (g Guard, err error) {
	leaderEpoch, leading := p.LeaderEpoch()
	if !leading {
		return Guard{}, kafka.NotLeaderOrFollower
	}
	g = Guard{producerID: producerID, producerEpoch: producerEpoch, leaderEpoch: leaderEpoch, since: p.log.End().Offset}
	g.Open, err = p.log.Standing(producerID, producerEpoch, math.MaxInt64)
	return g, err
}

// checkGuard fails if the transaction has ended since the guard was taken. It needs appendMu.
func (p *Partition) checkGuard(g *Guard) error {
	if !p.role.leadsIn(g.leaderEpoch) {
		return kafka.NotLeaderOrFollower
	}
	_, err := p.log.Standing(g.producerID, g.producerEpoch, g.since)
	return err
}

// ExpectRetry notes that a batch was refused for now, so that those behind it do not overtake it.
func (p *Partition) ExpectRetry(batch record.Batch) { p.log.Await(batch) }

// AppendMarker ends a producer's transaction, and gives the offset after the
// marker. It refuses one from an older epoch of the producer or the coordinator.
func (p *Partition) AppendMarker(marker record.Marker, leaderEpoch int32) (end int64, err error) {
	origin := producer.Origin{Broker: true, EpochPerTransaction: marker.TransactionVersion >= epochPerTransactionVersion}
	return p.appendOwn(marker.Batch(time.Now().UnixMilli()), leaderEpoch, origin)
}

// Producers describes the producers that this replica knows.
func (p *Partition) Producers() []producer.Active { return p.log.Producers() }

// LastStable is the offset after the last record that read_committed consumers may read.
func (v View) LastStable() int64 { return v.lastStable }

// StopAt lowers the view's limit. A limit that no read begins below needs only its offset.
func (v *View) StopAt(limit commitlog.Position) {
	if limit.Offset < v.limit.Offset {
		v.limit = limit
	}
}

// ReadCommitted is Read in a view that stops at the last stable offset. It also
// lists the aborted transactions among the batches.
func (v View) ReadCommitted(from commitlog.Position, maxBytes int, atLeastOne bool) (vfs.Section, commitlog.Position, []producer.Aborted, error) {
	for {
		layout := v.log.Layout()
		section, next, err := v.Read(from, maxBytes, atLeastOne)
		if err != nil || section.Length == 0 {
			return section, next, nil, err
		}
		aborted, err := v.log.Aborted(layout, from.Offset, next.Offset)
		if err == nil {
			return section, next, aborted, nil
		}
		section.Release()
		if !errors.Is(err, commitlog.ErrOvertaken) {
			return vfs.Section{}, from, nil, err
		}
	}
}
