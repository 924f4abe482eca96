package commitlog

import (
	"context"
	"errors"
	"time"

	"github.com/tidemark-broker/tidemark/internal/record"
)

// SegmentInfo describes a segment.
type SegmentInfo struct {
	// Its offsets are from Base and below Next, which is the next segment's
	// base or the log's end.
	Base, Next int64
	Bytes      int64
	// FirstTimestamp is the greatest in the first batch, and MaxTimestamp in
	// any. The file's time stands in if no record has one, or if the segment is
	// damaged. Both are 0 in a sealed segment that is empty.
	FirstTimestamp, MaxTimestamp int64
	// Transactional says that it has transactional batches.
	Transactional bool
}

// Segments describes the segments, oldest first. The last is the active one.
func (l *Log) Segments() []SegmentInfo {
	for {
		v := l.view()
		infos := make([]SegmentInfo, len(v.segments))
		for i := range infos {
			infos[i] = v.describe(i)
		}
		if !l.replacedSegmentsOf(v) {
			return infos
		}
	}
}

func (v view) describe(i int) SegmentInfo {
	s := v.segments[i]
	info := SegmentInfo{Base: s.base, Next: v.endOf(i).Offset, Bytes: v.sizeOf(i)}
	if info.Bytes == 0 && i < len(v.segments)-1 {
		return info
	}
	whole, err := s.summarize()
	info.FirstTimestamp, info.MaxTimestamp = whole.firstTimestamp, whole.maxTimestamp
	info.Transactional = whole.transactions != noTransactions
	if err != nil || whole.maxTimestamp < 0 {
		info.MaxTimestamp = max(whole.maxTimestamp, s.modifiedMs())
	}
	if err != nil || whole.firstTimestamp < 0 {
		info.FirstTimestamp = info.MaxTimestamp
	}
	return info
}

// modifiedMs takes a file that it cannot see for new, so that nothing expires on a guess.
func (s *segment) modifiedMs() int64 {
	info, err := s.log.store.disk.Stat(s.path(logSuffix))
	if err != nil {
		return time.Now().UnixMilli()
	}
	return info.ModTime().UnixMilli()
}

// Scan visits, in order, the batches that have an offset from `from` on and
// below until, even below the start offset. Each has had its CRC checked, and is
// valid only during its visit. Segments may be rewritten or deleted meanwhile.
//
// Damage gives an error with the file and the position, which the caller
// reports. A truncation or a Close gives ErrOvertaken.
func (l *Log) Scan(ctx context.Context, from, until int64, visit func(record.Batch) error) error {
	buffer := l.store.scanBuffers.Get().(*[]byte)
	defer l.store.scanBuffers.Put(buffer)
	return l.ScanWith(ctx, *buffer, from, until, visit)
}

// ScanWith is Scan through the caller's buffer, whose length is the size of each read.
func (l *Log) ScanWith(ctx context.Context, buffer []byte, from, until int64, visit func(record.Batch) error) error {
	if len(buffer) < record.HeaderSize {
		buffer = make([]byte, record.HeaderSize)
	}
	began := l.view()
	scan := scanner{buffer: buffer, from: from, until: min(until, began.end.Offset), visit: visit}
	for v := began; scan.from < scan.until; {
		err := scan.segment(ctx, v, holding(v.segments, scan.from))
		switch {
		case l.view().era() != began.era():
			return ErrOvertaken
		case errors.Is(err, errRetired) && !l.replacedSegmentsOf(v):
			return ErrOvertaken
		case err != nil && !errors.Is(err, errRetired):
			return err
		}
		v = l.view()
	}
	return nil
}

// scanner is a Scan in progress.
type scanner struct {
	from, until int64
	visit       func(record.Batch) error
	buffer      []byte
	large       []byte // holds a batch that buffer cannot
}

// segment visits what is left of segment i, and moves from past it.
func (scan *scanner) segment(ctx context.Context, v view, i int) error {
	s, at := v.segments[i], int64(0)
	if scan.from > s.base {
		first, err := v.locate(scan.from)
		if err != nil {
			return err
		}
		at = first.at - s.start
	}
	file, err := s.acquire()
	if err != nil {
		return err
	}
	defer s.Release()
	c := s.cursorThrough(&scan.buffer, file, at, v.sizeOf(i))
	for next := s.base; !c.done(); {
		if err := ctx.Err(); err != nil {
			return err
		}
		header, err := c.headerFrom(next)
		if err != nil {
			return err
		}
		if header.BaseOffset() >= scan.until {
			break
		}
		next = header.NextOffset()
		b, err := c.batch(header, &scan.large)
		if err != nil {
			return err
		}
		if err := scan.visit(b); err != nil {
			return err
		}
		c.at, scan.from = c.at+int64(len(b)), next
	}
	scan.from = max(scan.from, v.endOf(i).Offset)
	return nil
}
