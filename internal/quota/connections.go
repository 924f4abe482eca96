package quota

import (
	"fmt"
	"math"
	"sync"
	"time"
)

// NoLimit is a count or a rate of connections that is never reached.
const NoLimit = math.MaxInt32

// Cap limits one group of connections.
type Cap struct {
	// Open is how many there may be, and PerSecond how fast they may come.
	Open, PerSecond int
}

// Caps are the limits that apply to one connection.
type Caps struct{ Broker, Listener, Address Cap }

// Connections counts the open connections. It is safe for concurrent use.
type Connections struct {
	// Room, unless 0, is how many the process has descriptors for. It binds whatever the caps say.
	Room int

	mu       sync.Mutex
	open     map[crowd]int
	arrivals table[crowd]
}

// crowd is a group of connections. With neither field it is all of them.
type crowd struct{ listener, address string }

// Enter counts a connection, unless that would pass a limit, which the error then names.
func (c *Connections) Enter(listener, address string, caps Caps, now time.Time) error {
	checks := [...]struct {
		crowd
		Cap
		whose, openKey, rateKey string
	}{
		{crowd{address: address}, caps.Address, "its address", "max.connections.per.ip or its override", "connection_creation_rate"},
		{crowd{listener: listener}, caps.Listener, "the listener", "the listener's max.connections", "the listener's max.connection.creation.rate"},
		{crowd{}, caps.Broker, "the broker", "max.connections", "max.connection.creation.rate"},
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if open := c.open[crowd{}]; c.Room > 0 && open >= c.Room {
		return fmt.Errorf("the broker has %d connections, which is all that its limit on open files (ulimit -n) has room for", open)
	}
	var charged [len(checks)]*bucket
	for i, check := range checks {
		if open := c.open[check.crowd]; open >= check.Open {
			return fmt.Errorf("%s has %d connections, and %s is %d", check.whose, open, check.openKey, check.Open)
		}
		if check.PerSecond == NoLimit {
			continue
		}
		// A second's worth may come at once: one client opens several connections as it starts.
		rate := float64(check.PerSecond)
		b, blank := c.arrivals.find(check.crowd)
		if blank {
			*b = bucket{balance: rate, at: now}
		}
		if b.fill(rate, rate, now); b.balance < 1 {
			return fmt.Errorf("%s has too many new connections, as %s is %d a second", check.whose, check.rateKey, check.PerSecond)
		}
		charged[i] = b
	}
	if c.open == nil {
		c.open = map[crowd]int{}
	}
	for i, check := range checks {
		c.open[check.crowd]++
		if charged[i] != nil {
			charged[i].balance--
		}
	}
	return nil
}

// Leave undoes an Enter that succeeded.
func (c *Connections) Leave(listener, address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, group := range [...]crowd{{address: address}, {listener: listener}, {}} {
		if c.open[group]--; c.open[group] == 0 {
			delete(c.open, group)
		}
	}
}
