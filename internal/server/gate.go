package server

import (
	"slices"
	"time"
)

const (
	// maxOnTrial bounds the connections beyond a limit that may yet prove to be other nodes'.
	maxOnTrial = 64
	// trialTimeout is how long they have for that.
	trialTimeout = 5 * time.Second
	// maxInDoorway bounds those together with the connections that are about to be judged or closed.
	maxInDoorway = maxOnTrial + 32
)

// Gate limits the connections of every listener that is not Unbudgeted.
type Gate interface {
	// Enter counts a new connection, or says which limit it would pass.
	Enter(client *Client) error
	// Leave undoes an Enter that succeeded.
	Leave(client *Client)
	// SharedWithNodes reports whether other nodes connect to a listener.
	SharedWithNodes(listener string) bool
	// Identify is asked of a connection's requests on such a listener, until one tells.
	Identify(request *Request) Sender
}

// Sender is what a request shows of who sent it.
type Sender int8

// The senders. A handshake shows nothing.
const (
	UnknownSender Sender = iota
	ClientSender
	NodeSender
)

// admission is where a connection stands with the gate. Nodes are not limited,
// and only a request tells a node from a client. So where both connect, a
// connection beyond a limit is let in on trial.
type admission struct {
	counted, unidentified bool
	// excess is the limit that a connection on trial has passed, and trial ends its time.
	excess *closing
	trial  *time.Timer
}

// awaitDoorway keeps accepting from running ahead of the gate, which would use up the descriptors
// that its limits are there to save.
func (c *connection) awaitDoorway() {
	if s := c.server; s.options.Gate != nil && !c.options.Unbudgeted {
		select {
		case s.doorway <- struct{}{}:
			c.inDoorway = true
		case <-s.stop:
		}
	}
}

func (c *connection) clearDoorway() {
	if c.inDoorway {
		c.inDoorway = false
		<-c.server.doorway
	}
}

// enter aborts a connection that is one too many.
func (c *connection) enter() {
	gate, a := c.server.options.Gate, &c.admission
	if gate == nil || c.options.Unbudgeted {
		return
	}
	a.unidentified = gate.SharedWithNodes(c.client.Listener)
	err := gate.Enter(&c.client)
	if a.counted = err == nil; a.counted {
		c.clearDoorway()
		return
	}
	excess := reasonTooMany.because(err)
	if !a.unidentified {
		c.abort(excess)
		return
	}
	a.excess, a.trial = excess, time.AfterFunc(trialTimeout, func() { c.abort(excess) })
	c.server.beginTrial(c, excess)
}

// onTrial is a connection with the reason to close it.
type onTrial struct {
	*connection
	excess *closing
}

// beginTrial makes room by closing the oldest, so silent clients cannot keep a node out.
func (s *Server) beginTrial(c *connection, excess *closing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.trials) == maxOnTrial {
		s.trials[0].abort(s.trials[0].excess)
		s.trials = slices.Delete(s.trials, 0, 1)
	}
	s.trials = append(s.trials, onTrial{c, excess})
}

// identify ends a client's trial, and takes a node out of the count.
func (c *connection) identify() error {
	a := &c.admission
	if !a.unidentified {
		return nil
	}
	switch c.server.options.Gate.Identify(&c.request) {
	case UnknownSender:
		return nil
	case NodeSender:
		c.leave()
		c.clearDoorway()
	case ClientSender:
		if a.excess != nil {
			return a.excess
		}
	}
	a.unidentified = false
	return nil
}

// leave gives up the connection's place, in the count or on trial.
func (c *connection) leave() {
	if s := c.server; c.admission.counted {
		s.options.Gate.Leave(&c.client)
	} else if c.admission.trial != nil {
		c.admission.trial.Stop()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.trials = slices.DeleteFunc(s.trials, func(t onTrial) bool { return t.connection == c })
	}
	c.admission = admission{}
}
