package vfs

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// sectorBytes is the unit in which unsynced writes reach a disk out of order.
const sectorBytes = 512

// nameChange is a creation (no from), a removal (no to) or a rename. It
// survives a crash whole or not at all, and never without the earlier changes
// to the same names.
type nameChange struct {
	from, to memName
	node     *memNode
}

func (c nameChange) apply(entries func(dir *memNode) map[string]*memNode) {
	if c.from.dir != nil {
		delete(entries(c.from.dir), c.from.base)
	}
	if c.to.dir != nil {
		entries(c.to.dir)[c.to.base] = c.node
	}
}

func (c nameChange) makeDurable() {
	c.apply(func(dir *memNode) map[string]*memNode { return dir.syncedEntries })
}

type nameSet map[memName]bool

func (s nameSet) touches(c nameChange) bool { return s[c.from] || s[c.to] }

func (s nameSet) add(c nameChange) {
	s[c.from], s[c.to] = true, true
	delete(s, memName{})
}

// syncNames makes durable the changes in dir, and those that they rest on.
func (m *Mem) syncNames(dir *memNode) {
	needed := nameSet{}
	var durable, rest []nameChange
	for _, c := range slices.Backward(m.unsynced) {
		if c.from.dir == dir || c.to.dir == dir || needed.touches(c) {
			needed.add(c)
			durable = append(durable, c)
		} else {
			rest = append(rest, c)
		}
	}
	for _, c := range slices.Backward(durable) {
		c.makeDurable()
	}
	slices.Reverse(rest)
	m.unsynced = rest
}

// Clone returns what killing the process leaves: every byte and name, synced
// no further than before, without locks or faults.
func (m *Mem) Clone() *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	copies := nodeCopies{}
	clone := &Mem{root: copies.of(m.root)}
	for _, c := range m.unsynced {
		c.from.dir, c.to.dir, c.node = copies.of(c.from.dir), copies.of(c.to.dir), copies.of(c.node)
		clone.unsynced = append(clone.unsynced, c)
	}
	return clone
}

type nodeCopies map[*memNode]*memNode

func (copies nodeCopies) of(node *memNode) *memNode {
	if node == nil || copies[node] != nil {
		return copies[node]
	}
	clone := &memNode{
		entries:       maps.Clone(node.entries),
		syncedEntries: maps.Clone(node.syncedEntries),
		data:          slices.Clone(node.data),
		syncedData:    slices.Clone(node.syncedData),
		cleanBytes:    node.cleanBytes,
		modified:      node.modified,
	}
	copies[node] = clone
	for base, child := range node.entries {
		clone.entries[base] = copies.of(child)
	}
	for base, child := range node.syncedEntries {
		clone.syncedEntries[base] = copies.of(child)
	}
	return clone
}

// Crash returns what a power loss leaves: all that was synced, and a part of
// the rest that rng picks. A nil rng keeps none of the rest. m is unchanged.
func (m *Mem) Crash(rng *rand.Rand) *Mem {
	after := m.Clone()
	lost := nameSet{}
	for _, c := range after.unsynced {
		// Most names survive, or unsynced data would seldom be reachable.
		if rng == nil || lost.touches(c) || rng.IntN(4) == 0 {
			lost.add(c)
		} else {
			c.makeDurable()
		}
	}
	after.unsynced = nil
	after.root.losePower(rng)
	return after
}

func (n *memNode) losePower(rng *rand.Rand) {
	if rng != nil && !n.isDir() {
		n.syncedData = n.tornData(rng)
	}
	n.data, n.cleanBytes = slices.Clone(n.syncedData), len(n.syncedData)
	n.entries = maps.Clone(n.syncedEntries)
	for _, base := range slices.Sorted(maps.Keys(n.entries)) {
		n.entries[base].losePower(rng)
	}
}

// tornData picks one of the ways in which a file's unsynced writes can end up.
func (n *memNode) tornData(rng *rand.Rand) []byte {
	switch rng.IntN(4) {
	case 0:
		return n.syncedData
	case 1:
		return n.data
	case 2: // written in order, up to some byte
		cut := n.cleanBytes + rng.IntN(len(n.data)-n.cleanBytes+1)
		torn := resized(n.syncedData, max(cut, len(n.syncedData)))
		copy(torn, n.data[:cut])
		return torn
	default: // the new size, with old bytes or zeros in some sectors
		torn := resized(n.syncedData, len(n.data))
		for start := n.cleanBytes / sectorBytes * sectorBytes; start < len(torn); start += sectorBytes {
			if rng.IntN(2) == 0 {
				copy(torn[start:min(start+sectorBytes, len(torn))], n.data[start:])
			}
		}
		return torn
	}
}
