package commitlog

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// debts tracks the syncs that flush.messages asks for.
type debts struct {
	// countFrom is the offset from which records count towards the next debt.
	countFrom int64
	// paying is the first debt that the sync in progress covers, and waiting
	// the first that it does not.
	paying, waiting debt
}

// debt is the start of a batch that owes a sync.
type debt struct {
	start Position
	owed  bool
}

// incur reports whether the batch from start to end owes a sync.
func (d *debts) incur(start Position, end, flushMessages int64) bool {
	if flushMessages <= 0 || end-d.countFrom < flushMessages {
		return false
	}
	d.countFrom = end
	if !d.waiting.owed {
		d.waiting = debt{start: start, owed: true}
	}
	return true
}

// beginPaying notes that a sync of all offsets below end begins. If the last
// one could not be tried, its debt is still the first.
func (d *debts) beginPaying(end int64) {
	if !d.paying.owed {
		d.paying = d.waiting
	}
	d.waiting, d.countFrom = debt{}, end
}

// forgiveFrom drops the debts of the batches that a truncation removes.
func (d *debts) forgiveFrom(end Position) {
	for _, owing := range []*debt{&d.paying, &d.waiting} {
		if owing.start.at >= end.at {
			*owing = debt{}
		}
	}
	d.countFrom = min(d.countFrom, end.Offset)
}

// Settled returns how much of the log may count towards the high watermark:
// all of it, or what precedes the first batch whose owed sync is not done.
func (l *Log) Settled() Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.debts.paying.owed:
		return l.debts.paying.start
	case l.debts.waiting.owed:
		return l.debts.waiting.start
	}
	return l.end
}

// Sync makes the offsets below through durable, with all that is needed to
// find them. Concurrent callers share one sync.
func (l *Log) Sync(through int64) error {
	if done, err := l.isSynced(through); done || err != nil {
		return err
	}
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if done, err := l.isSynced(through); done || err != nil {
		return err
	}
	return l.syncAll()
}

func (l *Log) isSynced(through int64) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if min(through, l.end.Offset) <= l.synced {
		return true, nil
	}
	return false, l.refusal
}

// syncAll needs syncMu.
func (l *Log) syncAll() error {
	l.mu.Lock()
	segments, end := l.segments, l.end.Offset
	l.debts.beginPaying(end)
	l.mu.Unlock()

	began := time.Now()
	if err := l.syncFiles(segments); err != nil {
		return l.writeError(err)
	}
	l.store.metrics.syncSeconds.Observe(time.Since(began).Seconds())

	l.mu.Lock()
	defer l.mu.Unlock()
	l.synced, l.debts.paying = end, debt{}
	if l.synced == l.end.Offset {
		l.stopFlushTimer()
	}
	return nil
}

func (l *Log) syncFiles(segments []placed) error {
	for _, s := range segments[holding(segments, l.syncFrom):] {
		file, err := s.acquire()
		if errors.Is(err, errRetired) && s.base < l.StartOffset() {
			continue // it has been deleted
		}
		if err != nil {
			return err
		}
		err = file.Sync()
		s.Release()
		if err != nil {
			return err
		}
		l.syncFrom = s.base
	}
	disk := l.store.disk
	if !l.creationSynced {
		if err := syncFile(disk, filepath.Join(l.dir, metadataName)); err != nil {
			return err
		}
		if err := l.store.births.sync(disk, filepath.Dir(l.dir), l.birth); err != nil {
			return err
		}
		l.creationSynced = true
	}
	if l.namesSynced != l.syncFrom {
		if err := disk.SyncDir(l.dir); err != nil {
			return err
		}
		l.namesSynced = l.syncFrom
	}
	return nil
}

// births numbers the logs in the order in which their directories were known to
// exist, so that one sync of a data directory serves all that came before it.
type births struct {
	count atomic.Int64

	mu     sync.Mutex
	synced map[string]int64 // for each data directory, the count at the start of its last sync
}

func (b *births) sync(disk vfs.FS, parent string, birth int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.synced[parent] >= birth {
		return nil
	}
	count := b.count.Load()
	if err := disk.SyncDir(parent); err != nil {
		return err
	}
	b.synced[parent] = count
	return nil
}

// writeError is storageError for work that changes the files. A broken disk stops
// the node, so that other replicas lead. After a failed sync the kernel may also
// have dropped the pages, and another would succeed without them.
func (l *Log) writeError(err error) error {
	if vfs.IsBroken(err) {
		return l.halt(fmt.Errorf("the disk has failed, and may lack records of %s: %w", l.Dir(), err))
	}
	return l.storageError(err)
}

// halt refuses all further writes, and has the node stop. It returns the refusal.
func (l *Log) halt(cause error) error {
	refusal := l.storageError(cause)
	l.mu.Lock()
	first := l.refusal == nil
	if first {
		l.refusal = refusal
	}
	l.mu.Unlock()
	if first {
		l.store.fatal(cause)
	}
	return refusal
}

// startFlushTimer starts flush.ms running if there are unsynced records. It
// needs appendMu and mu.
func (l *Log) startFlushTimer() {
	const neverMs = int64(math.MaxInt64 / time.Millisecond)
	if l.flushTimer != nil || l.settings.FlushMs >= neverMs || l.synced == l.end.Offset || l.refusal != nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(time.Duration(l.settings.FlushMs)*time.Millisecond, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.flushTimer == timer {
			l.flushTimer, l.flushDue = nil, true
			l.store.schedule(l, flushChore)
		}
	})
	l.flushTimer = timer
}

func (l *Log) stopFlushTimer() {
	if l.flushTimer != nil {
		l.flushTimer.Stop()
		l.flushTimer = nil
	}
}
