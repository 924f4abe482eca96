// Command bench runs the same workloads on Tidemark and on Apache Kafka, one broker after the
// other and from the same server.properties, and prints a Markdown table that compares them.
//
// The client is franz-go, with acks=all and idempotence. A figure is the median of the last three
// rounds. Kafka repeats each workload until its rounds stop improving, because a cold JVM is
// several times slower than a warm one. CPU time and memory are the broker's own, from /proc, so
// this runs only on Linux. Progress goes to standard error.
//
// Usage, from the test folder:
//
//	go run ./bench                                        # start and one node, in about ten minutes
//	go run ./bench -suite three-nodes
//	go run ./bench -suite failover
//	go run ./bench -suite partitions
//	go run ./bench -suite scale                           # Tidemark alone, at two sizes
//	go run ./bench -suite offsets
//	go run ./bench -suite compaction
//	go run ./bench -suite tls
//	go run ./bench -suite quotas
//	go run ./bench -brokers tidemark -workloads small,commits
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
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
	p, err := parsePlan(arguments)
	if err != nil {
		return err
	}
	p.progress = os.Stderr
	if p.suite.twoSizes {
		table, err := p.measureGrowth(ctx)
		if err == nil {
			_, err = os.Stdout.WriteString(table)
		}
		return err
	}
	measured := map[cluster.Kind]results{}
	for _, kind := range p.brokers {
		if measured[kind], err = p.measure(ctx, kind); err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		}
	}
	_, err = os.Stdout.WriteString(report(p, measured[cluster.Tidemark], measured[cluster.Kafka]))
	return err
}

func parsePlan(arguments []string) (*plan, error) {
	p := &plan{}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	brokers := flags.String("brokers", "tidemark,kafka", "the brokers to measure")
	suiteName := flags.String("suite", "one-node", fmt.Sprint("what to measure, one of ", suites()))
	chosen := flags.String("workloads", "", "the suite's workloads to run, if not all")
	flags.IntVar(&p.rounds, "rounds", 4, "the least number of rounds of a workload")
	flags.DurationVar(&p.warmUp, "warm-up", -1,
		"how long Kafka repeats a workload at least; it goes on for as long again while it improves. The suite decides if this is negative")
	flags.Float64Var(&p.scale, "scale", 1, "the size of a round, as a multiple of the standard one")
	if err := flags.Parse(arguments); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q; -h lists the flags", flags.Arg(0))
	}
	if p.rounds < 1 || p.scale <= 0 {
		return nil, errors.New("-rounds and -scale must be above 0")
	}

	var err error
	if p.brokers, err = choose(*brokers, []cluster.Kind{cluster.Tidemark, cluster.Kafka}); err != nil {
		return nil, fmt.Errorf("-brokers: %w", err)
	}
	named, err := choose(*suiteName, suites())
	if err != nil || len(named) != 1 {
		return nil, fmt.Errorf("-suite: %q is not one of %v", *suiteName, suites())
	}
	p.suite = named[0]
	given := map[string]bool{}
	flags.Visit(func(f *flag.Flag) { given[f.Name] = true })
	if p.suite.rounds > 0 && !given["rounds"] {
		p.rounds = p.suite.rounds
	}
	if p.suite.tidemarkOnly && !given["brokers"] {
		p.brokers = []cluster.Kind{cluster.Tidemark}
	}
	if p.suite.twoSizes && slices.Contains(p.brokers, cluster.Kafka) {
		return nil, fmt.Errorf("-brokers: the suite %s measures only Tidemark", p.suite)
	}
	if p.warmUp < 0 {
		p.warmUp = p.suite.warmUp
	}
	if p.workloads = p.suite.workloads; *chosen == "" {
		return p, nil
	}
	if p.workloads, err = choose(*chosen, p.workloads); err != nil {
		return nil, fmt.Errorf("-workloads: %w", err)
	}
	return p, nil
}

// choose keeps the options that a comma-separated list names, in the options' own order.
func choose[T fmt.Stringer](list string, options []T) ([]T, error) {
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.ContainsFunc(options, func(option T) bool { return option.String() == name }) {
			return nil, fmt.Errorf("%q is none of %v", name, options)
		}
	}
	return slices.DeleteFunc(options, func(option T) bool { return !slices.Contains(names, option.String()) }), nil
}
