package fetch

import (
	"sync/atomic"
	"unsafe"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition"
)

// target names a partition as a request does: by topic name or by topic id.
type target struct {
	topic   string
	topicID kafka.UUID
	index   int32
}

// cursor is a client's place in one partition. Its session's lock guards it.
type cursor struct {
	session *session
	target

	// What the client asked for.
	offset           int64
	maxBytes         int
	leaderEpoch      int32
	lastFetchedEpoch int32
	// What a follower said of its own log.
	start, cleanedTo int64

	turn      uint64
	active    bool
	forgotten bool
	// queued is set while the cursor is in its session's list of changes.
	queued atomic.Bool
	// markQueued is the same for a follower's high watermark. changesMu guards it.
	markQueued bool

	// What the client was last told.
	told              bool
	toldHighWatermark int64
	toldStartOffset   int64
	toldCleanedByAll  int64

	// partition is nil until found, and watched while the session is open.
	partition *partition.Partition
	// here is where the last read began and ahead where it ended. A client
	// nearly always asks for one of the two, which spares an index lookup.
	here, ahead landmark
	// stable is the last stable offset, which stands still while a transaction is open.
	stable landmark
}

// landmark remembers the position of an offset, for as long as one leader epoch lasts.
type landmark struct {
	known    bool
	epoch    int32
	offset   int64
	position commitlog.Position
}

// sighting is the outcome of one look at a partition.
type sighting struct {
	view partition.View
	from commitlog.Position
	// unproven means that the reader is a follower which is not counted as in sync.
	unproven bool
	// diverged means that the client holds records that this log does not; the
	// logs agree up to the end of divergingEpoch.
	diverged       bool
	divergingEpoch int32
	divergingEnd   int64
}

// bytes estimates the cursor's memory, its entry in the session's map included.
func (c *cursor) bytes() int {
	return int(unsafe.Sizeof(*c)+2*unsafe.Sizeof(c.target)) + len(c.topic)
}

// Changed implements partition.Watcher.
func (c *cursor) Changed() {
	if !c.queued.Load() && c.queued.CompareAndSwap(false, true) {
		c.session.noteChange(c)
	}
}

// Committed implements partition.Tailer.
func (c *cursor) Committed() { c.session.noteCommit(c) }

func (c *cursor) unwatch() {
	if c.partition != nil {
		c.partition.Unwatch(c)
		c.partition, c.here, c.ahead, c.stable = nil, landmark{}, landmark{}, landmark{}
	}
}

// look finds the partition and the client's place in it.
func (c *cursor) look() (sighting, error) {
	view, err := c.view()
	if err != nil {
		return sighting{}, err
	}
	seen, err := c.place(view)
	switch {
	case !view.Leading && (err != nil || seen.diverged):
		// Only the leader can tell a consumer that its position is wrong.
		return sighting{}, kafka.NotLeaderOrFollower
	case c.session.isFollower() && err == nil && !seen.diverged:
		progress := partition.Progress{Start: c.start, End: c.offset, CleanedTo: c.cleanedTo, Position: seen.from}
		seen.unproven = !c.partition.Reached(c.session.follower, &seen.view, progress)
	}
	return seen, err
}

// stopAtStable hides from a sighting what lies at or above the last stable offset.
func (c *cursor) stopAtStable(seen *sighting) error {
	view, offset := &seen.view, seen.view.LastStable()
	if offset == view.HighWatermark() {
		return nil
	}
	if c.offset >= offset {
		view.StopAt(commitlog.Position{Offset: min(offset, seen.from.Offset)})
		return nil
	}
	if !view.Leading || !c.stable.known || c.stable.offset != offset || c.stable.epoch != view.LeaderEpoch {
		position, err := view.Locate(offset)
		if err != nil {
			return err
		}
		c.stable = landmark{known: true, epoch: view.LeaderEpoch, offset: offset, position: position}
	}
	view.StopAt(c.stable.position)
	return nil
}

func (c *cursor) place(view partition.View) (sighting, error) {
	if c.lastFetchedEpoch >= 0 {
		epoch, end := view.EpochEnd(c.lastFetchedEpoch)
		if end < c.offset && !c.session.isFollower() {
			epoch, end = view.LatestEpochEnd(c.lastFetchedEpoch)
		}
		switch {
		case epoch == kafka.NoEpoch || c.offset < view.StartOffset():
			return sighting{}, kafka.OffsetOutOfRange
		case epoch < c.lastFetchedEpoch || end < c.offset:
			return sighting{view: view, diverged: true, divergingEpoch: epoch, divergingEnd: end}, nil
		}
	}
	from, err := c.locate(view)
	return sighting{view: view, from: from}, err
}

func (c *cursor) view() (partition.View, error) {
	if c.partition != nil {
		view, err := c.session.view(c.partition, c.leaderEpoch)
		if err == nil || !c.partition.Closed() {
			return view, err
		}
		c.unwatch()
	}
	found, err := c.find()
	if err != nil {
		return partition.View{}, err
	}
	// Watch before looking, so that no change falls between the two.
	switch c.partition = found; {
	case c.session.closed:
	case c.session.isFollower():
		found.Tail(c)
	default:
		found.Watch(c)
	}
	return c.session.view(found, c.leaderEpoch)
}

func (c *cursor) find() (*partition.Partition, error) {
	if c.session.byID {
		return c.session.partitions.ByID(c.topicID, c.index)
	}
	return c.session.partitions.ByName(c.topic, c.index)
}

func (c *cursor) locate(view partition.View) (commitlog.Position, error) {
	// A follower's log may be cut within an epoch.
	if view.Leading && c.offset >= view.StartOffset() {
		for _, mark := range [...]landmark{c.here, c.ahead} {
			if mark.known && mark.offset == c.offset && mark.epoch == view.LeaderEpoch {
				c.here = mark
				return mark.position, nil
			}
		}
	}
	position, err := view.Locate(c.offset)
	c.here = landmark{known: err == nil, epoch: view.LeaderEpoch, offset: c.offset, position: position}
	return position, err
}
