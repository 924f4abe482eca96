package record

import (
	"encoding/binary"
	"math/bits"
)

const (
	xxhPrime1 uint32 = 0x9e3779b1
	xxhPrime2 uint32 = 0x85ebca77
	xxhPrime3 uint32 = 0xc2b2ae3d
	xxhPrime4 uint32 = 0x27d4eb2f
	xxhPrime5 uint32 = 0x165667b1

	xxhStripe = 16
)

// xxh32 is the checksum of LZ4 frames: 32-bit xxHash with seed 0. The lz4
// library does not export its own.
type xxh32 struct {
	accumulators [4]uint32
	length       uint64
	tail         [xxhStripe]byte // the last length%xxhStripe bytes
}

func newXXH32() xxh32 {
	one, two := xxhPrime1, xxhPrime2 // variables, because the sums wrap
	return xxh32{accumulators: [4]uint32{one + two, two, 0, -one}}
}

func sumXXH32(data []byte) uint32 {
	h := newXXH32()
	h.write(data)
	return h.sum()
}

func (h *xxh32) write(data []byte) {
	held := int(h.length % xxhStripe)
	h.length += uint64(len(data))
	if held > 0 {
		n := copy(h.tail[held:], data)
		if held+n < xxhStripe {
			return
		}
		h.absorb(h.tail[:])
		data = data[n:]
	}
	copy(h.tail[:], h.absorb(data))
}

// absorb takes in whole stripes, and returns the bytes left over.
func (h *xxh32) absorb(data []byte) []byte {
	a, b, c, d := h.accumulators[0], h.accumulators[1], h.accumulators[2], h.accumulators[3]
	at := 0
	for ; at <= len(data)-xxhStripe; at += xxhStripe {
		stripe := data[at : at+xxhStripe : at+xxhStripe]
		a = bits.RotateLeft32(a+binary.LittleEndian.Uint32(stripe[0:])*xxhPrime2, 13) * xxhPrime1
		b = bits.RotateLeft32(b+binary.LittleEndian.Uint32(stripe[4:])*xxhPrime2, 13) * xxhPrime1
		c = bits.RotateLeft32(c+binary.LittleEndian.Uint32(stripe[8:])*xxhPrime2, 13) * xxhPrime1
		d = bits.RotateLeft32(d+binary.LittleEndian.Uint32(stripe[12:])*xxhPrime2, 13) * xxhPrime1
	}
	h.accumulators = [4]uint32{a, b, c, d}
	return data[at:]
}

func (h *xxh32) sum() uint32 {
	sum := xxhPrime5
	if h.length >= xxhStripe {
		sum = 0
		for i, turn := range [...]int{1, 7, 12, 18} {
			sum += bits.RotateLeft32(h.accumulators[i], turn)
		}
	}
	sum += uint32(h.length)
	tail := h.tail[:h.length%xxhStripe]
	for ; len(tail) >= 4; tail = tail[4:] {
		sum = bits.RotateLeft32(sum+binary.LittleEndian.Uint32(tail)*xxhPrime3, 17) * xxhPrime4
	}
	for _, b := range tail {
		sum = bits.RotateLeft32(sum+uint32(b)*xxhPrime5, 11) * xxhPrime1
	}
	sum = (sum ^ sum>>15) * xxhPrime2
	sum = (sum ^ sum>>13) * xxhPrime3
	return sum ^ sum>>16
}
