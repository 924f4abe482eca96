package record

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func TestCompressedDataMustEndWhereTheBatchDoes(t *testing.T) {
	plain := threeRecords()
	for path, c := range bothPaths() {
		for _, f := range compressedForms {
			data := f.compress(plain[HeaderSize:])
			padded := slices.Concat(data, []byte{1, 2})
			for n := range len(padded) + 1 {
				_, err := c.Validate(withPayload(plain, f.codec, padded[:n]), defaultRules(), now)
				if (n == len(data)) != (err == nil) || err != nil && kafka.CodeOf(err) != kafka.InvalidRecord {
					t.Fatalf("%s, %s, %d of %d bytes: %v", path, f.name, n, len(data), err)
				}
			}
		}
	}
}

func TestRefusesWhatConsumersCannotRead(t *testing.T) {
	plain := batchOf(kmsg.Record{Value: bytes.Repeat([]byte("abc"), 1000)})
	records := []byte(plain[HeaderSize:])
	// flipped changes bits at a position that counts from the end if it is negative.
	flipped := func(f form, at int, bits byte) []byte {
		data := f.compress(records)
		data[(at+len(data))%len(data)] ^= bits
		return data
	}
	resigned := func(frame []byte, checksumAt int) []byte {
		frame[checksumAt] = lz4HeaderChecksum(frame[4:checksumAt])
		return frame
	}
	for _, test := range []struct {
		codec   kafka.Codec
		data    []byte
		mention string
	}{
		{kafka.Gzip, flipped(gzipForm, -5, 1), "checksum"},
		{kafka.Snappy, []byte("\x09\x00a\x01\x01\x01\x00"), "damaged"}, // ends in a repeat, which only S2 has
		{kafka.Snappy, binary.AppendUvarint(nil, 1<<28), "size that it cannot have"},
		{kafka.Snappy, []byte(xerialHeader + "\xff\xff\xff\xff\x00"), "cut short"},
		{kafka.LZ4, flipped(goLZ4, 0, 1), "not a frame"},
		{kafka.LZ4, resigned(flipped(goLZ4, 4, lz4Independent), 6), "linked blocks"},
		{kafka.LZ4, resigned(flipped(goLZ4, 4, 1), 6), "dictionary"},
		{kafka.LZ4, resigned(flipped(goLZ4, 5, 0x40), 6), "block size"},
		{kafka.LZ4, flipped(goLZ4, 6, 1), "header fails its checksum"},
		{kafka.LZ4, flipped(goLZ4, -1, 1), "content fails its checksum"},
		{kafka.LZ4, flipped(checkedLZ4, -9, 1), "block fails its checksum"},
		{kafka.LZ4, resigned(flipped(checkedLZ4, 6, 1), 14), "size that it states"},
		{kafka.LZ4, flipped(javaLZ4, 9, 0x10), "larger than its frame allows"},
		{kafka.LZ4, append(javaLZ4.compress(records)[:7], "\x03\x00\x00\x00\x00\xff\xff\x00\x00\x00\x00"...), "damaged"},
		{kafka.LZ4, slices.Concat(lz4Frame(records[:9]), lz4Frame(records[9:])), "after the frame"},
		{kafka.Zstd, flipped(goZstd, -1, 1), "CRC"},
		{kafka.Zstd, zstdStream(records, 28), "window"},
	} {
		for _, c := range bothPaths() {
			_, err := c.Validate(withPayload(plain, test.codec, test.data), defaultRules(), now)
			wantRefusal(t, err, kafka.InvalidRecord, test.mention)
		}
	}
}

func TestSizesAroundEachLane(t *testing.T) {
	c := NewCodecs()
	for i := range c.lanes {
		// The other fields of a record take 11 or 13 bytes.
		for _, spare := range []int{13, 12, 11, 10} {
			if i == len(c.lanes)-1 && spare < 12 {
				continue
			}
			plain := batchOf(kmsg.Record{Value: make([]byte, c.lanes[i].size-spare)})
			for _, f := range []form{gzipForm, rawSnappy, goLZ4, javaLZ4, goZstd, ultraZstd} {
				if _, err := c.Validate(f.of(plain), defaultRules(), now); err != nil {
					t.Errorf("%s, %d bytes: %v", f.name, len(plain)-HeaderSize, err)
				}
			}
		}
	}
}

func TestChecksumAgreesWithTheLZ4Library(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 0, 40)).Draw(t, "pieces")
		h := newXXH32()
		for _, piece := range pieces {
			h.write(piece)
		}
		frame := lz4Frame(slices.Concat(pieces...), lz4.BlockSizeOption(lz4.Block64Kb))
		if want := binary.LittleEndian.Uint32(frame[len(frame)-4:]); h.sum() != want {
			t.Fatalf("got %08x, want %08x", h.sum(), want)
		}
	})
}
