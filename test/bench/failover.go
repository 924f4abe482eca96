package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
	"github.com/tidemark-broker/tidemark/test/internal/cluster"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

const (
	attemptInterval = 10 * time.Millisecond
	// attemptTimeout only bounds how many attempts are under way: none waits for another.
	attemptTimeout = time.Second
	// steadyWrites is how many writes show that a leader serves, before a fault and after it.
	steadyWrites = 20
)

// failover fails each node in turn, and yields the longest gap between acknowledged writes to a
// partition that the node led. The active controller is thus among those that fail.
func failover(inflict, heal func(*cluster.Node) error) func(context.Context, *round) ([]float64, error) {
	return func(ctx context.Context, r *round) ([]float64, error) {
		if err := r.createPartitionPerNode(ctx); err != nil {
			return nil, err
		}
		var worst time.Duration
		for i, victim := range r.nodes {
			if err := r.awaitFullISRs(ctx); err != nil {
				return nil, err
			}
			w := &writer{topic: r.topic, partition: int32(i), nodes: r.nodes, victim: victim}
			gap, err := w.longestGap(ctx, inflict)
			if err == nil {
				err = heal(victim)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", victim, err)
			}
			worst = max(worst, gap)
		}
		return []float64{worst.Seconds() * 1e3}, r.awaitFullISRs(ctx)
	}
}

// createPartitionPerNode makes the nth node the leader of the nth partition.
func (r *round) createPartitionPerNode(ctx context.Context) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: r.topic, NumPartitions: -1, ReplicationFactor: -1}
	for i := range r.nodes {
		assignment := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i)}
		for _, node := range slices.Concat(r.nodes[i:], r.nodes[:i]) {
			assignment.Replicas = append(assignment.Replicas, node.ID)
		}
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, assignment)
	}
	client, err := r.client()
	if err != nil {
		return err
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

func (r *round) awaitFullISRs(ctx context.Context) error {
	isShort := func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) < len(p.Replicas) }
	for _, node := range r.nodes {
		for {
			described, err := describe(node, r.topic)
			if err == nil && !slices.ContainsFunc(described, isShort) {
				break
			}
			if stopped := pause(ctx, attemptInterval); stopped != nil {
				return fmt.Errorf("waiting for %s to see full ISRs: %w", node, errors.Join(stopped, err))
			}
		}
	}
	return nil
}

func describe(node *cluster.Node, topic string) ([]kmsg.MetadataResponseTopicPartition, error) {
	response, err := callOnce(node, &kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}})
	if err != nil {
		return nil, err
	}
	described := response.(*kmsg.MetadataResponse).Topics[0]
	return described.Partitions, kerr.ErrorForCode(described.ErrorCode)
}

func callOnce(node *cluster.Node, request kmsg.Request) (kmsg.Response, error) {
	// A frozen node's queue of connections fills up, and a dial then gets no answer.
	socket, err := net.DialTimeout("tcp", node.Addr, attemptTimeout)
	if err != nil {
		return nil, err
	}
	conn := rawclient.Over(socket)
	defer conn.Close()
	conn.Timeout = attemptTimeout
	return conn.Call(request)
}

// A writer starts a write every few milliseconds, each through new connections, so that no
// client's time-out or back-off hides how soon the cluster serves again.
type writer struct {
	topic     string
	partition int32
	nodes     []*cluster.Node
	victim    *cluster.Node

	mu                    sync.Mutex
	last                  time.Time
	longest               time.Duration
	byVictim, bySuccessor int
}

// longestGap writes from before the fault until another leader serves steadily.
func (w *writer) longestGap(ctx context.Context, inflict func(*cluster.Node) error) (time.Duration, error) {
	ctx, stop := context.WithCancel(ctx)
	var attempts sync.WaitGroup
	defer attempts.Wait()
	defer stop()
	attempts.Go(func() {
		survivors := slices.DeleteFunc(slices.Clone(w.nodes), func(node *cluster.Node) bool { return node == w.victim })
		for i := 0; pause(ctx, attemptInterval) == nil; i++ {
			attempts.Go(func() { w.attempt(survivors[i%len(survivors)]) })
		}
	})

	if _, err := w.awaitSteady(ctx, &w.byVictim); err != nil {
		return 0, fmt.Errorf("waiting for it to take writes: %w", err)
	}
	if err := inflict(w.victim); err != nil {
		return 0, err
	}
	return w.awaitSteady(ctx, &w.bySuccessor)
}

// awaitSteady waits for a count to rise by steadyWrites, and returns the longest gap since its last call.
func (w *writer) awaitSteady(ctx context.Context, count *int) (longest time.Duration, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for wanted := *count + steadyWrites; *count < wanted && err == nil; {
		w.mu.Unlock()
		err = pause(ctx, attemptInterval)
		w.mu.Lock()
	}
	longest, w.longest = w.longest, 0
	return longest, err
}

// attempt asks a node for the leader and writes one record there. A failure shows only as a gap.
func (w *writer) attempt(guide *cluster.Node) {
	described, _ := describe(guide, w.topic)
	at := slices.IndexFunc(described, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Partition == w.partition })
	if at < 0 {
		return
	}
	leader := slices.IndexFunc(w.nodes, func(node *cluster.Node) bool { return node.ID == described[at].Leader })
	if leader < 0 {
		return
	}
	records := batch.New(batch.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, 100)}).Bytes()
	response, err := callOnce(w.nodes[leader], &kmsg.ProduceRequest{
		Version: 9, Acks: -1, TimeoutMillis: int32(attemptTimeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{
			{Topic: w.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: w.partition, Records: records}}},
		},
	})
	if err == nil && response.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode == 0 {
		w.acknowledge(w.nodes[leader])
	}
}

func (w *writer) acknowledge(leader *cluster.Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if !w.last.IsZero() {
		w.longest = max(w.longest, now.Sub(w.last))
	}
	w.last = now
	if leader == w.victim {
		w.byVictim++
	} else {
		w.bySuccessor++
	}
}
