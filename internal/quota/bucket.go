// Package quota decides how fast clients and copies may go, and how many
// connections may be open.
//
// It has no goroutine, clock or I/O: callers say what was used and when, and
// are told how long to hold back. Nobody starts with more than a tenth of a
// second's worth in hand, and what it remembers of clients is bounded.
package quota

import "time"

const (
	// openingCredit spares a newcomer's first small requests a delay.
	openingCredit = 100 * time.Millisecond
	// slice is how much of a rate one read may ask for. Smaller ones flow more evenly.
	slice = 250 * time.Millisecond
	// longestDelay fits the 32 bits of milliseconds that a response has for it.
	longestDelay = 24 * 24 * time.Hour
)

// bucket is an account that a rate pays into. It is kept in the rate's own
// unit, so raising the rate shortens a delay that is owed.
type bucket struct {
	balance float64 // negative while in debt
	at      time.Time
}

func newBucket(rate float64, now time.Time) bucket {
	return bucket{balance: rate * openingCredit.Seconds(), at: now}
}

// fill pays in for the time that has passed, up to a balance of most.
func (b *bucket) fill(rate, most float64, now time.Time) {
	if now.After(b.at) {
		b.balance, b.at = b.balance+rate*now.Sub(b.at).Seconds(), now
	}
	b.balance = min(b.balance, most)
}

// spend takes amount out, and returns how long the debt takes to pay. At most
// window's worth of the rate can have been saved up.
func (b *bucket) spend(amount, rate float64, window time.Duration, now time.Time) time.Duration {
	b.fill(rate, rate*window.Seconds(), now)
	if b.balance -= amount; b.balance >= 0 {
		return 0
	}
	return time.Duration(min(-b.balance/rate, longestDelay.Seconds()) * float64(time.Second))
}

// sliceOf gives the bytes that one read may ask for under a rate.
func sliceOf(rate float64) int {
	const most = 1<<31 - 1
	return int(max(min(rate*slice.Seconds(), most), 1))
}
