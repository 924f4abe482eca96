package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

const usualRounds = 4

// options are the flags. Where one has its zero value, or is negative, each suite decides.
type options struct {
	suites, brokers, workloads string
	rounds                     int
	warmUp                     time.Duration
	scale                      float64
	chartPath                  string
}

func parseOptions(arguments []string) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&o.suites, "suite", "one-node", fmt.Sprint("what to measure, a comma-separated choice of ", suites()))
	flags.StringVar(&o.brokers, "brokers", "", "the brokers to measure, if not the suite's own choice of tidemark,kafka")
	flags.StringVar(&o.workloads, "workloads", "", "the suite's workloads to run, if not all")
	flags.IntVar(&o.rounds, "rounds", 0, "the least number of rounds of a workload, if not the suite's own")
	flags.DurationVar(&o.warmUp, "warm-up", -1,
		"how long Kafka repeats a workload at least; it goes on for as long again while it improves. The suite decides if this is negative")
	flags.Float64Var(&o.scale, "scale", 1, "the size of a round, as a multiple of the standard one")
	flags.StringVar(&o.chartPath, "chart", "", "an SVG file to draw the figures in")
	switch err := flags.Parse(arguments); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; -h lists the flags", flags.Arg(0))
	case o.rounds < 0 || o.scale <= 0:
		return o, errors.New("-rounds and -scale must be above 0")
	}
	return o, nil
}

// plans returns one for each suite that is asked for.
func (o options) plans() (plans []*plan, err error) {
	named, err := choose(o.suites, suites())
	if err != nil {
		return nil, fmt.Errorf("-suite: %w", err)
	}
	for _, s := range named {
		p, err := o.planFor(s)
		if err != nil {
			return nil, err
		}
		plans = append(plans, p)
	}
	return plans, nil
}

func (o options) planFor(s suite) (p *plan, err error) {
	p = &plan{
		suite: s, workloads: s.workloads, brokers: []cluster.Kind{cluster.Tidemark, cluster.Kafka},
		rounds: cmp.Or(o.rounds, s.rounds, usualRounds), warmUp: o.warmUp, scale: o.scale,
	}
	if p.warmUp < 0 {
		p.warmUp = s.warmUp
	}
	if o.brokers != "" {
		if p.brokers, err = choose(o.brokers, p.brokers); err != nil {
			return nil, fmt.Errorf("-brokers: %w", err)
		}
	} else if s.tidemarkOnly {
		p.brokers = []cluster.Kind{cluster.Tidemark}
	}
	if s.twoSizes && slices.Contains(p.brokers, cluster.Kafka) {
		return nil, fmt.Errorf("-brokers: the suite %s measures only Tidemark", s)
	}
	if o.workloads != "" {
		if p.workloads, err = choose(o.workloads, p.workloads); err != nil {
			return nil, fmt.Errorf("-workloads: %w", err)
		}
	}
	return p, nil
}

// choose keeps the choices that a comma-separated list names, in the choices' own order.
func choose[T fmt.Stringer](list string, choices []T) ([]T, error) {
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.ContainsFunc(choices, func(choice T) bool { return choice.String() == name }) {
			return nil, fmt.Errorf("%q is none of %v", name, choices)
		}
	}
	return slices.DeleteFunc(choices, func(choice T) bool { return !slices.Contains(names, choice.String()) }), nil
}
