package commitlog

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// recovery makes a log's state agree with its .log files. Until it is done
// nobody else knows of the log, so it needs no locks.
type recovery struct {
	*Log
	// checkpointed is what the last run recorded.
	checkpointed Checkpoint
	gaps         gapEvidence
	// The producers and the epochs still lack the batches from these offsets on.
	producersFrom, epochsFrom int64
}

func (l *Log) recover(checkpoint Checkpoint, closedCleanly bool, gaps gapEvidence) error {
	r, recoveryPoint := &recovery{Log: l, checkpointed: checkpoint, gaps: gaps}, checkpoint.RecoveryPoint
	// The first `whole` segments are trusted, and hold the offsets below `trusted`.
	whole := holding(l.segments, recoveryPoint)
	trusted := l.segments[whole].base
	if closedCleanly && r.endsAt(recoveryPoint) {
		whole, trusted = len(l.segments), recoveryPoint
	}
	l.end.Offset, l.synced, l.recoveryPoint, l.debts.countFrom = trusted, trusted, trusted, trusted
	l.syncFrom = l.segments[min(whole, len(l.segments)-1)].base
	l.creationSynced = trusted > l.segments[0].base

	stored, err := r.loadEpochs(trusted)
	if err != nil {
		return err
	}
	if r.producers, r.producersFrom, err = l.loadSnapshot(math.MaxInt64); err != nil {
		return err
	}
	if err := r.replay(whole, trusted); err != nil {
		return err
	}
	if whole < len(l.segments) {
		if err := r.rescan(whole); err != nil {
			return err
		}
		r.refreshIndexFiles()
	}
	if r.producersFrom > l.end.Offset {
		if err := r.rewindProducers(); err != nil {
			return err
		}
	}
	return r.correctEpochs(stored)
}

// correctEpochs makes the file agree with the epochs that the log holds.
func (r *recovery) correctEpochs(stored epochs) error {
	// An epoch in which nothing was written is in the file alone.
	if n := len(stored); n > 0 && stored[n-1].start == r.end.Offset && slices.Equal(stored[:n-1], r.epochs) {
		r.epochs = stored
	}
	if slices.Equal(stored, r.epochs) {
		return nil
	}
	if len(stored) < len(r.epochs) && slices.Equal(stored, r.epochs[:len(stored)]) && r.epochs[len(stored)].start >= r.recoveryPoint {
		// The file is only behind, as after a kill. Every recovery finds the rest, so that needs no sync.
		if r.saveEpochs(unsynced) == nil {
			return nil
		}
	}
	return r.rewriteEpochs()
}

// refreshIndexFiles leaves no entry on disk that points past the log's end.
// That is for outside tools: the log itself uses the index in memory.
func (l *Log) refreshIndexFiles() {
	s := l.active()
	for suffix, entries := range map[string][]byte{indexSuffix: s.index.offsets, timeIndexSuffix: s.index.times} {
		if info, err := l.store.disk.Stat(s.path(suffix)); err != nil || info.Size() > 0 || len(entries) > 0 {
			_ = l.replaceIndex(s.path(suffix), entries, unsynced)
		}
	}
	s.indexMu.Lock()
	aborted := s.index.aborted
	s.indexMu.Unlock()
	if len(aborted) > 0 {
		_ = l.replace(s.path(abortedSuffix), aborted, unsynced)
	} else {
		_ = removeIfPresent(l.store.disk, s.path(abortedSuffix))
	}
}

// endsAt reports whether the active segment is as Close left it, at this offset.
func (r *recovery) endsAt(offset int64) bool {
	s := r.active()
	if s.loadSummary() != nil || s.index.next != offset {
		return false
	}
	if s.index.transactions != noTransactions {
		return true
	}
	// A version without transactions has summarized Kafka's segment, and left its list.
	_, err := r.store.disk.Stat(s.path(abortedSuffix))
	return err != nil
}

// loadEpochs keeps the stored epochs of the trusted segments, if they fit
// those. It returns all that the file holds.
func (r *recovery) loadEpochs(trusted int64) (epochs, error) {
	path := filepath.Join(r.dir, epochsName)
	content, err := readIfPresent(r.store.disk, path)
	if err != nil {
		return nil, err
	}
	stored, ok := parseEpochs(content)
	start := r.segments[0].base
	if trusted > start {
		if ok = ok && r.coversLastBatch(stored, trusted); !ok {
			r.store.log.Warn("rebuilding missing or damaged leader epochs from the log", zap.String("file", path))
		}
	}
	if r.epochsFrom = start; ok {
		r.epochs, r.epochsFrom = stored.below(trusted), trusted
	}
	return stored, nil
}

// coversLastBatch reports whether the epochs have that of the last batch below
// trusted, which a stale copy of their file lacks.
func (r *recovery) coversLastBatch(stored epochs, trusted int64) bool {
	v, i := r.view(), holding(r.segments, trusted-1)
	for i > 0 && v.sizeOf(i) == 0 {
		i--
	}
	last, err := r.segments[i].summarize()
	if err != nil {
		return len(stored) > 0
	}
	// Kafka keeps no epoch below the start offset.
	return last.size == 0 || last.next <= r.checkpointed.StartOffset && len(stored) > 0 && stored[0].start >= last.next ||
		last.lastEpoch == stored.at(last.next-1)
}

func (r *recovery) apply(header record.Batch) (effect producer.Effect) {
	if header.BaseOffset() >= r.producersFrom {
		r.producers.Settle(r.checkpointed.HighWatermark)
		effect = r.producers.Apply(header)
	}
	if header.BaseOffset() >= r.epochsFrom {
		// As in writeRun, a gap belongs to the epoch after it.
		r.epochs, r.epochsFrom = r.epochs.with(header.LeaderEpoch(), r.epochsFrom), header.NextOffset()
	}
	return effect
}

// replay reads from the first `count` segments, which end at offset `until`,
// the headers that the producers and the epochs lack.
func (r *recovery) replay(count int, until int64) error {
	from := min(r.producersFrom, r.epochsFrom)
	if from >= until {
		return nil
	}
	v := r.view()
	for i := holding(r.segments, from); i < count; i++ {
		if err := r.replaySealed(r.segments[i].segment, v.sizeOf(i), func(header record.Batch) { r.apply(header) }); err != nil {
			return err
		}
	}
	if r.producersFrom < until && r.recoveryPoint > r.active().base {
		// No rescan follows. Have Close write the snapshot that was lacking.
		r.changed = r.active().pinIndex() == nil
	}
	return nil
}

// replaySealed visits the headers of a segment, up to any damage.
func (l *Log) replaySealed(s *segment, size int64, visit func(record.Batch)) error {
	err := s.scanFile(size, headersOnly, visit)
	if _, isDamage := errors.AsType[*damageError](err); isDamage {
		// These records were durable and those after them are sound, so nothing is cut.
		l.store.log.Error("a sealed segment is damaged, and cannot be read from there on", zap.Error(err))
		return nil
	}
	return err
}

func (s *segment) scanFile(size int64, verify thoroughness, visit func(record.Batch)) error {
	if size == 0 {
		return nil
	}
	file, err := s.acquire()
	if err != nil {
		return err
	}
	defer s.Release()
	return s.scan(file, size, verify, visit)
}

// rescan checks every batch from segment `first` on, and ends the log before
// the first bad one or the first gap between segments that cleaning does not explain.
func (r *recovery) rescan(first int) error {
	for i := first; i < len(r.segments); i++ {
		s := r.segments[i]
		if s.base > r.end.Offset && r.isCleanedBefore(i) {
			r.end.Offset = s.base
		}
		if s.base != r.end.Offset {
			gap := fmt.Errorf("the segment before it ends at offset %d", r.end.Offset)
			return r.shrinking(func() error { return r.cutSegments(i, gap) })
		}
		if i > first {
			if r.rolled = r.takeSnapshot(); r.producersFrom > s.base {
				r.rolled.content = nil
			}
		}
		size := s.index.size
		s.index = newIndex(s.base)
		err := s.scanFile(size, withCRCs, func(header record.Batch) {
			s.index.add(header, r.settings.IndexIntervalBytes)
			if effect := r.apply(header); r.producersFrom <= s.base {
				s.index.note(header, effect)
			}
		})
		r.end = Position{Offset: s.index.next, at: s.start + s.index.size}
		r.changed = r.changed || r.end.at > 0
		if damage, ok := errors.AsType[*damageError](err); ok {
			return r.shrinking(func() error {
				if err := r.cutSegments(i+1, errors.New("an earlier segment is damaged")); err != nil {
					return err
				}
				return r.cutTail(s.segment, size, damage)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isCleanedBefore reports whether cleaning explains a gap before segment i. It
// leaves none at the end of a log, so a batch must follow.
func (r *recovery) isCleanedBefore(i int) bool {
	next := slices.IndexFunc(r.segments[i:], func(s placed) bool { return s.index.size > 0 })
	return next >= 0 && r.gaps.explainsGapBefore(r.segments[i+next].base)
}

// rewindProducers starts again from a snapshot that is not beyond the log's end.
func (r *recovery) rewindProducers() (err error) {
	// The summary that was written with that snapshot is as wrong.
	if err := removeIfPresent(r.store.disk, r.active().path(summarySuffix)); err != nil {
		return err
	}
	if err := r.removeSnapshotsAbove(r.end.Offset); err != nil {
		return err
	}
	if r.producers, r.producersFrom, err = r.loadSnapshot(r.end.Offset); err != nil {
		return err
	}
	r.epochsFrom = math.MaxInt64
	return r.replay(len(r.segments), r.end.Offset)
}
