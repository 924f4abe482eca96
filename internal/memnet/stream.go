package memnet

import (
	"bytes"
	"sync"
	"time"
)

// bufferBytes is how much one direction holds before a write blocks.
const bufferBytes = 256 << 10

// stream is one direction of a connection.
type stream struct {
	link    link
	reverse *stream
	changed sync.Cond

	buffer bytes.Buffer
	// arrived is how much of the buffer has crossed the link. The rest is in transit.
	arrived int
	transit []parcel
	// timed means that a timer is set for the first parcel.
	timed bool
	// endArrived means that the writer has closed, and that news has crossed the link.
	endArrived bool
	broken     bool
	// forgotten means that the reader lost power, so its host resets whatever reaches it.
	forgotten bool

	// writing keeps concurrent writes from mixing their bytes.
	writing bool
	vacated sync.Cond
}

// parcel is one write, or the end of the stream, on its way.
type parcel struct {
	bytes int
	end   bool
	due   time.Time
}

func newStream(l link) *stream {
	s := &stream{link: l}
	s.changed.L, s.vacated.L = &l.from.network.mu, &l.from.network.mu
	return s
}

func (s *stream) send(p parcel) {
	p.due = time.Now().Add(s.link.from.network.delays[s.link])
	s.transit = append(s.transit, p)
	s.deliver()
}

// deliver moves what is due across the link, in order, unless something holds it back.
func (s *stream) deliver() {
	if s.link.down() || s.link.from.paused || s.link.to.paused {
		return
	}
	for len(s.transit) > 0 {
		p := s.transit[0]
		if wait := time.Until(p.due); wait > 0 {
			s.deliverAfter(wait)
			return
		}
		s.transit = s.transit[1:]
		s.arrived += p.bytes
		if s.forgotten {
			s.breakBothWays()
		}
		if s.endArrived = p.end; p.end {
			s.reverse.changed.Broadcast() // a writer there waits for room in vain
		}
		s.changed.Broadcast()
	}
}

func (s *stream) deliverAfter(wait time.Duration) {
	if s.timed {
		return
	}
	s.timed = true
	time.AfterFunc(wait, func() {
		s.changed.L.Lock()
		defer s.changed.L.Unlock()
		s.timed = false
		s.deliver()
	})
}

func (s *stream) breakBothWays() {
	s.broken, s.reverse.broken = true, true
	s.changed.Broadcast()
	s.reverse.changed.Broadcast()
}
