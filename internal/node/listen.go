package node

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"syscall"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// socket is a bound listener that does not accept yet.
type socket struct {
	net.Listener
	name       string
	controller bool
}

// bind claims every port before anything on disk is touched.
func (n *Node) bind() error {
	for _, l := range n.Config.Listeners {
		if err := n.bindListener(l, false); err != nil {
			return err
		}
	}
	for _, l := range n.Config.ControllerListeners {
		if err := n.bindListener(l, true); err != nil {
			return err
		}
	}
	if address := n.Config.HTTPAddress; address != "" {
		listener, err := n.Listen(address)
		if err != nil {
			return bindError("tidemark.http.address", address, err)
		}
		n.http = listener
		n.onStop(closeListener(listener))
	}
	return nil
}

func (n *Node) bindListener(l config.Listener, controller bool) error {
	listener, err := n.Listen(l.Address())
	if err != nil {
		return bindError("listeners", l.Name+"://"+l.Address(), err)
	}
	n.keep(socket{listener, l.Name, controller})
	if l.Host == "localhost" {
		// Many clients try localhost's IPv6 address first. Not every machine has one.
		address := net.JoinHostPort("::1", strconv.Itoa(portOf(listener)))
		ip := listener.Addr().(*net.TCPAddr).IP
		switch second, err := n.Listen(address); {
		case err == nil:
			n.keep(socket{second, l.Name, controller})
		case errors.Is(err, syscall.EADDRINUSE) && l.Port != 0 && ip.IsLoopback() && ip.To4() != nil:
			return bindError("listeners", l.Name+"://"+address, err) // those clients would reach the other process
		}
	}
	return nil
}

func (n *Node) keep(s socket) {
	n.sockets = append(n.sockets, s)
	n.onStop(closeListener(s))
}

// closeListener tolerates a listener that its server has closed already.
func closeListener(listener net.Listener) func() error {
	return func() error {
		if err := listener.Close(); !errors.Is(err, net.ErrClosed) {
			return err
		}
		return nil
	}
}

func bindError(key, value string, cause error) error {
	remedy := "name an address of this machine, or leave the host empty for all of them"
	switch {
	case errors.Is(cause, syscall.EADDRINUSE):
		remedy = "stop the process that has the port, or choose another"
	case errors.Is(cause, syscall.EACCES):
		remedy = "choose a port above 1023"
	}
	if op, ok := errors.AsType[*net.OpError](cause); ok {
		cause = op.Err
	}
	return fmt.Errorf("%s=%s: %w; %s", key, value, cause, remedy)
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

// Addr gives the address that the named listener is bound to, or nil if there is no such listener.
func (n *Node) Addr(listener string) net.Addr {
	for _, s := range n.sockets {
		if s.name == listener {
			return s.Addr()
		}
	}
	return nil
}

// advertised gives the addresses that clients are sent to.
func (n *Node) advertised() ([]metadata.Endpoint, error) {
	var endpoints []metadata.Endpoint
	for _, l := range n.Config.Advertised {
		if err := n.fillBlanks(&l); err != nil {
			return nil, err
		}
		endpoints = append(endpoints, metadata.Endpoint{Listener: l.Name, Host: l.Host, Port: int32(l.Port), SecurityProtocol: int16(n.Config.Protocol(l.Name))})
	}
	return endpoints, nil
}

// controllerAddress is where other nodes reach this controller. It is empty if they cannot.
func (n *Node) controllerAddress() string {
	l, found := n.Config.AdvertisedController()
	if !found || n.fillBlanks(&l) != nil {
		return ""
	}
	return l.Address()
}

// fillBlanks gives an advertised listener the port that was bound and the machine's name, where it has none.
func (n *Node) fillBlanks(l *config.Listener) (err error) {
	if l.Port == 0 {
		l.Port = n.Addr(l.Name).(*net.TCPAddr).Port
	}
	if l.Host == "" {
		if l.Host, err = os.Hostname(); err != nil {
			return fmt.Errorf("advertised.listeners has no host for %s, and the machine has no name: %w; set one", l.Name, err)
		}
	}
	return nil
}
