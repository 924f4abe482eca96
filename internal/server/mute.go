package server

import (
	"time"

	"github.com/tidemark-broker/tidemark/internal/wire"
)

// noteThrottle mutes the connection for as long as an answer tells its client to pause.
func (c *connection) noteThrottle(out *wire.Response) {
	if pause := out.EndThrottle(); pause > 0 {
		c.mutedUntil.Store(new(time.Now().Add(pause)))
	}
}

// awaitUnmuted holds back the next request of a client that was told to pause
// (KIP-219). If it hangs up, the little that it has sent is handled without answers.
func (c *connection) awaitUnmuted() error {
	for until := c.mutedUntil.Load(); until != nil; until = c.mutedUntil.Load() {
		c.flush()
		for time.Now().Before(*until) && c.interrupted() == nil && !c.deaf.Load() {
			select {
			case <-time.After(min(time.Until(*until), hangUpCheckInterval)):
			case <-c.server.stop:
			case <-c.ctx.Done():
			}
			if time.Now().Before(*until) && c.hasHungUp() {
				c.deaf.Store(true)
			}
		}
		c.mutedUntil.CompareAndSwap(until, nil)
		c.noteProgress()
		if err := c.interrupted(); err != nil {
			return err
		}
	}
	return nil
}
