package server

import (
	"sync/atomic"
	"time"
)

const (
	sweepInterval = 250 * time.Millisecond
	// stallTimeout is how long a request may go without arriving further, or
	// wait for memory.
	stallTimeout = 30 * time.Second
	// evictionTimeout takes its place for a connection whose memory is needed.
	evictionTimeout = time.Second
	// unreadTimeout is how long answers may lie unread. It is long because a
	// consumer may leave a fetch unread for as long as it works on the last.
	unreadTimeout = 10 * time.Minute
	// trimInterval is how often spare regions go back to the kernel.
	trimInterval = 10 * time.Second
)

// What a connection's reading goroutine is doing.
const (
	phaseBusy     int32 = iota
	phaseIdle           // waiting for a request to begin
	phaseMidFrame       // waiting for the rest of one
)

// watch is what the sweeper sees of a connection. It stands in for socket
// deadlines, which would cost a timer update for each request. Its times are
// readings of Server.clock.
type watch struct {
	phase        atomic.Int32
	lastProgress atomic.Int64
	outputBytes  atomic.Int64 // held by the write under way, if any
	outputSince  atomic.Int64 // when that write last moved
	backlog      atomic.Int64 // its part of Server.backlog
	peer         atomic.Bool  // Client.Peer
}

func (c *connection) noteProgress() { c.watch.lastProgress.Store(c.server.clock.Load()) }

// since is the time that has surely passed since a reading of the clock.
func (s *Server) since(reading *atomic.Int64) time.Duration {
	return time.Duration(s.clock.Load()-reading.Load()) - sweepInterval
}

func (s *Server) sweepUntilClosed() {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.stop:
			return
		case <-ticker.C:
		}
		now := time.Duration(s.clock.Add(int64(sweepInterval)))
		s.sweep()
		if now%trimInterval == 0 {
			s.regions.trim()
		}
	}
}

// sweep closes the connections that have kept us waiting for too long.
func (s *Server) sweep() {
	// Unread answers may stay for as long as they fit in this, all together.
	room := int64(s.options.MemoryBudget)
	needed := map[*budget]bool{&s.ordinary: s.ordinary.contended(), &s.heavy: s.heavy.contended(), &s.peers: s.peers.contended()}
	s.each(func(c *connection) {
		if end := c.overdueInput(needed[c.claim.budget.Load()]); end != nil {
			c.abort(end)
			return
		}
		held, unread := c.watch.outputBytes.Load(), s.since(&c.watch.outputSince)
		switch {
		case held == 0 || unread < evictionTimeout:
		case unread >= unreadTimeout:
			c.abort(reasonNotReading.errorf("nothing was read for %v", unread))
		case held > room && !c.options.Unbudgeted && !c.watch.peer.Load():
			c.abort(reasonNotReading.errorf("nothing was read for %v, and unread answers fill the memory budget", unread))
		default:
			room -= held
		}
	})
}

func (c *connection) overdueInput(memoryNeeded bool) *closing {
	phase, silence := c.watch.phase.Load(), c.server.since(&c.watch.lastProgress)
	idleTimeout := c.server.options.IdleTimeout
	switch {
	case phase == phaseBusy:
	case c.deaf.Load() && silence >= evictionTimeout:
		return reasonHangUp.because(nil)
	case phase == phaseMidFrame && silence >= stallTimeout:
		return reasonStalled.errorf("the request made no headway for %v", silence)
	case phase == phaseMidFrame && silence >= evictionTimeout && memoryNeeded:
		return reasonStalled.errorf("the request made no headway for %v, while others waited for its memory", silence)
	case phase == phaseIdle && idleTimeout > 0 && silence >= idleTimeout && c.pending.Load() == 0 && !c.options.Unbudgeted:
		return reasonIdle.errorf("no request for connections.max.idle.ms=%d", idleTimeout.Milliseconds())
	}
	return nil
}
