package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

func consoleSuite() suite {
	const subject = "Console pages among 10,000 partitions and 10,000 groups"
	var figures []figure
	for _, page := range consolePages(crowd{[]string{""}, []string{""}}) {
		figures = append(figures, figure{subject, "ms, the slowest of five: " + page.name, lower, 0, 0})
	}
	return suite{name: "console", tidemarkOnly: true, rounds: 1, workloads: []workload{{name: "console", ownNode: true, run: browseCrowd, figures: figures}}}
}

// consolePage is the request that a page polls, and something that its answer must have.
type consolePage struct{ name, route, shows string }

// consolePages takes the last topic and group, which a search finds last.
func consolePages(c crowd) []consolePage {
	topic, group := c.topics[len(c.topics)-1], c.groups[len(c.groups)-1]
	return []consolePage{
		{"cluster", "cluster", `"offline":0`},
		{"topics", "topics", `"written":200`},
		{"a topic's partitions", "topic?name=" + topic, `"offset":1,"lag":1`},
		{"its records", "records?partition=0&topic=" + topic, `"next":2`},
		{"groups", "groups", `"lag":1`},
		{"a search for a group", "groups?search=" + group, `"total":1,`},
		{"a group", "group?name=" + group, `"no-members"`},
	}
}

func browseCrowd(ctx context.Context, r *round) (slowest []float64, err error) {
	options := nodeOptions(r.nodes[0].Kind)
	options.Settings["tidemark.console.listener"] = "PLAINTEXT"
	node, err := cluster.Start(options)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	c, err := populate(ctx, &round{nodes: []*cluster.Node{node}, topic: r.topic, scale: r.scale})
	if err != nil {
		return nil, err
	}
	for _, page := range consolePages(c) {
		var longest time.Duration
		for range 5 {
			began := time.Now()
			answer, err := download(ctx, "http://"+node.HTTPAddr+"/api/console/"+page.route)
			if longest = max(longest, time.Since(began)); err != nil {
				return nil, err
			}
			if !bytes.Contains(answer, []byte(page.shows)) {
				return nil, fmt.Errorf("%s lacks %s: %.300s", page.route, page.shows, answer)
			}
		}
		slowest = append(slowest, 1000*longest.Seconds())
	}
	return slowest, nil
}
