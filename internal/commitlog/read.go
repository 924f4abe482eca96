package commitlog

import (
	"errors"
	"slices"
	"sort"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// Locate returns the start of the batch that holds offset, or else of the next
// one. The end of the log takes no I/O. An offset below the start or above the
// end gives kafka.OffsetOutOfRange.
func (l *Log) Locate(offset int64) (Position, error) {
	v := l.view()
	if offset < v.start || offset > v.end.Offset {
		return Position{}, kafka.OffsetOutOfRange
	}
	if offset == v.end.Offset {
		return v.end, nil
	}
	i := holding(v.segments, offset)
	s, found := v.segments[i], v.endOf(i)
	err := s.walk(v.sizeOf(i), func(x *index) landmark { return x.byOffset(offset) }, func(header record.Batch, at int64) bool {
		if header.LastOffset() < offset {
			return true
		}
		found = Position{Offset: header.BaseOffset(), at: s.start + at}
		return false
	})
	if err != nil {
		return Position{}, l.storageError(err)
	}
	return found, nil
}

// BytesBetween returns the size of the batches between two positions, without I/O.
func (l *Log) BytesBetween(from, until Position) int64 { return max(until.at-from.at, 0) }

// Read returns whole batches between two positions, from one segment, and the
// position after them. They take at most maxBytes, except that atLeastOne lets
// the first batch be of any size. The caller releases the section.
//
// Nothing is read from the file unless maxBytes cuts the range short.
func (l *Log) Read(from, until Position, maxBytes int, atLeastOne bool) (section vfs.Section, next Position, err error) {
	if from.at >= until.at || maxBytes < record.HeaderSize && !atLeastOne {
		return vfs.Section{}, from, nil
	}
	v := l.view()
	i := sort.Search(len(v.segments), func(i int) bool { return v.segments[i].start > from.at }) - 1
	if i < 0 {
		return vfs.Section{}, from, kafka.OffsetOutOfRange
	}
	s := v.segments[i]
	if next = v.endOf(i); until.at <= next.at {
		next = until
	}
	if next.at-from.at > int64(maxBytes) {
		if next, err = s.lastBoundary(from, next, max(maxBytes, 0), atLeastOne); err != nil {
			return vfs.Section{}, from, l.storageError(err)
		}
	}
	if next.at == from.at {
		return vfs.Section{}, from, nil
	}
	file, err := s.acquire()
	if err != nil {
		return vfs.Section{}, from, l.storageError(err)
	}
	return vfs.Section{File: file, Offset: from.at - s.start, Length: int(next.at - from.at), Holder: s}, next, nil
}

// lastBoundary returns the end of the batches that fit in maxBytes after from.
func (s *segment) lastBoundary(from, until Position, maxBytes int, atLeastOne bool) (Position, error) {
	first := from.at - s.start
	limit := first + int64(maxBytes)
	start := func(x *index) landmark {
		if mark := x.byPosition(limit); mark.at > first {
			return mark
		}
		return landmark{at: first, lastOffset: kafka.NoOffset}
	}
	boundary := until
	err := s.walk(until.at-s.start, start, func(header record.Batch, at int64) bool {
		end := at + int64(header.Size())
		switch {
		case end <= limit:
			return true
		case at == first && atLeastOne:
			boundary = Position{Offset: header.NextOffset(), at: s.start + end}
		default:
			boundary = Position{Offset: header.BaseOffset(), at: s.start + at}
		}
		return false
	})
	return boundary, err
}

// walk visits the batches in the segment's first size bytes, from the landmark
// that start picks, for as long as visit returns true.
func (s *segment) walk(size int64, start func(*index) landmark, visit func(header record.Batch, at int64) bool) error {
	file, err := s.acquire()
	if err != nil {
		return err
	}
	defer s.Release()
	var mark landmark
	if err := s.withIndex(func(x *index) { mark = start(x) }); err != nil {
		return err
	}
	c := s.newCursor(file, mark.at, size, &s.log.store.lookupBuffers)
	defer c.close()
	if mark.lastOffset != kafka.NoOffset {
		// A mapped file was checked when it was mapped, but may have been overwritten since.
		if header, err := c.header(); err != nil || header.LastOffset() != mark.lastOffset {
			s.distrustIndex()
			return errors.Join(err, c.damaged(errStaleIndex))
		}
	}
	for !c.done() {
		header, err := c.header()
		if err != nil {
			return err
		}
		if !visit(header, c.at) {
			break
		}
		c.at += int64(header.Size())
	}
	return nil
}

// Found is a record that a lookup by time has found.
type Found struct {
	Offset, Timestamp int64
	LeaderEpoch       int32
}

// FindTimestamp returns the first record, from the log's start on, whose
// timestamp is at least atLeast.
func (l *Log) FindTimestamp(atLeast int64) (Found, bool, error) {
	return l.findTimestamp(l.view(), atLeast)
}

// FindMaxTimestamp returns the first record with the log's greatest timestamp.
func (l *Log) FindMaxTimestamp() (Found, bool, error) {
	v := l.view()
	greatest := int64(kafka.NoTimestamp)
	for _, s := range v.segments[holding(v.segments, v.start):] {
		whole, err := s.summarize()
		if err != nil {
			return Found{}, false, l.storageError(err)
		}
		greatest = max(greatest, whole.maxTimestamp)
	}
	if greatest == kafka.NoTimestamp {
		return Found{}, false, nil
	}
	// The summaries may count a batch that came after v.
	return l.findTimestamp(l.view(), greatest)
}

func (l *Log) findTimestamp(v view, atLeast int64) (Found, bool, error) {
	for i := holding(v.segments, v.start); i < len(v.segments); i++ {
		found, ok, err := v.segments[i].findTimestamp(v.sizeOf(i), atLeast, v.start)
		if err != nil {
			return Found{}, false, l.storageError(err)
		}
		if ok {
			return found, true, nil
		}
	}
	return Found{}, false, nil
}

func (s *segment) findTimestamp(size, atLeast, fromOffset int64) (found Found, ok bool, err error) {
	whole, err := s.summarize()
	if err != nil || whole.maxTimestamp < atLeast {
		return Found{}, false, err
	}
	file, err := s.acquire()
	if err != nil {
		return Found{}, false, err
	}
	defer s.Release()
	start := func(x *index) landmark {
		// The index may have grown past size since the caller looked.
		if mark := x.byTime(atLeast); mark.at < size {
			return mark
		}
		return x.byPosition(size - 1)
	}
	var batch record.Batch
	walkErr := s.walk(size, start, func(header record.Batch, at int64) bool {
		if header.MaxTimestamp() < atLeast || header.LastOffset() < fromOffset {
			return true
		}
		batch = slices.Grow(batch[:0], header.Size())[:header.Size()]
		if err = vfs.ReadFull(file, batch, at); err != nil {
			return false
		}
		found.LeaderEpoch = header.LeaderEpoch()
		if found.Offset, found.Timestamp, ok, err = s.log.store.codecs.FindTimestamp(batch, atLeast, fromOffset); err != nil {
			err = &damageError{path: s.path(logSuffix), at: at, cause: err}
		}
		return !ok && err == nil
	})
	return found, ok, errors.Join(walkErr, err)
}
