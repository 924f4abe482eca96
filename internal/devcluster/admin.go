package devcluster

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/peer"
)

const (
	// A wait looks again after a pause that grows between these.
	firstPause = 250 * time.Microsecond
	lastPause  = 20 * time.Millisecond
	// maxWait ends a wait whose context has no deadline.
	maxWait = time.Minute

	adminTimeoutMs = 30_000
)

var errAllDown = errors.New("no broker is up")

// ask sends a request to a broker over the network in memory, where no fault
// is meant for it. The request's version must be set.
func ask[Response kmsg.Response](ctx context.Context, b *member, request kmsg.Request) (none Response, err error) {
	if b == nil {
		return none, errAllDown
	}
	conn := peer.New(peer.Options{Dial: b.cluster.network.Host("admin.invalid").Dial, Address: b.internalAddress(), ClientID: "tidemark-dev"})
	defer conn.Close()
	response, err := conn.Request(ctx, request)
	if err != nil {
		return none, err
	}
	return response.(Response), nil
}

func (c *Cluster) brokersUp() []*member {
	return slices.DeleteFunc(slices.Clone(c.brokers), func(b *member) bool { return !b.isUp() })
}

// anyBroker is nil if none is up.
func (c *Cluster) anyBroker() *member {
	if up := c.brokersUp(); len(up) > 0 {
		return up[0]
	}
	return nil
}

// await calls check until it passes or finds a mistake. If time runs out, the
// error says what was still amiss.
func (c *Cluster) await(ctx context.Context, check func(context.Context) error) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, maxWait)
		defer cancel()
	}
	var amiss error
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		err := check(ctx)
		if err == nil || isMistake(err) {
			return err
		}
		if amiss == nil || ctx.Err() == nil {
			amiss = err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", amiss, ctx.Err())
		case <-c.life.Done():
			return errClosed
		}
	}
}

// describe gives the named topics, or all of them, if every broker that is up
// says the same.
func (c *Cluster) describe(ctx context.Context, names ...string) (*kmsg.MetadataResponse, error) {
	request := &kmsg.MetadataRequest{Version: 12}
	for _, name := range names {
		if err := kafka.CheckTopicName(name); err != nil {
			return nil, mistake{err}
		}
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	var agreed *kmsg.MetadataResponse
	for _, b := range c.brokersUp() {
		view, err := ask[*kmsg.MetadataResponse](ctx, b, request)
		if err != nil {
			return nil, err
		}
		if agreed != nil && (len(view.Brokers) != len(agreed.Brokers) || !reflect.DeepEqual(view.Topics, agreed.Topics)) {
			return nil, fmt.Errorf("%s has other metadata than the rest", b.name)
		}
		agreed = view
	}
	if agreed == nil {
		return nil, errAllDown
	}
	return agreed, nil
}

type partitionState = kmsg.MetadataResponseTopicPartition

func (c *Cluster) partitionsOf(ctx context.Context, topic string) ([]partitionState, error) {
	view, err := c.describe(ctx, topic)
	if err != nil {
		return nil, err
	}
	if view.Topics[0].ErrorCode != 0 {
		return nil, mistakef("there is no topic %q", topic)
	}
	return view.Topics[0].Partitions, nil
}

func (c *Cluster) partition(ctx context.Context, topic string, index int) (partitionState, error) {
	partitions, err := c.partitionsOf(ctx, topic)
	if err != nil {
		return partitionState{}, err
	}
	if index < 0 || index >= len(partitions) {
		return partitionState{}, mistakef("there is no partition %d of %q; they go from 0 to %d", index, topic, len(partitions)-1)
	}
	return partitions[index], nil
}

func (c *Cluster) isUp(id int32) bool {
	b, err := c.broker(int(id))
	return err == nil && b.isUp()
}

// leaderOf fails unless the leader is up.
func (c *Cluster) leaderOf(topic string, p partitionState) (*member, error) {
	if !c.isUp(p.Leader) {
		return nil, fmt.Errorf("%s-%d has no leader that is up", topic, p.Partition)
	}
	return c.broker(int(p.Leader))
}

// The times that stand for the two ends of a partition.
const (
	latest   = -1
	earliest = -2
)

func offsetAt(ctx context.Context, leader *member, topic string, index int32, timestamp int64) (int64, error) {
	response, err := ask[*kmsg.ListOffsetsResponse](ctx, leader, &kmsg.ListOffsetsRequest{
		Version: 5, ReplicaID: kafka.NoNode,
		Topics: []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{
			{Partition: index, CurrentLeaderEpoch: kafka.NoEpoch, Timestamp: timestamp},
		}}},
	})
	if err != nil {
		return 0, err
	}
	found := response.Topics[0].Partitions[0]
	return found.Offset, kafka.ErrorFromWire(found.ErrorCode, nil)
}
