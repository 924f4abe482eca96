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

// View is what a consumer may see of a partition at one moment.
type View struct {
	log           *commitlog.Log
	highWatermark commitlog.Position
	epochStart    int64
	// LeaderEpoch is the epoch in which the view was taken.
	LeaderEpoch int32
}

// View returns the partition's readable part, if this broker leads it.
// clientEpoch is the leader epoch that the client believes in, or kafka.NoEpoch.
func (p *Partition) View(clientEpoch int32) (View, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.role.closed:
		return View{}, kafka.NotLeaderOrFollower
	case clientEpoch != kafka.NoEpoch && clientEpoch < p.role.epoch:
		return View{}, kafka.FencedLeaderEpoch
	case clientEpoch > p.role.epoch:
		return View{}, kafka.UnknownLeaderEpoch
	case !p.role.leading:
		return View{}, kafka.NotLeaderOrFollower
	}
	return View{log: p.log, highWatermark: p.highWatermark, epochStart: p.role.epochStart, LeaderEpoch: p.role.epoch}, nil
}

// Closed reports whether the partition has left this broker. Its name may
// since have been given to a new one.
func (p *Partition) Closed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.role.closed
}

// HighWatermark is the offset after the last record that consumers may read.
func (v View) HighWatermark() int64 { return v.highWatermark.Offset }

// StartOffset is the log start offset.
func (v View) StartOffset() int64 { return v.log.StartOffset() }

// Locate finds the batch that holds offset, or gives kafka.OffsetOutOfRange.
func (v View) Locate(offset int64) (commitlog.Position, error) {
	if offset == v.highWatermark.Offset {
		return v.highWatermark, nil
	}
	return v.log.Locate(offset)
}

// Available counts the readable bytes from a position on.
func (v View) Available(from commitlog.Position) int64 {
	if from.Offset >= v.highWatermark.Offset {
		return 0
	}
	return v.log.BytesBetween(from, v.highWatermark)
}

// Read returns whole batches of at most maxBytes, or with atLeastOne the first
// batch whatever its size, and the position after them.
func (v View) Read(from commitlog.Position, maxBytes int, atLeastOne bool) (vfs.Section, commitlog.Position, error) {
	if from.Offset >= v.highWatermark.Offset {
		return vfs.Section{}, from, nil
	}
	return v.log.Read(from, v.highWatermark, maxBytes, atLeastOne)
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
