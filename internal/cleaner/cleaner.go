// Package cleaner keeps logs from growing for ever, by retention and by
// compaction.
//
// Compaction keeps the newest record of every key, through any crash. Its
// memory is bounded whatever the number of keys, and is held only while it
// works. A partition that cannot be cleaned is reported and tried again, and
// holds up no other.
package cleaner

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// Log is one partition, as it is at one moment.
type Log struct {
	Name   kafka.TopicPartition
	Log    *commitlog.Log
	Policy Policy
	// HighWatermark bounds what is deleted. The last stable offset under it bounds what is cleaned.
	HighWatermark int64
	// CleanedByAll is the offset below which every replica has compacted its
	// log, or math.MaxInt64 for a sole replica. Tombstones and markers from there
	// on stay, as some replica may still hold the records that they decide about.
	CleanedByAll int64
	// AdvanceStart raises the log start and tells the partition's readers. It
	// does nothing if the log was cut since this description.
	AdvanceStart func(offset int64)
}

// Policy is a topic's settings for retention and compaction, named after their keys.
type Policy struct {
	Delete, Compact             bool // cleanup.policy
	RetentionMs, RetentionBytes int64

	MinCompactionLagMs, MaxCompactionLagMs, DeleteRetentionMs int64
	MinDirtyRatio                                             float64
	SegmentBytes                                              int
}

// Settings are the broker's settings for the cleaner.
type Settings struct {
	Compaction config.Cleaner

	RetentionCheckInterval          time.Duration // log.retention.check.interval.ms
	ProducerExpiration              time.Duration // producer.id.expiration.ms
	ProducerExpirationCheckInterval time.Duration // producer.id.expiration.check.interval.ms
}

// Options are what a cleaner works with.
type Options struct {
	// Logs lists the hosted partitions, and Settings gives those in force.
	// Both are asked anew in each round, from several goroutines.
	Logs     func() []Log
	Settings func() Settings
	Codecs   *record.Codecs
	Log      *zap.Logger
	Metrics  prometheus.Registerer
}

// Cleaner runs one broker's retention and compaction.
type Cleaner struct {
	options Options
	stop    context.CancelFunc
	stopped <-chan struct{}
	running sync.WaitGroup
	orders  chan<- *order
}

// Start starts a cleaner, which runs until Close.
func Start(options Options) *Cleaner {
	ctx, stop := context.WithCancel(context.Background())
	compactions := newScheduler(options)
	c := &Cleaner{options: options, stop: stop, stopped: ctx.Done(), orders: compactions.incoming}
	c.running.Go(func() { compactions.run(ctx) })
	c.running.Go(func() { c.retain(ctx) })
	return c
}

// Close abandons the work in progress, and returns when it has stopped.
func (c *Cleaner) Close() {
	c.stop()
	c.running.Wait()
}
