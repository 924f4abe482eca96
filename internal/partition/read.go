package partition

import (
	"context"
	"fmt"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// View is what one reader may see of a partition at one moment.
type View struct {
	log *commitlog.Log
	// limit is the high watermark for a consumer, or after StopAt the last
	// stable offset. It is the log's end for a follower.
	limit         commitlog.Position
	start         int64
	highWatermark int64
	lastStable    int64
	epochStart    int64
	cleanedByAll  int64
	forFollower   bool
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
		view = p.view()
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
	view := p.view()
	view.limit, view.epochStart, view.Leading = lead.committed, lead.EpochStart(), true
	return view, nil
}

// view needs mu, and leaves the limit to its caller.
func (p *Partition) view() View {
	start, lastStable := p.log.Bounds(p.highWatermark)
	return View{log: p.log, start: start, highWatermark: p.highWatermark, lastStable: lastStable, LeaderEpoch: p.role.epoch}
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

// CleanedByAll is how far every replica has compacted. It is set by Reached, and 0 without.
func (v View) CleanedByAll() int64 { return v.cleanedByAll }

// StartOffset is the log start offset.
func (v View) StartOffset() int64 { return v.start }

// Locate finds the batch that holds offset, or gives kafka.OffsetOutOfRange.
func (v View) Locate(offset int64) (commitlog.Position, error) {
	if offset == v.limit.Offset && offset >= v.start {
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
	if v.forFollower {
		return v.log.ReadForFollower(from, v.limit, maxBytes, atLeastOne)
	}
	return v.log.Read(from, v.limit, maxBytes, atLeastOne)
}

// EpochEnd gives the newest epoch at or below epoch, and the offset after its last record.
func (v View) EpochEnd(epoch int32) (found int32, end int64) { return v.log.EpochEnd(epoch) }

// LatestEpochEnd is EpochEnd for consumers. A replica that copied across a gap
// left by compaction cannot tell where in it an epoch ended. It assumes the
// earliest, which is safe for followers, but would tell a consumer that read
// further that records were lost. So this is where the gap ends.
func (v View) LatestEpochEnd(epoch int32) (found int32, end int64) {
	found, end = v.log.EpochEnd(epoch)
	if found == kafka.NoEpoch {
		return found, end
	}
	if next, err := v.log.Locate(max(end, v.StartOffset())); err == nil {
		end = max(end, next.Offset)
	}
	return found, end
}

// Replay visits every batch from the log's start to its end, which it returns.
// A batch is valid only during its visit.
func (p *Partition) Replay(ctx context.Context, visit func(record.Batch) error) (end int64, err error) {
	p.countReplay(1)
	defer p.countReplay(-1)
	end = p.log.End().Offset
	if err := p.log.Scan(ctx, p.log.StartOffset(), end, visit); err != nil {
		return 0, fmt.Errorf("replay %v: %w", p.name, err)
	}
	return end, nil
}

func (p *Partition) countReplay(change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replays += change
}
