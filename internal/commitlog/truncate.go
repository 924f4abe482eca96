package commitlog

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// TruncateTo durably removes the batch that holds offset, and all after it.
// At or past the end it only drops an epoch in which nothing was written.
// Below the first segment it is RestartAt. The log then ends with its last
// batch, which in a cleaned range may be well below offset. The start offset,
// CleanedTo and the remembered high watermark come down to the new end.
//
// Positions up to the new end stay valid. Read refuses the later ones for good,
// even once the log has grown past them. It does not wait for readers: a
// section above the new end comes up short, or has the bytes that came after.
//
// After an error the log is unchanged, or else takes no more writes and the
// node has been told to stop. A crash leaves at least the batches that stay.
func (l *Log) TruncateTo(offset int64) error {
	defer l.lockWriters()()
	if err := l.checkWritable(); err != nil {
		return err
	}
	switch {
	case offset >= l.end.Offset:
		l.setEpochs(l.epochs.below(l.end.Offset))
		return nil
	case offset < l.segments[0].base:
		return l.restartAt(offset)
	}
	return l.truncate(offset, offset)
}

// RestartAt durably empties the log, so that it starts and ends at offset.
// Read refuses every earlier Position. Errors are as for TruncateTo, and a
// crash leaves the new log or some first part of the old one.
func (l *Log) RestartAt(offset int64) error {
	defer l.lockWriters()()
	if err := l.checkWritable(); err != nil {
		return err
	}
	return l.restartAt(offset)
}

// lockWriters keeps out everyone who changes the files.
func (l *Log) lockWriters() (unlock func()) {
	l.sealMu.Lock()
	l.appendMu.Lock()
	l.syncMu.Lock()
	return func() {
		l.syncMu.Unlock()
		l.appendMu.Unlock()
		l.sealMu.Unlock()
	}
}

// remainder is the state of the log without the batches from some offset on.
type remainder struct {
	segments  []placed
	index     index // of the last of them
	producers *producer.State
	rolled    *snapshot // at the start of the last of them
}

// truncate leaves no offset above ceiling in the checkpoint. Whatever needs
// room on the disk, or reads it, comes before the first change.
func (l *Log) truncate(offset, ceiling int64) error {
	rest, err := l.remainderBelow(offset)
	if err != nil {
		return l.storageError(err)
	}
	if err := l.lowerCheckpoint(min(rest.index.next, ceiling), rest.index.base); err != nil {
		return l.writeError(err)
	}
	dropped := l.segments[len(rest.segments):]
	l.shrinkTo(rest)
	if err := l.shrinking(func() error { return l.truncateFiles(dropped) }); err != nil {
		return l.halt(fmt.Errorf("cannot truncate %s: %w", l.dir, err))
	}
	return nil
}

func (l *Log) remainderBelow(offset int64) (*remainder, error) {
	v := l.view()
	last, size, next, err := v.endBelow(offset)
	if err != nil {
		return nil, err
	}
	s := l.segments[last]
	producers, producersFrom, err := l.loadSnapshot(next)
	if err != nil {
		return nil, err
	}
	apply := func(header record.Batch) (effect producer.Effect) {
		if header.BaseOffset() >= producersFrom {
			producers.Settle(l.highWatermark.Load())
			effect = producers.Apply(header)
		}
		return effect
	}
	for i := holding(l.segments, producersFrom); i < last; i++ {
		if err := l.replaySealed(l.segments[i].segment, v.sizeOf(i), func(header record.Batch) { apply(header) }); err != nil {
			return nil, err
		}
	}
	rest := &remainder{
		segments: slices.Clip(l.segments[:last+1]), index: newIndex(s.base),
		producers: producers, rolled: &snapshot{offset: s.base},
	}
	if producersFrom <= s.base {
		rest.rolled.content = producers.AppendSnapshot(nil)
	}
	return rest, s.scanFile(size, headersOnly, func(header record.Batch) {
		rest.index.add(header, l.settings.IndexIntervalBytes)
		if effect := apply(header); producersFrom <= s.base {
			rest.index.note(header, effect)
		}
	})
}

// endBelow says how the log ends without the batch that holds offset and all
// after it: with size bytes of segment number last, whose offsets are below
// next. It leaves no gap at the end, which no reader could get past.
func (v view) endBelow(offset int64) (last int, size, next int64, err error) {
	end, err := v.locate(offset)
	if err != nil {
		return 0, 0, 0, err
	}
	holder := holding(v.segments, offset)
	last = holder
	for last > 0 && v.segments[last].start == end.at {
		last--
	}
	s := v.segments[last]
	size, next = end.at-s.start, s.base
	err = s.walk(size, func(x *index) landmark { return x.byPosition(size - 1) }, func(header record.Batch, _ int64) bool {
		next = header.NextOffset()
		return true
	})
	// An emptied segment stays if it follows without a gap. After damage it is a fresh start.
	_, isDamage := errors.AsType[*damageError](err)
	if base := v.segments[holder].base; last < holder && (isDamage || err == nil && next == base) {
		return holder, 0, base, nil
	}
	return last, size, next, err
}

// lowerCheckpoint durably brings the checkpoint down to end, which lies in the
// segment at base. An offset above it would vouch for the records that come next.
func (l *Log) lowerCheckpoint(end, base int64) error {
	before := l.Checkpoint()
	l.mu.Lock()
	l.start, l.cleanedTo = min(l.start, end), min(l.cleanedTo, end)
	l.highWatermark.Store(min(before.HighWatermark, end))
	if l.recoveryPoint > end {
		l.recoveryPoint = min(base, end)
	}
	l.mu.Unlock()

	err := l.store.lowerCheckpoint(l.dir, l.Checkpoint())
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.start, l.cleanedTo, l.recoveryPoint = before.StartOffset, before.CleanedTo, before.RecoveryPoint
		l.highWatermark.Store(before.HighWatermark)
	}
	return err
}

// shrinkTo shows readers the shorter log, before its files change.
func (l *Log) shrinkTo(rest *remainder) {
	s := rest.segments[len(rest.segments)-1]
	l.changed, l.dirtyTail, l.activeListed = true, false, false
	l.syncFrom = min(l.syncFrom, s.base)

	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	s.index.unload()
	s.index = rest.index

	l.mu.Lock()
	defer l.mu.Unlock()
	l.producers, l.segments, l.history = rest.producers, rest.segments, l.history.withCut(s.index.next)
	l.end = l.history.position(s.index.next, s.start+s.index.size)
	l.epochs = l.epochs.below(l.end.Offset)
	l.synced = min(l.synced, l.end.Offset)
	l.debts.forgiveFrom(l.end)
	if l.rolled = nil; l.recoveryPoint < s.base && len(l.segments) > 1 {
		l.rolled = rest.rolled
		l.store.schedule(l, sealChore)
	}
}

// shrinking marks the directory while change removes records and syncs that.
// If the process dies in between, the next Open sees the mark and does the
// syncs. After a power loss there is nothing left to sync, so the mark itself
// need not be durable; nor is it worth stopping for on a full disk.
func (l *Log) shrinking(change func() error) error {
	mark := filepath.Join(l.dir, shrinkingName)
	_ = createEmpty(l.store.disk, mark)
	if err := change(); err != nil {
		return err
	}
	return removeIfPresent(l.store.disk, mark)
}

// finishShrinking does the syncs that a marked directory may lack.
func (l *Log) finishShrinking() error {
	return l.shrinking(func() error {
		return errors.Join(l.store.disk.SyncDir(l.dir), syncFile(l.store.disk, l.active().path(logSuffix)))
	})
}

// truncateFiles makes the files agree with the shortened log. It syncs, or a
// power loss could leave old batches among the new ones.
func (l *Log) truncateFiles(dropped []placed) error {
	disk, s := l.store.disk, l.active()
	for _, gone := range dropped {
		gone.abandon()
		if err := l.removeIndexFiles(gone.base); err != nil {
			return err
		}
	}
	// The summary would fit again if the segment grew back to the same size.
	if err := removeIfPresent(disk, s.path(summarySuffix)); err != nil {
		return err
	}
	if err := l.removeSnapshotsAbove(l.end.Offset); err != nil {
		return err
	}
	// With those files gone, recovery ends the log at any gap that a crash leaves here.
	for _, gone := range slices.Backward(dropped) {
		if err := disk.Remove(gone.path(logSuffix)); err != nil {
			return err
		}
	}
	if len(dropped) > 0 {
		if err := disk.SyncDir(l.dir); err != nil {
			return err
		}
	}
	file, err := s.acquire()
	if err != nil {
		return err
	}
	defer s.Release()
	if err := file.Truncate(s.index.size); err != nil {
		return err
	}
	l.namesSynced = kafka.NoOffset
	if err := l.syncAll(); err != nil {
		return err
	}
	_ = l.listActive() // or else the next write does
	l.refreshIndexFiles()
	return l.rewriteEpochs()
}

// restartAt empties the first segment, and then moves it in one rename.
func (l *Log) restartAt(offset int64) error {
	if offset < 0 {
		return fmt.Errorf("a log cannot start at offset %d", offset)
	}
	old := l.segments[0].segment
	if err := l.truncate(old.base, offset); err != nil {
		return err
	}
	s := l.newSegment(offset, 0)
	old.abandon()
	if err := l.shrinking(func() error { return l.moveEmptySegment(old, s) }); err != nil {
		return l.halt(fmt.Errorf("cannot restart %s at offset %d: %w", l.dir, offset, err))
	}
	l.syncFrom, l.namesSynced = offset, offset

	l.mu.Lock()
	defer l.mu.Unlock()
	l.producers, l.segments, l.history = producer.NewState(), []placed{{s, l.end.at}}, l.history.withCut(kafka.NoOffset)
	l.end, l.debts = l.history.position(offset, l.end.at), debts{countFrom: offset}
	l.start, l.synced, l.recoveryPoint = offset, offset, offset
	l.highWatermark.Store(offset)
	return nil
}

func (l *Log) moveEmptySegment(from, to *segment) error {
	disk := l.store.disk
	// What these say of the records before the log is not true of another start.
	if err := l.removeSnapshotsAbove(kafka.NoOffset); err != nil {
		return err
	}
	if len(l.epochs) > 0 {
		l.setEpochs(nil)
		if err := l.rewriteEpochs(); err != nil {
			return err
		}
	}
	if from.base == to.base {
		return nil
	}
	if err := errors.Join(disk.Rename(from.path(logSuffix), to.path(logSuffix)), l.removeIndexFiles(from.base)); err != nil {
		return err
	}
	_ = to.restoreIndexFiles() // only outside tools need them
	return disk.SyncDir(l.dir)
}
