package commitlog

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// Appended says where a batch went.
type Appended struct {
	BaseOffset int64
	// End is just past the batch. For a duplicate only its Offset is meaningful.
	End Position
	// Timestamp is the stored batch's MaxTimestamp.
	Timestamp int64
	// Duplicate means that the batch was a retry, and these fields describe its first copy.
	Duplicate bool
	// OwesSync means that flush.messages wants Sync(End.Offset) before an acknowledgement.
	OwesSync bool
}

// Append is AppendFrom for an ordinary client's batch.
func (l *Log) Append(b record.Batch, leaderEpoch int32) (Appended, error) {
	return l.AppendFrom(producer.Origin{}, b, leaderEpoch)
}

// AppendFrom adds a validated batch as the partition's leader. It writes the
// offset and the epoch into b. After an error the log holds what it held before.
func (l *Log) AppendFrom(origin producer.Origin, b record.Batch, leaderEpoch int32) (Appended, error) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if err := l.checkWritable(); err != nil {
		return Appended{}, err
	}
	if len(b) > l.settings.SegmentBytes {
		return Appended{}, kafka.RecordListTooLarge.Errorf("The batch has %d bytes, and segment.bytes is %d.", len(b), l.settings.SegmentBytes)
	}
	first, isDuplicate, err := l.producers.Check(b, origin, l.end.Offset == 0)
	if err != nil {
		return Appended{}, err
	}
	if isDuplicate {
		return Appended{
			BaseOffset: first.BaseOffset, End: Position{Offset: first.LastOffset + 1}, Timestamp: first.Timestamp,
			Duplicate: true, OwesSync: first.LastOffset >= l.Settled().Offset,
		}, nil
	}
	l.setEpochs(l.epochs.with(leaderEpoch, l.end.Offset))
	b.SetBaseOffset(l.end.Offset)
	b.SetLeaderEpoch(leaderEpoch)
	if err := l.write(b); err != nil {
		return Appended{}, l.writeError(err)
	}
	effect := l.applyToProducers(b)
	if b.IsControl() && !origin.EpochPerTransaction {
		l.producers.NoteEnd(b)
	}
	return l.publish(b, effect), nil
}

// publish shows a written batch to readers. Whoever finds it in the index
// also finds it below the end.
func (l *Log) publish(b record.Batch, effect producer.Effect) Appended {
	s := l.active()
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	s.index.add(b, l.settings.IndexIntervalBytes)
	s.index.note(b, effect)
	owesSync := l.extend(b.NextOffset(), len(b))
	return Appended{BaseOffset: b.BaseOffset(), End: l.end, Timestamp: b.MaxTimestamp(), OwesSync: owesSync}
}

// extend moves the end past written batches, and reports whether they owe a sync.
func (l *Log) extend(nextOffset int64, bytes int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	start := l.end
	l.end = l.history.position(nextOffset, start.at+int64(bytes))
	l.startFlushTimer()
	return l.debts.incur(start, nextOffset, l.settings.FlushMessages)
}

func (l *Log) checkWritable() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refusal
}

func (l *Log) write(b record.Batch) error {
	s, file, err := l.segmentFor(b)
	if err != nil {
		return err
	}
	defer s.Release()
	return l.writeAtEnd(file, b)
}

// segmentFor returns the active segment, after a roll if b belongs in a new
// one. The caller releases it.
func (l *Log) segmentFor(b record.Batch) (*segment, vfs.File, error) {
	s := l.active().segment
	file, err := s.acquire()
	if err != nil {
		return nil, nil, err
	}
	if err = l.prepare(s, file); err == nil && !l.shouldRoll(s, &s.index, b) {
		return s, file, nil
	}
	s.Release()
	if err == nil {
		err = l.roll(l.end.Offset, l.createSegment)
	}
	if err != nil {
		return nil, nil, err
	}
	return l.segmentFor(b)
}

// prepare readies the active segment for a write or a roll.
func (l *Log) prepare(s *segment, file vfs.File) error {
	if !l.changed {
		if err := s.pinIndex(); err != nil {
			return err
		}
		l.changed = true
	}
	if err := l.listActive(); err != nil {
		return err
	}
	if l.dirtyTail {
		if err := file.Truncate(s.index.size); err != nil {
			return err
		}
		l.dirtyTail = false
	}
	return nil
}

func (l *Log) writeAtEnd(file vfs.File, batches []byte) error {
	size := l.active().index.size
	_, err := file.WriteAt(batches, size)
	if err != nil {
		// Recovery would stop at what was written, and cut all that came after.
		l.dirtyTail = file.Truncate(size) != nil
	}
	return err
}

// shouldRoll reports whether b must not join s, if that holds what x describes.
func (l *Log) shouldRoll(s *segment, x *index, b record.Batch) bool {
	if x.damage != nil || x.size == 0 {
		// Nothing can be read past damage, so nothing is put there.
		return x.damage != nil
	}
	// Age is measured by the records' own times, so that all replicas roll alike.
	ageMs := b.MaxTimestamp() - x.firstTimestamp
	if x.firstTimestamp < 0 {
		ageMs = time.Now().UnixMilli() - s.openedMs
	} else if b.MaxTimestamp() < x.firstTimestamp {
		ageMs = 0
	}
	return x.size+int64(len(b)) > int64(min(l.settings.SegmentBytes, math.MaxInt32)) ||
		ageMs > l.rollAfterMs() ||
		x.isFull(l.settings.SegmentIndexBytes) ||
		b.LastOffset()-s.base > math.MaxInt32
}

// rollAfterMs is segment.ms less the active segment's share of the jitter,
// which keeps partitions that were created together from rolling together.
func (l *Log) rollAfterMs() int64 {
	bound := min(l.settings.SegmentJitterMs, l.settings.SegmentMs)
	if bound <= 0 {
		return l.settings.SegmentMs
	}
	return l.settings.SegmentMs - int64(l.jitter%uint64(bound))
}

// rollNow is roll for when no batch is being written.
func (l *Log) rollNow(base int64, create func(base int64) (*segment, error)) error {
	s := l.active().segment
	file, err := s.acquire()
	if err != nil {
		return err
	}
	defer s.Release()
	if err := l.prepare(s, file); err != nil {
		return err
	}
	return l.roll(base, create)
}

// roll starts a new segment, and leaves the syncs to a worker.
func (l *Log) roll(base int64, create func(base int64) (*segment, error)) error {
	if len(l.segments) == 1 {
		// Recovery sees a lost segment as a gap, unless it is the first.
		if err := l.store.disk.SyncDir(l.dir); err != nil {
			return l.writeError(err)
		}
	}
	s, err := create(base)
	if err != nil {
		return err
	}
	l.jitter = rand.Uint64()
	l.store.metrics.rolls.Inc()
	rolled := &snapshot{offset: base, content: l.producers.AppendSnapshot(nil)}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments, l.end = append(l.segments, placed{s, l.end.at}), l.history.position(base, l.end.at)
	l.rolled = rolled
	l.store.schedule(l, sealChore)
	return nil
}

// createSegment makes a segment's files. Its indexes stay empty on disk for
// as long as it takes appends.
func (l *Log) createSegment(base int64) (*segment, error) {
	s := l.newSegment(base, 0)
	// The .log comes last, because the segment exists once that does.
	for _, suffix := range []string{indexSuffix, timeIndexSuffix, logSuffix} {
		if err := createEmpty(l.store.disk, s.path(suffix)); err != nil {
			return nil, err
		}
	}
	return s, nil
}
