package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

const (
	// A figure is the median of this many last rounds.
	countedRounds = 3
	// A gain below this factor is noise rather than warming up.
	noticeableGain = 1.05
	roundTimeout   = 10 * time.Minute
)

// A plan says what to measure, and for how long.
type plan struct {
	brokers   []cluster.Kind
	suite     suite
	workloads []workload
	rounds    int
	warmUp    time.Duration
	scale     float64
	// enlarged gives the workloads ten times their size.
	enlarged bool
	progress io.Writer
}

// results holds what one broker achieved.
type results struct {
	values map[figure]float64
	// unsettled names the workloads that still improved when their time was up.
	unsettled []string
}

func nodeOptions(kind cluster.Kind) cluster.Options {
	return cluster.Options{Kind: kind, Settings: map[string]string{
		// Kafka would keep a deleted topic's files for a minute, and a round writes a gigabyte.
		"log.segment.delete.delay.ms": "100",
		"log.initial.task.delay.ms":   "100",
	}}
}

// startNodes returns the nodes that the suite's workloads share.
func (s suite) startNodes(kind cluster.Kind) ([]*cluster.Node, error) {
	options := nodeOptions(kind)
	if s.encrypted {
		return startEncrypted(options)
	}
	if !s.replicated {
		node, err := cluster.Start(options)
		if err != nil {
			return nil, err
		}
		return []*cluster.Node{node}, nil
	}
	started, err := startReplicated(options)
	if err != nil {
		return nil, err
	}
	return started.Nodes, nil
}

func startReplicated(options cluster.Options) (*cluster.Cluster, error) {
	options.Settings["min.insync.replicas"] = "2"
	return cluster.StartCluster(options.Kind, cluster.Combined, options.Settings)
}

// measure runs every workload of the plan on one broker.
func (p *plan) measure(ctx context.Context, kind cluster.Kind) (_ results, err error) {
	measured := results{values: map[figure]float64{}}
	var shared []*cluster.Node
	defer func() {
		for _, node := range shared {
			err = errors.Join(err, node.Crashed(), node.Close())
		}
	}()
	for _, w := range p.workloads {
		if shared == nil && w.sharesNodes() {
			if shared, err = p.suite.startNodes(kind); err != nil {
				return results{}, err
			}
			for _, node := range shared {
				fmt.Fprintf(p.progress, "%s is process %d\n", node, node.PID())
			}
		}
		if err := p.repeat(ctx, w, kind, shared, &measured); err != nil {
			return results{}, fmt.Errorf("%s: %w", w, err)
		}
	}
	if p.suite.peakMemory == (figure{}) {
		return measured, nil
	}
	for _, node := range shared {
		peak, err := node.PeakResidentMB()
		if err != nil {
			return results{}, err
		}
		measured.values[p.suite.peakMemory] += peak / float64(len(shared))
	}
	return measured, nil
}

// repeat runs rounds of a workload until there are enough, and records their medians.
func (p *plan) repeat(ctx context.Context, w workload, kind cluster.Kind, shared []*cluster.Node, into *results) error {
	warms := kind == cluster.Kafka && w.sharesNodes() && p.warmUp > 0
	var history [][]float64
	for began := time.Now(); ; {
		values, err := p.runRound(ctx, w, kind, shared, len(history)+1)
		if err != nil {
			return err
		}
		history = append(history, values)
		fmt.Fprintf(p.progress, "%s, %s, round %d: %s\n", kind, w, len(history), describeRound(w.figures, values))

		elapsed := time.Since(began)
		if len(history) < p.rounds || warms && elapsed < p.warmUp {
			continue
		}
		if !warms || !improving(w.figures, history) {
			break
		}
		if elapsed >= 2*p.warmUp {
			into.unsettled = append(into.unsettled, w.name)
			break
		}
	}
	for i, f := range w.figures {
		into.values[f] = recentMedian(history, i)
	}
	return nil
}

func (p *plan) runRound(ctx context.Context, w workload, kind cluster.Kind, nodes []*cluster.Node, number int) (values []float64, err error) {
	r := &round{nodes: nodes, topic: fmt.Sprintf("%s%d", w.name, number), scale: p.scale, size: p.sizeOf(w)}
	options := nodeOptions(kind)
	if w.settings != nil {
		maps.Copy(options.Settings, w.settings(r))
	}
	switch {
	case w.ownCluster:
		var started *cluster.Cluster
		if started, err = startReplicated(options); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, discardPartitions(started.Nodes), started.Close()) }()
		r.nodes = started.Nodes
	case w.ownNode:
		var node *cluster.Node
		if node, err = cluster.Prepare(options); err != nil {
			return nil, err
		}
		r.nodes = []*cluster.Node{node}
		defer func() { err = errors.Join(err, discardPartitions(r.nodes), node.Close()) }()
	}
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	defer r.closeClients()
	if values, err = w.run(ctx, r); err != nil || !w.sharesNodes() {
		return values, err
	}
	r.closeClients()
	return values, r.deleteTopic(ctx)
}

// improving reports whether any figure is noticeably better in the last rounds than in those before.
// With too few rounds to tell, it assumes so.
func improving(figures []figure, history [][]float64) bool {
	if len(history) < 2*countedRounds {
		return true
	}
	earlier := history[:len(history)-countedRounds]
	for i, f := range figures {
		if f.advantage(recentMedian(history, i), recentMedian(earlier, i)) > noticeableGain {
			return true
		}
	}
	return false
}

// recentMedian returns the median of one figure over the last rounds.
func recentMedian(history [][]float64, figureIndex int) float64 {
	var values []float64
	for _, round := range history[max(0, len(history)-countedRounds):] {
		values = append(values, round[figureIndex])
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
