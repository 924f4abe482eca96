package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

const partitionsPerTopic = 100

func partitionsSuite() suite {
	return suite{name: "partitions", rounds: 3, workloads: []workload{manyPartitionsWorkload()}}
}

func partitionScaleWorkloads() []workload {
	return append([]workload{manyPartitionsWorkload(), segmentsWorkload(), crowdedFailoverWorkload()}, idlePartitionWorkloads()...)
}

func manyPartitionsWorkload() workload {
	return workload{name: "partitions", size: size{4000, "partitions on a node"}, ownNode: true, run: manyPartitions, figures: []figure{
		{"Create and write to all", "ms", lower, 0, 10},
		{"Create and write to all", "CPU ms", lower, 0, 0},
		{"Memory after that", "resident MB", lower, 0, 12},
		{"`kill -9` until all serve again", "ms", lower, 0, 25},
		{"SIGTERM until all serve again", "ms", lower, 0, 10},
	}}
}

// manyPartitions gives each partition a record, and then restarts the node in both ways.
func manyPartitions(ctx context.Context, r *round) ([]float64, error) {
	node := r.nodes[0]
	if err := node.Restart(); err != nil {
		return nil, err
	}
	all := r.spread(r.size)
	filling, err := r.measure(func() error { return all.fill(ctx, r) })
	if err != nil {
		return nil, err
	}
	resident, err := node.ResidentMB()
	if err != nil {
		return nil, err
	}
	restarts, err := all.timeRestarts(ctx, r, 1)
	if err != nil {
		return nil, err
	}
	return append([]float64{milliseconds(filling.elapsed), milliseconds(filling.cpu), resident}, restarts...), all.check(ctx, r, 1)
}

// timeRestarts ends the round's node by kill -9 and then by SIGTERM. It returns the
// milliseconds from each signal until every partition is served again, up to its end.
func (s spread) timeRestarts(ctx context.Context, r *round, end int64) (values []float64, err error) {
	r.closeClients()
	node := r.nodes[0]
	for _, stop := range []func() error{node.Kill, node.Stop} {
		began := time.Now()
		if err := errors.Join(stop(), node.Restart()); err != nil {
			return nil, err
		}
		if err := s.awaitEnds(ctx, r.nodes, end); err != nil {
			return nil, err
		}
		values = append(values, milliseconds(time.Since(began)))
	}
	return values, nil
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

// A spread is many partitions, in topics of one size.
type spread struct {
	topics []string
	each   int32
}

// spread names topics that have about that many partitions in all.
func (r *round) spread(partitions int) spread {
	s := spread{each: int32(min(partitions, partitionsPerTopic))}
	for i := range partitions / int(s.each) {
		s.topics = append(s.topics, fmt.Sprintf("%s-%03d", r.topic, i))
	}
	return s
}

func (s spread) count() int { return len(s.topics) * int(s.each) }

func labelOf(topic string, partition int32) string { return fmt.Sprint(topic, "/", partition) }

// fill creates the topics one by one, with a replica on each node, and writes to all.
func (s spread) fill(ctx context.Context, r *round) error {
	client, err := r.client()
	if err != nil {
		return err
	}
	for _, topic := range s.topics {
		if _, err := kadm.NewClient(client).CreateTopic(ctx, s.each, int16(len(r.nodes)), nil, topic); err != nil {
			return err
		}
	}
	return s.write(ctx, r)
}

// write gives each partition a record with its name.
func (s spread) write(ctx context.Context, r *round) error {
	client, err := r.client(kgo.MaxBufferedRecords(s.count()))
	if err != nil {
		return err
	}
	var records []*kgo.Record
	for _, topic := range s.topics {
		for partition := range s.each {
			records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(labelOf(topic, partition))})
		}
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}

// check reads back what so many writes have left.
func (s spread) check(ctx context.Context, r *round, writes int) error {
	consumer, err := r.client(kgo.ConsumeTopics(s.topics...))
	if err != nil {
		return err
	}
	var wrong error
	err = consume(ctx, consumer, writes*s.count(), func(record *kgo.Record) {
		if label := labelOf(record.Topic, record.Partition); string(record.Value) != label || record.Offset >= int64(writes) {
			wrong = fmt.Errorf("%s holds %q at offset %d", label, record.Value, record.Offset)
		}
	})
	return errors.Join(err, wrong)
}

// awaitEnds waits until, for every partition, one of the nodes answers as its leader that it ends at the offset.
func (s spread) awaitEnds(ctx context.Context, nodes []*cluster.Node, end int64) error {
	awaited := map[string][]int32{}
	for _, topic := range s.topics {
		for partition := range s.each {
			awaited[topic] = append(awaited[topic], partition)
		}
	}
	for began := time.Now(); ; {
		var reason error
		for _, node := range nodes {
			if reason = strikeServed(node, awaited, end); len(awaited) == 0 {
				return nil
			}
		}
		if err := pauseSince(ctx, began); err != nil {
			return fmt.Errorf("waiting for %d topics to be served: %w", len(awaited), errors.Join(err, reason))
		}
	}
}

// pauseSince spaces the polls of a wait. The longer it lasts, the less CPU they take from the nodes.
func pauseSince(ctx context.Context, began time.Time) error {
	return pause(ctx, max(attemptInterval, time.Since(began)/20))
}

// strikeServed removes the partitions that the node serves, and returns why it does not serve some other.
func strikeServed(node *cluster.Node, awaited map[string][]int32, end int64) (reason error) {
	request := &kmsg.ListOffsetsRequest{Version: 6, ReplicaID: -1}
	for topic, partitions := range awaited {
		asked := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, partition := range partitions {
			asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: -1})
		}
		request.Topics = append(request.Topics, asked)
	}
	response, err := callOnce(node, request)
	if err != nil {
		return err
	}
	for _, topic := range response.(*kmsg.ListOffsetsResponse).Topics {
		delete(awaited, topic.Topic)
		for _, p := range topic.Partitions {
			if p.ErrorCode != 0 || p.Offset != end {
				awaited[topic.Topic] = append(awaited[topic.Topic], p.Partition)
				reason = errors.Join(fmt.Errorf("%s ends at %d", labelOf(topic.Topic, p.Partition), p.Offset), kerr.ErrorForCode(p.ErrorCode))
			}
		}
	}
	return reason
}

// discardPartitions kills the nodes and removes their partitions, many at once. One
// by one, that can take longer than the round did. What it misses goes with the node.
func discardPartitions(nodes []*cluster.Node) (err error) {
	for _, node := range nodes {
		err = errors.Join(err, node.Crashed(), node.Kill())
	}
	var removals errgroup.Group
	removals.SetLimit(32)
	for _, node := range nodes {
		entries, _ := os.ReadDir(node.DataDir)
		for _, entry := range entries {
			removals.Go(func() error { return os.RemoveAll(filepath.Join(node.DataDir, entry.Name())) })
		}
	}
	return errors.Join(err, removals.Wait())
}
