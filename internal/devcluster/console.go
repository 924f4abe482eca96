package devcluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/console"
)

// Console makes the web console of a cluster without TLS. The caller closes it.
func (c *Cluster) Console() *console.Console {
	options := console.Options{Seeds: c.consoleSeeds, Dial: c.dialAsClient, ACLs: c.acls, Dev: true, Log: c.log}
	options.LocalOnly = c.options.Host == "localhost" || net.ParseIP(c.options.Host).IsLoopback()
	if protocol := c.options.protocol(); protocol.HasSASL() {
		for _, m := range c.settings.Security(protocol.String()).Mechanisms {
			options.Mechanisms = append(options.Mechanisms, m.Name)
		}
	}
	return console.New(options)
}

// consoleSeeds are names that dialAsClient cannot take for advertised addresses.
func (c *Cluster) consoleSeeds() (seeds []string) {
	for _, b := range c.brokers {
		seeds = append(seeds, b.internalAddress())
	}
	return seeds
}

// dialAsClient reaches a broker's port for clients, wherever that is advertised
// to be. It spares the console the wait for a broker that is isolated.
func (c *Cluster) dialAsClient(ctx context.Context, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address) // without one, no broker matches
	place := slices.IndexFunc(c.brokers, func(b *member) bool { return address == b.internalAddress() || port == b.advertisedPort() })
	if place < 0 || !c.brokers[place].isUp() {
		return nil, fmt.Errorf("the broker at %s is down or isolated", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", c.brokers[place].address())
}

func (m *member) advertisedPort() string {
	for _, l := range m.cluster.settings.Advertised {
		if l.Name == m.cluster.options.protocol().String() && l.Port != 0 {
			return strconv.Itoa(int(l.Port) + m.id - 1)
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
