package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// growthFactor is how many times its usual size a workload's second run has.
const growthFactor = 10

// scaleSuite measures Tidemark at a usual size and at ten times that. Its rounds check what they
// read, so a wrong result fails it. A slow one does not.
func scaleSuite() suite {
	return suite{name: "scale", tidemarkOnly: true, rounds: 1, twoSizes: true, workloads: slices.Concat(
		partitionScaleWorkloads(),
		[]workload{connectionsWorkload(), groupsWorkload()},
	)}
}

// A size is what a workload of the scale suite has many of.
type size struct {
	usual int
	of    string
}

// measureGrowth runs each workload at both sizes, and returns the Markdown table.
func (p *plan) measureGrowth(ctx context.Context) (string, error) {
	larger := *p
	larger.enlarged = true
	usual, err := p.measure(ctx)
	if err != nil {
		return "", err
	}
	large, err := larger.measure(ctx)
	if err != nil {
		return "", fmt.Errorf("at %d times the size: %w", growthFactor, err)
	}
	return growthReport(p, usual[cluster.Tidemark], large[cluster.Tidemark]), nil
}

// sizeOf returns how many partitions, connections or the like a round of the workload makes.
func (p *plan) sizeOf(w workload) int {
	count := max(1, int(float64(w.size.usual)*p.scale))
	if p.enlarged {
		return growthFactor * count
	}
	return count
}

func growthReport(p *plan, usual, large results) string {
	var text strings.Builder
	text.WriteString("| Size | Workload | Figure | Usual | Ten times | Growth |\n|---|---|---|--:|--:|--:|\n")
	for _, w := range p.workloads {
		sizes := fmt.Sprintf("%d and %d %s", p.sizeOf(w), growthFactor*p.sizeOf(w), w.size.of)
		for _, f := range w.figures {
			before, after, growth := usual.values[f], large.values[f], ""
			if before > 0 && after > 0 {
				growth = number(after/before) + "×"
			}
			fmt.Fprintf(&text, "| %s | %s | %s | %s | %s | %s |\n", sizes, f.subject, f.unit, numberOrZero(before), numberOrZero(after), growth)
			sizes = ""
		}
	}
	return text.String() + p.circumstances()
}

func numberOrZero(value float64) string {
	if value == 0 {
		return "0"
	}
	return number(value)
}
