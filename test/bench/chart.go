package main

import (
	"fmt"
	"html"
	"math"
	"strings"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// The chart's layout, in pixels.
const (
	chartWidth = 900
	rowHeight  = 20
	// parityAt is where a figure equal to Kafka's lies, and a decade is how far ten times better lies from there.
	parityAt, decade = 420, 160
	axisHeight       = 44
	decades          = 2.7
)

const chartStyle = `<style>
svg { background: #fff; font: 12px sans-serif; }
text { fill: #1f2328; } .suite { font-weight: bold; }
.grid { stroke: #d0d7de; } .goal { stroke: #1f2328; stroke-width: 2; }
.met { fill: #1a7f8e; } .short { fill: #d4923a; }
</style>
`

// An outcome is what the brokers achieved in one suite.
type outcome struct {
	plan     *plan
	measured map[cluster.Kind]results
}

// chart draws, as SVG, how many times better than Kafka each figure with a goal is.
func chart(outcomes []outcome) string {
	var rows strings.Builder
	y := axisHeight
	for _, o := range outcomes {
		titled := false
		for _, f := range o.plan.figures() {
			advantage := f.advantage(o.measured[cluster.Tidemark].values[f], o.measured[cluster.Kafka].values[f])
			if f.goal == 0 || advantage == 0 {
				continue
			}
			if !titled {
				fmt.Fprintf(&rows, `<text class="suite" x="10" y="%d">%s</text>`+"\n", y+18, html.EscapeString(o.plan.suite.name))
				y, titled = y+rowHeight+4, true
			}
			drawBar(&rows, y, f, advantage)
			y += rowHeight
		}
	}

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d">`+"\n%s", chartWidth, y+10, chartStyle)
	fmt.Fprintf(&svg, `<text x="%d" y="16">Times better than Kafka, on a log scale. The black mark is the goal.</text>`+"\n", parityAt)
	for _, ratio := range []float64{1, 2, 5, 10, 20, 50, 100, 200} {
		fmt.Fprintf(&svg, `<line class="grid" x1="%d" x2="%[1]d" y1="%d" y2="%d"/>`, position(ratio), axisHeight, y)
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="middle">%g×</text>`+"\n", position(ratio), axisHeight-6, ratio)
	}
	return svg.String() + rows.String() + "</svg>\n"
}

func drawBar(svg *strings.Builder, y int, f figure, advantage float64) {
	class := "met"
	if advantage < f.goal {
		class = "short"
	}
	end, goal := position(advantage), position(f.goal)
	label := strings.ReplaceAll(f.subject, "`", "") + ": " + f.unit
	fmt.Fprintf(svg, `<text x="20" y="%d">%s</text>`, y+14, html.EscapeString(label))
	fmt.Fprintf(svg, `<rect class="%s" x="%d" y="%d" width="%d" height="14"/>`, class, min(end, parityAt), y+3, max(end-parityAt, parityAt-end))
	fmt.Fprintf(svg, `<line class="goal" x1="%d" x2="%[1]d" y1="%d" y2="%d"/>`, goal, y+1, y+rowHeight-1)
	fmt.Fprintf(svg, `<text x="%d" y="%d">%s×</text>`+"\n", max(end, goal)+6, y+14, number(advantage))
}

// position is where a ratio lies. One off the scale stops at its edge.
func position(ratio float64) int {
	return parityAt + int(math.Round(decade*min(max(math.Log10(ratio), -0.3), decades)))
}
