package inspect

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	windowBytes = 256 << 10
	// searchEffort bounds the bytes checksummed in vain while looking for the next
	// sound batch, as a multiple of the file's size. Records can hold any number
	// of things that look like a header.
	searchEffort = 8
)

// batch is one batch of a segment, valid until the next is read.
type batch struct {
	header   record.Batch
	position int64
	sound    bool // it matches its CRC
	scanner  *scanner
}

// scanner walks a segment, and finds its way past damage.
type scanner struct {
	*run
	segment
	window vfs.Window
	size   int64
	next   int64 // the offset after the last sound batch

	effort int64
	failed bool // a read has failed, and was reported
	flawed bool // some bytes are not a sound batch
}

// scanned is what a scan learned of a segment as a whole.
type scanned struct {
	size int64
	// whole says that every byte is part of a sound batch.
	whole bool
	// torn says that only a torn tail is not.
	torn bool
}

// scan visits every batch whose header can be believed, until visit returns
// false. It reports the faults of framing and CRCs.
func (r *run) scan(s segment, visit func(batch) bool) scanned {
	file, size, err := r.open(s.path)
	if err != nil {
		r.unreadable(s.path, 0, err)
		return scanned{}
	}
	defer file.Close()
	r.totals.Segments++
	r.totals.Bytes += size
	sc := &scanner{run: r, segment: s, window: vfs.NewWindow(file, size, r.buffer), size: size, next: max(s.base, 0), effort: searchEffort * size}
	header := make(record.Batch, record.HeaderSize)
	for at := int64(0); at < size && !sc.failed && r.stopped == nil; {
		cause := sc.frame(at, header)
		sound := cause == nil && sc.matchesCRC(at, header)
		if sc.failed {
			break
		}
		if cause != nil || !sound && !sc.leadsOn(at+int64(header.Size())) {
			resume, torn := sc.skip(at, cause)
			if torn {
				return scanned{size: size, torn: !sc.flawed}
			}
			at, sc.flawed = resume, true
			continue
		}
		if sound {
			sc.next = header.NextOffset()
		} else {
			sc.flawed = true
			r.report(Damage, s.path, at, "the batch of offsets %d to %d does not match its CRC", header.BaseOffset(), header.LastOffset())
		}
		r.totals.Batches++
		if !visit(batch{header: header, position: at, sound: sound, scanner: sc}) {
			return scanned{size: size}
		}
		at += int64(header.Size())
	}
	return scanned{size: size, whole: !sc.failed && !sc.flawed}
}

// bytesAt returns at least need bytes, which must lie in the file, or nil after a failure.
func (sc *scanner) bytesAt(at int64, need int) []byte {
	if sc.failed {
		return nil
	}
	data, err := sc.window.BytesAt(at, need)
	if err != nil {
		sc.failed = true
		sc.unreadable(sc.path, at, err)
	}
	return data
}

// chunks visits a range of the file, and reports whether it got to the end.
func (sc *scanner) chunks(from, until int64, visit func([]byte) bool) bool {
	for from < until {
		data := sc.bytesAt(from, 1)
		data = data[:min(int64(len(data)), until-from)]
		if sc.failed || !visit(data) {
			return false
		}
		from += int64(len(data))
	}
	return true
}

// frame copies the header at a position, and checks that its batch fits the file.
func (sc *scanner) frame(at int64, header record.Batch) error {
	if sc.size-at < record.HeaderSize {
		return record.ErrTruncated
	}
	copy(header, sc.bytesAt(at, record.HeaderSize))
	if err := header.CheckHeader(); err != nil {
		return errors.New(*kafka.WireMessage(err))
	}
	if int64(header.Size()) > sc.size-at {
		return record.ErrTruncated
	}
	return nil
}

func (sc *scanner) checksum(from, until int64, table *crc32.Table) (crc uint32) {
	sc.chunks(from, until, func(data []byte) bool {
		crc = crc32.Update(crc, table, data)
		return true
	})
	return crc
}

func (sc *scanner) matchesCRC(at int64, header record.Batch) bool {
	if header.Size() <= windowBytes {
		sc.bytesAt(at, header.Size()) // so that reading its records needs no second read
	}
	return sc.checksum(at+record.CRCFrom, at+int64(header.Size()), crc32.MakeTable(crc32.Castagnoli)) == header.CRC()
}

// leadsOn reports whether a damaged batch's length can be believed, because the
// file or a batch ends where it says.
func (sc *scanner) leadsOn(end int64) bool {
	return end == sc.size || sc.frame(end, make(record.Batch, record.HeaderSize)) == nil
}

// skip reports the bytes from a position up to the next sound batch. A nil cause is a wrong CRC.
func (sc *scanner) skip(at int64, cause error) (resume int64, torn bool) {
	zeros := sc.chunks(at, sc.size, allZero)
	resume, searched := sc.size, true
	if !zeros {
		resume, searched = sc.search(at + 1)
	}
	what, cutShort := "the batch does not match its CRC", errors.Is(cause, record.ErrTruncated)
	switch {
	case zeros && sc.size-at >= record.HeaderSize:
		what = "the file ends in zeros"
	case cutShort && resume == sc.size:
		what = "the file ends inside a batch"
	case cutShort:
		what = "the batch states a length that passes the end of the file"
	case cause != nil:
		what = cause.Error()
	}
	switch old := sc.isOldFormat(at); {
	case sc.failed:
	case old:
		sc.report(Unchecked, sc.path, at, "%d bytes start with a message in a format from before Kafka 0.11, which Tidemark does not read", resume-at)
	case resume < sc.size:
		sc.report(Damage, sc.path, at, "%s; the next sound batch is at byte %d", what, resume)
	case !searched:
		sc.report(Damage, sc.path, at, "%s; gave up looking for a sound batch in the last %d bytes", what, resume-at)
	case (zeros || cutShort) && sc.active && sc.next >= sc.syncedTo:
		sc.report(Repairable, sc.path, at, "%s, as after a crash; a start cuts these %d bytes, and the log ends at offset %d", what, resume-at, sc.next)
		return resume, true
	default:
		sc.report(Damage, sc.path, at, "%s; the last %d bytes hold no sound batch", what, resume-at)
	}
	return resume, false
}

// search finds the next sound batch that can follow the last, or else the end
// of the file. searched is false if it gave up.
func (sc *scanner) search(from int64) (at int64, searched bool) {
	const magicAt, magic = 16, 2
	header := make(record.Batch, record.HeaderSize)
	for at = from; at+record.HeaderSize <= sc.size && !sc.failed; at++ {
		data := sc.bytesAt(at, record.HeaderSize)
		if data == nil || data[magicAt] != magic {
			continue
		}
		candidate := record.Batch(data)
		if size := int64(candidate.Size()); size < record.HeaderSize || size > sc.size-at ||
			candidate.BaseOffset() < sc.next || !sc.spans(candidate) || sc.frame(at, header) != nil {
			continue
		}
		if sc.matchesCRC(at, header) {
			return at, true
		}
		if sc.effort -= int64(header.Size()); sc.effort < 0 {
			return sc.size, false
		}
	}
	return sc.size, true
}

// spans reports whether a batch's offsets can lie in the segment, whose indexes count from its base in 31 bits.
func (s segment) spans(b record.Batch) bool {
	first, last := b.BaseOffset(), b.LastOffset()
	return first >= max(s.base, 0) && last >= first && last < math.MaxInt64 && (s.base < 0 || last-s.base <= math.MaxInt32)
}

// isOldFormat recognises a sound message of magic 0 or 1.
func (sc *scanner) isOldFormat(at int64) bool {
	if sc.size-at < record.OldHeaderSize {
		return false
	}
	data := sc.bytesAt(at, record.OldHeaderSize)
	if data == nil {
		return false
	}
	size, stated, ok := record.OldHeader(data)
	if !ok || size > min(sc.size-at, sc.effort) {
		return false
	}
	sc.effort -= size
	return sc.checksum(at+record.OldCRCFrom, at+size, crc32.IEEETable) == stated
}

// records visits the batch's records until visit returns false. It reports
// those that do not decode, unless the CRC has already shown that they may not.
func (b batch) records(withData bool, visit func(record.Record, record.Headers) bool) {
	sc, size := b.scanner, b.header.Size()
	var err error
	if size > maxBatchBytes {
		err = fmt.Errorf("they are %w: the batch has %d bytes", record.ErrTooLarge, size)
	} else if data := sc.bytesAt(b.position, size); data != nil {
		// The file may have changed since the header was read.
		copy(data, b.header)
		err = sc.codecs.Examine(data[:size], maxInflatedBytes, withData, func(r record.Record, headers record.Headers) bool {
			sc.totals.Records++
			return visit(r, headers) && sc.stopped == nil
		})
	}
	if err == nil || !b.sound {
		return
	}
	severity := Damage
	if errors.Is(err, record.ErrTooLarge) {
		severity = Unchecked
	}
	b.report(severity, "cannot decode the batch of offsets %d to %d: %v", b.header.BaseOffset(), b.header.LastOffset(), err)
}

func (b batch) report(severity Severity, format string, args ...any) {
	b.scanner.report(severity, b.scanner.path, b.position, format, args...)
}
