package commitlog

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"sync"

	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	// One read covers the default distance between index entries.
	lookupBufferBytes = 4096 + 2*record.HeaderSize
	scanBufferBytes   = 256 << 10
)

var errTornBatch = errors.New("the file ends inside a batch")

// damageError says where a segment stops making sense. It does not unwrap,
// because the codes of package record blame the client.
type damageError struct {
	path  string
	at    int64
	cause error
}

func (e *damageError) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d: %v", e.path, e.at, e.cause)
}

// cursor walks the batches of a segment through a pooled buffer, so that no
// length that it finds there decides how much memory it takes.
type cursor struct {
	segment *segment
	file    vfs.File
	at      int64 // where the current batch starts
	limit   int64 // where the last batch ends

	window vfs.Window
	pool   *sync.Pool
	buffer *[]byte // the window's
}

// newCursor borrows a buffer from pool, until close.
func (s *segment) newCursor(file vfs.File, at, limit int64, pool *sync.Pool) cursor {
	c := s.cursorThrough(pool.Get().(*[]byte), file, at, limit)
	c.pool = pool
	return c
}

func (s *segment) cursorThrough(buffer *[]byte, file vfs.File, at, limit int64) cursor {
	return cursor{segment: s, file: file, at: at, limit: limit, window: vfs.NewWindow(file, limit, *buffer), buffer: buffer}
}

func (c *cursor) close() { c.pool.Put(c.buffer) }

func (c *cursor) done() bool { return c.at >= c.limit }

func (c *cursor) damaged(cause error) error {
	return &damageError{path: c.segment.path(logSuffix), at: c.at, cause: cause}
}

// bytesAt returns at least need bytes, which must lie below the limit and fit the buffer.
func (c *cursor) bytesAt(at int64, need int) ([]byte, error) {
	data, err := c.window.BytesAt(at, need)
	return data, c.unreadable(at, err)
}

// unreadable adds the place to an error, if there is one.
func (c *cursor) unreadable(at int64, err error) error {
	if err != nil {
		return fmt.Errorf("read %s at byte %d: %w", c.segment.path(logSuffix), at, err)
	}
	return nil
}

// header returns the current batch's header, valid until the cursor next reads.
func (c *cursor) header() (record.Batch, error) {
	if c.limit-c.at < record.HeaderSize {
		return nil, c.damaged(errTornBatch)
	}
	data, err := c.bytesAt(c.at, record.HeaderSize)
	if err != nil {
		return nil, err
	}
	header := record.Batch(data[:record.HeaderSize])
	if err := header.CheckHeader(); err != nil {
		return nil, c.damaged(err)
	}
	if int64(header.Size()) > c.limit-c.at {
		return nil, c.damaged(errTornBatch)
	}
	if first, base := header.BaseOffset(), c.segment.base; first < base || first-base > math.MaxInt32-(header.LastOffset()-first) {
		return nil, c.damaged(fmt.Errorf("offset %d does not belong in this segment", first))
	}
	return header, nil
}

// headerFrom is header for a batch that must not start below next.
func (c *cursor) headerFrom(next int64) (record.Batch, error) {
	header, err := c.header()
	if err == nil && header.BaseOffset() < next {
		return nil, c.damaged(fmt.Errorf("offset %d follows offset %d", header.BaseOffset(), next-1))
	}
	return header, err
}

// batch returns the current batch, checked against its CRC. One that does not
// fit the cursor's buffer is read into large, but only once it has proved sound.
func (c *cursor) batch(header record.Batch, large *[]byte) (record.Batch, error) {
	size := header.Size()
	if size > len(*c.buffer) {
		if err := c.checkCRC(header); err != nil {
			return nil, err
		}
		*large = slices.Grow((*large)[:0], size)[:size]
		return *large, c.unreadable(c.at, vfs.ReadFull(c.file, *large, c.at))
	}
	data, err := c.bytesAt(c.at, size)
	if err != nil {
		return nil, err
	}
	return data[:size:size], c.checkCRC(data)
}

func (c *cursor) checkCRC(header record.Batch) error {
	stated, actual := header.CRC(), uint32(0)
	for at, end := c.at+record.CRCFrom, c.at+int64(header.Size()); at < end; {
		data, err := c.bytesAt(at, 1)
		if err != nil {
			return err
		}
		data = data[:min(int64(len(data)), end-at)]
		actual = crc32.Update(actual, castagnoli(), data)
		at += int64(len(data))
	}
	if actual != stated {
		return c.damaged(errors.New("the batch does not match its CRC"))
	}
	return nil
}

// thoroughness says how much of each batch a scan reads.
type thoroughness bool

const (
	headersOnly thoroughness = false
	withCRCs    thoroughness = true
)

// scan visits the header of each batch in the first size bytes, and all of a
// marker. It stops with a *damageError at the first that is not sound.
func (s *segment) scan(file vfs.File, size int64, verify thoroughness, visit func(header record.Batch)) error {
	pool := &s.log.store.lookupBuffers
	if verify {
		pool = &s.log.store.scanBuffers
	}
	c := s.newCursor(file, 0, size, pool)
	defer c.close()
	header := make(record.Batch, 0, record.MaxMarkerBytes)
	for next := s.base; !c.done(); c.at += int64(header.Size()) {
		current, err := c.headerFrom(next)
		if err != nil {
			return err
		}
		if size := current.Size(); current.IsControl() && size <= record.MaxMarkerBytes {
			if current, err = c.bytesAt(c.at, size); err != nil {
				return err
			}
			current = current[:size]
		}
		header = append(header[:0], current...)
		if verify {
			if err := c.checkCRC(header); err != nil {
				return err
			}
		}
		next = header.NextOffset()
		visit(header)
	}
	return nil
}
