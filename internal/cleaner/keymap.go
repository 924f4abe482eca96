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
	// In a table that is fuller than maxLoad, a search for an absent key takes hundreds of steps.
	maxLoad = 0.95

	maxQueued = 64
	// One byte in so many of the budget is for noting replaced offsets.
	budgetPerNotedByte = 32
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

// keyMap finds the records that a newer one has replaced. It holds the newest
// offset of each key. It starts empty and grows with the keys, up to its budget.
type keyMap struct {
	secret cipher.Block
	sum    digest // a field, as the cipher would make a variable escape

	tables            []table
	maxSlots, maxKeys int // of each table
	// Offsets are stored as their distance from origin, which is just below the first that was put.
	origin    int64
	isStarted bool
	// fullAt is the first offset for which there was no room, or math.MaxInt64.
	fullAt int64

	// Waiting for memory is most of the cost of a large map. So puts are queued
	// and their slots fetched together, and what they replace is noted, which
	// spares a second search for the offsets below notedBelow.
	queued     []slot
	fetched    uint32 // only keeps the compiler from dropping those fetches
	replaced   offsetSet
	notedBelow int64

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
	pages := min(budgetBytes/budgetPerNotedByte/pageBytes, math.MaxUint32/offsetsPerPage)
	slots := max((budgetBytes-pages*pageBytes)/slotBytes, 2)
	tables := min(max(slots/minSlotsPerTable, 1), maxTables)
	maxSlots := int(min(slots/tables, math.MaxInt32))
	return &keyMap{
		secret: block, tables: make([]table, tables), gauge: gauge,
		maxSlots: maxSlots, maxKeys: max(int(float64(maxSlots)*min(max(loadFactor, 0), maxLoad)), 1),
		fullAt: math.MaxInt64, queued: make([]slot, 0, maxQueued), notedBelow: pages * offsetsPerPage,
	}
}

// put records an offset, which must be above all earlier ones. It counts from the next flush on.
func (m *keyMap) put(key []byte, offset int64) {
	if !m.isStarted {
		m.origin, m.isStarted = offset-1, true
	}
	if offset-m.origin > math.MaxUint32 {
		m.flush()
		m.fullAt = min(m.fullAt, offset)
		return
	}
	if m.queued = append(m.queued, slot{*m.hash(key), uint32(offset - m.origin)}); len(m.queued) == maxQueued {
		m.flush()
	}
}

func (m *keyMap) flush() {
	for i := range m.queued {
		if d := &m.queued[i].digest; m.tableOf(d).keys > 0 {
			slots := m.tableOf(d).slots
			m.fetched += slots[scale(d[:], len(slots))].offset
		}
	}
	for i := 0; i < len(m.queued) && !m.isFull(); i++ {
		m.insert(&m.queued[i])
	}
	m.queued = m.queued[:0]
}

func (m *keyMap) isFull() bool { return m.fullAt != math.MaxInt64 }

func (m *keyMap) insert(newest *slot) {
	t := m.tableOf(&newest.digest)
	if t.keys >= t.growAt && len(t.slots) < m.maxSlots {
		m.grow(t)
	}
	s := t.find(&newest.digest)
	switch {
	case s.offset == 0 && t.keys >= m.maxKeys:
		m.fullAt = m.origin + int64(newest.offset)
		return
	case s.offset == 0:
		t.keys++
	case int64(s.offset) < m.notedBelow:
		m.charge(m.replaced.add(int64(s.offset)))
	}
	*s = *newest
}

// isReplaced reports whether the key was put with a greater offset. The record
// must have been put itself, or be older than all that were.
func (m *keyMap) isReplaced(key []byte, offset int64) bool {
	distance := offset - m.origin
	if distance > 0 && distance < m.notedBelow {
		return m.replaced.has(distance)
	}
	d := m.hash(key)
	t := m.tableOf(d)
	return t.keys > 0 && int64(t.find(d).offset) > max(distance, 0)
}

// hash returns the key's digest, which is valid until the next call.
func (m *keyMap) hash(key []byte) *digest {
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
	return &m.sum
}

func (m *keyMap) tableOf(d *digest) *table { return &m.tables[scale(d[8:], len(m.tables))] }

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
	m.charge(int64(len(t.slots)-len(old)) * slotBytes)
}

func (m *keyMap) charge(bytes int64) {
	if bytes > 0 {
		m.bytes += bytes
		m.gauge.Add(float64(bytes))
	}
}

func (m *keyMap) count() (keys int) {
	for _, t := range m.tables {
		keys += t.keys
	}
	return keys
}

// release ends the map's use.
func (m *keyMap) release() {
	m.tables, m.replaced = nil, nil
	m.gauge.Sub(float64(m.bytes))
}
