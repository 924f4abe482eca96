package coordinator

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tidemark-broker/tidemark/internal/group"
)

// measureLoads registers the metrics of loading, under the coordinator's kind.
func (r *runtime[M, R]) measureLoads(registerer prometheus.Registerer, kind string) {
	metrics, labels := promauto.With(registerer), prometheus.Labels{"coordinator": kind}
	r.loadSeconds = metrics.NewHistogram(prometheus.HistogramOpts{
		Name: "tidemark_coordinator_load_seconds", Help: "Time that each partition of an internal topic took to load, waiting for its turn included.",
		ConstLabels: labels, Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
	})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tidemark_coordinator_loading_partitions", Help: "Partitions of an internal topic that this broker leads and has yet to load.",
		ConstLabels: labels,
	}, func() (loading float64) {
		for _, s := range r.allShards() {
			s.mu.Lock()
			if s.loading != nil {
				loading++
			}
			s.mu.Unlock()
		}
		return loading
	})
}

// Progress lists each group that this broker serves, once. It waits neither for
// loads nor for replicas, so it is for metrics and not for clients.
func (c *Groups) Progress() (list []group.Progress) {
	for _, s := range c.runtime.allShards() {
		earlier := len(list)
		// A shard that is loading has no groups to show.
		_, _, _ = s.try(func(state *group.State, _ time.Time) { list = state.AppendProgress(list) })
		// Adding partitions to the offsets topic strands groups in shards that no request reaches.
		reachable := slices.DeleteFunc(list[earlier:], func(p group.Progress) bool {
			owner, err := c.shardOf(p.Group)
			return err != nil || owner != s
		})
		list = list[:earlier+len(reachable)]
	}
	return list
}
