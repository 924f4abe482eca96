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

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/peer"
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
	// Version is logged at start.
	Version string
}

// Node is a running broker and controller.
type Node struct {
	Options
	sockets []socket
	http    net.Listener
	ready   atomic.Bool

	// failed ends, with the cause, when a part can't safely go on.
	failed context.Context
	fail   context.CancelCauseFunc

	stops    []func() error
	stopOnce sync.Once
	stopErr  error
}

// Start returns a node that is serving clients. ctx bounds only the start.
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

// Stop ends service, syncs the logs and releases the directories.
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

func (n *Node) checkReady() error {
	if !n.ready.Load() {
		return errors.New("the node is starting or stopping")
	}
	return context.Cause(n.failed)
}
