// Package devcluster runs a whole cluster in one process, for development and
// tests: it fills it from a seed, and breaks it on request.
//
// The nodes are the ones that production runs. Faults reach them only through
// the disk and the network that they are handed, and through one interceptor.
// Clients connect over TCP. The nodes reach each other over a network in
// memory, and have a controller of their own that no fault touches, so any
// number of brokers can fail.
package devcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/memnet"
	"github.com/tidemark-broker/tidemark/internal/node"
)

// MaxBrokers is far beyond what a test needs, and stops a typo from using up the ports.
const MaxBrokers = 32

// Options describe a cluster.
type Options struct {
	// Brokers are numbered from 1.
	Brokers int
	// Host and Port are where broker 1 listens, and the others take the next
	// ports. With port 0 each takes a free one.
	Host string
	Port int
	// Dir keeps the data. If it is empty, they last until Close.
	Dir string
	// Settings are those of every node, as key=value.
	Settings []string
	Seed     Seed
	// TLS serves clients with a certificate that the cluster makes.
	TLS bool
	// NewLogger is given the settings of broker 1.
	NewLogger func(*config.Node) (*zap.Logger, error)
	// Container is nil outside one.
	Container *node.Container
	// MaxOpenFiles is the soft cap on all brokers' open segment files; 0 picks a default.
	MaxOpenFiles int
	// MaxConnections is how many clients of all brokers the process has descriptors for; 0 is any number.
	MaxConnections int
}

// Cluster is a set of brokers and their controller. Its methods are
// safe for concurrent use.
type Cluster struct {
	options    Options
	settings   *config.Node
	log        *zap.Logger
	dir        string
	network    *memnet.Network
	controller *member
	brokers    []*member
	script     script
	ready      atomic.Bool
	// certificate and key are PEM, or nil without TLS.
	certificate, key []byte

	// turn is held while nodes start, stop or are cut off.
	turn chan struct{}
	// life ends with Close.
	life      context.Context
	end       context.CancelFunc
	closeOnce sync.Once
	closeErr  error
}

var errClosed = errors.New("the cluster is closed")

// New checks the options, and touches neither the disk nor a port.
func New(options Options) (*Cluster, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	c := &Cluster{options: options, network: memnet.New(), turn: make(chan struct{}, 1)}
	c.controller = c.newMember(controllerID)
	for id := 1; id <= options.Brokers; id++ {
		c.brokers = append(c.brokers, c.newMember(id))
	}
	var err error
	if options.TLS {
		if c.certificate, c.key, err = newCertificate(); err != nil {
			return nil, err
		}
	}
	if c.settings, err = c.brokers[0].loadSettings(); err != nil {
		return nil, err
	}
	if err := checkReplication(c.settings, options.Brokers); err != nil {
		return nil, err
	}
	if c.log, err = options.NewLogger(c.settings); err != nil {
		return nil, err
	}
	c.life, c.end = context.WithCancel(context.Background())
	c.turn <- struct{}{} // faults wait for Start
	return c, nil
}

// Log is the logger that Options.NewLogger made.
func (c *Cluster) Log() *zap.Logger { return c.log }

// Start returns once the cluster is Ready. ctx bounds only the start. Close
// comes after it, even if it fails.
func (c *Cluster) Start(ctx context.Context) error {
	defer func() { <-c.turn }()
	if err := c.claimDir(); err != nil {
		return err
	}
	for _, warning := range c.settings.Warnings {
		c.log.Warn("check a setting", zap.String("detail", warning))
	}
	for _, notice := range c.settings.Notices {
		c.log.Info("note on settings", zap.String("detail", notice))
	}
	return c.launch(ctx)
}

// launch starts the controller first, so that no broker has to ask for it twice.
func (c *Cluster) launch(ctx context.Context) error {
	if err := c.controller.start(ctx); err != nil {
		return err
	}
	starts, starting := errgroup.WithContext(ctx)
	for _, b := range c.brokers {
		starts.Go(func() error { return b.start(starting) })
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{c.awaitBrokers, c.restoreLeaders, c.loadCoordinators, c.applyAccess, c.applyTopics} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	c.ready.Store(true)
	return nil
}

// exclusively runs change in its turn, with a context that Close ends too.
func (c *Cluster) exclusively(ctx context.Context, change func(context.Context) error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.life.Err() != nil {
		return errClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	return change(ctx)
}

// Ready returns nil once the seed is in and the coordinators are loaded. A
// fault does not change that, as the cluster is then what it was asked to be.
func (c *Cluster) Ready() error {
	switch {
	case c.life.Err() != nil:
		return errClosed
	case !c.ready.Load():
		return errors.New("the cluster is starting")
	}
	for _, m := range c.members() {
		if r := m.current.Load(); r != nil && r.hasFailed() {
			return fmt.Errorf("%s has failed; the log says why", m.name)
		}
	}
	return nil
}

func (c *Cluster) members() []*member { return append(slices.Clone(c.brokers), c.controller) }

// Addrs gives the brokers' addresses for clients, in order of id.
func (c *Cluster) Addrs() []string {
	addresses := make([]string, len(c.brokers))
	for i, b := range c.brokers {
		addresses[i] = b.address()
	}
	return addresses
}

// Dir is where the data are.
func (c *Cluster) Dir() string { return c.dir }

// Metrics gathers the metrics of the running nodes, each under a node label.
func (c *Cluster) Metrics() prometheus.Gatherer {
	all := prometheus.NewRegistry()
	all.MustRegister(nodeMetrics{c})
	return all
}

// nodeMetrics describes nothing in advance, since nodes come and go.
type nodeMetrics struct{ cluster *Cluster }

func (nodeMetrics) Describe(chan<- *prometheus.Desc) {}

func (n nodeMetrics) Collect(metrics chan<- prometheus.Metric) {
	for _, m := range n.cluster.members() {
		if r := m.current.Load(); r != nil {
			prometheus.WrapCollectorWith(prometheus.Labels{"node": strconv.Itoa(m.id)}, r.node.Metrics).Collect(metrics)
		}
	}
}

// Close stops every node, and removes temporary data.
func (c *Cluster) Close() error {
	c.closeOnce.Do(func() {
		c.end()
		c.turn <- struct{}{}
		defer func() { <-c.turn }()
		c.closeErr = c.haltAll(c.options.Dir != "")
		for _, b := range c.brokers {
			b.port.release()
		}
		if c.options.Dir == "" && c.dir != "" {
			c.closeErr = cmp.Or(c.closeErr, os.RemoveAll(c.dir))
		}
	})
	return c.closeErr
}

// haltAll ends all nodes at once, as there is nobody to hand anything over to.
// Unless their data are to be kept, they write nothing more.
func (c *Cluster) haltAll(keepData bool) error {
	c.ready.Store(false)
	for _, m := range c.members() {
		if r := m.current.Load(); r != nil {
			r.muted.Store(true) // each would report the loss of the others
		}
	}
	var halts errgroup.Group
	for _, m := range c.members() {
		halts.Go(func() error {
			if keepData {
				return m.halt()
			}
			m.crash()
			return nil
		})
	}
	return halts.Wait()
}
