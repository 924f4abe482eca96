package partition

import (
	"context"
	"fmt"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// replayChunkBytes bounds the memory of a replay, apart from one larger batch.
const replayChunkBytes = 256 << 10

// View is what one reader may see of a partition at one moment.
type View struct {
	log *commitlog.Log
	// limit is the high watermark for a consumer, and the log's end for a follower.
	limit         commitlog.Position
	highWatermark int64
	epochStart    int64
	// LeaderEpoch is the epoch in which the view was taken.
	LeaderEpoch int32
	// Leading is false in a follower, whose log may be short or about to be cut.
	Leading bool
}

// View returns the partition's committed part, if this broker leads it.
// clientEpoch is the leader epoch that the client believes in, or kafka.NoEpoch.
func (p *Partition) View(clientEpoch int32) (View, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.leaderView(clientEpoch)
}

// LocalView is View for a consumer that can also read from a follower (KIP-392).
func (p *Partition) LocalView(clientEpoch int32) (View, error) {
	p.mu.Lock()
	view, err := p.leaderView(clientEpoch)
	follows := p.role.checkEpoch(clientEpoch) == nil && p.role.leader != p.self && p.role.leader != kafka.NoNode
	if follows {
		view = View{log: p.log, highWatermark: p.highWatermark, LeaderEpoch: p.role.epoch}
	}
	p.mu.Unlock()
	if follows {
		// Most followers have no readers, so they don't keep the mark's position.
		if view.limit, err = p.log.Locate(view.highWatermark); err != nil {
			return View{}, kafka.NotLeaderOrFollower
		}
	}
	return view, err
}

func (p *Partition) leaderView(clientEpoch int32) (View, error) {
	lead := p.role.lead
	if err := p.role.checkEpoch(clientEpoch); err != nil {
		return View{}, err
	}
	if lead == nil {
		return View{}, kafka.NotLeaderOrFollower
	}
	return View{
		log: p.log, limit: lead.committed, highWatermark: p.highWatermark,
		epochStart: lead.EpochStart(), LeaderEpoch: p.role.epoch, Leading: true,
	}, nil
}

func (r role) checkEpoch(clientEpoch int32) error {
	switch {
	case r.closed:
		return kafka.NotLeaderOrFollower
	case clientEpoch != kafka.NoEpoch && clientEpoch < r.epoch:
		return kafka.FencedLeaderEpoch
	case clientEpoch > r.epoch:
		return kafka.UnknownLeaderEpoch
	}
	return nil
}

// Closed reports whether the partition has left this broker. Its name may
// since have been given to a new one.
func (p *Partition) Closed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.role.closed
}

// HighWatermark is the offset after the last record that consumers may read.
func (v View) HighWatermark() int64 { return v.highWatermark }

// StartOffset is the log start offset.
func (v View) StartOffset() int64 { return v.log.StartOffset() }

// Locate finds the batch that holds offset, or gives kafka.OffsetOutOfRange.
func (v View) Locate(offset int64) (commitlog.Position, error) {
	if offset == v.limit.Offset {
		return v.limit, nil
	}
	return v.log.Locate(offset)
}

// Available counts the readable bytes from a position on.
func (v View) Available(from commitlog.Position) int64 {
	if from.Offset >= v.limit.Offset {
		return 0
	}
	return v.log.BytesBetween(from, v.limit)
}

// Read returns whole batches of at most maxBytes, or with atLeastOne the first
// batch whatever its size, and the position after them.
func (v View) Read(from commitlog.Position, maxBytes int, atLeastOne bool) (vfs.Section, commitlog.Position, error) {
	if from.Offset >= v.limit.Offset {
		return vfs.Section{}, from, nil
	}
	return v.log.Read(from, v.limit, maxBytes, atLeastOne)
}

// EpochEnd gives the newest epoch at or below epoch, and the offset after its last record.
func (v View) EpochEnd(epoch int32) (found int32, end int64) { return v.log.EpochEnd(epoch) }

// Replay visits every batch from the log's start to its end, which it returns.
// A batch is valid only during its visit.
func (p *Partition) Replay(ctx context.Context, visit func(record.Batch) error) (end int64, err error) {
	until := p.log.End()
	from, err := p.log.Locate(p.log.StartOffset())
	if err != nil {
		return 0, err
	}
	var chunk []byte
	for from.Offset < until.Offset {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		section, next, err := p.log.Read(from, until, replayChunkBytes, true)
		if err != nil {
			return 0, err
		}
		chunk, err = section.AppendTo(chunk[:0])
		section.Release()
		if err == nil {
			err = visitBatches(chunk, visit)
		}
		if err != nil {
			return 0, fmt.Errorf("replay %v from offset %d: %w", p.name, from.Offset, err)
		}
		if len(chunk) == 0 {
			break
		}
		from = next
	}
	return until.Offset, nil
}

func visitBatches(data []byte, visit func(record.Batch) error) error {
	for len(data) > 0 {
		batch, rest, err := record.Next(data)
		if err != nil {
			return err
		}
		if err := batch.CheckCRC(); err != nil {
			return err
		}
		if err := visit(batch); err != nil {
			return err
		}
		data = rest
	}
	return nil
}
