package main

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

func parsePlan(arguments []string) (*plan, error) {
	o, err := parseOptions(arguments)
	if err != nil {
		return nil, err
	}
	plans, err := o.plans()
	if err != nil {
		return nil, err
	}
	return plans[0], nil
}

func TestChartDrawsABarForEachFigureWithAGoal(t *testing.T) {
	p, err := parsePlan([]string{"-workloads", "small,transactions"})
	if err != nil {
		t.Fatal(err)
	}
	rate, cpu, goalless := p.workloads[0].figures[0], p.workloads[0].figures[1], p.workloads[1].figures[1]
	drawn := chart([]outcome{{p, map[cluster.Kind]results{
		cluster.Tidemark: {values: map[figure]float64{rate: 100, cpu: 25, goalless: 1, p.suite.peakMemory: 40}},
		cluster.Kafka:    {values: map[figure]float64{rate: 10, cpu: 50, goalless: 2}},
	}}})

	type bar struct {
		Class string `xml:"class,attr"`
		Width int    `xml:"width,attr"`
	}
	var svg struct {
		Bars []bar `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(drawn), &svg); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]bar{{"met", 160}, {"short", 48}}, svg.Bars); diff != "" {
		t.Errorf("bars (-want +got):\n%s", diff)
	}
}

func TestReportComparesInEachFiguresDirection(t *testing.T) {
	p, err := parsePlan([]string{"-workloads", "small"})
	if err != nil {
		t.Fatal(err)
	}
	rate, cpu := p.workloads[0].figures[0], p.workloads[0].figures[1]
	tidemark := results{values: map[figure]float64{rate: 30_000, cpu: 25, p.suite.peakMemory: 40}}
	kafka := results{values: map[figure]float64{rate: 20_000, cpu: 50}, unsettled: []string{"small"}}

	lines := strings.Split(report(p, tidemark, kafka), "\n")
	want := []string{
		"| Small writes | requests/s | 30000 | 20000 | 1.50× |  | 1.5× met |",
		"| Small writes | CPU µs a request | 25.0 | 50.0 | 2.00× | 1.4× met | 2.5× **missed** |",
		"| All of the above on one node | peak resident MB | 40.0 |  |  | 8× | 15× |",
	}
	if diff := cmp.Diff(want, lines[2:5]); diff != "" {
		t.Errorf("rows (-want +got):\n%s", diff)
	}
	if note := lines[len(lines)-2]; !strings.Contains(note, "had not settled") {
		t.Errorf("the last line is %q, want a warning about Kafka's warm-up", note)
	}
}

func TestGrowthReportShowsBothSizes(t *testing.T) {
	p, err := parsePlan([]string{"-suite", "scale", "-workloads", "partitions"})
	if err != nil {
		t.Fatal(err)
	}
	elapsed, cpu := p.workloads[0].figures[0], p.workloads[0].figures[1]
	usual := results{values: map[figure]float64{elapsed: 200}}
	large := results{values: map[figure]float64{elapsed: 2500, cpu: 10}}

	want := []string{
		"| 4000 and 40000 partitions on a node | Create and write to all | ms | 200 | 2500 | 12.5× |",
		"|  | Create and write to all | CPU ms | 0 | 10.0 |  |",
	}
	if diff := cmp.Diff(want, strings.Split(growthReport(p, usual, large), "\n")[2:4]); diff != "" {
		t.Errorf("rows (-want +got):\n%s", diff)
	}
}

func TestImproving(t *testing.T) {
	for name, test := range map[string]struct {
		better direction
		rounds []float64
		want   bool
	}{
		"too few rounds to tell": {lower, []float64{5, 5, 5, 5, 5}, true},
		"a falling cost":         {lower, []float64{9, 8, 7, 6, 5, 4}, true},
		"a rising rate":          {higher, []float64{4, 5, 6, 7, 8, 9}, true},
		"a rising cost":          {lower, []float64{4, 5, 6, 7, 8, 9}, false},
		"level after a fall":     {lower, []float64{20, 10, 5, 5, 5, 4.9, 5, 4.9}, false},
		"one lucky round":        {lower, []float64{5, 5, 5, 5, 5, 1}, false},
	} {
		var history [][]float64
		for _, value := range test.rounds {
			history = append(history, []float64{value})
		}
		if got := improving([]figure{{better: test.better}}, history); got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestUnknownWorkloadIsRefused(t *testing.T) {
	if _, err := parsePlan([]string{"-workloads", "bulk,bluk"}); err == nil || !strings.Contains(err.Error(), `"bluk"`) {
		t.Errorf("got %v, want an error that names the workload", err)
	}
}
