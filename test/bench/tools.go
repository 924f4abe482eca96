package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// toolsSuite drives one node with Kafka's own performance tools, and so with the Java client.
// Rates and latencies are as the tools report them.
func toolsSuite() suite {
	return suite{name: "tools", warmUp: 40 * time.Second, workloads: []workload{
		{name: "bulk", run: bulkByTools, figures: []figure{
			{"`kafka-producer-perf-test`", "MiB/s", higher, 0, 0},
			{"`kafka-producer-perf-test`", "CPU s/GB", lower, 0, 0},
			{"`kafka-consumer-perf-test`", "MiB/s", higher, 0, 0},
			{"`kafka-consumer-perf-test`", "CPU s/GB", lower, 0, 0},
		}},
		{name: "latency", run: latencyByTool, figures: []figure{
			{"`kafka-e2e-latency`", "mean µs", lower, 0, 0},
			{"`kafka-e2e-latency`", "CPU µs a record", lower, 0, 0},
		}},
	}}
}

// bulkByTools writes 500 MB of 1,000-byte records with the producer's default batches, and reads them back.
func bulkByTools(ctx context.Context, r *round) ([]float64, error) {
	const recordBytes = 1000
	if _, err := r.primedProducer(ctx, partitions); err != nil {
		return nil, err
	}
	records := r.scaled(500_000)
	count := strconv.Itoa(records)
	writeRate, write, err := r.runTool(ctx, `(?m)^`+count+` records sent, \S+ records/sec \(([\d.]+) MB/sec\).* 99.9th`,
		"kafka-producer-perf-test", "--num-records", count, "--record-size", strconv.Itoa(recordBytes), "--throughput", "-1")
	if err != nil {
		return nil, err
	}
	// The last but one column is the rate without the time to join the group. The tool
	// gives up quietly, so the pattern also demands the count, with the records that primed the topic.
	count = strconv.Itoa(records + partitions)
	readRate, read, err := r.runTool(ctx, `, `+count+`, [\d.]+, \d+, \d+, ([\d.]+), [\d.]+\n`,
		"kafka-consumer-perf-test", "--num-records", count)
	bytes := records * recordBytes
	return []float64{writeRate, write.cpuPerGigabyte(bytes), readRate, read.cpuPerGigabyte(bytes)}, err
}

// latencyByTool sends each 100-byte record once the one before has been read.
func latencyByTool(ctx context.Context, r *round) ([]float64, error) {
	if _, err := r.primedProducer(ctx, 1); err != nil {
		return nil, err
	}
	records := r.scaled(20_000)
	meanMs, took, err := r.runTool(ctx, `Avg latency: ([\d.]+) ms`,
		"kafka-e2e-latency", "--num-records", strconv.Itoa(records), "--producer-acks", "all", "--record-size", "100")
	return []float64{meanMs * 1e3, took.cpu.Seconds() * 1e6 / float64(records)}, err
}

// runTool runs one of Kafka's tools on the round's topic, and returns the number that pattern captures from its output.
func (r *round) runTool(ctx context.Context, pattern, tool string, arguments ...string) (reported float64, took cost, err error) {
	home, err := cluster.KafkaHome()
	if err != nil {
		return 0, cost{}, err
	}
	arguments = append(arguments, "--bootstrap-server", r.nodes[0].Addr, "--topic", r.topic)
	var output []byte
	took, err = r.measure(func() (err error) {
		output, err = exec.CommandContext(ctx, filepath.Join(home, "bin", tool+".sh"), arguments...).CombinedOutput()
		return err
	})
	if err != nil {
		return 0, cost{}, fmt.Errorf("%s: %w\n%s", tool, err, output)
	}
	match := regexp.MustCompile(pattern).FindSubmatch(output)
	if match == nil {
		return 0, cost{}, fmt.Errorf("%s printed nothing that matches %s:\n%s", tool, pattern, output)
	}
	reported, err = strconv.ParseFloat(string(match[1]), 64)
	return reported, took, err
}
