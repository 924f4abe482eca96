package partition

import (
	"errors"
	"time"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// epochPerTransactionVersion is the first transaction version whose markers raise the producer's epoch.
const epochPerTransactionVersion = 2

// Writer is a transactional producer, as one of its requests shows it.
type Writer struct {
	ID    int64
	Epoch int16
	// Adds is set in transaction version 2, where a write adds its partition to the transaction.
	Adds bool
}

// Guard keeps a transactional write from landing after its transaction's
// marker, where it would open one that nobody ends. It is taken before the
// coordinator is asked about the write, and checked as the write is appended.
type Guard struct {
	Writer Writer
	// Open means that the transaction has written here already, so the coordinator need not be asked.
	Open bool
	// CoordinatorEpoch is that of the producer's last marker here, or kafka.NoEpoch.
	CoordinatorEpoch int32

	leaderEpoch int32
	since       int64
}

// Guard fails with kafka.InvalidProducerEpoch if the partition has seen a later epoch.
func (p *Partition) Guard(w Writer) (Guard, error) {
	leaderEpoch, leading := p.LeaderEpoch()
	if !leading {
		return Guard{}, kafka.NotLeaderOrFollower
	}
	since := p.log.End().Offset
	standing, err := p.log.Standing(w.ID, w.Epoch)
	return Guard{Writer: w, Open: standing.Open, CoordinatorEpoch: standing.CoordinatorEpoch, leaderEpoch: leaderEpoch, since: since}, err
}

// CheckGuard fails if a transaction of the writer has ended since the guard was
// taken. The caller must keep markers out from here until it has appended.
func (p *Partition) CheckGuard(g *Guard) error {
	if epoch, leading := p.LeaderEpoch(); !leading || epoch != g.leaderEpoch {
		return kafka.NotLeaderOrFollower
	}
	switch standing, err := p.log.Standing(g.Writer.ID, g.Writer.Epoch); {
	case err != nil || standing.EndedBelow <= g.since:
		return err
	case g.Writer.Adds:
		// Such a writer does not wait for the markers of its last transaction, so this may be one.
		return kafka.ConcurrentTransactions
	}
	return kafka.InvalidTxnState.Errorf("The transaction of producer %d ended while its write was being verified.", g.Writer.ID)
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
