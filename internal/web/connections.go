package web

import (
	"net"
	"net/http"
	"slices"
	"sync"

	"go.uber.org/zap"
)

// MaxConnections keeps HTTP clients from using up the descriptors that logs and Kafka's clients need.
const MaxConnections = 256

// connections holds a server to its cap. It makes room instead of waiting for
// some, as connections that say nothing would otherwise keep health checks out.
type connections struct {
	limit int
	log   *zap.Logger

	mu sync.Mutex
	// open is in the order of their last changes of state.
	open []connection
}

type connection struct {
	net.Conn
	isServing bool
}

// track is an http.Server's ConnState.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	if surplus := c.update(conn, state); surplus != nil {
		c.log.Warn("closed an HTTP connection, as there are too many", zap.Stringer("client", surplus.RemoteAddr()), zap.Int("limit", c.limit))
		_ = surplus.Close() // its own goroutine cleans up
	}
}

// update gives the connection that must go, if any: the one that has been quiet
// for longest, which is the newcomer if all others are being served.
func (c *connections) update(conn net.Conn, state http.ConnState) (surplus net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if place := slices.IndexFunc(c.open, func(o connection) bool { return o.Conn == conn }); place >= 0 {
		c.open = slices.Delete(c.open, place, place+1)
	} else if state != http.StateNew {
		return nil // it has had to go already
	}
	if state != http.StateClosed && state != http.StateHijacked {
		c.open = append(c.open, connection{conn, state == http.StateActive})
	}
	if len(c.open) > c.limit {
		quietest := slices.IndexFunc(c.open, func(o connection) bool { return !o.isServing })
		surplus = c.open[quietest].Conn
		c.open = slices.Delete(c.open, quietest, quietest+1)
	}
	return surplus
}
