package partition

import (
	"iter"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Copy is a partition as the follower of one leader epoch. Once that epoch has
// ended, its methods change nothing and give kafka.FencedLeaderEpoch.
type Copy struct {
	*Partition
	// Leader is kafka.NoNode while the partition has none.
	Leader int32
	Epoch  int32
}

// Following returns the partition as a follower, unless this broker leads it or has given it up.
func (p *Partition) Following() (Copy, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Copy{Partition: p, Leader: p.role.leader, Epoch: p.role.epoch}, !p.role.closed && p.role.leader != p.self
}

// IsCurrent reports whether the epoch still lasts.
func (c Copy) IsCurrent() bool {
	current, following := c.Following()
	return following && current == c
}

// Extent says what a follower's log holds.
type Extent struct {
	Start, End int64
	// LastEpoch is the leader epoch of the last record, or kafka.NoEpoch.
	LastEpoch int32
}

// Extent first does any sync that the log owes, because the leader will count on the answer.
func (c Copy) Extent() (extent Extent, err error) {
	err = c.change(func() error {
		extent = Extent{Start: c.log.StartOffset(), End: c.log.End().Offset, LastEpoch: c.log.LastBatchEpoch()}
		return c.settle(extent.End)
	})
	return extent, err
}

// Epochs yields each leader epoch in the log with its first offset, oldest first.
func (c Copy) Epochs() iter.Seq2[int32, int64] { return c.log.Epochs() }

// Marks are the offsets that a leader sends with its batches.
type Marks struct{ Start, HighWatermark, LastStable, CleanedByAll int64 }

// Extend stores what the leader sent after finding no divergence. batches may be none.
func (c Copy) Extend(batches []byte, leaders Marks) error {
	return c.change(func() (err error) {
		c.heardCleanedByAll = max(c.heardCleanedByAll, leaders.CleanedByAll)
		if len(batches) > 0 {
			if c.log.Size() == 0 {
				c.savedStart = 0 // a batch around the start lowers the saved one to its base
			}
			_, err = c.log.AppendReplicated(batches, c.Epoch)
		}
		// A replica that copies slowly can get a record, and then miss the marker that
		// went after it. Such a record has been replaced, so its outcome matters to nobody.
		if leaders.LastStable > leaders.Start && c.log.End().Offset >= leaders.HighWatermark {
			c.log.EndMissed(leaders.Start, leaders.LastStable)
		}
		// An empty log goes back to the base of a batch around its start, and may then fail to store it.
		if committed := min(max(leaders.HighWatermark, c.highWatermark), c.log.End().Offset); committed != c.highWatermark {
			c.moveHighWatermark(committed)
		}
		c.advanceStart(leaders.Start)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.cleanedByAll = max(c.cleanedByAll, min(leaders.CleanedByAll, c.highWatermark))
		return err
	})
}

// IsCompacted reports whether the topic's cleanup.policy includes compact.
func (c Copy) IsCompacted() bool { return c.settings.Load().policy.Compact }

// Front says how much of a follower's log has been deleted and compacted.
type Front struct{ Start, CleanedTo int64 }

// Front takes no I/O. CleanedTo is 0 unless the topic is compacted, which keeps it out of fetches.
func (c Copy) Front() Front {
	front := Front{Start: c.log.StartOffset()}
	if c.IsCompacted() {
		front.CleanedTo = c.log.CleanedTo()
	}
	return front
}

// SaveFront is Front with a start that survives a crash, because the leader will count on it.
func (c Copy) SaveFront() (front Front, err error) {
	err = c.change(func() error {
		if front = c.Front(); front.Start > c.savedStart {
			if err := c.saveStart(); err != nil {
				return err
			}
			c.savedStart = front.Start
		}
		return nil
	})
	return front, err
}

// Reconcile cuts off what the leader does not have, given that its latest epoch
// at or below our last one is epoch, and ends at end. If this log never had that
// epoch, the next fetch finds another divergence, further back. It returns the
// log's new end, and how many offsets below the high watermark were cut, which
// takes an election of a replica that had lost them, or had copied a log that
// was compacted past them.
func (c Copy) Reconcile(epoch int32, end int64) (cut, committedLost int64, err error) {
	err = c.change(func() error {
		cut = end
		if _, ownEnd := c.log.EpochEnd(epoch); ownEnd != kafka.NoOffset {
			cut = min(cut, ownEnd)
		}
		committedLost = max(c.highWatermark-cut, 0)
		return c.shrink(c.log.TruncateTo, cut)
	})
	return cut, committedLost, err
}

// RestartAt empties the log, to copy the leader's from its start.
func (c Copy) RestartAt(start int64) error {
	return c.change(func() error { return c.shrink(c.log.RestartAt, start) })
}

// shrink keeps the high watermark within the log, even if cut fails halfway.
func (c Copy) shrink(cut func(offset int64) error, offset int64) error {
	c.mu.Lock()
	c.cuts++
	c.cleanedByAll = min(c.cleanedByAll, offset)
	c.setHighWatermark(min(c.highWatermark, offset))
	c.mu.Unlock()

	err := cut(offset)
	c.mayBeLeftover = c.mayBeLeftover && c.log.Size() > 0
	c.savedStart = min(c.savedStart, c.log.StartOffset())
	c.moveHighWatermark(min(max(c.highWatermark, c.log.StartOffset()), c.log.End().Offset))
	return err
}

func (c Copy) moveHighWatermark(offset int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setHighWatermark(offset)
}

func (c Copy) change(apply func() error) error {
	c.appendMu.Lock()
	defer c.appendMu.Unlock()
	if c.role.closed || c.role.epoch != c.Epoch || c.role.leader == c.self {
		return kafka.FencedLeaderEpoch
	}
	return apply()
}
