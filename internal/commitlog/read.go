package commitlog

import (
	"errors"
	"sort"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// Locate returns the start of the batch that holds offset, or else of the next
// one. The end of the log takes no I/O. An offset below the start or above the
// end gives kafka.OffsetOutOfRange.
func (l *Log) Locate(offset int64) (found Position, err error) {
	err = l.look(func(v view) (err error) {
		if offset < v.start || offset > v.end.Offset {
			return kafka.OffsetOutOfRange
		}
		found, err = v.locate(offset)
		return err
	})
	if err != nil {
		return Position{}, err
	}
	return found, nil
}

// look calls read with a view, and again with a newer one if a segment was
// rewritten or deleted under it. It does not blame the disk for what a
// truncation explains.
func (l *Log) look(read func(view) error) error {
	for {
		v := l.view()
		switch err := read(v); {
		case err == nil || errors.Is(err, kafka.OffsetOutOfRange):
			return err
		case l.view().era() != v.era():
			return errTruncated
		case !errors.Is(err, errRetired) || !l.replacedSegmentsOf(v):
			return l.storageError(err)
		}
	}
}

func (v view) locate(offset int64) (Position, error) {
	if offset == v.end.Offset {
		return v.end, nil
	}
	i := holding(v.segments, offset)
	s, found := v.segments[i], v.endOf(i)
	err := s.walk(v.sizeOf(i), func(x *index) landmark { return x.byOffset(offset) }, func(header record.Batch, at int64) bool {
		if header.LastOffset() < offset {
			return true
		}
		found = v.position(header.BaseOffset(), s.start+at)
		return false
	})
	return found, err
}

// BytesBetween returns the size of the batches between two positions, without
// I/O. If a rewrite has moved either since it was given out, that is an estimate.
func (l *Log) BytesBetween(from, until Position) int64 {
	switch {
	case from.Offset >= until.Offset:
		return 0
	case from.layout != until.layout:
		return max(until.at-from.at, 1)
	}
	return max(until.at-from.at, 0)
}

// Read returns whole batches between two positions, from one segment, and the
// position after them. They take at most maxBytes, except that atLeastOne lets
// the first batch be of any size. The caller releases the section. Without
// atLeastOne that is also empty while readers hold too many of the node's files.
//
// Nothing is read from the file unless maxBytes cuts the range short, or a
// rewrite has moved a position. One that a truncation has taken away gives
// kafka.NotLeaderOrFollower, and one in a deleted segment kafka.OffsetOutOfRange.
func (l *Log) Read(from, until Position, maxBytes int, atLeastOne bool) (section vfs.Section, next Position, err error) {
	return l.readWithin(l.store.files.limit/2, from, until, maxBytes, atLeastOne)
}

// ReadForFollower is Read with more files to draw on, so that slow consumers don't hold up replication.
func (l *Log) ReadForFollower(from, until Position, maxBytes int, atLeastOne bool) (section vfs.Section, next Position, err error) {
	return l.readWithin(l.store.files.limit/4*3, from, until, maxBytes, atLeastOne)
}

func (l *Log) readWithin(maxLent int, from, until Position, maxBytes int, atLeastOne bool) (section vfs.Section, next Position, err error) {
	if from.Offset >= until.Offset || maxBytes < record.HeaderSize && !atLeastOne {
		return vfs.Section{}, from, nil
	}
	err = l.look(func(v view) (err error) {
		section, next, err = v.read(maxLent, from, until, maxBytes, atLeastOne)
		return err
	})
	if err != nil || section.Length == 0 {
		return vfs.Section{}, from, err
	}
	return section, next, nil
}

// current returns p as it lies in v.
func (v view) current(p Position) (Position, error) {
	switch {
	case !v.holds(p):
		return p, errTruncated
	case !v.moved(p):
		return p, nil
	case p.Offset < v.segments[0].base:
		return p, kafka.OffsetOutOfRange
	}
	return v.locate(p.Offset)
}

func (v view) read(maxLent int, from, until Position, maxBytes int, atLeastOne bool) (section vfs.Section, next Position, err error) {
	if from, err = v.current(from); err == nil {
		until, err = v.current(until)
	}
	if err != nil || from.at >= until.at {
		return vfs.Section{}, from, err
	}
	// Of the segments that start at the same byte, all but the last are empty.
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
			return vfs.Section{}, from, err
		}
		next = v.position(next.Offset, next.at)
	}
	if next.at == from.at {
		return vfs.Section{}, from, nil
	}
	file, err := s.lend(maxLent, atLeastOne)
	if file == nil {
		return vfs.Section{}, from, err
	}
	return vfs.Section{File: file, Offset: from.at - s.start, Length: int(next.at - from.at), Holder: (*loan)(s.segment)}, next, nil
}

// lastBoundary returns the end of the batches that fit in maxBytes after from.
func (s placed) lastBoundary(from, until Position, maxBytes int, atLeastOne bool) (Position, error) {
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
			s.unmapIndex()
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
