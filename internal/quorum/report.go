package quorum

import (
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

type metrics struct {
	active, term, index, topics, partitions, activeBrokers, fencedBrokers prometheus.Gauge

	snapshots, misaddressed prometheus.Counter
	events                  *prometheus.CounterVec
	syncSeconds             prometheus.Histogram
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	m := &metrics{
		active:        gauge("tidemark_controller_active", "1 if this node is the active controller."),
		term:          gauge("tidemark_metadata_term", "Raft term of the last known leader of the metadata quorum."),
		index:         gauge("tidemark_metadata_committed_index", "Index of the last committed entry of the metadata log."),
		topics:        gauge("tidemark_cluster_topics", "Topics in the cluster."),
		partitions:    gauge("tidemark_cluster_partitions", "Partitions in the cluster."),
		activeBrokers: gauge("tidemark_cluster_unfenced_brokers", "Registered brokers that are not fenced."),
		fencedBrokers: gauge("tidemark_cluster_fenced_brokers", "Registered brokers that are fenced."),
		snapshots: factory.NewCounter(prometheus.CounterOpts{
			Name: "tidemark_metadata_snapshots_total", Help: "Snapshots that have replaced the metadata log.",
		}),
		misaddressed: factory.NewCounter(prometheus.CounterOpts{
			Name: "tidemark_metadata_misaddressed_messages_total", Help: "Raft messages dropped as meant for another quorum or an earlier disk.",
		}),
		events: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tidemark_controller_events_total", Help: "Fencings, unclean elections and other notable decisions of this controller.",
		}, []string{"kind"}),
		syncSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "tidemark_metadata_sync_seconds", Help: "Time to write and sync the metadata log.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 8),
		}),
	}
	// An alert on a counter's rise would miss the event that created the series.
	for _, kind := range []controller.EventKind{controller.BrokerFenced, controller.UncleanRestart, controller.UncleanElection, controller.LongestLogElection} {
		m.events.WithLabelValues(string(kind))
	}
	return m
}

func (m *metrics) observe(now standing, active bool) {
	image := now.image
	if now.leader.Term > 0 {
		m.term.Set(float64(now.leader.Term))
	}
	if active {
		m.active.Set(1)
	} else {
		m.active.Set(0)
	}
	var fenced int
	for _, broker := range image.Brokers() {
		if broker.Fenced {
			fenced++
		}
	}
	m.index.Set(float64(image.Index()))
	m.topics.Set(float64(image.TopicCount()))
	m.partitions.Set(float64(image.PartitionCount()))
	m.activeBrokers.Set(float64(len(image.Brokers()) - fenced))
	m.fencedBrokers.Set(float64(fenced))
}

func (q *Quorum) reportEvents(events []controller.Event) {
	for _, e := range events {
		q.metrics.events.WithLabelValues(string(e.Kind)).Inc()
		level, fields := zap.InfoLevel, []zap.Field{zap.Int32("broker", e.Broker)}
		if e.Kind.Alarming() {
			level = zap.WarnLevel
		}
		if e.Partition.Topic != "" {
			fields = append(fields, zap.Stringer("partition", e.Partition))
		}
		q.Log.Log(level, e.Kind.Message(), fields...)
	}
}

// logChanges writes a line for each thing in an entry that an operator would ask about.
func logChanges(log *zap.Logger, before, after *metadata.Image) {
	if before.Level() != after.Level() {
		log.Info("raised the metadata format level; releases that do not read it cannot run in this cluster", zap.Int16("level", after.Level()))
	}
	if was, is := before.ControllerConfigs()[metadata.MinISRKey], after.ControllerConfigs()[metadata.MinISRKey]; was != is {
		log.Info("published a new default for min.insync.replicas", zap.String("from", was), zap.String("to", is))
	}
	logSettings(log, "changed the default settings of all brokers", zap.Skip(), before.OperatorConfigs(), after.OperatorConfigs())
	for _, b := range after.Brokers() {
		logSettings(log, "changed a broker's settings", zap.Int32("broker", b.ID), before.BrokerConfigs(b.ID), after.BrokerConfigs(b.ID))
	}
	for was, is := range metadata.ChangedTopics(before, after) {
		switch {
		case is == nil:
			log.Info("deleted a topic", zap.String("topic", was.Name), zap.Stringer("id", was.ID))
		case was == nil:
			log.Info("created a topic", zap.String("topic", is.Name), zap.Stringer("id", is.ID), zap.Int("partitions", len(is.Partitions)))
		case len(is.Partitions) > len(was.Partitions):
			log.Info("added partitions to a topic", zap.String("topic", is.Name), zap.Int("partitions", len(is.Partitions)))
		default:
			logSettings(log, "changed a topic's settings", zap.String("topic", is.Name), was.Configs, is.Configs)
		}
	}
}

// logSettings may show values, as no password is ever stored.
func logSettings(log *zap.Logger, message string, owner zap.Field, before, after map[string]string) {
	var set, deleted []string
	for key, value := range after {
		if old, was := before[key]; !was || old != value {
			set = append(set, fmt.Sprintf("%s=%.100s", key, value))
		}
	}
	for key := range before {
		if _, is := after[key]; !is {
			deleted = append(deleted, key)
		}
	}
	if len(set)+len(deleted) > 0 {
		slices.Sort(set)
		slices.Sort(deleted)
		log.Info(message, owner, zap.Strings("set", set), zap.Strings("deleted", deleted))
	}
}
