package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

func crowdedFailoverWorkload() workload {
	return workload{name: "failover", size: size{1000, "partitions on three nodes"}, ownCluster: true, run: crowdedFailover, figures: []figure{
		{"Create and write to all, with three replicas", "ms", lower, 0, 0},
		{"The active controller killed, until all have a serving leader", "ms", lower, 0, 0},
		{"Then a write to all", "ms", lower, 0, 0},
		{"Its launch, until all are in sync", "ms", lower, 0, 0},
		{"Another node's SIGTERM, until all have another serving leader", "ms", lower, 0, 0},
	}}
}

func crowdedFailover(ctx context.Context, r *round) ([]float64, error) {
	all := r.spread(r.size)
	filling, err := r.measure(func() error { return all.fill(ctx, r) })
	if err != nil {
		return nil, err
	}
	r.closeClients()
	killed, err := r.activeController()
	if err != nil {
		return nil, err
	}
	stopped := r.without(killed)[0]
	values := []float64{milliseconds(filling.elapsed)}
	var exited chan error
	for _, step := range []func() error{
		func() error { return errors.Join(killed.Kill(), all.awaitEnds(ctx, r.without(killed), 1)) },
		func() error {
			survivors := &round{nodes: r.without(killed)}
			defer survivors.closeClients()
			return all.write(ctx, survivors)
		},
		func() error { return errors.Join(killed.Restart(), awaitAllInSync(ctx, stopped)) },
		func() error {
			// It goes on to sync its logs, for which no client waits.
			exited = make(chan error, 1)
			go func() { exited <- stopped.Stop() }()
			return all.awaitEnds(ctx, r.without(stopped), 2)
		},
	} {
		began := time.Now()
		if err = step(); err != nil {
			break
		}
		values = append(values, milliseconds(time.Since(began)))
	}
	if exited != nil {
		err = errors.Join(err, <-exited)
	}
	if err != nil {
		return nil, err
	}
	return values, all.check(ctx, r, 2)
}

func (r *round) without(absent *cluster.Node) []*cluster.Node {
	return slices.DeleteFunc(slices.Clone(r.nodes), func(node *cluster.Node) bool { return node == absent })
}

func (r *round) activeController() (*cluster.Node, error) {
	response, err := callOnce(r.nodes[0], &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)},
	}})
	if err != nil {
		return nil, err
	}
	described := response.(*kmsg.DescribeQuorumResponse)
	if err := kerr.ErrorForCode(described.ErrorCode); err != nil {
		return nil, err
	}
	return r.nodeWithID(described.Topics[0].Partitions[0].LeaderID)
}

func awaitAllInSync(ctx context.Context, witness *cluster.Node) error {
	isShort := func(t kmsg.MetadataResponseTopic) bool {
		return slices.ContainsFunc(t.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) < len(p.Replicas) })
	}
	for began := time.Now(); ; {
		response, err := callOnce(witness, &kmsg.MetadataRequest{Version: 9})
		if err == nil && !slices.ContainsFunc(response.(*kmsg.MetadataResponse).Topics, isShort) {
			return nil
		}
		if stopped := pauseSince(ctx, began); stopped != nil {
			return fmt.Errorf("waiting for %s to see full ISRs: %w", witness, errors.Join(stopped, err))
		}
	}
}
