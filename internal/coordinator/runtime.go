// Package coordinator runs state machines whose state lives in the partitions
// of an internal topic, and on top of that serves groups and transactions.
//
// A shard is one such partition that this broker leads, replayed into a
// machine. Operations run one at a time under the shard's lock. No outcome, not
// even that of a read, is given out before everything that the shard had written
// has replicated in the leader epoch that it was loaded in. A shard has one
// timer, and a goroutine only while it loads.
package coordinator

import (
	"context"
	"maps"
	goruntime "runtime"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// Log is a partition of an internal topic.
type Log interface {
	Name() kafka.TopicPartition
	MaxBatchBytes() int
	// AppendInternal gives the offset after the batch. It refuses unless this
	// broker leads in leaderEpoch with enough replicas in sync.
	AppendInternal(batch record.Batch, leaderEpoch int32) (end int64, err error)
	// Replicated reports, without blocking, whether the offsets below end are safe.
	Replicated(end int64, leaderEpoch int32) (bool, error)
	AwaitReplicated(ctx context.Context, end int64, leaderEpoch int32) error
	// Replay visits every batch, and gives the offset after the last.
	Replay(ctx context.Context, visit func(record.Batch) error) (end int64, err error)
}

// machine is the state of one shard. It writes and answers through its shard.
type machine interface {
	// Replay applies a stored record, or skips one that it does not understand.
	Replay(key, value []byte) (understood bool, err error)
	// Start follows the last Replay.
	Start(now time.Time)
	// NextDeadline gives the time at which Expire is due, or zero.
	NextDeadline() time.Time
	Expire(now time.Time)
	// Close is called once the machine is discarded, started or not.
	Close()
}

// runtime holds the shards of one topic. M is their machine, and R its answer to
// a parked request.
type runtime[M machine, R any] struct {
	newMachine    func(*shard[M, R]) M
	codecs        *record.Codecs
	codec         kafka.Codec
	commitTimeout time.Duration
	logger        *zap.Logger
	loadSeconds   prometheus.Observer

	// loadSlots keeps many loads from holding many read buffers at once.
	loadSlots chan struct{}
	loaders   sync.WaitGroup
	// skipNotice keeps every shard, and every load of it, from saying the same.
	skipNotice sync.Once

	mu     sync.RWMutex
	shards map[int32]*shard[M, R]
	closed bool
}

func newRuntime[M machine, R any](options Options, kind string, codec kafka.Codec, commitTimeout time.Duration, newMachine func(*shard[M, R]) M) *runtime[M, R] {
	r := &runtime[M, R]{
		newMachine:    newMachine,
		codecs:        options.Codecs,
		codec:         codec,
		commitTimeout: commitTimeout,
		logger:        options.Log,
		loadSlots:     make(chan struct{}, max(2, goruntime.GOMAXPROCS(0))),
		shards:        map[int32]*shard[M, R]{},
	}
	r.measureLoads(options.Metrics, kind)
	return r
}

// load starts to load a shard, in place of any that has its index.
func (r *runtime[M, R]) load(index int32, log Log, leaderEpoch int32) {
	r.drop(index)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	s := &shard[M, R]{runtime: r, log: log, epoch: leaderEpoch}
	s.lifetime, s.endLifetime = context.WithCancel(context.Background())
	s.beginLoading(0)
	r.shards[index] = s
}

func (r *runtime[M, R]) drop(index int32) {
	r.mu.Lock()
	s := r.shards[index]
	delete(r.shards, index)
	r.mu.Unlock()
	if s != nil {
		s.drop()
	}
}

// close drops every shard. Nothing is written after it returns.
func (r *runtime[M, R]) close() {
	r.mu.Lock()
	shards := r.shards
	r.shards, r.closed = nil, true
	r.mu.Unlock()
	for _, s := range shards {
		s.drop()
	}
	r.loaders.Wait()
}

func (r *runtime[M, R]) shard(index int32) (*shard[M, R], error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if s := r.shards[index]; s != nil {
		return s, nil
	}
	return nil, kafka.NotCoordinator
}

func (r *runtime[M, R]) allShards() []*shard[M, R] {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.shards))
}
