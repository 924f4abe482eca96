package main

import (
	"context"
	"time"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// A suite is workloads that share their nodes, and a report.
type suite struct {
	name      string
	workloads []workload
	// replicated runs three nodes, with a replica of each partition on all and min.insync.replicas=2.
	replicated bool
	// encrypted runs one node, which clients reach by TLS.
	encrypted bool
	// warmUp is about how long Kafka's figures for a workload take to settle. It is 0 where timers set them.
	warmUp time.Duration
	// peakMemory is the mean over the shared nodes, after all workloads. The zero value is not reported.
	peakMemory figure
	// rounds replaces the usual number of rounds, unless it is 0.
	rounds int
	// tidemarkOnly leaves Kafka out, unless -brokers names it.
	tidemarkOnly bool
	// twoSizes compares each workload with itself at ten times its size, and not with Kafka.
	twoSizes bool
}

func (s suite) String() string { return s.name }

func suites() []suite {
	return []suite{
		{
			name: "one-node", workloads: oneNodeWorkloads(), warmUp: 50 * time.Second,
			peakMemory: figure{"All of the above on one node", "peak resident MB", lower, 8, 15},
		},
		{
			name: "three-nodes", workloads: threeNodeWorkloads(), replicated: true, warmUp: 3 * time.Minute,
			peakMemory: figure{"All of the above, mean of three nodes", "peak resident MB", lower, 8, 12},
		},
		{name: "failover", workloads: failoverWorkloads(), replicated: true, rounds: countedRounds},
		partitionsSuite(),
		toolsSuite(),
		scaleSuite(),
		offsetsSuite(),
		compactionSuite(),
		tlsSuite(),
		quotasSuite(),
		aclsSuite(),
		scrapeSuite(),
		consoleSuite(),
	}
}

// A workload is one kind of round, and the figures that a round yields.
type workload struct {
	name    string
	figures []figure
	// ownNode gives each round a fresh node, which the round itself launches.
	ownNode bool
	// ownCluster gives each round three fresh nodes, which are running, with min.insync.replicas=2.
	ownCluster bool
	size       size
	// settings, if set, gives further settings for a round's own nodes.
	settings func(*round) map[string]string
	// run returns a value for each figure, in their order.
	run func(context.Context, *round) ([]float64, error)
}

func (w workload) String() string { return w.name }

func (w workload) sharesNodes() bool { return !w.ownNode && !w.ownCluster }

// A figure is one row of the report.
type figure struct {
	subject, unit string
	better        direction
	// The targets say how many times better than Kafka we mean to be. 0 is no target.
	firstStep, goal float64
}

type direction int

const (
	lower direction = iota
	higher
)

// advantage says how many times better a value is than another. It is 0 if either is: that
// one was not measured, or its round was too short for the CPU clock.
func (f figure) advantage(value, other float64) float64 {
	if value == 0 || other == 0 {
		return 0
	}
	if f.better == higher {
		return value / other
	}
	return other / value
}

func oneNodeWorkloads() []workload {
	return []workload{
		{name: "start", ownNode: true, run: start, figures: []figure{
			{"Launch to first Metadata answer", "ms", lower, 50, 150},
			{"Launch to first record read by a group", "ms", lower, 30, 100},
			{"Memory after that", "resident MB", lower, 12, 20},
		}},
		{name: "bulk", run: bulk, figures: []figure{
			{"Bulk write", "MB/s", higher, 0, 1.2},
			{"Bulk write", "CPU s/GB", lower, 1, 1.5},
			{"Bulk read", "MB/s", higher, 0, 1.1},
			{"Bulk read", "CPU s/GB", lower, 1, 2},
		}},
		{name: "lz4", run: lz4Events, figures: []figure{
			{"JSON events, lz4", "CPU s/GB uncompressed", lower, 1.3, 2},
		}},
		{name: "zstd", run: zstdEvents, figures: []figure{
			{"JSON events, zstd", "CPU s/GB uncompressed", lower, 1, 1.5},
		}},
		{name: "small", run: smallWrites, figures: []figure{
			{"Small writes", "requests/s", higher, 0, 1.5},
			{"Small writes", "CPU µs a request", lower, 1.4, 2.5},
		}},
		{name: "commits", run: commits, figures: []figure{
			{"Offset commits", "requests/s", higher, 0, 2},
			{"Offset commits", "CPU µs a request", lower, 1.8, 3},
		}},
		{name: "transactions", run: transactions, figures: []figure{
			{"One-record transactions", "commits/s", higher, 10, 20},
			{"One-record transactions", "CPU µs a commit", lower, 0, 0},
		}},
		{name: "latency", run: latency, figures: []figure{
			{"Producer to consumer", "p50 µs", lower, 1.5, 2.5},
			{"Producer to consumer", "p99 µs", lower, 2, 5},
		}},
	}
}

// Their CPU time is the sum over the nodes.
func threeNodeWorkloads() []workload {
	return []workload{
		{name: "bulk", run: replicatedBulk, figures: []figure{
			{"Bulk write", "MB/s", higher, 1, 1.5},
			{"Bulk write", "CPU s/GB", lower, 1.2, 2},
		}},
		{name: "small", run: smallWrites, figures: []figure{
			{"Small writes", "requests/s", higher, 1.5, 3},
			{"Small writes", "CPU µs a request", lower, 2, 5},
		}},
		{name: "latency", run: latency, figures: []figure{
			{"Producer to consumer", "p50 µs", lower, 1.5, 3},
			{"Producer to consumer", "p99 µs", lower, 2, 5},
		}},
	}
}

func failoverWorkloads() []workload {
	const unit = "longest gap in ms"
	return []workload{
		{name: "kill", run: failover((*cluster.Node).Kill, (*cluster.Node).Restart), figures: []figure{
			{"Leader killed", unit, lower, 12, 20},
		}},
		{name: "freeze", run: failover((*cluster.Node).Pause, (*cluster.Node).Resume), figures: []figure{
			{"Leader frozen", unit, lower, 3, 5},
		}},
		{name: "stop", run: failover((*cluster.Node).Stop, (*cluster.Node).Restart), figures: []figure{
			{"Leader stopped", unit, lower, 1, 3},
		}},
	}
}
