package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// budget shares a number of bytes among requests, which take them bit by bit.
//
// Half-read requests could fill it and wait for each other for ever, so one
// claim at a time may overdraw it without limit until it is released.
//
// Claims are served oldest first, but those of connections that have yet to
// complete a request come last and get only half. A flood of newcomers then
// leaves working clients alone.
type budget struct {
	limit int64

	mu        sync.Mutex
	used      int64 // by all claims, the overdrawn one too
	overdrawn *claim
	waiting   []*claim // in the order of service
	opened    uint64   // claims so far
}

// claim is one request's share of a budget. It is reused from request to
// request, and without a budget it does nothing.
type claim struct {
	budget atomic.Pointer[budget]

	// The budget's lock guards the rest.
	rank    uint64 // lower is served first
	held    int64
	wanted  int64
	granted chan struct{}
}

// newcomerRank is added to the rank of an unproven connection's claim.
const newcomerRank = 1 << 63

func (c *claim) open(b *budget, proven bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.opened++
	c.rank = b.opened
	if !proven {
		c.rank += newcomerRank
	}
	c.budget.Store(b)
}

// acquire adds bytes to an open claim. After an error the claim must be released.
func (c *claim) acquire(ctx context.Context, bytes int64, patience time.Duration) error {
	b := c.budget.Load()
	b.mu.Lock()
	c.wanted = bytes
	place, _ := slices.BinarySearchFunc(b.waiting, c.rank, func(other *claim, rank uint64) int {
		return cmp.Compare(other.rank, rank)
	})
	if (place == 0 || b.overdrawn == c) && b.grant(c) {
		b.serveWaiting()
		b.mu.Unlock()
		return nil
	}
	granted := make(chan struct{})
	c.granted = granted
	b.waiting = slices.Insert(b.waiting, place, c)
	b.mu.Unlock()

	select {
	case <-granted:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(patience):
		return fmt.Errorf("other requests held the memory budget for %v", patience)
	}
}

// tryAcquire adds bytes that the request can do without, if they fit. It neither waits nor overdraws.
func (c *claim) tryAcquire(bytes int64) bool {
	b := c.budget.Load()
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes > b.roomFor(c) {
		return false
	}
	c.held += bytes
	b.used += bytes
	return true
}

func (c *claim) release() {
	b := c.budget.Load()
	if b == nil {
		return
	}
	c.budget.Store(nil)
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.wanted > 0 {
		b.waiting = slices.DeleteFunc(b.waiting, func(other *claim) bool { return other == c })
	}
	if b.overdrawn == c {
		b.overdrawn = nil
	}
	b.used -= c.held
	c.held, c.wanted = 0, 0
	b.serveWaiting()
}

// roomFor is what a claim may take without overdrawing.
func (b *budget) roomFor(c *claim) int64 {
	room := b.limit - b.used
	if c.rank >= newcomerRank {
		room -= b.limit / 2
	}
	if b.overdrawn != nil {
		room += b.overdrawn.held
	}
	return room
}

// grant gives a claim what it wants, if that fits or the claim can overdraw.
func (b *budget) grant(c *claim) bool {
	if c.wanted > b.roomFor(c) && b.overdrawn != c {
		if b.overdrawn != nil {
			return false
		}
		b.overdrawn = c
	}
	b.used += c.wanted
	c.held, c.wanted = c.held+c.wanted, 0
	return true
}

func (b *budget) serveWaiting() {
	served := 0
	for served < len(b.waiting) && b.grant(b.waiting[served]) {
		close(b.waiting[served].granted)
		served++
	}
	b.waiting = slices.Delete(b.waiting, 0, served)
}

// contended reports whether any claim waits.
func (b *budget) contended() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiting) > 0
}

func (b *budget) inUse() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}
