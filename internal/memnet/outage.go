package memnet

// Pause holds back all that the host sends and receives, until Resume. Unlike
// across a cut, others can still connect to it, as to a stopped process.
func (h *Host) Pause() { h.change(func() { h.paused = true }) }

// Resume ends a Pause.
func (h *Host) Resume() { h.change(func() { h.paused = false }) }

// Kill closes the host's listeners and connections, as the death of its process
// does. It also ends a Pause.
func (h *Host) Kill() {
	h.change(func() {
		h.dropSockets(func(c *conn) { c.out.send(parcel{end: true}) })
	})
}

// PowerOff is Kill without a word to anyone: bytes in transit are lost, and the
// host is silent until PowerOn. After that a peer learns of the loss of its
// connection only by writing to it.
func (h *Host) PowerOff() {
	h.change(func() {
		h.off = true
		h.dropSockets(func(c *conn) { c.out.transit, c.in.forgotten = nil, true })
	})
}

// PowerOn ends a PowerOff.
func (h *Host) PowerOn() { h.change(func() { h.off = false }) }

func (h *Host) change(apply func()) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	apply()
	h.network.flow()
}

func (h *Host) dropSockets(dropped func(*conn)) {
	h.paused = false
	for _, l := range h.listeners {
		l.release()
	}
	for c := range h.network.conns {
		if c.in.link.to == h {
			c.release()
			dropped(c)
		}
	}
}
