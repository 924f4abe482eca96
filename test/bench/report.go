package main

import (
	"fmt"
	"math"
	"runtime"
	"strconv"
	"strings"
)

// report returns the Markdown table. A broker that was not measured has empty results.
func report(p *plan, tidemark, kafka results) string {
	var text strings.Builder
	text.WriteString("| Workload | Figure | Tidemark | Kafka | Times better | First step | Goal |\n")
	text.WriteString("|---|---|--:|--:|--:|---|---|\n")
	for _, f := range p.figures() {
		ours, haveOurs := tidemark.values[f]
		theirs, haveTheirs := kafka.values[f]
		if !haveOurs && !haveTheirs {
			continue
		}
		advantage, ratio := f.advantage(ours, theirs), ""
		if advantage > 0 {
			ratio = number(advantage) + "×"
		}
		fmt.Fprintf(&text, "| %s | %s | %s | %s | %s | %s | %s |\n", f.subject, f.unit, number(ours), number(theirs),
			ratio, verdict(f.firstStep, advantage), verdict(f.goal, advantage))
	}

	text.WriteString(p.circumstances())
	if len(kafka.unsettled) > 0 {
		fmt.Fprintf(&text, "Kafka had not settled when its time was up (%s); a longer -warm-up is fairer to it.\n", strings.Join(kafka.unsettled, ", "))
	}
	return text.String()
}

// figures lists the rows of a plan's table.
func (p *plan) figures() (figures []figure) {
	for _, w := range p.workloads {
		figures = append(figures, w.figures...)
	}
	return append(figures, p.suite.peakMemory)
}

// circumstances is the note under a table.
func (p *plan) circumstances() string {
	note := fmt.Sprintf("\nClient and broker shared %d cores (%s/%s, %s).\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
	if p.scale != 1 {
		note += fmt.Sprintf("Rounds were %g times their standard size.\n", p.scale)
	}
	return note
}

// verdict shows a target and, unless the advantage is unknown (0), whether it is met.
func verdict(target, advantage float64) string {
	switch {
	case target == 0:
		return ""
	case advantage == 0:
		return fmt.Sprintf("%g×", target)
	case advantage >= target:
		return fmt.Sprintf("%g× met", target)
	default:
		return fmt.Sprintf("%g× **missed**", target)
	}
}

// number shows at least three significant digits, and nothing for 0.
func number(value float64) string {
	if value == 0 {
		return ""
	}
	return strconv.FormatFloat(value, 'f', max(0, 2-int(math.Floor(math.Log10(value)))), 64)
}

func describeRound(figures []figure, values []float64) string {
	parts := make([]string, len(figures))
	for i, f := range figures {
		parts[i] = number(values[i]) + " " + f.unit
	}
	return strings.Join(parts, ", ")
}
