package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
)

// Snappy data is one raw block, or xerial framing: a magic, two version
// numbers, and blocks that each follow their big-endian length.
const (
	xerialMagic  = "\x82SNAPPY\x00"
	xerialHeader = xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01"

	// snappyMaxRatio is the format's own: at best, 3 bytes stand for 64.
	snappyMaxRatio = 22
)

// snappyBlocks reads either form.
type snappyBlocks struct {
	rest   []byte
	framed bool
}

func (s *snappyBlocks) start(data []byte) error {
	*s = snappyBlocks{rest: data, framed: bytes.HasPrefix(data, []byte(xerialMagic))}
	if s.framed {
		if len(data) < len(xerialHeader) {
			return errCutShort
		}
		s.rest = data[len(xerialHeader):]
	}
	return nil
}

// peek finds the next block, the size that it claims, and what follows it.
func (s *snappyBlocks) peek() (block []byte, size int, rest []byte, err error) {
	if len(s.rest) == 0 {
		return nil, 0, nil, io.EOF
	}
	block = s.rest
	if s.framed {
		if len(block) < 4 || int64(binary.BigEndian.Uint32(block)) > int64(len(block)-4) {
			return nil, 0, nil, errCutShort
		}
		end := 4 + int(binary.BigEndian.Uint32(block))
		block, rest = block[4:end], block[end:]
	}
	claimed, n := binary.Uvarint(block)
	if n <= 0 || claimed > min(uint64(len(block))*snappyMaxRatio, math.MaxInt32) {
		return nil, 0, nil, fmt.Errorf("a block of %d bytes claims a size that it cannot have", len(block))
	}
	return block, int(claimed), rest, nil
}

func (s *snappyBlocks) next(dst []byte) (int, error) {
	block, size, rest, err := s.peek()
	if err != nil {
		return 0, err
	}
	if size > len(dst) {
		return size, errOutgrown
	}
	// The lenient decoder accepts S2's extensions, which consumers cannot read.
	if _, err := snappy.DecodeStrict(dst, block); err != nil {
		return 0, errors.New("a block is damaged")
	}
	s.rest = rest
	return size, nil
}

// snappySize sums the sizes that the blocks claim.
func snappySize(data []byte) (total int64, err error) {
	var s snappyBlocks
	for err = s.start(data); err == nil && len(s.rest) > 0; {
		var size int
		_, size, s.rest, err = s.peek()
		total += int64(size)
	}
	return total, err
}

// xerialFraming writes the form that every client reads.
type xerialFraming struct{}

func (xerialFraming) appendHeader(dst []byte) []byte  { return append(dst, xerialHeader...) }
func (xerialFraming) appendTrailer(dst []byte) []byte { return dst }

func (xerialFraming) appendBlock(dst, plain []byte) ([]byte, error) {
	dst = slices.Grow(dst, 4+s2.MaxEncodedLen(len(plain)))
	block := s2.EncodeSnappy(dst[len(dst)+4:cap(dst)], plain)
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(block))), block...), nil
}
