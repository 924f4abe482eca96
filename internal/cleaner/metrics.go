package cleaner

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics are those of compaction.
type metrics struct {
	due, failing, mapBytes                    prometheus.Gauge
	rounds, failures, readBytes, writtenBytes prometheus.Counter
	seconds                                   prometheus.Histogram
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &metrics{
		due:          gauge("tidemark_compaction_due_partitions", "Partitions that were being compacted, or waiting for a thread, at the last round."),
		failing:      gauge("tidemark_compaction_failing_partitions", "Partitions whose last cleaning failed, and will be tried again."),
		mapBytes:     gauge("tidemark_compaction_key_map_bytes", "Memory that the key maps of running cleanings hold."),
		rounds:       counter("tidemark_compaction_rounds_total", "Times that the cleaner looked for partitions to compact."),
		failures:     counter("tidemark_compaction_failures_total", "Cleanings that failed."),
		readBytes:    counter("tidemark_compaction_read_bytes_total", "Bytes of batches that cleanings read."),
		writtenBytes: counter("tidemark_compaction_written_bytes_total", "Bytes of batches that cleanings wrote."),
		seconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "tidemark_compaction_seconds", Help: "Time taken by each completed cleaning.",
			Buckets: prometheus.ExponentialBuckets(0.004, 4, 10),
		}),
	}
}
