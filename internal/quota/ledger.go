package quota

import (
	"hash/maphash"
	"sync"
	"time"
)

// generationSize bounds a table at twice this many buckets.
const generationSize = 1 << 15

// table keeps the buckets that were used last. Keys are hashed, as a client
// chooses its id and may make it 32 KiB long.
type table[Key comparable] struct {
	seed          maphash.Seed
	recent, older map[uint64]*bucket
}

// find returns a key's bucket, which is blank if the table had none.
func (t *table[Key]) find(key Key) (b *bucket, blank bool) {
	if t.recent == nil {
		t.seed, t.recent = maphash.MakeSeed(), map[uint64]*bucket{}
	}
	hash := maphash.Comparable(t.seed, key)
	if b = t.recent[hash]; b != nil {
		return b, false
	}
	if b = t.older[hash]; b == nil {
		b, blank = new(bucket), true
	}
	if len(t.recent) >= generationSize {
		t.recent, t.older = map[uint64]*bucket{}, t.recent
	}
	t.recent[hash] = b
	return b, blank
}

// Ledger keeps the clients' accounts. It is safe for concurrent use.
type Ledger struct {
	window time.Duration

	mu       sync.Mutex
	accounts table[account]
}

// NewLedger returns a ledger in which a client can save up window's worth of its quota.
func NewLedger(window time.Duration) *Ledger { return &Ledger{window: window} }

// SpendBytes charges a produce or fetch quota, and returns how long the client must pause.
func (l *Ledger) SpendBytes(limit Limit, bytes int64, now time.Time) time.Duration {
	return l.spend(limit, float64(bytes), now)
}

// SpendTime charges a request quota. As in Kafka, the pause is at most one
// window, so that a tiny quota does not make a group's members miss their heartbeats.
func (l *Ledger) SpendTime(limit Limit, used time.Duration, now time.Time) time.Duration {
	const percent = 100
	return l.spend(limit, used.Seconds()*percent, now)
}

func (l *Ledger) spend(limit Limit, amount float64, now time.Time) time.Duration {
	if !limit.IsSet() {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	b, blank := l.accounts.find(limit.account)
	if blank {
		*b = newBucket(limit.rate, now)
	}
	delay := b.spend(amount, limit.rate, l.window, now)
	if limit.account.kind == Request && delay > l.window {
		// A debt that pauses cannot collect would grow for ever.
		b.balance = max(b.balance, -limit.rate*l.window.Seconds()*maxRequestDebtWindows)
		return l.window
	}
	return delay
}

// maxRequestDebtWindows is for how many windows a request quota remembers an excess.
const maxRequestDebtWindows = 10
