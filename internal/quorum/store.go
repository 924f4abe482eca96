package quorum

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/raftlog"
)

const (
	// minSnapshotBytes keeps a small cluster from taking snapshots all the time.
	minSnapshotBytes = 1 << 20
	// maxQueuedWrites is where a voter stops taking on work for a slow disk.
	maxQueuedWrites = 1024
	// fullDiskRetryTicks is the wait before a full disk is tried again.
	fullDiskRetryTicks = 10
)

// store keeps the disk off the driver's goroutine. One job runs at a time, and
// whatever Raft asks for meanwhile shares the next one's sync.
type store struct {
	queue   []*pb.Message
	running bool
	done    chan *job

	// full is set while the head of queue is what a full disk refused.
	full    bool
	retryIn int // ticks

	wantsSnapshot bool
	// snapshotRetryAt is when a snapshot that failed may be tried again.
	snapshotRetryAt time.Time
}

// job is one turn on the disk.
type job struct {
	writes []*pb.Message
	// image, unless nil, is to become the log's snapshot.
	image   *metadata.Image
	members *pb.ConfState

	change               raft.Ready
	saveErr, snapshotErr error
}

func (d *driver) startJob() {
	s := &d.store
	if s.running || s.retryIn > 0 {
		return
	}
	if due := d.snapshotIsDue(); due || len(s.queue) > 0 {
		j := d.nextJob(due)
		s.running = true
		go func() { // finish waits for it
			d.perform(j)
			s.done <- j
		}()
	}
}

func (d *driver) nextJob(withSnapshot bool) *job {
	j := &job{writes: d.store.queue}
	d.store.queue = nil
	if withSnapshot {
		j.image, j.members, d.store.wantsSnapshot = d.image, d.members, false
	}
	return j
}

// snapshotIsDue keeps replay about as cheap as loading the snapshot.
func (d *driver) snapshotIsDue() bool {
	snapshot, appended := d.wal.Sizes()
	limit := min(d.Config.MetadataBytesBetweenSnapshots, max(snapshot, minSnapshotBytes))
	return (appended >= limit || d.store.wantsSnapshot) && d.isNewerThanSnapshot(d.image) && time.Now().After(d.store.snapshotRetryAt)
}

func (q *Quorum) isNewerThanSnapshot(image *metadata.Image) bool {
	first, _ := q.wal.Storage().FirstIndex() // a log in memory never fails to tell
	return image.Index() >= first
}

func (q *Quorum) perform(j *job) {
	j.change = merge(j.writes)
	began := time.Now()
	if j.saveErr = q.wal.Save(j.change); j.saveErr != nil {
		return
	}
	if len(j.change.Entries) > 0 {
		q.metrics.syncSeconds.Observe(time.Since(began).Seconds())
	}
	if j.image != nil && q.isNewerThanSnapshot(j.image) {
		if j.snapshotErr = q.wal.Compact(j.image.Index(), j.members, j.image.Snapshot().Data); j.snapshotErr == nil {
			q.metrics.snapshots.Inc()
		}
	}
}

// merge gives the one change that leaves the log as the writes would, one by one.
func merge(writes []*pb.Message) (change raft.Ready) {
	for _, m := range writes {
		if m.Term != nil {
			change.HardState = &pb.HardState{Term: m.Term, Vote: m.Vote, Commit: m.Commit}
		}
		if !raft.IsEmptySnap(m.GetSnapshot()) {
			change.Snapshot, change.Entries = m.GetSnapshot(), nil
		}
		if entries := m.GetEntries(); len(entries) > 0 {
			kept := len(change.Entries)
			for kept > 0 && change.Entries[kept-1].GetIndex() >= entries[0].GetIndex() {
				kept--
			}
			change.Entries = append(change.Entries[:kept], entries...)
		}
	}
	return change
}

// stored acts on a finished job, and sends the messages that waited for it.
func (d *driver) stored(j *job) error {
	s := &d.store
	s.running = false
	if j.image != nil && (j.saveErr != nil || j.snapshotErr != nil) {
		s.wantsSnapshot, s.snapshotRetryAt = true, time.Now().Add(ComplaintInterval)
	}
	switch {
	case errors.Is(j.saveErr, raftlog.ErrNotStored) && d.joined: // a start that fails is better than one that hangs
		if !s.full {
			d.Log.Error("this node cannot store metadata until its disk has room", zap.Error(j.saveErr))
		}
		s.queue, s.full, s.retryIn = slices.Concat(j.writes, s.queue), true, fullDiskRetryTicks
		d.failHeld()
		return nil
	case j.saveErr != nil:
		return fmt.Errorf("%s: %w", d.wal.Path(), j.saveErr)
	case errors.Is(j.snapshotErr, raftlog.ErrNotStored):
		d.Log.Warn("could not take a metadata snapshot", zap.Error(j.snapshotErr))
	case j.snapshotErr != nil:
		return fmt.Errorf("%s: %w", d.wal.Path(), j.snapshotErr)
	}
	if s.full {
		s.full = false
		d.Log.Info("the metadata disk has room again")
	}
	if !raft.IsEmptySnap(j.change.Snapshot) {
		if err := d.install(j.change.Snapshot); err != nil {
			return err
		}
	}
	for _, m := range j.writes {
		if err := d.dispatch(m.GetResponses()); err != nil {
			return err
		}
	}
	return nil
}

// finish waits for the disk. After a run without failure it takes a snapshot,
// so that the next start has nothing to replay and no tail that could pass for torn.
func (d *driver) finish(healthy bool) error {
	if d.store.running {
		if err := d.stored(<-d.store.done); err != nil {
			return err
		}
	}
	if !healthy || d.store.full {
		return nil
	}
	j := d.nextJob(true)
	d.perform(j)
	if err := errors.Join(j.saveErr, j.snapshotErr); !errors.Is(err, raftlog.ErrNotStored) {
		return err
	}
	return nil
}
