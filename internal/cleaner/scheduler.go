package cleaner

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const (
	// shortestBackoff keeps a log.cleaner.backoff.ms of 0 from taking a core.
	shortestBackoff = 10 * time.Millisecond
	// longestSleep is how soon a lowered log.cleaner.backoff.ms is noticed.
	longestSleep = 15 * time.Second

	// The wait after a failure doubles from the first of these to the second.
	firstRetry, longestRetry = time.Second, 5 * time.Minute

	// largeMapBytes is the size from which a key map is worth a garbage collection of its own.
	largeMapBytes = 8 << 20
)

// scheduler decides which logs to compact, and gives each cleaning a goroutine.
// Only the goroutine in run touches its maps.
type scheduler struct {
	options  Options
	metrics  *metrics
	throttle throttle

	cleaning map[*commitlog.Log]bool
	failing  map[*commitlog.Log]failure
	finished chan outcome
	orders   []*order
	incoming chan *order
	// holdsMemory says that a large key map may not have gone back to the system yet.
	holdsMemory bool
}

type failure struct {
	wait    time.Duration
	retryAt time.Time
	cause   error
}

type outcome struct {
	log      Log
	mapBytes int64
	err      error
}

func newScheduler(options Options) *scheduler {
	return &scheduler{
		options: options, metrics: newMetrics(options.Metrics),
		cleaning: map[*commitlog.Log]bool{}, failing: map[*commitlog.Log]failure{}, finished: make(chan outcome), incoming: make(chan *order),
	}
}

func (s *scheduler) run(ctx context.Context) {
	var lastRound time.Time
	for ctx.Err() == nil {
		settings := s.options.Settings().Compaction
		s.throttle.setRate(settings.MaxBytesPerSecond)
		backoff := max(settings.Backoff, shortestBackoff)
		if time.Since(lastRound) >= backoff {
			s.round(ctx, settings)
			lastRound = time.Now()
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(backoff-time.Since(lastRound), longestSleep)):
		case o := <-s.incoming:
			s.orders, lastRound = append(s.orders, o), time.Time{}
		case o := <-s.finished:
			s.conclude(o)
			if !isInterruption(o.err) { // a closed log may stay listed for a while
				lastRound = time.Time{}
			}
		}
	}
	for range len(s.cleaning) {
		<-s.finished
	}
}

// round starts as many of the due cleanings as there are free threads.
func (s *scheduler) round(ctx context.Context, settings config.Cleaner) {
	var due []backlog
	if settings.Threads > 0 {
		due = s.survey()
	} else {
		clear(s.failing)
	}
	s.metrics.due.Set(float64(len(due) + len(s.cleaning)))
	s.metrics.failing.Set(float64(len(s.failing)))
	s.metrics.rounds.Inc()

	s.settleOrders(due, settings.Threads)
	sortByUrgency(due)
	for _, b := range due[:max(min(len(due), settings.Threads-len(s.cleaning)), 0)] {
		s.cleaning[b.Log.Log] = true
		go func() { s.finished <- s.clean(ctx, b, settings) }()
	}
	if s.holdsMemory && len(s.cleaning) == 0 {
		// A quiet process would take minutes to collect the map, and more to return its pages.
		debug.FreeOSMemory()
		s.holdsMemory = false
	}
}

// survey lists the logs that are due and can be started. It forgets the
// failures of those that have gone, or need no cleaning any more.
func (s *scheduler) survey() (due []backlog) {
	now, failed := time.Now(), s.failing
	s.failing = map[*commitlog.Log]failure{}
	for _, l := range s.options.Logs() {
		if !l.Policy.Compact {
			continue
		}
		if f, ok := failed[l.Log]; ok {
			s.failing[l.Log] = f
		}
		if s.cleaning[l.Log] || now.Before(s.failing[l.Log].retryAt) {
			continue
		}
		var b backlog
		switch err := contain(func() error { b = backlogOf(l, now.UnixMilli()); return nil }); {
		case err != nil:
			s.fail(l, err)
		case b.isDue() || s.isOrdered(b):
			due = append(due, b)
		default:
			delete(s.failing, l.Log)
		}
	}
	return due
}

func (s *scheduler) clean(ctx context.Context, b backlog, settings config.Cleaner) outcome {
	started := time.Now()
	c := newCleaning(b, settings, s.options.Codecs, &s.throttle, s.metrics)
	defer c.keys.release()
	err := contain(func() error { return c.run(ctx) })
	if err == nil {
		took := time.Since(started)
		s.metrics.seconds.Observe(took.Seconds())
		s.options.Log.Info("compacted a partition", zap.Stringer("partition", b.Name),
			zap.Int64("cleaned_to", c.end), zap.Int("keys", c.keys.count()), zap.Bool("key_map_full", c.end < b.until),
			zap.Int64("bytes_before", c.bytesBefore), zap.Int64("bytes_after", c.bytesAfter), zap.Duration("took", took))
	}
	return outcome{log: b.Log, mapBytes: c.keys.bytes, err: err}
}

func (s *scheduler) conclude(o outcome) {
	delete(s.cleaning, o.log.Log)
	s.holdsMemory = s.holdsMemory || o.mapBytes >= largeMapBytes
	switch {
	case o.err == nil:
		delete(s.failing, o.log.Log)
	case !isInterruption(o.err):
		s.fail(o.log, o.err)
	}
}

func (s *scheduler) fail(l Log, err error) {
	wait := min(max(2*s.failing[l.Log].wait, firstRetry), longestRetry)
	s.failing[l.Log] = failure{wait: wait, retryAt: time.Now().Add(wait), cause: err}
	s.metrics.failures.Inc()
	s.options.Log.Error("cannot compact a partition", zap.Stringer("partition", l.Name), zap.Duration("retry_in", wait), zap.Error(err))
}

// isInterruption tells a truncation, a deletion or a stop from a fault. A
// closed log says NotLeaderOrFollower, and closed codecs RequestTimedOut.
func isInterruption(err error) bool {
	return errors.Is(err, commitlog.ErrOvertaken) || errors.Is(err, context.Canceled) ||
		errors.Is(err, kafka.NotLeaderOrFollower) || errors.Is(err, kafka.RequestTimedOut)
}

// contain turns a panic into an error, so that one partition's data cannot end the process.
func contain(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}
