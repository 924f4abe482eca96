package commitlog

import (
	"errors"
	"math"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// do does syncs that nobody waits for. Failures have been logged, and what
// they leave undone waits for ResumeWork.
func (l *Log) do(c chore) {
	if c == flushChore {
		l.flushIfDue()
		return
	}
	l.sealMu.Lock()
	defer l.sealMu.Unlock()
	l.saveDueEpochs()
	if err := l.sealBelow(math.MaxInt64); err != nil {
		_ = l.writeError(err)
	}
}

func (l *Log) flushIfDue() {
	l.mu.Lock()
	flushDue := l.flushDue
	l.flushDue = false
	l.mu.Unlock()
	if flushDue && l.Sync(math.MaxInt64) != nil {
		l.mu.Lock()
		l.flushDue = true
		l.mu.Unlock()
	}
}

// sealBelow seals the segments that have rolled, unless the recovery point has
// reached base. It needs sealMu.
func (l *Log) sealBelow(base int64) error {
	l.mu.Lock()
	rolled, sealed := l.rolled, l.recoveryPoint >= base
	l.mu.Unlock()
	if rolled == nil || sealed {
		return nil
	}
	if err := l.syncUnlessRefused(); err != nil {
		return err
	}
	return l.seal(rolled)
}

// ResumeWork tries again whatever background work has failed, as on a full
// disk. The log's owner calls it now and then.
func (l *Log) ResumeWork() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refusal == nil && l.flushDue {
		l.store.schedule(l, flushChore)
	}
	if l.refusal == nil && (l.rolled != nil || l.epochsDue) {
		l.store.schedule(l, sealChore)
	}
}

// syncUnlessRefused syncs even if every record is durable, since a segment's
// name or size may not be.
func (l *Log) syncUnlessRefused() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if err := l.checkWritable(); err != nil {
		return err
	}
	return l.syncAll()
}

// seal moves the recovery point up to a roll, once the other files of the
// segments before it are durable too. It needs sealMu, and a sync since the roll.
func (l *Log) seal(rolled *snapshot) error {
	l.mu.Lock()
	segments, from := l.segments, l.recoveryPoint
	l.mu.Unlock()
	v := l.view()
	for i := holding(segments, from-1); i < holding(segments, rolled.offset); i++ {
		if _, err := l.listAborted(v, i); err != nil {
			return err
		}
		if err := segments[i].saveIndex(durably); err != nil {
			return err
		}
	}
	if err := l.saveSnapshot(rolled, durably); err != nil {
		return err
	}
	if err := l.saveEpochs(durably); err != nil {
		return err
	}
	if err := l.store.disk.SyncDir(l.dir); err != nil {
		return err
	}
	l.mu.Lock()
	l.recoveryPoint = rolled.offset
	if l.rolled == rolled {
		l.rolled = nil
	}
	l.mu.Unlock()
	return l.pruneSnapshots(segments)
}

// Close makes the log durable, and writes what lets the next Open skip
// recovery. A log that has not changed costs no I/O. Sections that readers
// still hold stay readable.
func (l *Log) Close() error { return l.shut(true) }

// Discard closes the log without saving anything. From then on it does not
// touch its directory, which may be renamed and replaced.
func (l *Log) Discard() { _ = l.shut(false) }

func (l *Log) shut(save bool) error {
	defer l.lockWriters()()
	err := l.checkWritable()
	if errors.Is(err, errClosed) {
		return nil
	}
	if err == nil && save {
		l.saveDueEpochs()
	}
	if err == nil && save && l.changed {
		err = l.saveAll()
	}
	l.mu.Lock()
	l.refusal = errClosed
	l.stopFlushTimer()
	l.mu.Unlock()
	l.filesMu.Lock()
	l.detached = true
	l.filesMu.Unlock()
	for _, s := range l.segments {
		s.retire()
	}
	return err
}

func (l *Log) saveAll() error {
	if err := l.syncAll(); err != nil {
		return err
	}
	err := l.saveShortcuts()
	if errors.Is(err, vfs.ErrSync) {
		return l.writeError(err)
	}
	if err != nil {
		l.store.log.Warn("the records are safe, but the next start will have to scan them", zap.String("dir", l.dir), zap.Error(err))
	}
	return nil
}

// saveShortcuts writes what recovery would otherwise work out. The active
// segment's files need no sync: Open can tell if they are stale or torn.
func (l *Log) saveShortcuts() error {
	if l.rolled != nil {
		if err := l.seal(l.rolled); err != nil {
			return err
		}
	}
	if l.dirtyTail {
		return errors.New("a failed write has left bytes after the last batch")
	}
	if l.end.Offset == l.active().base {
		return nil
	}
	if err := l.listActive(); err != nil {
		return err
	}
	if err := l.active().saveIndex(unsynced); err != nil {
		return err
	}
	if err := l.saveSnapshot(l.takeSnapshot(), unsynced); err != nil {
		return err
	}
	l.mu.Lock()
	l.recoveryPoint = l.end.Offset
	l.mu.Unlock()
	return l.pruneSnapshots(l.segments)
}
