package batch

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is the compression of a batch's records.
type Codec int16

// The codecs, numbered as in a batch's attributes.
const (
	Uncompressed Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// XerialHeader opens snappy's framed form: a magic, then the version and the
// oldest compatible version, both 1 and big-endian.
const XerialHeader = "\x82SNAPPY\x00" + "\x00\x00\x00\x01" + "\x00\x00\x00\x01"

// Codecs lists all five.
func Codecs() []Codec { return []Codec{Uncompressed, Gzip, Snappy, LZ4, Zstd} }

// String gives the codec's name as a value of compression.type.
func (c Codec) String() string {
	if c < Uncompressed || c > Zstd {
		return fmt.Sprintf("codec %d", int16(c))
	}
	return [...]string{"uncompressed", "gzip", "snappy", "lz4", "zstd"}[c]
}

// Compress encodes data: snappy as one raw block, an unknown codec not at all.
func Compress(codec Codec, data []byte) []byte {
	var out bytes.Buffer
	var writer io.WriteCloser
	var err error
	switch codec {
	case Gzip:
		writer = gzip.NewWriter(&out)
	case Snappy:
		return snappy.Encode(nil, data)
	case LZ4:
		framer := lz4.NewWriter(&out)
		writer, err = framer, framer.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
	case Zstd:
		writer, err = zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	default:
		return data
	}
	if err == nil {
		_, err = writer.Write(data)
		err = errors.Join(err, writer.Close())
	}
	if err != nil {
		panic(err) // fixed options and a buffer in memory leave nothing to fail
	}
	return out.Bytes()
}

// Xerial encodes data in snappy's framed form, blockBytes of it to a block.
func Xerial(data []byte, blockBytes int) []byte {
	out := []byte(XerialHeader)
	for chunk := range slices.Chunk(data, blockBytes) {
		block := snappy.Encode(nil, chunk)
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(block))), block...)
	}
	return out
}

func decompress(codec Codec, data []byte) ([]byte, error) {
	switch codec {
	case Uncompressed:
		return data, nil
	case Gzip:
		reader, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(reader)
	case Snappy:
		return decompressSnappy(data)
	case LZ4:
		return io.ReadAll(lz4.NewReader(bytes.NewReader(data)))
	case Zstd:
		reader, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		defer reader.Close()
		return reader.DecodeAll(data, nil)
	}
	return nil, errors.New("no such codec")
}

// decompressSnappy is strict, as other languages' decoders know nothing of S2.
func decompressSnappy(data []byte) ([]byte, error) {
	blocks, framed := bytes.CutPrefix(data, []byte(XerialHeader))
	if !framed {
		return snappy.DecodeStrict(nil, data)
	}
	var out []byte
	for len(blocks) > 0 {
		if len(blocks) < 4 || int(binary.BigEndian.Uint32(blocks)) > len(blocks)-4 {
			return nil, errors.New("a block is cut short")
		}
		end := 4 + int(binary.BigEndian.Uint32(blocks))
		block, err := snappy.DecodeStrict(nil, blocks[4:end])
		if err != nil {
			return nil, err
		}
		out, blocks = append(out, block...), blocks[end:]
	}
	return out, nil
}
