package cleaner

import (
	"bytes"
	"math"
	"strconv"
	"testing"
)

func mapOf(budgetBytes int64) *keyMap { return newKeyMap(budgetBytes, 0.9, newMetrics(nil).mapBytes) }

func numberedKey(i int64) []byte { return strconv.AppendInt([]byte("key-"), i, 10) }

func TestKeyMapTakesMemoryAsNeededAndUpToItsBudget(t *testing.T) {
	const budget = 1 << 20
	m := mapOf(budget)
	var keys int64
	for ; m.put(numberedKey(keys), keys); keys++ {
		if m.bytes > min(budget, 1000+keys*2*slotBytes+keys/10) {
			t.Fatalf("%d keys take %d bytes", keys, m.bytes)
		}
	}
	if least := budget / slotBytes * 8 / 10; keys < least {
		t.Errorf("the map was full at %d keys, want at least %d", keys, least)
	}
	for i := range keys {
		if key := numberedKey(i); !m.hasNewer(key, i-1) || m.hasNewer(key, i) {
			t.Fatalf("%s is not at offset %d", key, i)
		}
	}
	same(t, "whether a refused key is known", m.hasNewer(numberedKey(keys), -1), false)
	same(t, "whether a full map takes a known key", m.put(numberedKey(0), keys), true)
}

func TestKeyMapIsFullWhenOffsetsSpreadTooFar(t *testing.T) {
	const first = 1 << 40
	m := mapOf(1 << 20)
	got := []bool{m.put([]byte("a"), first), m.put([]byte("a"), first+math.MaxUint32-1), m.put([]byte("a"), first+math.MaxUint32)}
	same(t, "which were taken", got, []bool{true, true, false})
	same(t, "whether the second is known", m.hasNewer([]byte("a"), first+math.MaxUint32-2), true)
}

func TestEveryByteAndTheLengthOfAKeyCount(t *testing.T) {
	m, keys := mapOf(1<<20), 0
	for length := range 70 {
		for changed := range length + 1 {
			key := make([]byte, length)
			copy(key[changed:], []byte{1})
			m.put(key, int64(keys))
			keys++
		}
	}
	same(t, "the number of keys", m.count(), keys)
}

func TestEachKeyMapHasItsOwnSecret(t *testing.T) {
	first, second := mapOf(0), mapOf(0)
	first.hash([]byte("key"))
	second.hash([]byte("key"))
	if bytes.Equal(first.sum[:], second.sum[:]) {
		t.Error("two maps give a key the same digest")
	}
}
