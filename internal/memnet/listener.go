package memnet

import (
	"net"
	"sync"
)

// maxBacklog bounds the connections that wait for Accept.
const maxBacklog = 4096

type listener struct {
	host    *Host
	port    int
	changed sync.Cond
	backlog []*conn
	closed  bool
}

func (l *listener) Accept() (net.Conn, error) {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	for len(l.backlog) == 0 {
		if l.closed {
			return nil, opError("accept", net.ErrClosed)
		}
		l.changed.Wait()
	}
	accepted := l.backlog[0]
	l.backlog = l.backlog[1:]
	return accepted, nil
}

// Close frees the port and resets the connections that were never accepted.
func (l *listener) Close() error {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	if l.closed {
		return opError("close", net.ErrClosed)
	}
	for _, c := range l.backlog {
		c.reset()
	}
	l.release()
	return nil
}

func (l *listener) release() {
	l.closed, l.backlog = true, nil
	delete(l.host.listeners, l.port)
	l.changed.Broadcast()
}

func (l *listener) Addr() net.Addr { return l.host.address(l.port) }
