package main

import (
	"testing"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// The rounds are tiny: this keeps the workloads in working order, and says nothing about speed.
func TestEveryWorkloadYieldsItsFigures(t *testing.T) {
	t.Run("one node", func(t *testing.T) { expectFigures(t) })
	t.Run("three nodes", func(t *testing.T) { expectFigures(t, "-suite", "three-nodes") })
	t.Run("offsets", func(t *testing.T) { expectFigures(t, "-suite", "offsets") })
	t.Run("compaction", func(t *testing.T) { expectFigures(t, "-suite", "compaction") })
	t.Run("tls", func(t *testing.T) { expectFigures(t, "-suite", "tls") })
	t.Run("many partitions", func(t *testing.T) {
		expectFigures(t, "-suite", "scale", "-workloads", "partitions,segments,failover,idle,idle-three")
	})
	t.Run("many clients", func(t *testing.T) { expectFigures(t, "-suite", "scale", "-workloads", "connections,groups") })
	// Freezing each node would take seconds, and differs only in the signal.
	t.Run("failover", func(t *testing.T) { expectFigures(t, "-suite", "failover", "-workloads", "kill,stop") })
}

func expectFigures(t *testing.T, arguments ...string) {
	p, err := parsePlan(append(arguments, "-brokers", "tidemark", "-rounds", "1", "-scale", "0.005"))
	if err != nil {
		t.Fatal(err)
	}
	p.progress = t.Output()
	all, err := p.measure(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	measured := all[cluster.Tidemark]
	for _, w := range p.workloads {
		for _, f := range w.figures {
			// So little work may not move the CPU clock.
			if value, found := measured.values[f]; !found || value < 0 || value == 0 && f.better == higher {
				t.Errorf("%s, %s: got %v", f.subject, f.unit, value)
			}
		}
	}
	if peak := measured.values[p.suite.peakMemory]; peak < 1 && p.suite.peakMemory != (figure{}) {
		t.Errorf("the peak memory is %v MB", peak)
	}
}
