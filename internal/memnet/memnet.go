// Package memnet is a network in memory, whose links can be cut and slowed, whose
// connections can be reset, and whose hosts can stall and die.
//
// It behaves as TCP does where a program can tell: writes are buffered up to a
// limit, a cut delays bytes but never loses or reorders them, and addresses
// are *net.TCPAddr. It starts no goroutine, and every wait in it lets the
// clock of testing/synctest advance.
package memnet

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const firstEphemeralPort = 32768

// Network is a set of hosts and the links between them.
type Network struct {
	mu     sync.Mutex // guards the hosts, listeners and connections too
	healed sync.Cond
	hosts  map[string]*Host // by name and by IP address
	lastIP netip.Addr
	cuts   map[link]bool
	delays map[link]time.Duration
	conns  map[*conn]struct{} // the ends that are neither closed nor reset
}

// link is one direction between two hosts.
type link struct{ from, to *Host }

// down means that no packet crosses.
func (l link) down() bool { return l.from.network.cuts[l] || l.from.off || l.to.off }

// Host is one machine. To itself it is also localhost.
type Host struct {
	network   *Network
	ip        netip.Addr
	listeners map[int]*listener // by port
	nextPort  int

	paused, off bool
}

// New returns a network without hosts.
func New() *Network {
	n := &Network{
		hosts:  map[string]*Host{},
		lastIP: netip.AddrFrom4([4]byte{10, 0, 0, 0}),
		cuts:   map[link]bool{},
		delays: map[link]time.Duration{},
		conns:  map[*conn]struct{}{},
	}
	n.healed.L = &n.mu
	return n
}

// Host returns the host of that name, which gets an address on first use.
func (n *Network) Host(name string) *Host {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.hosts[name] == nil {
		n.lastIP = n.lastIP.Next()
		host := &Host{network: n, ip: n.lastIP, listeners: map[int]*listener{}, nextPort: firstEphemeralPort}
		n.hosts[name], n.hosts[host.ip.String()] = host, host
	}
	return n.hosts[name]
}

// Cut holds back whatever one host sends to another, closes too, until Heal.
// The other direction still works, but a dial needs both.
func (n *Network) Cut(from, to *Host) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts[link{from, to}] = true
}

// Heal ends a Cut and delivers what it held back.
func (n *Network) Heal(from, to *Host) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.cuts, link{from, to})
	n.flow()
}

// flow moves whatever was held back and is free to go.
func (n *Network) flow() {
	for c := range n.conns {
		c.in.deliver()
		c.out.deliver()
	}
	n.healed.Broadcast()
}

// Delay sets how long bytes take from one host to another, from the next write on.
func (n *Network) Delay(from, to *Host, delay time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.delays[link{from, to}] = delay
}

// Reset breaks every connection between two hosts, cut or not. Both ends fail
// at once, and unread bytes are lost.
func (n *Network) Reset(a, b *Host) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if c.in.link == (link{a, b}) || c.in.link == (link{b, a}) {
			c.reset()
		}
	}
}

// resolve finds the host and port that an address means on h.
func (h *Host) resolve(address string) (*Host, int, error) {
	name, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, 0, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, 0, &net.AddrError{Err: "invalid port", Addr: address}
	}
	ip, _ := netip.ParseAddr(name) // invalid for a name, and then neither of these
	if name == "" || name == "localhost" || ip.IsLoopback() || ip.IsUnspecified() {
		return h, int(port), nil
	}
	if host := h.network.hosts[name]; host != nil {
		return host, int(port), nil
	}
	return nil, 0, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
}

func (h *Host) address(port int) *net.TCPAddr {
	return &net.TCPAddr{IP: h.ip.AsSlice(), Port: port}
}

func (h *Host) ephemeralPort() int {
	for {
		port := h.nextPort
		h.nextPort = firstEphemeralPort + (port+1)%firstEphemeralPort
		if h.listeners[port] == nil {
			return port
		}
	}
}

// Listen listens on one of h's ports. Port 0 picks a free one.
func (h *Host) Listen(address string) (net.Listener, error) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	host, port, err := h.resolve(address)
	switch {
	case err != nil:
		return nil, opError("listen", err)
	case host != h:
		return nil, opError("listen", syscall.EADDRNOTAVAIL)
	case h.listeners[port] != nil:
		return nil, opError("listen", syscall.EADDRINUSE)
	case port == 0:
		port = h.ephemeralPort()
	}
	l := &listener{host: h, port: port}
	l.changed.L = &h.network.mu
	h.listeners[port] = l
	return l, nil
}

// Dial connects to a listener, by its host's name or IP address. Across a cut
// it waits until Heal or the end of ctx.
func (h *Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	n := h.network
	defer context.AfterFunc(ctx, func() { wake(&n.healed) })()
	n.mu.Lock()
	defer n.mu.Unlock()
	target, port, err := h.resolve(address)
	if err != nil {
		return nil, opError("dial", err)
	}
	for ctx.Err() == nil && (h.paused || link{h, target}.down() || link{target, h}.down()) {
		n.healed.Wait()
	}
	if err := ctx.Err(); err != nil {
		return nil, opError("dial", err)
	}
	l := target.listeners[port]
	if l == nil || len(l.backlog) >= maxBacklog {
		return nil, opError("dial", syscall.ECONNREFUSED)
	}
	there, back := newStream(link{h, target}), newStream(link{target, h})
	there.reverse, back.reverse = back, there
	near := &conn{network: n, in: back, out: there, local: h.address(h.ephemeralPort()), remote: target.address(port)}
	far := &conn{network: n, in: there, out: back, local: near.remote, remote: near.local}
	n.conns[near], n.conns[far] = struct{}{}, struct{}{}
	l.backlog = append(l.backlog, far)
	l.changed.Broadcast()
	return near, nil
}

// wake broadcasts under the lock, so that no waiter is between its check and its wait.
func wake(cond *sync.Cond) {
	cond.L.Lock()
	defer cond.L.Unlock()
	cond.Broadcast()
}

// opError wraps as package net does, for clients tell from that what is worth a retry.
func opError(op string, err error) error {
	if _, fromKernel := errors.AsType[syscall.Errno](err); fromKernel {
		err = os.NewSyscallError(op, err)
	}
	return &net.OpError{Op: op, Net: "tcp", Err: err}
}
