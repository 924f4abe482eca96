package record

import (
	"fmt"
	"io"
	"math"

	"github.com/klauspost/compress/gzip"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// The defaults of compression.gzip.level, compression.lz4.level and compression.zstd.level.
const (
	defaultGzipLevel = -1
	defaultLZ4Level  = 9
	defaultZstdLevel = 3
)

// Compress returns a copy of b with its records in codec, at the default level.
// If they are in that codec already, it returns b.
func (c *Codecs) Compress(b Batch, codec kafka.Codec) (Batch, error) {
	b, _, err := Next(b)
	if err != nil {
		return nil, err
	}
	rules := atDefaultLevel(codec)
	if !rules.recompresses(b) {
		return b, nil
	}
	p, err := c.open(b, math.MaxInt64)
	if err != nil {
		return nil, withCode(kafka.CorruptMessage, err)
	}
	defer p.release()
	b, err = c.recompress(&p, &rules)
	return b, withCode(kafka.CorruptMessage, err)
}

func atDefaultLevel(codec kafka.Codec) Rules {
	return Rules{
		Codec: codec, GzipLevel: defaultGzipLevel, LZ4Level: defaultLZ4Level, ZstdLevel: defaultZstdLevel,
		MaxBatchBytes: math.MaxInt32,
	}
}

// recompress copies a batch into the rules' codec. The records' bytes pass
// through unparsed, so nothing in them can change.
func (c *Codecs) recompress(p *payload, rules *Rules) (Batch, error) {
	out := &boundedBatch{limit: rules.MaxBatchBytes}
	out.batch = make(Batch, 0, max(len(p.batch)/2, HeaderSize))
	out.batch = append(out.batch, p.batch[:HeaderSize]...)

	var err error
	if rules.Codec == kafka.Uncompressed {
		err = p.copyTo(out)
	} else {
		err = c.deflate(out, p.copyTo, rules.Codec, rules.level())
	}
	if err != nil {
		return nil, err
	}
	out.batch[flagsAt] = out.batch[flagsAt]&^codecMask | byte(rules.Codec)
	out.batch.seal()
	return out.batch, nil
}

// deflate compresses into out whatever fill writes.
func (c *Codecs) deflate(out io.Writer, fill func(io.Writer) error, codec kafka.Codec, level int) error {
	lender := &c.deflaters
	if codec == kafka.Zstd && isHeavyZstdLevel(level) {
		lender = &c.heavyDeflaters
	}
	d, err := lender.get()
	if err != nil {
		return err
	}
	defer lender.put(d)
	w, err := d.encoder(codec, level)
	if err != nil {
		return err
	}
	w.Reset(out)
	defer w.Reset(io.Discard)
	if err := fill(w); err != nil {
		return err
	}
	return w.Close()
}

func (p *payload) copyTo(w io.Writer) (err error) {
	if p.streamed {
		_, err = io.Copy(w, p.stream())
	} else {
		_, err = w.Write(p.whole)
	}
	return err
}

// boundedBatch collects a recompressed batch, and stops it at its limit.
type boundedBatch struct {
	batch Batch
	limit int
}

func (b *boundedBatch) Write(data []byte) (int, error) {
	if len(data) > b.limit-len(b.batch) {
		return 0, kafka.MessageTooLarge.Errorf(
			"in the topic's compression.type the batch is larger than the %d bytes that max.message.bytes allows", b.limit)
	}
	b.batch = append(b.batch, data...)
	return len(data), nil
}

type encoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

// deflater keeps an encoder for each codec, at the level last asked for.
type deflater [kafka.Zstd + 1]struct {
	encoder encoder
	level   int
}

func (d *deflater) encoder(codec kafka.Codec, level int) (encoder, error) {
	if codec < 0 || int(codec) >= len(d) {
		return nil, fmt.Errorf("cannot compress with %v", codec)
	}
	if kept := d[codec]; kept.encoder != nil && kept.level == level {
		return kept.encoder, nil
	}
	var w encoder
	var err error
	switch codec {
	case kafka.Gzip:
		w, err = gzip.NewWriterLevel(nil, level)
	case kafka.Snappy:
		w = &blockWriter{framing: xerialFraming{}}
	case kafka.LZ4:
		w = &blockWriter{framing: newLZ4Framing(level)}
	default:
		w, err = newZstdEncoder(level)
	}
	if err != nil {
		return nil, err
	}
	d[codec].encoder, d[codec].level = w, level
	return w, nil
}

// framing is a format made of blocks that are compressed independently.
type framing interface {
	appendHeader(dst []byte) []byte
	appendBlock(dst, plain []byte) ([]byte, error)
	appendTrailer(dst []byte) []byte
}

const writtenBlockSize = 64 << 10

// blockWriter cuts what is written to it into the blocks of a framing.
type blockWriter struct {
	framing framing
	out     io.Writer
	plain   []byte // the unfinished block
	encoded []byte // not yet written to out
}

func (w *blockWriter) Reset(out io.Writer) {
	w.out, w.plain, w.encoded = out, w.plain[:0], w.framing.appendHeader(w.encoded[:0])
}

func (w *blockWriter) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		n := min(len(rest), writtenBlockSize-len(w.plain))
		w.plain, rest = append(w.plain, rest[:n]...), rest[n:]
		if len(w.plain) == writtenBlockSize {
			if err := w.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

func (w *blockWriter) flush() (err error) {
	if len(w.plain) > 0 {
		if w.encoded, err = w.framing.appendBlock(w.encoded, w.plain); err != nil {
			return err
		}
	}
	_, err = w.out.Write(w.encoded)
	w.plain, w.encoded = w.plain[:0], w.encoded[:0]
	return err
}

func (w *blockWriter) Close() error {
	if err := w.flush(); err != nil {
		return err
	}
	w.encoded = w.framing.appendTrailer(w.encoded)
	return w.flush()
}
