package record

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const (
	// deleteHorizonBit says that the base timestamp is a delete horizon.
	deleteHorizonBit = 0x40

	// NoDeleteHorizon asks Thin not to start the clock of a batch's tombstones.
	NoDeleteHorizon = -1
)

// DeleteHorizon returns the time from which the batch's tombstones may be
// removed. It has one once a cleaning has seen them.
func (b Batch) DeleteHorizon() (ms int64, ok bool) {
	return b.BaseTimestamp(), b[flagsAt]&deleteHorizonBit != 0
}

// Thinner takes records out of batches, one batch at a time. It holds the
// batch that it makes, as compressed, and a bit for each record.
type Thinner struct {
	codecs *Codecs
	kept   []uint64 // a bit for each record
	out    boundedBatch
	staged *bufio.Writer // spares the compressor many small writes
}

// survivors describes the records that stay.
type survivors struct {
	count                        int32
	firstTimestamp, maxTimestamp int64
	hasTombstone                 bool
}

// NewThinner returns a thinner, which takes its buffers when it first needs them.
func (c *Codecs) NewThinner() *Thinner {
	return &Thinner{codecs: c, out: boundedBatch{limit: math.MaxInt32}}
}

// Thin returns a stored batch with only the records that keep accepts. Those
// are unchanged, and so are the batch's offsets, producer, epoch and codec. If
// a tombstone or a marker stays and the batch has no delete horizon, it gets horizonMs.
//
// The result is b itself if nothing changes, and a bare header if no record
// stays. It is valid until the next call. As with Each, keep must not wait.
func (t *Thinner) Thin(b Batch, horizonMs int64, keep func(Keyed) bool) (Batch, error) {
	if b.Count() == 0 && len(b) == HeaderSize {
		return b, nil
	}
	p, err := t.codecs.open(b, math.MaxInt64)
	if err != nil {
		return nil, withCode(kafka.CorruptMessage, err)
	}
	defer p.release()
	left, err := t.choose(&p, keep)
	if err != nil {
		return nil, withCode(kafka.CorruptMessage, err)
	}
	_, hasHorizon := b.DeleteHorizon()
	getsHorizon := left.hasTombstone && !hasHorizon && horizonMs != NoDeleteHorizon
	if left.count == b.Count() && !getsHorizon {
		return b, nil
	}

	t.out.batch = append(t.out.batch[:0], b[:HeaderSize]...)
	header := t.out.batch
	header.putInt32(countAt, left.count)
	switch {
	case left.count == 0:
		header[flagsAt] &^= codecMask | deleteHorizonBit
		header.putInt64(baseTimestampAt, kafka.NoTimestamp)
	case getsHorizon:
		header[flagsAt] |= deleteHorizonBit
		header.putInt64(baseTimestampAt, horizonMs)
	case !hasHorizon:
		header.putInt64(baseTimestampAt, left.firstTimestamp)
	}
	if left.count > 0 {
		header.putInt64(maxTimestampAt, left.maxTimestamp)
		if err := t.write(&p, header.BaseTimestamp()); err != nil {
			return nil, withCode(kafka.CorruptMessage, err)
		}
	}
	t.out.batch.seal()
	return t.out.batch, nil
}

// choose asks keep about each record, and notes its answers.
func (t *Thinner) choose(p *payload, keep func(Keyed) bool) (left survivors, err error) {
	t.kept = t.kept[:0]
	index := 0
	err = p.eachKey(func(r Keyed, timestamp int64) bool {
		if index%64 == 0 {
			t.kept = append(t.kept, 0)
		}
		if keep(r) {
			t.kept[index/64] |= 1 << (index % 64)
			if left.count++; left.count == 1 {
				left.firstTimestamp, left.maxTimestamp = timestamp, timestamp
			}
			left.maxTimestamp = max(left.maxTimestamp, timestamp)
			left.hasTombstone = left.hasTombstone || r.IsTombstone || p.batch.IsControl()
		}
		index++
		return true
	})
	return left, err
}

// write appends the chosen records to the new batch, in the old one's codec.
func (t *Thinner) write(p *payload, baseTimestamp int64) error {
	copyChosen := func(w io.Writer) error { return t.copyChosen(w, p, baseTimestamp) }
	codec := p.batch.Codec()
	if codec == kafka.Uncompressed {
		return copyChosen(&t.out)
	}
	rules := atDefaultLevel(codec)
	return t.codecs.deflate(&t.out, copyChosen, codec, rules.level())
}

// copyChosen gives each chosen record a new head, whose time counts from
// baseTimestamp. From the key on, its bytes pass through unparsed.
func (t *Thinner) copyChosen(w io.Writer, p *payload, baseTimestamp int64) error {
	if t.staged == nil {
		t.staged = bufio.NewWriterSize(nil, writtenBlockSize)
	}
	t.staged.Reset(w)
	defer t.staged.Reset(nil)
	records := p.records()
	var f fields
	for index := range p.batch.Count() {
		end := records.head(&f)
		if records.err == nil && t.kept[index/64]&(1<<(index%64)) != 0 {
			const attributes = 0 // a byte
			timestampDelta, offsetDelta := p.batch.timestampOf(&f)-baseTimestamp, int64(f.offsetDelta)
			size := int64(1+varintSize(timestampDelta)+varintSize(offsetDelta)) + end - records.position()
			head := append(binary.AppendVarint(t.staged.AvailableBuffer(), size), attributes)
			head = binary.AppendVarint(binary.AppendVarint(head, timestampDelta), offsetDelta)
			if _, err := t.staged.Write(head); err != nil {
				return err
			}
			if err := records.copyUntil(t.staged, end); err != nil {
				return err
			}
		}
		if err := records.leave(index, end); err != nil {
			return err
		}
	}
	return t.staged.Flush()
}
