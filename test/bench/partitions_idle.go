package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
	"github.com/tidemark-broker/tidemark/test/internal/cluster"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

const (
	busyRoundTrips = 10_000
	// These are multiples of the checkpoint interval, and the longer also of the cleaner's.
	emptyRestMs, fullRestMs = 5000, 15_000
	// settleMs lets the checkpoints and the collector finish with the work before.
	settleMs = 6000
)

func idlePartitionWorkloads() []workload {
	figures := func(nodes string) []figure {
		return []figure{
			{"Write and read one record on " + nodes + ", alone", "CPU µs", lower, 0, 0},
			{"The same beside idle partitions on " + nodes, "CPU µs", lower, 0, 0},
		}
	}
	const idle = "% of a core in all"
	return []workload{
		{name: "idle", size: size{1000, "idle partitions"}, ownNode: true, run: idleOnOneNode, figures: figures("one node")},
		{name: "idle-three", size: size{1000, "idle partitions"}, ownCluster: true, run: idleOnThreeNodes, figures: append(figures("three nodes"),
			figure{"Three nodes at rest, empty", idle, lower, 0, 0},
			figure{"Three nodes at rest, with the partitions", idle, lower, 0, 0},
		)},
	}
}

func idleOnOneNode(ctx context.Context, r *round) ([]float64, error) {
	if err := r.nodes[0].Restart(); err != nil {
		return nil, err
	}
	return busyBesideIdle(ctx, r)
}

func idleOnThreeNodes(ctx context.Context, r *round) ([]float64, error) {
	empty, err := r.restingCPU(ctx, 0, emptyRestMs)
	if err != nil {
		return nil, err
	}
	values, err := busyBesideIdle(ctx, r)
	if err != nil {
		return nil, err
	}
	r.closeClients()
	full, err := r.restingCPU(ctx, settleMs, fullRestMs)
	return append(values, empty, full), err
}

// restingCPU returns the share of a core, in percent, that the nodes use while no client does anything.
func (r *round) restingCPU(ctx context.Context, afterMs, forMs int) (float64, error) {
	if err := pause(ctx, time.Duration(r.scaled(afterMs))*time.Millisecond); err != nil {
		return 0, err
	}
	took, err := r.measure(func() error { return pause(ctx, time.Duration(r.scaled(forMs))*time.Millisecond) })
	return 100 * took.cpu.Seconds() / took.elapsed.Seconds(), err
}

// busyBesideIdle measures a partition's round trips before and after the idle ones are made.
func busyBesideIdle(ctx context.Context, r *round) ([]float64, error) {
	if _, err := r.primedProducer(ctx, 1); err != nil {
		return nil, err
	}
	r.closeClients()
	count := int64(r.scaled(busyRoundTrips))
	alone, err := roundTrips(r, nil, 1, count)
	if err != nil {
		return nil, err
	}
	idle := r.spread(r.size)
	if err := idle.fill(ctx, r); err != nil {
		return nil, err
	}
	r.closeClients()
	beside, err := roundTrips(r, idle.topics, 1+count, count)
	return []float64{alone, beside}, err
}

// roundTrips writes to the round's topic from an offset on, and reads each record through a fetch
// session that also has the leader's partitions of the idle topics. It returns the CPU µs of each.
// The client is a raw one, as a library would itself slow down, and then fetch less often.
func roundTrips(r *round, idleTopics []string, from, count int64) (float64, error) {
	leader, err := r.leaderOfTopic()
	if err != nil {
		return 0, err
	}
	opening := &kmsg.FetchRequest{Version: 11, ReplicaID: -1, MaxBytes: 1 << 20, Topics: fetchAt(r.topic, from)}
	for _, topic := range idleTopics {
		described, err := describe(leader, topic)
		if err != nil {
			return 0, err
		}
		wanted := kmsg.FetchRequestTopic{Topic: topic}
		for _, p := range described {
			if p.Leader == leader.ID {
				wanted.Partitions = append(wanted.Partitions, fetchPartition(p.Partition, 1))
			}
		}
		opening.Topics = append(opening.Topics, wanted)
	}
	conn, err := rawclient.Dial(leader.Addr)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	opened, err := conn.Call(opening)
	if err != nil {
		return 0, err
	}
	next := &kmsg.FetchRequest{Version: 11, ReplicaID: -1, MaxBytes: 1 << 20, SessionID: opened.(*kmsg.FetchResponse).SessionID}
	if next.SessionID == 0 {
		return 0, errors.New("the broker granted no fetch session")
	}
	took, err := r.measure(func() error {
		for offset := from; offset < from+count; offset++ {
			next.SessionEpoch, next.Topics = next.SessionEpoch+1, fetchAt(r.topic, offset)
			if err := errors.Join(appendAt(conn, r.topic, offset, time.Now().UnixMilli()), expectRecord(conn, next, offset)); err != nil {
				return err
			}
		}
		return nil
	})
	return took.cpu.Seconds() * 1e6 / float64(count), err
}

func (r *round) leaderOfTopic() (*cluster.Node, error) {
	described, err := describe(r.nodes[0], r.topic)
	if err != nil {
		return nil, err
	}
	return r.nodeWithID(described[0].Leader)
}

func (r *round) nodeWithID(id int32) (*cluster.Node, error) {
	for _, node := range r.nodes {
		if node.ID == id {
			return node, nil
		}
	}
	return nil, fmt.Errorf("no node has the id %d", id)
}

func fetchPartition(partition int32, offset int64) kmsg.FetchRequestTopicPartition {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, 1 // the first batch comes whole
	return p
}

func fetchAt(topic string, offset int64) []kmsg.FetchRequestTopic {
	return []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{fetchPartition(0, offset)}}}
}

// appendAt writes a record of 100 bytes to partition 0. It begins with the offset that it must get.
func appendAt(conn *rawclient.Conn, topic string, offset, timestamp int64) error {
	value := make([]byte, 100)
	binary.BigEndian.PutUint64(value, uint64(offset))
	records := batch.New(batch.Record{Timestamp: timestamp, Value: value}).Bytes()
	response, err := conn.Call(&kmsg.ProduceRequest{
		Version: 9, Acks: -1, TimeoutMillis: 30_000,
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}},
	})
	if err != nil {
		return err
	}
	if p := response.(*kmsg.ProduceResponse).Topics[0].Partitions[0]; p.ErrorCode != 0 || p.BaseOffset != offset {
		return errors.Join(fmt.Errorf("the write for offset %d went to %d", offset, p.BaseOffset), kerr.ErrorForCode(p.ErrorCode))
	}
	return nil
}

// expectRecord demands that a fetch brings what appendAt wrote at an offset, and news of no other partition.
func expectRecord(conn *rawclient.Conn, request *kmsg.FetchRequest, offset int64) error {
	response, err := conn.Call(request)
	if err != nil {
		return err
	}
	fetched := response.(*kmsg.FetchResponse)
	if len(fetched.Topics) != 1 || len(fetched.Topics[0].Partitions) != 1 {
		return errors.Join(fmt.Errorf("the fetch at offset %d was not answered for one partition", offset), kerr.ErrorForCode(fetched.ErrorCode))
	}
	p := fetched.Topics[0].Partitions[0]
	batches, err := batch.Parse(p.RecordBatches)
	if len(batches) == 0 || batches[0].BaseOffset != offset || int64(binary.BigEndian.Uint64(batches[0].Records[0].Value)) != offset {
		return errors.Join(fmt.Errorf("the fetch at offset %d did not bring its record", offset), err, kerr.ErrorForCode(p.ErrorCode))
	}
	return nil
}
