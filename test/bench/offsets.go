package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

const (
	offsetGroups    = 20_000
	commitsPerGroup = 250
	// cleanerBackoffMs is the default, which a scaled round scales too.
	cleanerBackoffMs = 15_000
)

func offsetsSuite() suite {
	const topic = "`__consumer_offsets` once the cleaner is idle"
	return suite{name: "offsets", rounds: 1, tidemarkOnly: true, workloads: []workload{{
		name: "offsets", ownNode: true, settings: offsetsSettings, run: manyCommits,
		figures: []figure{
			{subject: "250 commits from each of 20,000 groups", unit: "requests/s", better: higher},
			{subject: topic, unit: "MB in all"},
			{subject: topic, unit: "MB allowed: active segments and twice the live records"},
			{subject: topic, unit: "MB in active segments"},
			{subject: topic, unit: "MB of live records, each in its batch"},
			{subject: topic, unit: "MB of their keys and values alone"},
			{subject: "Launch to every group's offset checked", unit: "ms"},
		},
	}}}
}

func cleanerBackoff(r *round) time.Duration {
	return time.Duration(max(100, r.scaled(cleanerBackoffMs))) * time.Millisecond
}

func offsetsSettings(r *round) map[string]string {
	return map[string]string{
		"offsets.topic.segment.bytes": "1048576",
		// With fewer groups come fewer partitions, so that segments fill all the same.
		"offsets.topic.num.partitions": fmt.Sprint(r.scaled(50)),
		"log.cleaner.backoff.ms":       fmt.Sprint(cleanerBackoff(r).Milliseconds()),
	}
}

// manyCommits has many groups commit one offset over and over, and measures what that leaves.
func manyCommits(ctx context.Context, r *round) ([]float64, error) {
	node := r.nodes[0]
	if err := node.Restart(); err != nil {
		return nil, err
	}
	client, err := r.primedProducer(ctx, 1)
	if err != nil {
		return nil, err
	}
	load := commitLoad{addr: node.Addr, topic: r.topic, groups: r.scaled(offsetGroups)}
	// This creates the offsets topic, and waits for all of it.
	if _, err := (&kmsg.OffsetFetchRequest{Group: load.group(0)}).RequestWith(ctx, client); err != nil {
		return nil, err
	}
	r.closeClients()
	if err := load.awaitOffsets(ctx, func(int) int64 { return -1 }); err != nil {
		return nil, err
	}
	took, err := r.measure(func() error { return load.commitAll(ctx) })
	if err != nil {
		return nil, err
	}
	files, err := awaitIdleCleaner(ctx, node, cleanerBackoff(r)*4/3)
	if err != nil {
		return nil, err
	}
	restart, err := timeRestart(ctx, node, load)
	total, active := files.sizes()
	stored, bare := load.liveBytes()
	return []float64{
		float64(load.groups*commitsPerGroup) / took.elapsed.Seconds(),
		total / 1e6, (active + 2*stored) / 1e6, active / 1e6, stored / 1e6, bare / 1e6, restart.Seconds() * 1e3,
	}, err
}

func timeRestart(ctx context.Context, node *cluster.Node, load commitLoad) (time.Duration, error) {
	if err := node.Stop(); err != nil {
		return 0, err
	}
	launched := time.Now()
	if err := node.Restart(); err != nil {
		return 0, err
	}
	err := load.awaitOffsets(ctx, func(group int) int64 { return load.offset(group, commitsPerGroup-1) })
	return time.Since(launched), err
}

// liveBytes gives what each group's last commit takes in a log, and how much of that is its key and value.
func (l commitLoad) liveBytes() (stored, bare float64) {
	key := (&kmsg.OffsetCommitKey{Version: 1, Group: l.group(0), Topic: l.topic}).AppendTo(nil)
	value := (&kmsg.OffsetCommitValue{Version: 4, TopicID: [16]byte{1}}).AppendTo(nil)
	whole := batch.New(batch.Record{Key: key, Value: value}).Bytes()
	return float64(l.groups * len(whole)), float64(l.groups * (len(key) + len(value)))
}

// offsetsFiles has the size of each file of the offsets topic, by path.
type offsetsFiles map[string]int64

func listOffsetsFiles(node *cluster.Node) (offsetsFiles, error) {
	paths, err := filepath.Glob(filepath.Join(node.DataDir, "__consumer_offsets-*", "*"))
	if err != nil {
		return nil, err
	}
	files := offsetsFiles{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			files[path] = info.Size()
		} else if !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
	}
	return files, nil
}

// awaitIdleCleaner waits until no file has changed for a time, which must be longer than the cleaner's back-off.
func awaitIdleCleaner(ctx context.Context, node *cluster.Node, quiet time.Duration) (offsetsFiles, error) {
	var last offsetsFiles
	for changed := time.Now(); ; {
		files, err := listOffsetsFiles(node)
		switch {
		case err != nil:
			return nil, err
		case !maps.Equal(files, last):
			last, changed = files, time.Now()
		case time.Since(changed) > quiet:
			return files, nil
		}
		if err := pause(ctx, quiet/10); err != nil {
			return nil, fmt.Errorf("waiting for the cleaner: %w", err)
		}
	}
}

// sizes gives the bytes in all files, and in those of each partition's last segment.
func (f offsetsFiles) sizes() (total, active float64) {
	last := map[string]string{}
	for path := range f {
		if segment, isLog := strings.CutSuffix(path, ".log"); isLog {
			last[filepath.Dir(path)] = max(last[filepath.Dir(path)], segment)
		}
	}
	for path, size := range f {
		total += float64(size)
		if strings.TrimSuffix(path, filepath.Ext(path)) == last[filepath.Dir(path)] {
			active += float64(size)
		}
	}
	return total, active
}
