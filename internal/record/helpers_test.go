package record

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// The tests encode with kmsg and the compression libraries' own writers, and
// decode with their readers, so that this package is never its own witness.

const now = 1_800_000_000_000

var allCodecs = []kafka.Codec{kafka.Uncompressed, kafka.Gzip, kafka.Snappy, kafka.LZ4, kafka.Zstd}

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantRefusal(t failer, err error, code kafka.ErrorCode, mention string) {
	t.Helper()
	if message := kafka.WireMessage(err); kafka.CodeOf(err) != code || message == nil || !strings.Contains(*message, mention) {
		t.Fatalf("got error %v, want %v that mentions %q", err, code, mention)
	}
}

func defaultRules() *Rules {
	return &Rules{
		Codec: kafka.ProducerCodec, GzipLevel: defaultGzipLevel, LZ4Level: defaultLZ4Level, ZstdLevel: defaultZstdLevel,
		TimestampBeforeMaxMs: math.MaxInt64, TimestampAfterMaxMs: 3_600_000,
		MaxBatchBytes: 1<<20 + 12, MaxRecordBytes: math.MaxInt32, MaxInflatedBytes: 256 << 20,
	}
}

// streamingCodecs has no room in its lanes, so that small batches are streamed.
func streamingCodecs() *Codecs {
	c := NewCodecs()
	for i := range c.lanes {
		c.lanes[i].size = -1
	}
	return c
}

// bothPaths gives codecs that inflate a small batch whole, and as a stream.
func bothPaths() map[string]*Codecs {
	return map[string]*Codecs{"whole": NewCodecs(), "streamed": streamingCodecs()}
}

// encodeRecord fills in the record's length.
func encodeRecord(r kmsg.Record) []byte {
	r.Length = 0
	body := r.AppendTo(nil)[1:]
	return append(binary.AppendVarint(nil, int64(len(body))), body...)
}

// batchOf makes an uncompressed batch whose timestamp deltas count from now.
func batchOf(records ...kmsg.Record) Batch {
	var encoded []byte
	maxTimestamp := int64(kafka.NoTimestamp)
	for i, r := range records {
		r.OffsetDelta = int32(i)
		encoded = append(encoded, encodeRecord(r)...)
		maxTimestamp = max(maxTimestamp, now+r.TimestampDelta64)
	}
	header := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)),
		FirstTimestamp: now, MaxTimestamp: maxTimestamp, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}
	return withPayload(header.AppendTo(nil), kafka.Uncompressed, encoded)
}

func threeRecords() Batch {
	return batchOf(
		kmsg.Record{Key: []byte("a"), Value: bytes.Repeat([]byte("first "), 40)},
		kmsg.Record{TimestampDelta64: 20, Value: []byte{}, Headers: []kmsg.Header{{Key: "h", Value: []byte("v")}, {Key: ""}}},
		kmsg.Record{TimestampDelta64: -5, Key: []byte{}},
	)
}

// events makes a batch of about size bytes of JSON.
func events(size int) Batch {
	rng := rand.New(rand.NewPCG(1, 2))
	var records []kmsg.Record
	for total := 0; total < size; {
		value := fmt.Appendf(nil, `{"id":"%016x","user":%d,"action":%q,"page":"/products/%d","agent":"Mozilla/5.0 (X11; Linux x86_64)","amount":%.2f,"time":%d}`,
			rng.Uint64(), rng.IntN(100_000), []string{"view", "click", "buy"}[rng.IntN(3)], rng.IntN(5000), rng.Float64()*100, now+total)
		records = append(records, kmsg.Record{Value: value})
		total += len(value) + 10
	}
	return batchOf(records...)
}

// withPayload puts other bytes after b's header, with a true length and CRC.
func withPayload(b Batch, codec kafka.Codec, payload []byte) Batch {
	out := append(Batch(bytes.Clone(b[:HeaderSize])), payload...)
	out[flagsAt] = out[flagsAt]&^codecMask | byte(codec)
	out.seal()
	return out
}

// edited returns a changed copy of b with a true CRC.
func edited(b Batch, edit func(Batch)) Batch {
	b = bytes.Clone(b)
	edit(b)
	b.renewCRC()
	return b
}

// form is one way in which clients compress.
type form struct {
	name     string
	codec    kafka.Codec
	compress func(plain []byte) []byte
}

func (f form) of(b Batch) Batch { return withPayload(b, f.codec, f.compress(b[HeaderSize:])) }

var (
	plainForm  = form{"uncompressed", kafka.Uncompressed, func(p []byte) []byte { return p }}
	gzipForm   = form{"gzip", kafka.Gzip, gzipped}
	rawSnappy  = form{"snappy raw", kafka.Snappy, func(p []byte) []byte { return s2.EncodeSnappy(nil, p) }}
	xerialForm = form{"snappy xerial", kafka.Snappy, func(p []byte) []byte { return xerial.Encode(nil, p) }}
	goLZ4      = form{"lz4 with 4 MiB blocks and a checksum", kafka.LZ4, func(p []byte) []byte { return lz4Frame(p) }}
	javaLZ4    = form{"lz4 with 64 KiB blocks", kafka.LZ4, func(p []byte) []byte {
		return lz4Frame(p, lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))
	}}
	checkedLZ4 = form{"lz4 with every check", kafka.LZ4, func(p []byte) []byte {
		return lz4Frame(p, lz4.BlockSizeOption(lz4.Block64Kb), lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(p))))
	}}
	goZstd    = form{"zstd with a content size", kafka.Zstd, func(p []byte) []byte { return zstdWriter.EncodeAll(p, nil) }}
	javaZstd  = form{"zstd with a 2 MiB window and no size", kafka.Zstd, func(p []byte) []byte { return zstdStream(p, 21) }}
	ultraZstd = form{"zstd with a 128 MiB window", kafka.Zstd, func(p []byte) []byte { return zstdStream(p, 27) }}

	compressedForms = []form{
		gzipForm, rawSnappy, xerialForm, goLZ4, javaLZ4, checkedLZ4, goZstd, javaZstd, ultraZstd,
		{"gzip in two members", kafka.Gzip, func(p []byte) []byte { return append(gzipped(p[:len(p)/2]), gzipped(p[len(p)/2:])...) }},
		{"zstd in two frames around a skippable one", kafka.Zstd, func(p []byte) []byte {
			first := append(zstdWriter.EncodeAll(p[:len(p)/2], nil), "\x50\x2a\x4d\x18\x02\x00\x00\x00hi"...)
			return zstdWriter.EncodeAll(p[len(p)/2:], first)
		}},
	}
	allForms = append([]form{plainForm}, compressedForms...)

	gzipWriter = must(gzip.NewWriterLevel(nil, gzip.BestSpeed))
	zstdWriter = must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(256<<10)))
	zstdReader = must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)))
)

func writeAndClose(w io.WriteCloser, plain []byte) {
	must(w.Write(plain))
	must(0, w.Close())
}

func gzipped(plain []byte) []byte {
	var out bytes.Buffer
	gzipWriter.Reset(&out)
	writeAndClose(gzipWriter, plain)
	return out.Bytes()
}

func lz4Frame(plain []byte, options ...lz4.Option) []byte {
	var out bytes.Buffer
	w := lz4.NewWriter(&out)
	must(0, w.Apply(options...))
	writeAndClose(w, plain)
	return out.Bytes()
}

// zstdStream makes a frame that has no content size and declares the given window.
func zstdStream(plain []byte, windowLog byte) []byte {
	var out bytes.Buffer
	zstdWriter.Reset(&out)
	must(zstdWriter.Write(plain))
	must(0, zstdWriter.Flush())
	must(0, zstdWriter.Close())
	out.Bytes()[5] = (windowLog - 10) << 3
	return out.Bytes()
}

// inflated decompresses b's records as a client would.
func inflated(b Batch) ([]byte, error) {
	data := []byte(b[HeaderSize:])
	switch b.Codec() {
	case kafka.Gzip:
		r, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(r)
	case kafka.Snappy:
		if !bytes.HasPrefix(data, []byte(xerialMagic)) {
			return s2.Decode(nil, data)
		}
		return xerial.Decode(data)
	case kafka.LZ4:
		return io.ReadAll(lz4.NewReader(bytes.NewReader(data)))
	case kafka.Zstd:
		return zstdReader.DecodeAll(data, nil)
	}
	return data, nil
}

func collect(c *Codecs, b Batch) (records []Record, err error) {
	err = c.Each(b, func(r Record) bool {
		r.Key, r.Value = bytes.Clone(r.Key), bytes.Clone(r.Value)
		records = append(records, r)
		return true
	})
	return records, err
}
