package devcluster

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/console"
)

// anyBrokerAddress leads the console to whichever broker is up.
const anyBrokerAddress = "any.invalid:" + internalPort

var errBrokerAway = errors.New("the broker is down or isolated")

// Console makes the web console of a cluster without TLS. The caller closes it.
func (c *Cluster) Console() *console.Console {
	options := console.Options{Seed: anyBrokerAddress, Dial: c.dialAsClient, ACLs: c.acls, Dev: true, Log: c.log}
	options.LocalOnly = c.options.Host == "localhost" || net.ParseIP(c.options.Host).IsLoopback()
	if protocol := c.options.protocol(); protocol.HasSASL() {
		for _, m := range c.settings.Security(protocol.String()).Mechanisms {
			options.Mechanisms = append(options.Mechanisms, m.Name)
		}
	}
	return console.New(options)
}

// dialAsClient reaches a broker's port for clients, wherever that is advertised to be.
func (c *Cluster) dialAsClient(ctx context.Context, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address) // without one, no broker matches
	up := c.brokersUp()
	place := slices.IndexFunc(up, func(b *member) bool { return address == anyBrokerAddress || port == b.advertisedPort() })
	if place < 0 {
		// A client goes on to another broker only after the network's own kind of error.
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: errBrokerAway}
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", up[place].address())
	if err != nil {
		return nil, err
	}
	return consoleConn{socket, up[place]}, nil
}

// consoleConn spares the console the wait for a broker that is isolated.
type consoleConn struct {
	net.Conn
	broker *member
}

func (c consoleConn) Write(p []byte) (int, error) {
	if c.broker.isolation.isShut() {
		return 0, &net.OpError{Op: "write", Net: "tcp", Err: errBrokerAway}
	}
	return c.Conn.Write(p)
}

func (m *member) advertisedPort() string {
	for _, l := range m.cluster.settings.Advertised {
		if l.Name == m.cluster.options.protocol().String() && l.Port != 0 {
			return strconv.Itoa(l.Port + m.id - 1)
		}
	}
	return m.port.String()
}

// acls asks the controller, which no fault touches.
func (c *Cluster) acls() (*acl.Table, error) {
	r := c.controller.current.Load()
	if r == nil || !c.ready.Load() {
		return nil, errors.New("the cluster is starting")
	}
	return r.node.ACLs()
}
