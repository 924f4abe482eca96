// Package broker turns each metadata image into this node's duties, and then
// publishes it. It also tells the controller what only a broker can know: who
// is in sync, and how long the logs without a leader are.
//
// It promises that whatever a published image says of this broker is already
// true: its partitions are open and have their roles, its fetchers are on their
// way, and its coordinator shards are loaded or loading.
package broker

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/coordinator"
	"github.com/tidemark-broker/tidemark/internal/fetch"
	"github.com/tidemark-broker/tidemark/internal/fetcher"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/quota"
	"github.com/tidemark-broker/tidemark/internal/txnlink"
)

// Controller takes a request to the active controller. After an error its outcome is unknown.
type Controller interface {
	Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error)
}

// Options names the parts that a broker directs.
type Options struct {
	Config       *config.Node
	Partitions   *partition.Manager
	Fetches      *fetch.Service
	Groups       *coordinator.Groups
	Transactions *coordinator.Transactions
	TxnLink      *txnlink.Link
	Controller   Controller
	Dial         peer.Dial
	Log          *zap.Logger
	// Troubles is a rate-limited logger, for failures that repeat.
	Troubles *zap.Logger
	Metrics  prometheus.Registerer
}

// Broker applies images. Apply and Close belong to one goroutine; Image and
// Await may be called from any.
type Broker struct {
	Options
	fetchers   *fetcher.Fetchers
	leaderless leaderless
	// stop is nil until the first image has started the workers.
	stop                context.CancelFunc
	workers             sync.WaitGroup
	shrinks, expansions prometheus.Counter

	groupShards, transactionShards shards

	published atomic.Pointer[publication]
}

type publication struct {
	image    *metadata.Image
	settings *config.Node
	quotas   *quota.Rules
	// outdated is closed when a newer image is published.
	outdated chan struct{}
}

// New returns a broker that has published the empty image.
func New(options Options) *Broker {
	changes := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tidemark_isr_changes_total",
		Help: "Changes to in-sync replicas that this broker, as leader, was granted.",
	}, []string{"change"})
	options.Metrics.MustRegister(changes)
	b := &Broker{
		Options:    options,
		fetchers:   fetcher.New(fetcher.Options{Config: options.Config, Dial: options.Dial, Log: options.Log, Troubles: options.Troubles}),
		leaderless: leaderless{copies: map[*partition.Partition]partition.Copy{}, added: make(chan struct{}, 1)},
		shrinks:    changes.WithLabelValues("shrink"),
		expansions: changes.WithLabelValues("expand"),

		groupShards:       newShards(kafka.OffsetsTopic, options.Groups),
		transactionShards: newShards(kafka.TransactionStateTopic, options.Transactions),
	}
	b.published.Store(&publication{image: metadata.Empty(), settings: options.Config, outdated: make(chan struct{})})
	return b
}

// Image returns the newest published image, without a lock.
func (b *Broker) Image() *metadata.Image { return b.published.Load().image }

// Await returns the first published image that satisfies ready, or the newest
// one when ctx ends.
func (b *Broker) Await(ctx context.Context, ready func(*metadata.Image) bool) *metadata.Image {
	for {
		current := b.published.Load()
		if ready(current.image) {
			return current.image
		}
		select {
		case <-current.outdated:
		case <-ctx.Done():
			return b.Image()
		}
	}
}

// Apply changes roles, then redirects fetchers and coordinator shards, then
// publishes image. brokerEpoch is that of this process's registration.
func (b *Broker) Apply(image *metadata.Image, brokerEpoch int64) error {
	before := b.published.Load()
	settings := b.settingsIn(image, before)
	b.throttleCopying(image, &settings.Limits)
	changed, err := b.Partitions.Apply(image)
	if err != nil {
		return err
	}
	b.Fetches.Interrupt()
	b.fetchers.Spread(settings.ReplicaFetchers)
	b.fetchers.Apply(image, brokerEpoch, changed)
	b.leaderless.update(changed)
	b.TxnLink.Apply(image, settings)
	b.Transactions.ApplyImage(image)
	b.transactionShards.move(image, b.Partitions)
	b.groupShards.move(image, b.Partitions)
	b.Groups.ApplyImage(before.image, image)
	b.checkMinISR(before.image, image)
	if b.stop == nil {
		var ctx context.Context
		ctx, b.stop = context.WithCancel(context.Background())
		b.workers.Go(func() { b.changeISRs(ctx, brokerEpoch) })
		b.workers.Go(func() { b.reportLogs(ctx, brokerEpoch) })
	}

	b.published.Store(&publication{image: image, settings: settings, quotas: quotasIn(image, before), outdated: make(chan struct{})})
	close(before.outdated)
	return nil
}

// Close ends all duties: it stops copying, coordinating and serving partitions.
func (b *Broker) Close() {
	if b.stop != nil {
		b.stop()
	}
	b.workers.Wait()
	b.fetchers.Close()
	b.Transactions.Close()
	b.TxnLink.Close()
	b.Groups.Close()
	b.Partitions.Close()
}
