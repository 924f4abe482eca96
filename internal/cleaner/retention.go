package cleaner

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// firstRetentionCheck bounds the wait after a start, so that a node which
// restarts often, perhaps for lack of space, still gets to delete.
const firstRetentionCheck = 30 * time.Second

// retention deletes whole segments from the front of logs.
type retention struct {
	log                       *zap.Logger
	segments, bytes, failures prometheus.Counter
}

func newRetention(options Options) *retention {
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(options.Metrics).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &retention{
		log:      options.Log,
		segments: counter("tidemark_retention_deleted_segments_total", "Segments deleted for their age, for their log's size, or for lying below its start."),
		bytes:    counter("tidemark_retention_deleted_bytes_total", "The size of the segments that retention has deleted."),
		failures: counter("tidemark_retention_failures_total", "Times that a partition's old segments could not be deleted."),
	}
}

// retain applies retention and forgets idle producers, each at its interval, until ctx ends.
func (c *Cleaner) retain(ctx context.Context) {
	r, settings := newRetention(c.options), c.options.Settings
	segmentsDue := time.After(min(settings().RetentionCheckInterval, firstRetentionCheck))
	producersDue := time.After(settings().ProducerExpirationCheckInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-segmentsDue:
			r.trimAll(ctx, c.options.Logs())
			segmentsDue = time.After(settings().RetentionCheckInterval)
		case <-producersDue:
			idleSince := time.Now().UnixMilli() - settings().ProducerExpiration.Milliseconds()
			for _, log := range c.options.Logs() {
				log.Log.ExpireProducers(idleSince)
			}
			producersDue = time.After(settings().ProducerExpirationCheckInterval)
		}
	}
}

func (r *retention) trimAll(ctx context.Context, logs []Log) {
	for _, log := range logs {
		if ctx.Err() != nil {
			return
		}
		err := contain(func() error { return r.trim(log) })
		// That code comes from a partition which has left this broker.
		if err != nil && kafka.CodeOf(err) != kafka.NotLeaderOrFollower {
			r.failures.Inc()
			r.log.Error("could not delete old segments; the next check will try again", zap.Stringer("partition", log.Name), zap.Error(err))
		}
	}
}

// trim moves one log's start as far as its policy asks, and deletes what lies below.
func (r *retention) trim(log Log) error {
	segments, start := log.Log.Segments(), log.Log.StartOffset()
	wanted, reason := retainedFrom(segments, start, log.HighWatermark, log.Policy, time.Now().UnixMilli())
	if wanted > start {
		log.AdvanceStart(wanted)
		start = log.Log.StartOffset()
	}
	// DeleteBelow must not move the start itself, as it does not know of truncations.
	if err := log.Log.DeleteBelow(0); err != nil {
		return err
	}
	var count, bytes int64
	for i, s := range segments {
		if s.Next <= start && (s.Bytes > 0 || i < len(segments)-1) {
			count, bytes = count+1, bytes+s.Bytes
		}
	}
	if count > 0 {
		r.segments.Add(float64(count))
		r.bytes.Add(float64(bytes))
		r.log.Info("deleted old segments", zap.Stringer("partition", log.Name), zap.String("reason", reason),
			zap.Int64("segments", count), zap.Int64("bytes", bytes), zap.Int64("start", start))
	}
	return nil
}

// retainedFrom gives the offset at which a log should start, and what decided it.
func retainedFrom(segments []commitlog.SegmentInfo, start, highWatermark int64, policy Policy, nowMs int64) (offset int64, reason string) {
	offset, reason = start, "log start"
	if !policy.Delete {
		return offset, reason
	}
	var rest int64
	for _, s := range segments {
		rest += s.Bytes
	}
	for _, s := range segments {
		rest -= s.Bytes
		switch {
		case s.Next <= start || s.Bytes == 0:
			// One that compaction has emptied has no age, and protects nothing behind it.
		case s.Next > highWatermark:
			return offset, reason
		case policy.RetentionMs >= 0 && s.MaxTimestamp < nowMs-policy.RetentionMs:
			offset, reason = s.Next, "retention.ms"
		case policy.RetentionBytes >= 0 && rest >= policy.RetentionBytes:
			offset, reason = s.Next, "retention.bytes"
		default:
			return offset, reason
		}
	}
	return offset, reason
}
