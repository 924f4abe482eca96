package commitlog

import (
	"errors"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// AdvanceStart raises the start offset, at most to the end. The next
// checkpoint records it.
func (l *Log) AdvanceStart(offset int64) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.start = max(l.start, min(offset, l.end.Offset))
}

// SaveStart makes the start offset durable, and the log up to it.
func (l *Log) SaveStart() error {
	if err := l.checkWritable(); err != nil {
		return err
	}
	start := l.StartOffset()
	if err := l.Sync(start); err != nil {
		return err
	}
	if err := l.store.raiseCheckpoint(l.Dir(), Checkpoint{StartOffset: start}); err != nil {
		return l.writeError(err)
	}
	// Closing the log may have taken it out of the checkpoint.
	return l.checkWritable()
}

// DeleteBelow is AdvanceStart, and durably deletes the segments that lie wholly
// below the start. If the active one does, the log rolls first. It works on a
// full disk, and costs no I/O if there is nothing to delete.
//
// Sections that readers hold stay readable. A crash leaves a last part of the log.
func (l *Log) DeleteBelow(offset int64) error {
	l.AdvanceStart(offset)
	if v := l.view(); holding(v.segments, v.start) == 0 && !v.activeIsSpent() {
		return nil
	}
	l.sealMu.Lock()
	defer l.sealMu.Unlock()
	if err := l.checkWritable(); err != nil {
		return err
	}
	// The sealed segments go first, as the roll may need the room.
	for _, step := range []func() error{l.deleteSealed, l.rollIfSpent, l.deleteSealed} {
		if err := step(); err != nil {
			return l.writeError(err)
		}
	}
	l.ResumeWork()
	return nil
}

// activeIsSpent reports whether the active segment has batches, all below the start.
func (v view) activeIsSpent() bool {
	return v.start == v.end.Offset && v.sizeOf(len(v.segments)-1) > 0
}

func (l *Log) rollIfSpent() error {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if !l.view().activeIsSpent() {
		return nil
	}
	return l.rollNow(l.end.Offset, l.createOrRecycle)
}

// createOrRecycle makes the successor of a spent segment. Some file systems
// refuse even an empty file when they are full, so it may take that segment's
// index files, which a start would rebuild.
func (l *Log) createOrRecycle(base int64) (*segment, error) {
	s, err := l.createSegment(base)
	if !vfs.IsFull(err) {
		return s, err
	}
	disk, spent, s := l.store.disk, l.active(), l.newSegment(base, 0)
	recycle := func(from, to string) error {
		if err := errors.Join(createEmpty(disk, from), syncFile(disk, from)); err != nil {
			return err
		}
		return disk.Rename(from, to)
	}
	// The new segment gets an index if there is one to spare, to be recycled in its turn.
	if err := recycle(spent.path(timeIndexSuffix), s.path(indexSuffix)); errors.Is(err, vfs.ErrSync) {
		return nil, err
	}
	if err := recycle(spent.path(indexSuffix), s.path(logSuffix)); err != nil {
		return nil, err
	}
	return s, nil
}

// deleteSealed needs sealMu.
func (l *Log) deleteSealed() error {
	v := l.view()
	count := holding(v.segments, v.start)
	if count == 0 {
		return nil
	}
	base := v.segments[count].base
	// The snapshot and the epochs that sealing writes will be all that is known
	// of these batches. Room on the disk matters more, though.
	if err := l.sealBelow(base); err != nil && (!vfs.IsFull(err) || errors.Is(err, vfs.ErrSync)) {
		return err
	}
	for _, s := range v.segments[:count] {
		// A power loss must not bring back a segment without the one after it.
		if err := l.store.disk.SyncDir(l.dir); err != nil {
			return err
		}
		if err := l.deleteFirst(s); err != nil {
			return err
		}
	}
	if err := l.removeSnapshotsBelow(base); err != nil {
		return err
	}
	return l.store.disk.SyncDir(l.dir)
}

func (l *Log) deleteFirst(s placed) error {
	// Whoever still finds the segment in the log must find its file open.
	if _, err := s.acquire(); err == nil {
		defer s.Release()
	}
	if err := removeIfPresent(l.store.disk, s.path(logSuffix)); err != nil {
		return err
	}
	l.dropFirst()
	s.abandon()
	return l.removeIndexFiles(s.base)
}

func (l *Log) dropFirst() {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = l.segments[1:]
	// The epoch of the last deleted batch stays, as that batch may have been the
	// log's last. The file follows with its next write.
	l.epochs = l.epochs.since(l.segments[0].base - 1)
}

// ExpireProducers forgets the producers outside a transaction whose newest batch
// has a timestamp below lastWriteBefore. After a restart they may be back until the next call.
func (l *Log) ExpireProducers(lastWriteBefore int64) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.producers.Expire(lastWriteBefore)
}
