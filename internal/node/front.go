package node

import (
	"github.com/tidemark-broker/tidemark/internal/api"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/txnlink"
)

// newServer puts the request handler behind a server, which has no listener until serve.
func (n *Node) newServer(p *parts) *server.Server {
	p.api.HostFor = n.newHostChooser().hostFor
	p.handler = api.New(p.api)
	if n.Config.IsBroker {
		p.api.TxnLink.Attach(txnlink.Local{Claim: p.api.Transactions.Claim, WriteMarkers: p.handler.WriteMarkers})
	}
	var handler server.Handler = p.handler
	if n.Intercept != nil {
		handler = n.Intercept(handler)
	}
	front := server.New(server.Options{
		Handler:         handler,
		Gate:            p.handler.NewGate(n.MaxConnections),
		LoginFailed:     p.auditFailedLogin,
		MaxRequestBytes: n.Config.MaxRequestBytes,
		MemoryBudget:    int(n.Config.RequestMemoryBudget),
		IdleTimeout:     n.Config.ConnectionsMaxIdle,
		SendBuffer:      n.Config.SendBufferBytes,
		ReceiveBuffer:   n.Config.ReceiveBufferBytes,
		Log:             n.Log,
		Refusals:        p.refusals,
		Metrics:         n.Metrics,
	})
	n.onStop(func() error {
		// Batches that queue for a decompressor would hold up their connections' end.
		p.codecs.Close()
		if n.halted.Load() {
			front.Abort()
		} else {
			front.Close()
		}
		return nil
	})
	return front
}

// serve opens either the controller listeners or those for clients.
func (n *Node) serve(front *server.Server, p *parts, controller bool) {
	for _, s := range n.sockets {
		if s.controller == controller {
			front.Serve(s.name, s.Listener, server.ListenerOptions{Unbudgeted: controller, Security: p.api.Secured[s.name]})
		}
	}
}
