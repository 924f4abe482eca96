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

// A contender is one broker, for as long as a plan runs.
type contender struct {
	kind   cluster.Kind
	shared []*cluster.Node
	// history has the values of the present workload's rounds.
	history [][]float64
	results
}

// measure runs every workload of the plan on each of its brokers.
func (p *plan) measure(ctx context.Context) (_ map[cluster.Kind]results, err error) {
	var contenders []*contender
	for _, kind := range p.brokers {
		contenders = append(contenders, &contender{kind: kind, results: results{values: map[figure]float64{}}})
	}
	defer func() {
		for _, c := range contenders {
			for _, node := range c.shared {
				err = errors.Join(err, node.Crashed(), node.Close())
			}
		}
	}()
	for _, w := range p.workloads {
		if err := p.compare(ctx, w, contenders); err != nil {
			return nil, err
		}
	}
	measured := map[cluster.Kind]results{}
	for _, c := range contenders {
		if err := c.notePeakMemory(p.suite.peakMemory); err != nil {
			return nil, err
		}
		measured[c.kind] = c.results
	}
	return measured, nil
}

func (c *contender) notePeakMemory(f figure) error {
	if f == (figure{}) {
		return nil
	}
	for _, node := range c.shared {
		peak, err := node.PeakResidentMB()
		if err != nil {
			return err
		}
		c.values[f] += peak / float64(len(c.shared))
	}
	return nil
}

// compare warms each broker up, and then lets them take turns at the rounds that count.
// A shared machine's speed drifts within minutes, and in turns the drift falls on both.
func (p *plan) compare(ctx context.Context, w workload, contenders []*contender) error {
	counted := min(p.rounds, countedRounds)
	for _, c := range contenders {
		if err := p.warm(ctx, w, c, p.rounds-counted); err != nil {
			return err
		}
	}
	for range counted {
		for _, c := range contenders {
			if err := p.addRound(ctx, w, c); err != nil {
				return err
			}
		}
	}
	for _, c := range contenders {
		for i, f := range w.figures {
			c.values[f] = recentMedian(c.history[len(c.history)-counted:], i)
		}
	}
	return nil
}

// warm runs the rounds that do not count. Kafka gets more of them, until they stop improving.
func (p *plan) warm(ctx context.Context, w workload, c *contender, leastRounds int) (err error) {
	if c.history = nil; c.shared == nil && w.sharesNodes() {
		if c.shared, err = p.suite.startNodes(c.kind); err != nil {
			return fmt.Errorf("%s: %w", c.kind, err)
		}
		for _, node := range c.shared {
			fmt.Fprintf(p.progress, "%s is process %d\n", node, node.PID())
		}
	}
	began := time.Now()
	cold := func() bool {
		return c.kind == cluster.Kafka && w.sharesNodes() && p.warmUp > 0 &&
			(time.Since(began) < p.warmUp || improving(w.figures, c.history))
	}
	for len(c.history) < leastRounds || cold() {
		if len(c.history) >= leastRounds && time.Since(began) >= 2*p.warmUp {
			c.unsettled = append(c.unsettled, w.name)
			break
		}
		if err := p.addRound(ctx, w, c); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) addRound(ctx context.Context, w workload, c *contender) error {
	number, began := len(c.history)+1, time.Now()
	values, err := p.runRound(ctx, w, c.kind, c.shared, number)
	if err != nil {
		return fmt.Errorf("%s: %s: %w", c.kind, w, err)
	}
	c.history = append(c.history, values)
	fmt.Fprintf(p.progress, "%s, %s, round %d (%.0f s): %s\n", c.kind, w, number, time.Since(began).Seconds(), describeRound(w.figures, values))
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
