package coordinator

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/pace"
	"github.com/tidemark-broker/tidemark/internal/txn"
)

const (
	// transactionWriteTimeout is how long a reply waits for its record to replicate.
	transactionWriteTimeout = 5 * time.Second
	// replicationRetryDelay is the pause while a decision has too few replicas in sync.
	replicationRetryDelay = 50 * time.Millisecond
)

// ProducerIDs hands out ids that were never used.
type ProducerIDs interface {
	Next(ctx context.Context) (int64, error)
}

// Markers ends transactions on their partitions.
type Markers interface {
	// WriteMarkers returns once the markers have replicated. It fails only when ctx ends.
	WriteMarkers(ctx context.Context, marker txn.Marker, coordinatorEpoch int32) error
}

type transactionShard = shard[*ledger, struct{}]

// Transactions is the transaction coordinator. Load, Drop and ApplyImage belong
// to one goroutine; the other methods may be called from any.
type Transactions struct {
	runtime     *runtime[*ledger, struct{}]
	settings    config.Transactions
	producerIDs ProducerIDs
	markers     Markers
	image       atomic.Pointer[metadata.Image]
	// finishers has a goroutine for each transaction that is decided and not complete.
	finishers sync.WaitGroup

	log                       *zap.Logger
	commits, aborts, timeouts prometheus.Counter
}

// NewTransactions returns a coordinator without shards.
func NewTransactions(options Options, producerIDs ProducerIDs, markers Markers) *Transactions {
	metrics := promauto.With(options.Metrics)
	ended := metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "tidemark_transactions_completed_total", Help: "Transactions whose markers have all been written.",
	}, []string{"outcome"})
	c := &Transactions{
		settings: options.Config.Transactions, producerIDs: producerIDs, markers: markers, log: options.Log,
		commits: ended.WithLabelValues("commit"), aborts: ended.WithLabelValues("abort"),
		timeouts: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tidemark_transaction_timeouts_total", Help: "Transactions that were aborted for being open too long.",
		}),
	}
	c.image.Store(metadata.Empty())
	c.runtime = newRuntime(options, "transaction", kafka.Uncompressed, transactionWriteTimeout, c.newLedger)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tidemark_transactions_open", Help: "Transactions that this broker coordinates and that are not decided.",
	}, func() float64 { ongoing, _ := c.count(); return ongoing })
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tidemark_transactions_completing", Help: "Transactions that are decided and wait for their markers.",
	}, func() float64 { _, completing := c.count(); return completing })
	return c
}

func (c *Transactions) count() (ongoing, completing float64) {
	for _, s := range c.runtime.allShards() {
		// A shard that is not serving counts as empty.
		_, _, _ = s.try(func(l *ledger, _ time.Time) {
			open, decided := l.Count()
			ongoing, completing = ongoing+float64(open), completing+float64(decided)
		})
	}
	return ongoing, completing
}

// Load makes this broker the coordinator of a partition of the transaction topic.
func (c *Transactions) Load(index int32, log Log, leaderEpoch int32) {
	c.runtime.load(index, log, leaderEpoch)
}

// Drop gives up a partition. Its successor writes the markers that are missing.
func (c *Transactions) Drop(index int32) { c.runtime.drop(index) }

// ApplyImage says which partitions exist.
func (c *Transactions) ApplyImage(image *metadata.Image) { c.image.Store(image) }

// Close drops every shard, and waits for their work to end.
func (c *Transactions) Close() {
	c.runtime.close()
	c.finishers.Wait()
}

func (c *Transactions) shardOf(id string) (*transactionShard, error) {
	if err := txn.CheckID(id); err != nil {
		return nil, err
	}
	topic := c.image.Load().Topic(kafka.TransactionStateTopic)
	if topic == nil {
		return nil, kafka.NotCoordinator
	}
	return c.runtime.shard(kafka.CoordinatorPartition(id, len(topic.Partitions)))
}

// ledger is a shard's machine: its state, and the work that the state asks for.
type ledger struct {
	*txn.State
	coordinator *Transactions
	shard       *transactionShard
	// lifetime ends, under the shard's lock, when the ledger is discarded.
	lifetime    context.Context
	endLifetime context.CancelFunc
	// completions has a channel for each transaction that a request waits to see complete.
	completions map[string]chan struct{}
}

func (c *Transactions) newLedger(s *transactionShard) *ledger {
	l := &ledger{coordinator: c, shard: s, completions: map[string]chan struct{}{}}
	l.State = txn.NewState(ledgerSink{s, l}, c.settings.IDExpiration)
	l.lifetime, l.endLifetime = context.WithCancel(context.Background())
	return l
}

// Close stops the markers, and wakes the requests that wait for them.
func (l *ledger) Close() {
	l.endLifetime()
	for _, completed := range l.completions {
		close(completed)
	}
}

// completion gives a channel that is closed when the id's prepared transaction is no longer in the way.
func (l *ledger) completion(id string) <-chan struct{} {
	if l.completions[id] == nil {
		l.completions[id] = make(chan struct{})
	}
	return l.completions[id]
}

// finish writes a transaction's markers, and then completes it. It waits for the
// decision below end to replicate first: a successor that lacked the decision
// could take the opposite one, after some partitions have acted on this.
func (l *ledger) finish(id string, marker txn.Marker, end int64) {
	for l.shard.log.AwaitReplicated(l.lifetime, end, l.shard.epoch) != nil {
		if !pace.Sleep(l.lifetime, replicationRetryDelay) {
			return
		}
	}
	if l.coordinator.markers.WriteMarkers(l.lifetime, marker, l.shard.epoch) != nil {
		return
	}
	// Whoever replaces this ledger finds the transaction prepared, and finishes it.
	_, _, _ = l.shard.try(func(current *ledger, now time.Time) {
		if current == l {
			l.Marked(now, id)
		}
	})
}

// ledgerSink is what a ledger's state calls, under the shard's lock.
type ledgerSink struct {
	*transactionShard
	ledger *ledger
}

func (s ledgerSink) Prepared(id string, marker txn.Marker) {
	end := s.end
	s.ledger.coordinator.finishers.Go(func() { s.ledger.finish(id, marker, end) })
}

func (s ledgerSink) Completed(id string, commit bool) {
	if commit {
		s.ledger.coordinator.commits.Inc()
	} else {
		s.ledger.coordinator.aborts.Inc()
	}
	if completed := s.ledger.completions[id]; completed != nil {
		close(completed)
		delete(s.ledger.completions, id)
	}
}

func (s ledgerSink) TimedOut(id string, t txn.Transaction) {
	s.ledger.coordinator.timeouts.Inc()
	s.ledger.coordinator.log.Info("aborting a transaction that timed out", zap.String("transactional_id", id),
		zap.Int64("producer", t.Producer.ID), zap.Duration("timeout", time.Duration(t.TimeoutMs)*time.Millisecond))
}
