package cleaner

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"math"
	"math/bits"
	"unsafe"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	slotBytes = int64(unsafe.Sizeof(slot{}))

	// A map is split into tables that grow one at a time, so that growing
	// never needs room for two copies of the whole.
	maxTables        = 256
	minSlotsPerTable = 16 << 10 // at full size; enough for the tables to fill evenly
	firstSlots       = 16

	// growthLoad is the share of a table's slots in use at which it grows, if it may.
	growthLoad = 0.75
)

// digest stands for a key. It is the key's CBC-MAC under AES, with a secret
// that is drawn for each map and never leaves it.
//
// That is why two keys are never taken for one. The key's length comes first,
// so no message is the start of another, and on such messages CBC-MAC is a
// pseudorandom function: without the secret, nobody can choose keys that
// collide more often than random 128-bit numbers do. For a billion keys in one
// map, that chance is below 1 in 10^20.
type digest [aes.BlockSize]byte

// slot is free while its offset is 0.
type slot struct {
	digest digest
	offset uint32 // above the map's origin
}

// keyMap holds the newest offset of each key. It starts empty and grows with
// the keys, up to its budget.
type keyMap struct {
	secret cipher.Block
	sum    digest // a field, as the cipher would make a variable escape

	tables            []table
	maxSlots, maxKeys int   // of each table
	origin            int64 // just below the first offset that was put
	isStarted         bool

	bytes int64
	gauge prometheus.Gauge
}

// table is open-addressed, and always has a free slot.
type table struct {
	slots        []slot
	keys, growAt int
}

// newKeyMap returns a map that takes at least one key, however small its budget.
func newKeyMap(budgetBytes int64, loadFactor float64, gauge prometheus.Gauge) *keyMap {
	var secret [16]byte
	rand.Read(secret[:])
	block, _ := aes.NewCipher(secret[:]) // fails only for a secret of another size
	slots := max(budgetBytes/slotBytes, 2)
	tables := min(max(slots/minSlotsPerTable, 1), maxTables)
	maxSlots := int(min(slots/tables, math.MaxInt32))
	// In a table that is fuller than this, a search for an absent key takes hundreds of steps.
	const maxLoad = 0.95
	return &keyMap{
		secret: block, tables: make([]table, tables), gauge: gauge,
		maxSlots: maxSlots, maxKeys: max(int(float64(maxSlots)*min(max(loadFactor, 0), maxLoad)), 1),
	}
}

// put records an offset, which must be above all earlier ones. It reports false if there is no room.
func (m *keyMap) put(key []byte, offset int64) bool {
	if !m.isStarted {
		m.origin, m.isStarted = offset-1, true
	}
	if offset-m.origin > math.MaxUint32 {
		return false
	}
	t := m.hash(key)
	if t.keys >= t.growAt && len(t.slots) < m.maxSlots {
		m.grow(t)
	}
	s := t.find(&m.sum)
	if s.offset == 0 {
		if t.keys >= m.maxKeys {
			return false
		}
		s.digest = m.sum
		t.keys++
	}
	s.offset = uint32(offset - m.origin)
	return true
}

// hasNewer reports whether the key was put with a greater offset.
func (m *keyMap) hasNewer(key []byte, offset int64) bool {
	t := m.hash(key)
	if t.keys == 0 {
		return false
	}
	s := t.find(&m.sum)
	return s.offset != 0 && m.origin+int64(s.offset) > offset
}

// hash leaves the key's digest in m.sum, and returns the table for it.
func (m *keyMap) hash(key []byte) *table {
	const lengthBytes = 4
	sum := m.sum[:]
	clear(sum)
	binary.LittleEndian.PutUint32(sum, uint32(len(key)))
	key = key[copy(sum[lengthBytes:], key):]
	m.secret.Encrypt(sum, sum)
	for len(key) > 0 {
		key = key[subtle.XORBytes(sum, sum, key):]
		m.secret.Encrypt(sum, sum)
	}
	return &m.tables[scale(sum[8:], len(m.tables))]
}

// scale turns eight random bytes into a number below n.
func scale(random []byte, n int) int {
	high, _ := bits.Mul64(binary.LittleEndian.Uint64(random), uint64(n))
	return int(high)
}

// find returns the slot that holds d, or else the free one where it belongs.
func (t *table) find(d *digest) *slot {
	for i := scale(d[:], len(t.slots)); ; i++ {
		if i == len(t.slots) {
			i = 0
		}
		if s := &t.slots[i]; s.offset == 0 || s.digest == *d {
			return s
		}
	}
}

func (m *keyMap) grow(t *table) {
	old := t.slots
	t.slots = make([]slot, min(max(len(old)*3/2, firstSlots), m.maxSlots))
	t.growAt = int(float64(len(t.slots)) * growthLoad)
	for i := range old {
		if old[i].offset != 0 {
			*t.find(&old[i].digest) = old[i]
		}
	}
	added := int64(len(t.slots)-len(old)) * slotBytes
	m.bytes += added
	m.gauge.Add(float64(added))
}

func (m *keyMap) count() (keys int) {
	for _, t := range m.tables {
		keys += t.keys
	}
	return keys
}

// release ends the map's use.
func (m *keyMap) release() {
	m.tables = nil
	m.gauge.Sub(float64(m.bytes))
}
