// Package node wires the other packages into one running node.
//
// The disk and the network are handed in, so tests run the code that
// production runs. A start that is refused leaves the disk as it was, and
// parts stop in the reverse of the order in which they started.
package node

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/membership"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/quorum"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// Options is everything that a node takes from the world around it.
type Options struct {
	Config *config.Node
	Disk   vfs.FS
	// Listen binds a host and port. Its listeners have *net.TCPAddr addresses.
	Listen func(address string) (net.Listener, error)
	// Dial reaches the other nodes.
	Dial    peer.Dial
	Log     *zap.Logger
	Metrics *prometheus.Registry
	// MaxOpenFiles is the soft cap on open segment files; 0 picks a default.
	MaxOpenFiles int
	// MaxConnections is how many clients the process has descriptors for; 0 is any number.
	MaxConnections int
	// MaxHTTPConnections caps the connections to the HTTP address; 0 picks a default.
	MaxHTTPConnections int
	// Version is logged at start.
	Version string
	// Container is nil outside one.
	Container *Container
	// AllBrokersInProcess says that the cluster's other brokers run in this
	// process, and listen on the same interfaces.
	AllBrokersInProcess bool
	// Intercept, if set, wraps the handler of every request.
	Intercept func(server.Handler) server.Handler
}

// Node is a running broker, controller, or both.
type Node struct {
	Options
	sockets []socket
	http    net.Listener
	member  *membership.Member // nil unless the node is a broker
	acls    func() (*acl.Table, error)
	ready   atomic.Bool
	// served is set once the broker has had its roles.
	served bool
	halted atomic.Bool

	// failed ends, with the cause, when a part can't safely go on.
	failed context.Context
	fail   context.CancelCauseFunc

	stops    []func() error
	stopOnce sync.Once
	stopErr  error
}

// Start returns a node that is ready, which waits for a majority of the
// controllers. ctx bounds only the start.
func Start(ctx context.Context, options Options) (*Node, error) {
	n := &Node{Options: options}
	n.failed, n.fail = context.WithCancelCause(context.Background())

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.failed, cancel)()
	if err := n.start(ctx); err != nil {
		if n.failed.Err() != nil {
			return nil, n.Stop()
		}
		return nil, errors.Join(err, n.Stop())
	}
	return n, nil
}

// Failed is closed when the node must be stopped, as after a failed sync.
// Stop then returns the cause.
func (n *Node) Failed() <-chan struct{} { return n.failed.Done() }

// Halt is Stop without the handing over. To the other nodes it looks like a crash.
func (n *Node) Halt() error {
	n.halted.Store(true)
	return n.Stop()
}

// Stop hands over the node's duties, ends service, syncs the logs and releases the directories.
func (n *Node) Stop() error {
	n.stopOnce.Do(func() {
		n.ready.Store(false)
		var errs []error
		for _, stop := range slices.Backward(n.stops) {
			errs = append(errs, stop())
		}
		if n.stopErr = context.Cause(n.failed); n.stopErr == nil {
			n.stopErr = errors.Join(errs...)
		}
	})
	return n.stopErr
}

func (n *Node) onStop(stop func() error) { n.stops = append(n.stops, stop) }

// checkReady gives the most telling reason why the node is not ready. Either part may be nil.
func (n *Node) checkReady(voter *quorum.Quorum, member *membership.Member) error {
	err := context.Cause(n.failed)
	if err == nil && voter != nil {
		err = voter.Ready()
	}
	if err == nil && member != nil {
		err = member.Ready()
	}
	if err == nil && !n.ready.Load() {
		err = errors.New("the node is starting or stopping")
	}
	return err
}
