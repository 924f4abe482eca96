package commitlog

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// ErrBadReplica means that a leader sent a batch that cannot follow this log.
// Bytes above the high watermark can change on their way, so the remedy is to
// fetch again.
var ErrBadReplica = errors.New("the leader sent a batch that cannot be replicated")

// AppendReplicated adds batches as a leader sent them, in answer to a fetch
// under leaderEpoch. It ignores a last batch that is cut off.
//
// After an error the log keeps the batches before the one at fault. The result
// always says where the log ends, and whether a sync is owed.
func (l *Log) AppendReplicated(batches []byte, leaderEpoch int32) (Appended, error) {
	start, realigned, err := l.alignWith(batches, leaderEpoch)
	if realigned {
		defer l.AdvanceStart(start)
	}
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	appended := Appended{BaseOffset: l.end.Offset, End: l.end, Timestamp: kafka.NoTimestamp}
	if err = cmp.Or(err, l.checkWritable()); err != nil {
		return appended, err
	}
	sound, fault := l.soundPrefix(batches, leaderEpoch)
	for len(sound) > 0 {
		written, owesSync, err := l.writeRun(sound)
		if err != nil {
			return appended, l.writeError(err)
		}
		sound = sound[written:]
		appended.End, appended.OwesSync = l.end, appended.OwesSync || owesSync
	}
	return appended, fault
}

// alignWith moves the end of the log to the first batch, in the two cases in
// which a sound one cannot follow it. It returns the start offset as it was.
func (l *Log) alignWith(batches []byte, leaderEpoch int32) (start int64, realigned bool, err error) {
	b, v := record.Batch(batches), l.view()
	if len(b) < record.HeaderSize || b.BaseOffset() == v.end.Offset {
		return 0, false, nil
	}
	// The leader's start, at which this log was restarted, may lie inside a batch.
	straddles := l.Size() == 0 && b.BaseOffset() >= 0 && b.BaseOffset() < v.end.Offset && b.LastOffset() >= v.end.Offset
	if !straddles && !isBeyondReach(b, v.end.Offset) {
		return 0, false, nil
	}
	defer l.lockWriters()()
	if l.end != v.end || l.checkWritable() != nil || checkFollows(b, b.BaseOffset(), l.LastBatchEpoch(), leaderEpoch) != nil {
		return 0, false, nil
	}
	switch {
	case straddles:
		return v.start, true, l.restartAt(b.BaseOffset())
	case l.settings.Compacted:
		return v.start, true, l.leapTo(b)
	}
	return 0, false, nil
}

// isBeyondReach reports whether no segment that starts at next can hold b.
func isBeyondReach(b record.Batch, next int64) bool {
	return b.BaseOffset() > next && b.LastOffset()-next > math.MaxInt32
}

// leapTo starts a segment at b, after a gap that cleaning has left in the
// leader's log. It needs lockWriters.
func (l *Log) leapTo(b record.Batch) error {
	gapStart := l.end.Offset
	err := l.rollNow(b.BaseOffset(), l.createSegment)
	if err == nil {
		l.setEpochs(l.epochs.below(gapStart).with(b.LeaderEpoch(), gapStart))
		err = l.syncAll()
	}
	if err == nil {
		err = l.seal(l.rolled)
	}
	if err == nil {
		err = l.allowGapsBelow(b.BaseOffset())
	}
	if err != nil {
		return l.writeError(err)
	}
	return nil
}

// soundPrefix returns the whole batches that may follow the log, and what is
// wrong with the next one.
func (l *Log) soundPrefix(batches []byte, leaderEpoch int32) ([]byte, error) {
	next, epoch := l.end.Offset, l.LastBatchEpoch()
	rest := batches
	var fault error
	for len(rest) >= record.HeaderSize {
		b := record.Batch(rest)
		if fault = b.CheckHeader(); fault != nil || b.Size() > len(rest) {
			break
		}
		if l.settings.Compacted && len(rest) < len(batches) && isBeyondReach(b, next) {
			break // it comes first in the next fetch
		}
		if fault = checkFollows(b, next, epoch, leaderEpoch); fault != nil {
			break
		}
		next, epoch, rest = b.NextOffset(), b.LeaderEpoch(), rest[b.Size():]
	}
	if fault != nil {
		// The cause is not wrapped, because the codes of package record blame a client.
		fault = fmt.Errorf("%w after offset %d: %s", ErrBadReplica, next-1, fault.Error())
	}
	return batches[:len(batches)-len(rest)], fault
}

// checkFollows allows a gap in the offsets, as compaction leaves, if one segment can span it.
func checkFollows(b record.Batch, next int64, lastEpoch, leaderEpoch int32) error {
	switch first, epoch := b.BaseOffset(), b.LeaderEpoch(); {
	case first < next || b.NextOffset() <= first || b.LastOffset()-next > math.MaxInt32:
		return fmt.Errorf("it has offsets %d to %d", first, b.LastOffset())
	case epoch < lastEpoch:
		return fmt.Errorf("its leader epoch %d is below the log's, %d", epoch, lastEpoch)
	case epoch > leaderEpoch:
		return fmt.Errorf("its leader epoch %d is above that of the fetch, %d", epoch, leaderEpoch)
	}
	return b.CheckCRC()
}

// firstBatch needs batches to start with a whole one.
func firstBatch(batches []byte) record.Batch { return batches[:record.Batch(batches).Size()] }

// writeRun stores, in one write, as many of the batches as belong in one segment.
func (l *Log) writeRun(batches []byte) (written int, owesSync bool, err error) {
	s, file, err := l.segmentFor(firstBatch(batches))
	if err != nil {
		return 0, false, err
	}
	defer s.Release()
	// Readers see neither of these until the write is done. An epoch in which
	// this replica led and wrote nothing is no part of the leader's history.
	grown, epochs := s.index, l.epochs.below(l.end.Offset)
	for written < len(batches) {
		b := firstBatch(batches[written:])
		if written > 0 && l.shouldRoll(s, &grown, b) {
			break
		}
		// A new epoch may have begun anywhere in a gap. Taking the earliest offset
		// can make another replica cut too much, but never keep what diverged.
		epochs = epochs.with(b.LeaderEpoch(), grown.next)
		grown.add(b, l.settings.IndexIntervalBytes)
		written += len(b)
	}
	if err := l.writeAtEnd(file, batches[:written]); err != nil {
		return 0, false, err
	}
	for rest := batches[:written]; len(rest) > 0; rest = rest[record.Batch(rest).Size():] {
		grown.note(rest, l.applyToProducers(firstBatch(rest)))
	}
	l.setEpochs(epochs)
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	s.index = grown
	return written, l.extend(grown.next, written), nil
}
