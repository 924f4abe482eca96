package commitlog

import (
	"errors"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// Found is a record that a lookup by time has found.
type Found struct {
	Offset, Timestamp int64
	LeaderEpoch       int32
}

// FindTimestamp returns the first record, from the log's start on, whose
// timestamp is at least atLeast.
func (l *Log) FindTimestamp(atLeast int64) (found Found, ok bool, err error) {
	err = l.look(func(v view) (err error) {
		found, ok, err = v.findTimestamp(atLeast)
		return err
	})
	return found, ok, err
}

// FindMaxTimestamp returns the first record with the log's greatest timestamp.
func (l *Log) FindMaxTimestamp() (found Found, ok bool, err error) {
	err = l.look(func(v view) error {
		// A summary also counts the time of a batch that cleaning has emptied.
		for _, bySummary := range []bool{true, false} {
			greatest, err := v.maxTimestamp(bySummary)
			if err != nil || greatest == kafka.NoTimestamp {
				return err
			}
			// The summaries may count a batch that came after v.
			if found, ok, err = l.view().findTimestamp(greatest); ok || err != nil {
				return err
			}
		}
		return nil
	})
	return found, ok, err
}

func (v view) maxTimestamp(bySummary bool) (int64, error) {
	greatest := int64(kafka.NoTimestamp)
	for i := holding(v.segments, v.start); i < len(v.segments); i++ {
		s := v.segments[i]
		whole, err := s.summarize()
		timestamp := whole.maxTimestamp
		if err == nil && timestamp > greatest && (!bySummary || s.base < v.start) {
			timestamp, err = s.maxTimestampFrom(v.sizeOf(i), v.start)
		}
		if err != nil {
			return 0, err
		}
		greatest = max(greatest, timestamp)
	}
	return greatest, nil
}

// maxTimestampFrom reads the segment, and leaves out the records below an offset.
func (s *segment) maxTimestampFrom(size, fromOffset int64) (int64, error) {
	greatest, straddling := int64(kafka.NoTimestamp), int64(kafka.NoTimestamp)
	var straddlingEnd int64
	err := s.walk(size, func(x *index) landmark { return x.byOffset(fromOffset) }, func(header record.Batch, at int64) bool {
		switch {
		case header.Count() == 0:
		case header.BaseOffset() >= fromOffset:
			greatest = max(greatest, header.MaxTimestamp())
		case header.LastOffset() >= fromOffset:
			straddling, straddlingEnd = header.MaxTimestamp(), at+int64(header.Size())
		}
		return true
	})
	// The header of a batch around the offset gives only a bound. Halving the
	// range finds the rest without holding its records in memory.
	for err == nil && greatest < straddling {
		middle := straddling - int64(uint64(straddling-greatest)/2)
		found, ok, findErr := s.findTimestamp(straddlingEnd, middle, fromOffset)
		if err = findErr; ok {
			greatest = found.Timestamp
		} else {
			straddling = middle - 1
		}
	}
	return greatest, err
}

func (v view) findTimestamp(atLeast int64) (Found, bool, error) {
	for i := holding(v.segments, v.start); i < len(v.segments); i++ {
		found, ok, err := v.segments[i].findTimestamp(v.sizeOf(i), atLeast, v.start)
		if ok || err != nil {
			return found, ok, err
		}
	}
	return Found{}, false, nil
}

func (s *segment) findTimestamp(size, atLeast, fromOffset int64) (found Found, ok bool, err error) {
	whole, err := s.summarize()
	if err != nil || whole.maxTimestamp < atLeast || size == 0 {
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
		if header.MaxTimestamp() < atLeast || header.LastOffset() < fromOffset || header.Count() == 0 {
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
