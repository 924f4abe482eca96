package commitlog

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	defaultMaxOpenFiles = 4096
	// A full disk fails every write, and one line a second says enough.
	complaintInterval = time.Second
)

// StoreOptions are what the logs of one node share.
type StoreOptions struct {
	Disk   vfs.FS
	Codecs *record.Codecs
	// MaxOpenFiles caps the open segments. Those in use stay open beyond it.
	// Zero means 4096.
	MaxOpenFiles int
	Log          *zap.Logger
	Metrics      prometheus.Registerer
	// Fatal is told of a broken disk, or a truncation or a swap left half done. It must not block.
	Fatal func(error)
	// LowerCheckpoint returns once no offset that is durably recorded for the
	// log in dir is above those given. It may call any log's Checkpoint.
	LowerCheckpoint func(dir string, to Checkpoint) error
	// RaiseCheckpoint is its opposite: it records the log's Checkpoint durably,
	// unless no recorded offset is below those given.
	RaiseCheckpoint func(dir string, to Checkpoint) error
}

// Store opens logs, and holds what they share: the cap on open files, read
// buffers and the background workers.
type Store struct {
	disk    vfs.FS
	codecs  *record.Codecs
	log     *zap.Logger
	fatal   func(error)
	metrics metrics
	files   openFiles
	births  births

	lowerCheckpoint, raiseCheckpoint func(string, Checkpoint) error

	lookupBuffers, scanBuffers sync.Pool
	lastComplaint              atomic.Int64 // Unix nanoseconds

	mu      sync.Mutex
	queue   []task // holds each at most once
	running int
	workers sync.WaitGroup
}

// NewStore returns a store. It does no I/O.
func NewStore(options StoreOptions) *Store {
	s := &Store{disk: options.Disk, codecs: options.Codecs, log: options.Log, fatal: options.Fatal, metrics: newMetrics(options.Metrics)}
	s.lowerCheckpoint, s.raiseCheckpoint = options.LowerCheckpoint, options.RaiseCheckpoint
	s.files.limit = options.MaxOpenFiles
	if s.files.limit <= 0 {
		s.files.limit = defaultMaxOpenFiles
	}
	s.births.synced = map[string]int64{}
	s.files.gauge = s.metrics.openSegments
	s.lookupBuffers.New = func() any { return new(make([]byte, lookupBufferBytes)) }
	s.scanBuffers.New = func() any { return new(make([]byte, scanBufferBytes)) }
	return s
}

// storageError turns I/O trouble into the refusal that a client gets, and
// tells the operator the cause.
func (l *Log) storageError(err error) error {
	if errors.Is(err, errClosed) || errors.Is(err, kafka.StorageError) {
		return err
	}
	s := l.store
	s.metrics.errors.Inc()
	now, last := time.Now().UnixNano(), s.lastComplaint.Load()
	if now-last >= int64(complaintInterval) && s.lastComplaint.CompareAndSwap(last, now) {
		s.log.Error("cannot read or write a partition's files", zap.String("dir", l.Dir()), zap.Error(err))
	}
	message := "The broker cannot use this partition's files; its log has the cause."
	if vfs.IsFull(err) {
		message = "The broker's disk is full."
	}
	return fmt.Errorf("%w (%w)", kafka.StorageError.Errorf("%s", message), err)
}

type metrics struct {
	openSegments                      prometheus.Gauge
	syncSeconds                       prometheus.Histogram
	rolls, errors, rebuilds, cutBytes prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer) metrics {
	factory := promauto.With(registerer)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return metrics{
		openSegments: factory.NewGauge(prometheus.GaugeOpts{Name: "tidemark_log_open_segments", Help: "Segment files that are open."}),
		syncSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "tidemark_log_sync_seconds", Help: "Time taken to make a partition's records durable.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9),
		}),
		rolls:    counter("tidemark_log_rolls_total", "Segments rolled."),
		errors:   counter("tidemark_log_storage_errors_total", "Reads and writes of partition files that failed."),
		rebuilds: counter("tidemark_log_index_rebuilds_total", "Segments whose indexes were missing or damaged, and were rebuilt."),
		cutBytes: counter("tidemark_log_recovery_cut_bytes_total", "Bytes that recovery took out of logs."),
	}
}
