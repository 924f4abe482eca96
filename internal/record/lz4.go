package record

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/pierrec/lz4/v4"
)

// The LZ4 frame format. It is walked here because the library's reader takes
// buffers of the block size that a frame declares, and Go's clients declare
// 4 MiB for the smallest batch.
const (
	lz4Magic = "\x04\x22\x4d\x18"

	lz4FixedBits       = 0b1100_0011 // the version, a reserved bit and the dictionary's flag
	lz4Version1        = 0b0100_0000
	lz4Independent     = 0b0010_0000
	lz4BlockChecksums  = 0b0001_0000
	lz4ContentSize     = 0b0000_1000
	lz4ContentChecksum = 0b0000_0100

	lz4Blocks64KiB = 4 << 4
	lz4Blocks4MiB  = 7 << 4
	lz4MaxBlock    = 4 << 20
	lz4Stored      = 1 << 31 // in a block's length: it is not compressed
)

// lz4Blocks reads one frame. It refuses what the Java client cannot read:
// blocks that depend on each other, dictionaries, and further frames.
type lz4Blocks struct {
	rest       []byte
	flags      byte
	maxBlock   int
	statedSize uint64
	size       uint64
	content    xxh32
}

func (f *lz4Blocks) start(data []byte) error {
	const flagsAt, blockSizeAt = 4, 5
	if len(data) <= blockSizeAt {
		return errCutShort
	}
	flags, blockSize := data[flagsAt], data[blockSizeAt]
	switch {
	case string(data[:flagsAt]) != lz4Magic:
		return errors.New("the data is not a frame")
	case flags&lz4FixedBits != lz4Version1 || blockSize&^lz4Blocks4MiB != 0 || blockSize < lz4Blocks64KiB:
		return errors.New("the frame has an unknown version, a dictionary or an unknown block size")
	case flags&lz4Independent == 0:
		return errors.New("the frame has linked blocks, and consumers need independent ones")
	}
	checksumAt := blockSizeAt + 1
	if flags&lz4ContentSize != 0 {
		checksumAt += 8
	}
	if len(data) <= checksumAt {
		return errCutShort
	}
	if data[checksumAt] != lz4HeaderChecksum(data[flagsAt:checksumAt]) {
		return errors.New("the frame's header fails its checksum")
	}
	*f = lz4Blocks{rest: data[checksumAt+1:], flags: flags, maxBlock: 1 << (8 + 2*(blockSize>>4)), content: newXXH32()}
	if flags&lz4ContentSize != 0 {
		f.statedSize = binary.LittleEndian.Uint64(data[blockSizeAt+1:])
	}
	return nil
}

func lz4HeaderChecksum(descriptor []byte) byte { return byte(sumXXH32(descriptor) >> 8) }

func (f *lz4Blocks) next(dst []byte) (int, error) {
	if len(f.rest) < 4 {
		return 0, errCutShort
	}
	header, rest := binary.LittleEndian.Uint32(f.rest), f.rest[4:]
	length := int(header &^ lz4Stored)
	switch {
	case header == 0:
		return 0, f.finish(rest)
	case length == 0 || length > f.maxBlock:
		return 0, errors.New("a block is empty, or larger than its frame allows")
	case length > len(rest):
		return 0, errCutShort
	}
	block, rest := rest[:length], rest[length:]
	if f.flags&lz4BlockChecksums != 0 {
		if len(rest) < 4 || binary.LittleEndian.Uint32(rest) != sumXXH32(block) {
			return 0, errors.New("a block fails its checksum")
		}
		rest = rest[4:]
	}
	n, err := f.inflateBlock(dst, block, header&lz4Stored != 0)
	if err != nil {
		return n, err
	}
	if f.flags&lz4ContentChecksum != 0 {
		f.content.write(dst[:n])
	}
	f.rest = rest
	f.size += uint64(n)
	return n, nil
}

func (f *lz4Blocks) inflateBlock(dst, block []byte, stored bool) (int, error) {
	// The library's assembly faults on a nil destination.
	if len(dst) == 0 || stored && len(block) > len(dst) {
		return f.maxBlock, errOutgrown
	}
	if stored {
		return copy(dst, block), nil
	}
	n, err := lz4.UncompressBlock(block, dst[:min(len(dst), f.maxBlock)])
	switch {
	case err == nil:
		return n, nil
	case len(dst) < f.maxBlock:
		// The library reports damage and a lack of room alike.
		return f.maxBlock, errOutgrown
	}
	return 0, errors.New("a block is damaged")
}

// finish checks what follows the end mark, and returns io.EOF if all is well.
func (f *lz4Blocks) finish(rest []byte) error {
	if f.flags&lz4ContentChecksum != 0 {
		if len(rest) < 4 || binary.LittleEndian.Uint32(rest) != f.content.sum() {
			return errors.New("the frame's content fails its checksum")
		}
		rest = rest[4:]
	}
	if f.flags&lz4ContentSize != 0 && f.size != f.statedSize {
		return errors.New("the frame's content is not of the size that it states")
	}
	if len(rest) > 0 {
		return errors.New("there is data after the frame")
	}
	return io.EOF
}

// lz4Framing writes independent blocks without checksums: the batch has its CRC.
type lz4Framing struct {
	compressor interface {
		CompressBlock(src, dst []byte) (int, error)
	}
}

// newLZ4Framing reads level as Kafka does: the default picks the fast
// compressor, and any other level the thorough one.
func newLZ4Framing(level int) lz4Framing {
	if level == defaultLZ4Level {
		return lz4Framing{new(lz4.Compressor)}
	}
	searchDepth := 1 << (min(max(level, 1), 17) - 1)
	return lz4Framing{&lz4.CompressorHC{Level: lz4.CompressionLevel(searchDepth)}}
}

func (lz4Framing) appendHeader(dst []byte) []byte {
	dst = append(append(dst, lz4Magic...), lz4Version1|lz4Independent, lz4Blocks64KiB)
	return append(dst, lz4HeaderChecksum(dst[len(dst)-2:]))
}

func (lz4Framing) appendTrailer(dst []byte) []byte { return append(dst, 0, 0, 0, 0) }

func (f lz4Framing) appendBlock(dst, plain []byte) ([]byte, error) {
	dst = slices.Grow(dst, 4+lz4.CompressBlockBound(len(plain)))
	n, err := f.compressor.CompressBlock(plain, dst[len(dst)+4:cap(dst)])
	if err != nil {
		return nil, err
	}
	if n == 0 || n >= len(plain) {
		return append(binary.LittleEndian.AppendUint32(dst, uint32(len(plain))|lz4Stored), plain...), nil
	}
	dst = binary.LittleEndian.AppendUint32(dst, uint32(n))
	return dst[:len(dst)+n], nil
}
