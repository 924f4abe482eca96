package node

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/console"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/web"
)

// ACLs gives the cluster's, or says why the node's copy may be out of date.
func (n *Node) ACLs() (*acl.Table, error) { return n.acls() }

// planConsole refuses a console that would be unsafe, before anything is touched.
func (n *Node) planConsole(p *parts) (err error) {
	n.acls = func() (*acl.Table, error) { return n.currentACLs(p) }
	p.console, err = n.Config.Console()
	return err
}

// withConsole adds the web console to the HTTP routes, if the settings ask for it.
func (n *Node) withConsole(p *parts, routes web.Options) web.Options {
	if p.console.Listener == "" {
		return routes
	}
	name := p.console.Listener
	own := p.endpoints[slices.IndexFunc(p.endpoints, func(e metadata.Endpoint) bool { return e.Listener == name })]
	advertised, bound := own.Address(), *n.Addr(name).(*net.TCPAddr)
	options := console.Options{Seed: advertised, LocalOnly: bound.IP.IsLoopback(), ACLs: n.ACLs, Log: p.refusals}
	if bound.IP.IsUnspecified() {
		bound.IP = net.IPv4(127, 0, 0, 1)
	}
	secured := p.api.Secured[name]
	if n.Config.Protocol(name).HasSASL() {
		options.Mechanisms = secured.Mechanisms()
	}
	// It is n.Dial and not the nodes' own, which would log in as the node.
	options.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(address) // the dial reports a bad address
		if address == advertised {
			address = bound.String() // in a container, that one may lead nowhere
		}
		socket, err := n.Dial(ctx, address)
		if err != nil || !n.Config.Protocol(name).HasTLS() {
			return socket, err
		}
		encrypted := tls.Client(socket, secured.AnonymousTLS(host))
		if err := encrypted.HandshakeContext(ctx); err != nil {
			return nil, errors.Join(err, socket.Close())
		}
		return encrypted, nil
	}
	pages := console.New(options)
	n.onStop(pages.Close)
	routes.Console, routes.Hosts = pages, append(routes.Hosts, p.console.Hosts...)
	return routes
}

// currentACLs goes by the broker's metadata, or else by the voter's.
func (n *Node) currentACLs(p *parts) (*acl.Table, error) {
	if err := n.checkReady(p.api.Voter, p.api.Member); err != nil {
		return nil, err
	}
	if n.Config.IsBroker {
		return p.api.Broker.Image().ACLs(), nil
	}
	return p.api.Voter.Image().ACLs(), nil
}
