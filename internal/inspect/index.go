package inspect

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// indexReader reads the entries of either index, one at a time.
type indexReader struct {
	path   string
	base   int64
	times  bool // it is a time index
	file   vfs.File
	size   int64
	source *bufio.Reader
	read   int64

	// The current entry, while there is one.
	present   bool
	at        int64 // in the index
	offset    int64
	position  int64 // only in an offset index
	timestamp int64 // only in a time index

	// flaw is the first thing found wrong, at flawAt. It ends the reading.
	flaw   string
	flawAt int64
	err    error
}

// openIndex returns the reader at the first entry, or nil for a file that it has reported as unreadable.
func (r *run) openIndex(path string, base int64, times bool) *indexReader {
	file, size, err := r.open(path)
	if err != nil {
		r.unreadable(path, 0, err)
		return nil
	}
	x := &indexReader{path: path, base: base, times: times, file: file, size: size}
	x.source = bufio.NewReader(x.content())
	x.advance()
	return x
}

func (x *indexReader) content() io.Reader { return io.NewSectionReader(x.file, 0, x.size) }

func (x *indexReader) fail(format string, args ...any) {
	x.present, x.flaw, x.flawAt = false, fmt.Sprintf(format, args...), x.at
}

// advance passes over the zeros with which Kafka fills an active segment's index.
func (x *indexReader) advance() {
	width := commitlog.OffsetEntryBytes
	if x.times {
		width = commitlog.TimeEntryBytes
	}
	x.present = false
	for start := x.read; x.read < x.size; {
		x.at = x.read
		ahead, err := x.source.Peek(2 * width)
		if err != nil && !errors.Is(err, io.EOF) {
			x.err = err
			return
		}
		if len(ahead) < width {
			x.fail("the file ends inside an entry")
			return
		}
		// A first record with timestamp 0 gives a time entry that is all zeros.
		isEntry := !allZero(ahead[:width]) || x.times && x.at == 0 && (len(ahead) == width || !allZero(ahead))
		if isEntry && x.times {
			x.timestamp, x.offset = commitlog.ParseTimeEntry(ahead, x.base)
		} else if isEntry {
			x.offset, x.position = commitlog.ParseOffsetEntry(ahead, x.base)
		}
		_, _ = x.source.Discard(width) // these bytes are buffered
		x.read += int64(width)
		if x.present = isEntry; isEntry {
			if x.at != start {
				x.at = start
				x.fail("zeros lie between the entries")
			}
			return
		}
	}
}

func allZero(data []byte) bool { return len(bytes.TrimLeft(data, "\x00")) == 0 }

// indexCheck compares an index with its segment's batches, as they go by.
type indexCheck struct {
	*indexReader
	// reached says that the current offset entry's position has been found.
	reached bool
	// latest is the timestamp of the last time entry that was found right.
	latest int64
}

// compareOffsets allows an entry to name the last of several batches that were
// appended together, as Kafka's followers and cleaner may write it.
func (x *indexCheck) compareOffsets(b batch) {
	if !x.present || !x.reached && x.position > b.position {
		return
	}
	last := b.header.LastOffset()
	switch x.reached = x.reached || x.position == b.position; {
	case !x.reached:
		x.fail("the entry for offset %d points to byte %d, which is out of order or not the start of a batch", x.offset, x.position)
	case x.offset < last:
		x.fail("the entry for offset %d points to byte %d, and no batch from there on ends with that offset", x.offset, x.position)
	case x.offset == last:
		x.reached = false
		x.advance()
	}
}

// compareTimes takes the greatest timestamp up to and including b.
func (x *indexCheck) compareTimes(b batch, greatest int64) {
	switch {
	case !x.present || x.offset > b.header.LastOffset():
	case x.offset < b.header.BaseOffset():
		x.fail("the entry for offset %d is out of order, or no batch has that offset", x.offset)
	case x.timestamp != greatest:
		x.fail("the entry gives timestamp %d for offset %d, where the greatest so far is %d", x.timestamp, x.offset, greatest)
	default:
		x.latest = x.timestamp
		x.advance()
	}
}
