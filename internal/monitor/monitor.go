// Package monitor makes the metrics that are read from a node's state when it
// is scraped: of disks, topics, partitions and groups.
//
// It promises that a scrape has a bounded number of series, that no name a user
// can choose spoils one, and that no other broker can hold one up for long. It
// does nothing between scrapes.
package monitor

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/peer"
)

// Options are the parts of a broker that its metrics are read from.
type Options struct {
	Config     *config.Node
	Image      func() *metadata.Image
	Partitions *partition.Manager
	// Groups lists those that the broker coordinates.
	Groups func() []group.Progress
	// Dial reaches other brokers' inter-broker listeners.
	Dial peer.Dial
}

// Broker is the collector of a broker's topics, partitions and groups.
type Broker struct {
	options Options
	catalog
	replicas replicaFamilies
	groups   groupFamilies
	omitted  family
	lag      *lagMeter
}

// NewBroker returns a collector, which the caller registers and closes.
func NewBroker(options Options) *Broker {
	b := &Broker{options: options, lag: newLagMeter(options.Config, options.Partitions.MeasureLag, options.Dial)}
	b.replicas, b.groups = newReplicaFamilies(&b.catalog), newGroupFamilies(&b.catalog)
	b.omitted = b.gauge("metrics_omitted_series", "Series that this scrape left out to stay within tidemark.metrics.max.series.", "kind")
	return b
}

// Collect implements prometheus.Collector.
func (b *Broker) Collect(metrics chan<- prometheus.Metric) {
	s, image := newScrape(metrics, b.options.Config.MetricsMaxSeries), b.options.Image()
	b.collectReplicas(s, image)
	b.collectGroups(s, image)
	for _, a := range []*allowance{&s.topics, &s.partitions, &s.groups, &s.groupPartitions} {
		s.add(b.omitted, int64(a.omitted), label("kind", a.kind))
	}
}

// Close ends the questions to other brokers. Later scrapes know no lag.
func (b *Broker) Close() { b.lag.close() }
