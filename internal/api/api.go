// Package api answers Kafka's requests. routes.go is the one table of what is
// served, and each request has a file that turns it into calls on the packages
// below and their results into a response. The guard files say who may send
// which request, and the audit files record what it changed.
//
// It promises that whatever ApiVersions lists works, and that nothing else is let in.
package api

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/audit"
	"github.com/tidemark-broker/tidemark/internal/auth"
	"github.com/tidemark-broker/tidemark/internal/broker"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/coordinator"
	"github.com/tidemark-broker/tidemark/internal/fetch"
	"github.com/tidemark-broker/tidemark/internal/insight"
	"github.com/tidemark-broker/tidemark/internal/membership"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/quorum"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/txnlink"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// Options names the parts of a node that requests reach. A node that is no
// controller has no Voter, and one that is no broker has nothing else.
type Options struct {
	Config       *config.Node
	Voter        *quorum.Quorum
	Broker       *broker.Broker
	Partitions   *partition.Manager
	Fetches      *fetch.Service
	Groups       *coordinator.Groups
	Member       *membership.Member
	ProducerIDs  *txnlink.ProducerIDs
	Transactions *coordinator.Transactions
	TxnLink      *txnlink.Link
	// HostFor, if set, may give a host that a client is to use for all of so
	// many brokers. With "" the client gets those that they registered.
	HostFor func(client *server.Client, brokers int) string
	// CompactNow has the cleaner compact this broker's replicas of a topic.
	CompactNow func(ctx context.Context, topic string) ([]insight.Compaction, error)
	// Authorizer is nil where everybody may do everything, and Audit where nothing is recorded.
	Authorizer *acl.Authorizer
	Audit      *audit.Log
	// Secured holds the listeners that have TLS or SASL, by name.
	Secured map[string]*auth.Listener
	// Refusals is a rate-limited logger, for errors that clients tend to swallow.
	Refusals *zap.Logger
	Metrics  prometheus.Registerer
	// LogLevel is that of all the node's loggers.
	LogLevel zap.AtomicLevel
}

// API implements server.Handler.
type API struct {
	Options
	// endpoints is indexed by API key, with nil for what is not served.
	endpoints []*endpoint
	// private has the keys beyond Kafka's.
	private    map[int16]*endpoint
	throttling *throttling
	// aclsLoaded is set once the ACLs in the image can be trusted.
	aclsLoaded atomic.Bool
	denials    prometheus.Counter
}

// endpoint is a route at work in one node.
type endpoint struct {
	route
	seconds prometheus.Observer
	errors  errorCounts
}

// New returns the handler for all of a node's listeners.
func New(options Options) *API {
	seconds := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "tidemark_request_duration_seconds",
		Help:    "Time from reading a request to having its answer, long polls included.",
		Buckets: prometheus.ExponentialBuckets(25e-6, 4, 10),
	}, []string{"api"})
	options.Metrics.MustRegister(seconds)

	a := &API{Options: options, endpoints: make([]*endpoint, kmsg.MaxKey+1), private: map[int16]*endpoint{}}
	a.throttling = newThrottling(options)
	a.denials = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "tidemark_denied_operations_total", Help: "Operations on a resource that the ACLs did not allow.",
	})
	options.Metrics.MustRegister(a.denials)
	for _, r := range routes() {
		if !r.guard.isDeclared() {
			panic("the route of " + nameOf(r.key) + " does not say who may use it")
		}
		e := &endpoint{route: r, seconds: seconds.WithLabelValues(nameOf(r.key))}
		if r.key <= kmsg.MaxKey {
			a.endpoints[r.key] = e
		} else {
			a.private[int16(r.key)] = e
		}
	}
	options.Metrics.MustRegister(newErrorCollector(a.endpoints))
	return a
}

func (a *API) endpointFor(key int16) *endpoint {
	if key >= 0 && key <= kmsg.MaxKey {
		return a.endpoints[key]
	}
	return a.private[key]
}

// clusterID is empty on a controller that has yet to learn it.
func (a *API) clusterID() string {
	if a.Voter != nil {
		return a.Voter.Known().ClusterID
	}
	return a.Broker.Image().ClusterID()
}

// Admit implements server.Handler.
func (a *API) Admit(listener string, key, version int16) (server.Policy, error) {
	e := a.endpointFor(key)
	switch {
	case e == nil && (key < 0 || key > kmsg.MaxKey):
		return server.Policy{}, fmt.Errorf("API key %d is unknown", key)
	case e == nil:
		return server.Policy{}, fmt.Errorf("%s (API key %d) is not supported", kmsg.NameForKey(key), key)
	case e.listeners&a.kindOf(listener) == 0:
		return server.Policy{}, fmt.Errorf("%s is not served on listener %s", nameOf(e.key), listener)
	case e.key != kmsg.ApiVersions && !e.serves(version):
		// ApiVersions answers any version, to say which ones it knows.
		return server.Policy{}, fmt.Errorf("%s version %d is not supported, only %d to %d", nameOf(e.key), version, e.oldest, e.newest)
	}
	return e.policy, nil
}

func (a *API) kindOf(listener string) listenerKind {
	if slices.ContainsFunc(a.Config.ControllerListeners, func(l config.Listener) bool { return l.Name == listener }) {
		return controllers
	}
	return clients
}

// Handle implements server.Handler.
func (a *API) Handle(ctx context.Context, request *server.Request, out *wire.Response) (server.Later, error) {
	e := a.endpointFor(request.Key)
	began := time.Now()
	c := call{ctx: ctx, clientID: request.ClientID, client: request.Client, route: &e.route}
	if err := a.checkNode(c); err != nil {
		return nil, err
	}
	later, err := a.serveWithinQuotas(e, c, request, out)
	if later == nil {
		e.seconds.Observe(time.Since(began).Seconds())
		return nil, err
	}
	return func(ctx context.Context, out *wire.Response) error {
		defer func() { e.seconds.Observe(time.Since(began).Seconds()) }()
		return later(ctx, out)
	}, err
}
