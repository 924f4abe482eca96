package commitlog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const rewriteBufferBytes = 128 << 10

// ErrOvertaken means that the log was truncated or closed, or the segments in
// question were deleted, while a scan or a rewrite was at work. Nothing is amiss.
var ErrOvertaken = errors.New("the log changed while it was being cleaned")

// Rewriter writes the segment that is to replace some sealed ones. It is for
// one goroutine, which must end it with Commit or Abort.
type Rewriter struct {
	log         *Log
	dir         string // where the log was; a move overtakes the rewrite
	from, until int64  // both are bases of segments
	// A truncation below either of these ends of the log overtakes the rewrite.
	since, began  Position
	intervalBytes int
	dropsMarkers  bool

	file   vfs.File // nil once the rewrite has ended
	buffer *bufio.Writer
	index  index
}

// Rewrite begins to replace the sealed segments with bases from `from` on and
// below until by one, whose base is from. A log has one rewrite at a time.
//
// since is the log's End from before the caller began to read it. A truncation
// below that makes what it read untrue, and overtakes the rewrite.
func (l *Log) Rewrite(from, until int64, since Position) (*Rewriter, error) {
	l.appendMu.Lock()
	v, intervalBytes := l.view(), l.settings.IndexIntervalBytes
	l.appendMu.Unlock()
	first, last := holding(v.segments, from), holding(v.segments, until-1)
	switch {
	case until <= from:
		return nil, fmt.Errorf("no segment of %s lies from offset %d to %d", l.Dir(), from, until)
	case !v.holds(since) || v.segments[first].base != from || last == len(v.segments)-1:
		return nil, ErrOvertaken
	}
	w := &Rewriter{log: l, from: from, until: v.segments[last+1].base, since: since, began: v.end, intervalBytes: intervalBytes, index: newIndex(from)}

	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	switch {
	case l.detached:
		return nil, ErrOvertaken
	case l.rewriting:
		return nil, fmt.Errorf("%s is being rewritten already", l.dir)
	}
	file, err := l.store.disk.OpenFile(l.path(from, cleanedSuffix), os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return nil, err
	}
	l.rewriting, w.dir = true, l.dir
	w.file, w.buffer = file, bufio.NewWriterSize(io.NewOffsetWriter(file, 0), rewriteBufferBytes)
	return w, nil
}

// Append adds a batch, which must have the first and last offset of one in the
// old segments. It may have fewer records, or none.
func (w *Rewriter) Append(b record.Batch) error {
	if err := b.CheckCRC(); err != nil {
		return fmt.Errorf("a rewritten batch of %s is not sound: %w", w.dir, err)
	}
	if b.BaseOffset() < w.index.next || b.LastOffset() >= w.until {
		return fmt.Errorf("a rewritten batch of %s has offsets %d to %d, outside %d to %d",
			w.dir, b.BaseOffset(), b.LastOffset(), w.index.next, w.until-1)
	}
	if b.LastOffset()-w.from > math.MaxInt32 || w.index.size+int64(b.Size()) > math.MaxInt32 {
		return fmt.Errorf("the batch at offset %d does not fit in %s", b.BaseOffset(), w.log.path(w.from, cleanedSuffix))
	}
	if _, err := w.buffer.Write(b[:b.Size()]); err != nil {
		return err
	}
	w.index.add(b, w.intervalBytes)
	return nil
}

// Drop notes a batch of the old segments that is left out.
func (w *Rewriter) Drop(b record.Batch) { w.dropsMarkers = w.dropsMarkers || b.IsControl() }

// Abort ends the rewrite without a trace. After Commit it does nothing.
func (w *Rewriter) Abort() {
	if w.file == nil {
		return
	}
	_ = w.file.Close() // its content is of no more use
	w.end()
}

func (w *Rewriter) end() {
	l := w.log
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	w.file, l.rewriting = nil, false
	if !l.detached {
		_ = removeIfPresent(l.store.disk, l.path(w.from, cleanedSuffix)) // or else the next Open does
	}
}

// Commit durably puts the new segment in the place of the old ones. Readers and
// appends go on meanwhile. A crash leaves the old segments or the new one, which
// may be followed by old ones that lie wholly after its last batch.
//
// After an error the log is unchanged, or else takes no more writes and the
// node has been told to stop.
func (w *Rewriter) Commit() error {
	if w.file == nil {
		return errors.New("the rewrite has ended")
	}
	defer w.Abort()
	if err := w.buffer.Flush(); err != nil {
		return err
	}
	// If this fails the file is thrown away, so no record is in doubt.
	if err := w.file.Sync(); err != nil {
		return err
	}
	l := w.log
	l.sealMu.Lock()
	defer l.sealMu.Unlock()
	if err := w.checkReplaceable(); err != nil {
		return err
	}
	// The log must end in a batch, so a gap waits until one after it is durable.
	if w.index.next < w.until {
		if err := l.Sync(w.until + 1); err != nil {
			return err
		}
	}
	if err := l.allowGapsBelow(w.until); err != nil {
		return l.writeError(err)
	}
	// A replay from an earlier snapshot would miss the markers that go, and leave their transactions open.
	if w.dropsMarkers {
		if err := l.removeSnapshotsBelow(w.until); err != nil {
			return l.writeError(err)
		}
	}
	// Or a power loss could bring back an earlier .swap file, which this one overlaps.
	if err := l.store.disk.SyncDir(l.dir); err != nil {
		return l.writeError(err)
	}
	if err := l.store.disk.Rename(l.path(w.from, cleanedSuffix), l.path(w.from, swapSuffix)); err != nil {
		return err
	}
	return w.swap()
}

// checkReplaceable needs sealMu, which keeps its answer true.
func (w *Rewriter) checkReplaceable() error {
	l := w.log
	v, err := l.view(), l.checkWritable()
	switch {
	case errors.Is(err, errClosed) || l.dir != w.dir || !v.holds(w.since) || !v.holds(w.began) || v.segments[len(v.segments)-1].base < w.until || v.segments[0].base > w.from:
		return ErrOvertaken
	case err != nil || v.segments[holding(v.segments, w.until)].start < v.end.at:
		return err
	}
	// Consumers and followers learn where the log ends from its last batch.
	afterKept, err := v.locate(w.index.next)
	if err == nil && afterKept.at < v.end.at {
		err = fmt.Errorf("a rewrite of %s must keep the log's last batch", l.dir)
	}
	return err
}

// swap carries out what the .swap file has decided. It needs sealMu.
func (w *Rewriter) swap() error {
	l := w.log
	// Until the files have moved, readers use the open file and the index in memory.
	s := l.newSegment(w.from, 0)
	s.index = w.index
	s.adopt(w.file)
	defer s.Release()
	w.end()

	var replaced []int64
	for _, old := range l.substitute(s, w.until) {
		old.abandon()
		replaced = append(replaced, old.base)
	}
	if err := l.completeSwap(w.from, replaced); err != nil {
		s.abandon()
		return l.halt(fmt.Errorf("cannot replace the cleaned segments of %s: %w", l.dir, err))
	}
	v := l.view()
	_, _ = l.listAborted(v, holding(v.segments, w.from)) // or else its first reader does
	// If the files cannot be written, as on a full disk, memory serves.
	_ = s.saveIndex(unsynced)
	return nil
}

// substitute shows readers s in the place of the segments from its base to
// until, and returns those. The bytes from until on keep their numbers.
func (l *Log) substitute(s *segment, until int64) (replaced []placed) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	first, after := holding(l.segments, s.base), holding(l.segments, until)
	replaced = l.segments[first:after]
	segments := slices.Concat(l.segments[:first], []placed{{s, replaced[0].start}}, l.segments[after:])
	shift := l.segments[after].start - s.index.size - replaced[0].start
	for i := range first + 1 {
		segments[i].start += shift
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments, l.history = segments, l.history.withRewrite(until)
	l.end = l.history.position(l.end.Offset, l.end.at)
	return replaced
}

// CleanedTo returns the offset below which no key occurs twice. It is at least
// the start offset.
func (l *Log) CleanedTo() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(l.cleanedTo, l.start)
}

// SetCleanedTo notes how far cleaning has come, which is never past the active
// segment's base. The next checkpoint records it. It does nothing if the log has
// been truncated below since; see Rewrite.
func (l *Log) SetCleanedTo(offset int64, since Position) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.history.holds(since) {
		l.cleanedTo = min(offset, l.active().base)
	}
}

// IsProducersLast reports whether the state of a producer that has not expired rests on b.
func (l *Log) IsProducersLast(b record.Batch) bool {
	if b.ProducerID() < 0 {
		return false
	}
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	return l.producers.IsLast(b)
}
