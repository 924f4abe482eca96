// Command bench runs the same workloads on Tidemark and on Apache Kafka, from the same
// server.properties, and prints a Markdown table that compares them.
//
// The client is franz-go, with acks=all and idempotence. A figure is the median of three
// rounds, at which the brokers take turns. Before those, Kafka repeats the workload until its rounds
// stop improving, because a cold JVM is several times slower than a warm one. CPU time and memory
// are the broker's own, from /proc, so this runs only on Linux. Progress goes to standard error.
//
// Usage, from the test folder:
//
//	go run ./bench                                        # start and one node, in about ten minutes
//	go run ./bench -h                                     # lists the suites
//	go run ./bench -suite three-nodes,failover -chart chart.svg
//	go run ./bench -brokers tidemark -workloads small,commits
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

func main() {
	// The client shares the cores with the broker, so it spends memory to save CPU.
	debug.SetGCPercent(400)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, arguments []string) error {
	o, err := parseOptions(arguments)
	if err != nil {
		return err
	}
	plans, err := o.plans()
	if err != nil {
		return err
	}
	var outcomes []outcome
	for _, p := range plans {
		p.progress = os.Stderr
		table, measured, err := p.tabulate(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", p.suite, err)
		}
		if _, err := fmt.Fprintf(os.Stdout, "## %s\n\n%s\n", p.suite, table); err != nil {
			return err
		}
		// After each suite, so that a long run that is cut short leaves its chart.
		if outcomes = append(outcomes, outcome{p, measured}); o.chartPath != "" {
			if err := os.WriteFile(o.chartPath, []byte(chart(outcomes)), 0o666); err != nil {
				return err
			}
		}
	}
	return nil
}

// tabulate carries out a plan. It returns its table, and each broker's results if it compares brokers.
func (p *plan) tabulate(ctx context.Context) (table string, measured map[cluster.Kind]results, err error) {
	if p.suite.twoSizes {
		table, err = p.measureGrowth(ctx)
		return table, nil, err
	}
	if measured, err = p.measure(ctx); err != nil {
		return "", nil, err
	}
	return report(p, measured[cluster.Tidemark], measured[cluster.Kafka]), measured, nil
}
