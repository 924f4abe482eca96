package record

import (
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	zstdMaxBlock = 128 << 10

	// zstdSlack is spare room after a lane's buffer. The decoder notices a frame
	// that overruns its stated size only after the block, and would grow the buffer.
	zstdSlack = zstdMaxBlock + 64

	// zstdMaxWindow is the most that the reference decoder, and so most
	// consumers, accept. Level 22 declares it.
	zstdMaxWindow = 128 << 20

	// zstdStreamWindowLog bounds the history kept for a streamed batch, at 32 MiB.
	zstdStreamWindowLog = 25

	// zstdWriteWindow keeps both our encoder and consumers' decoders small.
	zstdWriteWindow = 1 << 20
)

// zstdSizeBound gives the most that data can inflate to, from the headers of its
// frames and blocks. The window that a frame declares says little: the Java
// client declares megabytes, and no content size, for the smallest batch.
func zstdSizeBound(data []byte) (total int64, err error) {
	for len(data) > 0 {
		var frame zstd.Header
		if data, err = frame.DecodeAndStrip(data); err != nil {
			return 0, err
		}
		var bound, trailer int64
		switch {
		case frame.Skippable:
			trailer = int64(frame.SkippableSize)
		case zstdWindow(&frame) > zstdMaxWindow:
			return 0, fmt.Errorf("a frame declares a window of %d bytes, and consumers accept %d", zstdWindow(&frame), zstdMaxWindow)
		default:
			if bound, data, err = zstdBlocksBound(data); err != nil {
				return 0, err
			}
		}
		if frame.HasFCS {
			bound = int64(min(uint64(bound), frame.FrameContentSize))
		}
		if frame.HasCheckSum {
			trailer = 4
		}
		if trailer > int64(len(data)) {
			return 0, errCutShort
		}
		data = data[trailer:]
		total += bound
	}
	return total, nil
}

func zstdWindow(frame *zstd.Header) uint64 {
	if frame.SingleSegment {
		return frame.FrameContentSize
	}
	return frame.WindowSize
}

func zstdBlocksBound(data []byte) (bound int64, rest []byte, err error) {
	const runOfOneByte, compressed = 1, 2
	for last := false; !last; {
		if len(data) < 3 {
			return 0, nil, errCutShort
		}
		header := int(data[0]) | int(data[1])<<8 | int(data[2])<<16
		last = header&1 != 0
		stored, inflated := header>>3, header>>3
		switch header >> 1 & 3 {
		case runOfOneByte:
			stored = 1
		case compressed:
			inflated = zstdMaxBlock
		}
		if 3+stored > len(data) {
			return 0, nil, errCutShort
		}
		data = data[3+stored:]
		bound += int64(inflated)
	}
	return bound, data, nil
}

// zstdInflater serves either a lane or streams, never both. With a concurrency
// of 1 its decoder starts no goroutine, and so needs no closing.
type zstdInflater struct {
	decoder *zstd.Decoder
}

func (z *zstdInflater) start(options ...zstd.DOption) (err error) {
	z.decoder, err = zstd.NewReader(nil, append(options, zstd.WithDecoderConcurrency(1))...)
	return err
}

// inflate needs no window: the output is its own history.
func (z *zstdInflater) inflate(dst, data []byte) ([]byte, error) {
	if z.decoder == nil {
		if err := z.start(zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderLowmem(false)); err != nil {
			return nil, err
		}
	}
	return z.decoder.DecodeAll(data, dst[:0])
}

// stream narrows a huge window in the first frame's header. The frame then
// fails only if it really refers that far back.
func (z *zstdInflater) stream(data []byte) (io.Reader, error) {
	if z.decoder == nil {
		if err := z.start(zstd.WithDecoderMaxWindow(1 << zstdStreamWindowLog)); err != nil {
			return nil, err
		}
	}
	var frame zstd.Header
	if err := frame.Decode(data); err != nil {
		return nil, err
	}
	var narrowed []byte
	if zstdWindow(&frame) > 1<<zstdStreamWindowLog {
		const descriptorAt, singleSegment, minWindowLog = 4, 1 << 5, 10
		narrowed = append(narrowed, data[:descriptorAt]...)
		narrowed = append(narrowed, data[descriptorAt]&^singleSegment, (zstdStreamWindowLog-minWindowLog)<<3)
		data = data[descriptorAt+1:]
		if !frame.SingleSegment {
			data = data[1:]
		}
	}
	return z.decoder, z.decoder.Reset(io.MultiReader(bytes.NewReader(narrowed), bytes.NewReader(data)))
}

func newZstdEncoder(level int) (*zstd.Encoder, error) {
	return zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(level)),
		zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(zstdWriteWindow),
		zstd.WithLowerEncoderMem(true),
		zstd.WithEncoderCRC(false),
		zstd.WithZeroFrames(true))
}

func isHeavyZstdLevel(level int) bool {
	return zstd.EncoderLevelFromZstd(level) == zstd.SpeedBestCompression
}
