package cleaner

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

func mapOf(budgetBytes int64) *keyMap { return newKeyMap(budgetBytes, 0.9, newMetrics(nil).mapBytes) }

func numberedKey(i int64) []byte { return strconv.AppendInt([]byte("key-"), i, 10) }

func TestKeyMapTakesMemoryAsNeededAndUpToItsBudget(t *testing.T) {
	const budget = 1 << 20
	m := mapOf(budget)
	for keys := int64(0); !m.isFull(); keys++ {
		if m.put(numberedKey(keys), keys); m.bytes > min(budget, 1000+keys*41) {
			t.Fatalf("%d keys take %d bytes", keys, m.bytes)
		}
	}
	if least := budget / slotBytes * 8 / 10; m.fullAt < least {
		t.Errorf("the map was full at %d keys, want at least %d", m.fullAt, least)
	}
	for i := range m.fullAt + maxQueued {
		if key := numberedKey(i); m.isReplaced(key, -1) != (i < m.fullAt) {
			t.Fatalf("the map is full at %d, and wrong about %s", m.fullAt, key)
		}
	}
}

func TestKeyMapKnowsWhatIsReplacedWithinAndBeyondItsNotes(t *testing.T) {
	const first = 1000
	m, rng := mapOf(64<<10), rand.New(rand.NewPCG(1, 2))
	keys, latest := make([]int64, 2*m.notedBelow), map[int64]int{}
	for i := range keys {
		keys[i] = int64(i/50) + rng.Int64N(100)
		latest[keys[i]] = i
		m.put(numberedKey(keys[i]), first+int64(i))
	}
	m.flush()
	for i, key := range keys {
		if got := m.isReplaced(numberedKey(key), first+int64(i)); got != (i < latest[key]) {
			t.Fatalf("record %d counts as replaced: %v; its key's latest is %d", i, got, latest[key])
		}
	}
}

func TestKeyMapIsFullWhenOffsetsSpreadTooFar(t *testing.T) {
	const first, last = 1 << 40, 1<<40 + math.MaxUint32 - 1
	m := mapOf(1 << 20)
	for _, offset := range []int64{first, last - 1, last, last + 1} {
		m.put([]byte("a"), offset)
	}
	same(t, "full at", m.fullAt, last+1)
	same(t, "which are replaced", []bool{m.isReplaced([]byte("a"), last-1), m.isReplaced([]byte("a"), last)}, []bool{true, false})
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
	m.flush()
	same(t, "the number of keys", m.count(), keys)
}

func TestEachKeyMapHasItsOwnSecret(t *testing.T) {
	if first, second := mapOf(0).hash([]byte("key")), mapOf(0).hash([]byte("key")); *first == *second {
		t.Error("two maps give a key the same digest")
	}
}
