package record

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Codecs holds a node's compressors and decompressors. It is safe for
// concurrent use, and allocates them only when a batch needs one.
//
// A compressed batch is inflated in the smallest of four lanes that it fits.
// Three inflate it whole, into at most 128 KiB, 1 MiB and 8 MiB; the last reads
// it as a stream. Each lane serves a few batches at a time and makes the rest
// wait. So memory does not grow with the number of callers, and small batches
// do not queue behind huge ones.
//
// With every lane full that is about 60 MiB on two cores and 80 MiB on many.
// Recompression adds up to 35 MiB, or 70 MiB at zstd's levels from 10. A snappy
// block above 8 MiB adds its own size, which is at most 22 times its size as
// sent; one is inflated at a time. Idle memory goes back to the garbage
// collector, except that of the two small lanes.
//
// Under testing/synctest a Codecs belongs to the bubble that made it.
type Codecs struct {
	lanes   [3]lane
	streams pool[inflater]

	deflaters      pool[deflater]
	heavyDeflaters pool[deflater] // for settings whose tables take tens of megabytes

	closed    chan struct{}
	closeOnce sync.Once
}

// lane inflates batches whose records take up to size bytes.
type lane struct {
	size int
	pool[inflater]
}

// errOutgrown sends a batch on to the next lane.
var errOutgrown = errors.New("the records do not fit the buffer")

// NewCodecs returns the codecs for one node.
func NewCodecs() *Codecs {
	closed := make(chan struct{})
	// More values than cores would only hold memory while they wait for a core.
	upTo := func(most int) chan struct{} { return make(chan struct{}, min(max(runtime.GOMAXPROCS(0), 2), most)) }
	return &Codecs{
		lanes: [...]lane{
			{128 << 10, pool[inflater]{lent: upTo(16), closed: closed, pinned: true}},
			{1 << 20, pool[inflater]{lent: upTo(8), closed: closed, pinned: true}},
			{8 << 20, pool[inflater]{lent: upTo(3), closed: closed}},
		},
		streams:        pool[inflater]{lent: upTo(1), closed: closed},
		deflaters:      pool[deflater]{lent: upTo(4), closed: closed},
		heavyDeflaters: pool[deflater]{lent: upTo(1), closed: closed},
		closed:         closed,
	}
}

// Close makes calls that wait for a lane, or would have to, fail with
// kafka.RequestTimedOut. A stopping node calls it before it waits for its
// connections, so that a queue of huge batches cannot hold up the stop.
func (c *Codecs) Close() { c.closeOnce.Do(func() { close(c.closed) }) }

// payload is the uncompressed bytes of a batch's records, on loan until release.
type payload struct {
	batch    Batch
	limit    int64
	whole    []byte // unless streamed
	streamed bool

	inflater *inflater // nil for an uncompressed batch
	lender   *pool[inflater]
}

// open makes the records of b readable. Compressed ones may take limit bytes.
func (c *Codecs) open(b Batch, limit int64) (payload, error) {
	codec, data := b.Codec(), []byte(b[HeaderSize:])
	if codec == kafka.Uncompressed {
		return payload{batch: b, whole: data}, nil
	}
	expected, err := expectedSize(codec, data)
	if err != nil {
		return payload{}, undecodable(codec, err)
	}
	for i := range c.lanes {
		if expected > int64(c.lanes[i].size) {
			continue
		}
		if p, err := c.lanes[i].open(b, limit); !errors.Is(err, errOutgrown) {
			return p, err
		}
	}
	in, err := c.streams.get()
	if err != nil {
		return payload{}, err
	}
	return payload{batch: b, limit: limit, streamed: true, inflater: in, lender: &c.streams}, nil
}

func (l *lane) open(b Batch, limit int64) (p payload, err error) {
	in, err := l.get()
	if err != nil {
		return payload{}, err
	}
	defer func() {
		if p.inflater == nil {
			in.forgetInput()
			l.put(in)
		}
	}()
	whole, err := in.inflate(b.Codec(), b[HeaderSize:], l.size)
	switch {
	case errors.Is(err, errOutgrown):
		return payload{}, err
	case err != nil:
		return payload{}, undecodable(b.Codec(), err)
	case int64(len(whole)) > limit:
		return payload{}, inflatesPast(limit)
	}
	return payload{batch: b, whole: whole, inflater: in, lender: &l.pool}, nil
}

func (p *payload) release() {
	if p.inflater != nil {
		p.inflater.forgetInput()
		p.lender.put(p.inflater)
	}
}

// records starts at the first record. It ends any earlier pass over a stream.
func (p *payload) records() cursor {
	if !p.streamed {
		return cursor{buffer: p.whole}
	}
	return cursor{source: p.stream()}
}

func (p *payload) stream() *stream {
	return p.inflater.stream(p.batch.Codec(), p.batch[HeaderSize:], p.limit)
}

func undecodable(codec kafka.Codec, cause error) error {
	return fmt.Errorf("the records do not decompress as %v: %w", codec, cause)
}

var errInflatesPast = errors.New("the batch inflates to more than")

func inflatesPast(limit int64) error {
	return fmt.Errorf("%w the %d bytes that tidemark.max.inflated.batch.bytes allows", errInflatesPast, limit)
}

// withCode gives code to an error that has none.
func withCode(code kafka.ErrorCode, err error) error {
	if err == nil || kafka.CodeOf(err) != kafka.UnknownServerError {
		return err
	}
	return code.Errorf("%v", err)
}
