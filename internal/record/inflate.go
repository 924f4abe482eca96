package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

var errCutShort = errors.New("the data is cut short")

// inflater is the reusable state for decompressing one batch at a time.
type inflater struct {
	scratch []byte // a lane's whole output, or a stream's current block

	input  bytes.Reader
	gzip   *gzip.Reader
	snappy snappyBlocks
	lz4    lz4Blocks
	zstd   zstdInflater
}

// blocks is compressed data whose parts inflate independently.
type blocks interface {
	// next inflates one block into dst and returns its size, or io.EOF after
	// the last. With errOutgrown it stays put and returns a size that will do.
	next(dst []byte) (int, error)
}

// expectedSize guesses cheaply what data inflates to, in order to pass over
// lanes that are too small. A wrong guess costs only time.
func expectedSize(codec kafka.Codec, data []byte) (int64, error) {
	switch codec {
	case kafka.Gzip:
		// A gzip member ends with its own size.
		if len(data) < 4 {
			return 0, errCutShort
		}
		return int64(binary.LittleEndian.Uint32(data[len(data)-4:])), nil
	case kafka.Snappy:
		return snappySize(data)
	case kafka.LZ4:
		return int64(len(data)), nil
	case kafka.Zstd:
		return zstdSizeBound(data)
	}
	return 0, errors.New("there is no such codec")
}

// inflate decompresses all of data into size bytes, or fails with errOutgrown.
func (in *inflater) inflate(codec kafka.Codec, data []byte, size int) ([]byte, error) {
	if in.scratch == nil {
		in.scratch = make([]byte, size+zstdSlack)
	}
	switch codec {
	case kafka.Zstd:
		return in.zstd.inflate(in.scratch, data)
	case kafka.Gzip:
		if err := in.startGzip(data); err != nil {
			return nil, err
		}
		// The spare byte lets data of exactly size bytes reach its end.
		return fill(in.scratch[:size+1], func(dst []byte) (int, error) {
			if len(dst) == 0 {
				return 0, errOutgrown
			}
			return in.gzip.Read(dst)
		})
	}
	source, err := in.startBlocks(codec, data)
	if err != nil {
		return nil, err
	}
	return fill(in.scratch[:size], source.next)
}

func fill(dst []byte, read func([]byte) (int, error)) ([]byte, error) {
	for filled := 0; ; {
		n, err := read(dst[filled:])
		if errors.Is(err, io.EOF) {
			return dst[:filled+n], nil
		}
		if err != nil {
			return nil, err
		}
		filled += n
	}
}

func (in *inflater) startGzip(data []byte) error {
	if in.gzip == nil {
		in.gzip = new(gzip.Reader)
	}
	in.input.Reset(data)
	return in.gzip.Reset(&in.input)
}

func (in *inflater) startBlocks(codec kafka.Codec, data []byte) (blocks, error) {
	if codec == kafka.Snappy {
		return &in.snappy, in.snappy.start(data)
	}
	return &in.lz4, in.lz4.start(data)
}

// forgetInput keeps an idle inflater from holding on to a request's buffer.
func (in *inflater) forgetInput() {
	in.input.Reset(nil)
	in.snappy.rest, in.lz4.rest = nil, nil
}

// stream reads a batch's inflated records, up to a limit. Its errors name their cause.
type stream struct {
	codec       kafka.Codec
	source      io.Reader
	read, limit int64
	err         error
}

func (in *inflater) stream(codec kafka.Codec, data []byte, limit int64) *stream {
	s := &stream{codec: codec, limit: limit}
	switch codec {
	case kafka.Gzip:
		s.err = in.startGzip(data)
		s.source = in.gzip
	case kafka.Zstd:
		s.source, s.err = in.zstd.stream(data)
	default:
		r := &blockReader{scratch: &in.scratch, limit: limit}
		r.blocks, s.err = in.startBlocks(codec, data)
		s.source = r
	}
	if s.err != nil {
		s.err = undecodable(codec, s.err)
	}
	return s
}

func (s *stream) Read(dst []byte) (int, error) {
	if s.err != nil {
		return 0, s.err
	}
	n, err := s.source.Read(dst)
	s.read += int64(n)
	switch {
	case s.read > s.limit || errors.Is(err, errOutgrown):
		n, s.err = 0, inflatesPast(s.limit)
	case errors.Is(err, io.EOF):
		s.err = io.EOF
	case err != nil:
		s.err = undecodable(s.codec, err)
	}
	return n, s.err
}

// blockReader holds one inflated block at a time. It fails with errOutgrown
// rather than make room for a block that alone is over the limit.
type blockReader struct {
	blocks  blocks
	scratch *[]byte
	limit   int64
	unread  []byte
}

func (r *blockReader) Read(dst []byte) (int, error) {
	for len(r.unread) == 0 {
		n, err := r.blocks.next(*r.scratch)
		switch {
		case errors.Is(err, errOutgrown) && int64(n) <= max(r.limit, lz4MaxBlock):
			*r.scratch = make([]byte, n)
		case err != nil:
			return 0, err
		default:
			r.unread = (*r.scratch)[:n]
		}
	}
	n := copy(dst, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
