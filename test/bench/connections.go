package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

const (
	// The throng waits on one partition, and the busy client writes to another.
	awaitedPartition, busyPartition = 0, 1
	busyRequests                    = 20_000
	restMillis                      = 3000
)

func connectionsWorkload() workload {
	return workload{name: "connections", size: size{1000, "connections"}, ownNode: true, run: manyConnections, figures: []figure{
		{"Connect and shake hands", "CPU µs each", lower, 0, 0},
		{"Silent connections", "resident KB each", lower, 0, 0},
		{"Silent connections", "% of a core", lower, 0, 0},
		{"A busy producer beside them", "CPU µs a request", lower, 0, 0},
		{"Each in a long poll", "resident KB each", lower, 0, 0},
		{"Each in a long poll", "% of a core", lower, 0, 0},
		{"A busy producer beside the polls", "CPU µs a request", lower, 0, 0},
		{"One record answers all polls", "CPU µs each", lower, 0, 0},
	}}
}

// A throng is many connections that do little, and one that is busy.
type throng struct {
	*round
	conns    []*rawclient.Conn
	producer *kgo.Client
	// baseMB is the node's memory without the throng.
	baseMB float64
	values []float64
}

func manyConnections(ctx context.Context, r *round) (_ []float64, err error) {
	c := &throng{round: r}
	defer func() {
		for _, conn := range c.conns {
			_ = conn.Close() // the node is about to be killed
		}
	}()
	if err := r.nodes[0].Restart(); err != nil {
		return nil, err
	}
	if c.producer, err = r.primedProducer(ctx, 2); err != nil {
		return nil, err
	}
	if err := c.keepBusy(ctx); err != nil {
		return nil, err
	}
	if c.baseMB, err = r.nodes[0].ResidentMB(); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{c.connect, c.weigh, c.park, c.weigh, c.wake} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return c.values, nil
}

// cpuEach returns the nodes' CPU microseconds for each of the operations that some work consists of.
func (r *round) cpuEach(operations int, work func() error) (float64, error) {
	took, err := r.measure(work)
	return took.cpu.Seconds() * 1e6 / float64(operations), err
}

func (c *throng) connect(context.Context) error {
	each, err := c.cpuEach(c.size, func() error {
		for range c.size {
			conn, err := rawclient.Dial(c.nodes[0].Addr)
			if err != nil {
				return err
			}
			c.conns = append(c.conns, conn)
			if _, err := conn.Call(&kmsg.ApiVersionsRequest{}); err != nil {
				return fmt.Errorf("connection %d, which needs a `ulimit -n` of twice the size: %w", len(c.conns), err)
			}
		}
		return nil
	})
	c.values = append(c.values, each)
	return err
}

// weigh finds what the throng costs as it is: alone, and to a busy client.
func (c *throng) weigh(ctx context.Context) error {
	perRequest, err := c.cpuEach(c.scaled(busyRequests), func() error { return c.keepBusy(ctx) })
	if err != nil {
		return err
	}
	resting, err := c.measure(func() error { return pause(ctx, time.Duration(c.scaled(restMillis))*time.Millisecond) })
	resident, residentErr := c.nodes[0].ResidentMB()
	c.values = append(c.values, max(0, resident-c.baseMB)*1e3/float64(c.size), 100*resting.cpu.Seconds()/resting.elapsed.Seconds(), perRequest)
	return errors.Join(err, residentErr)
}

func (c *throng) keepBusy(ctx context.Context) (err error) {
	value := randomBytes(100)
	for left := c.scaled(busyRequests); left > 0 && err == nil; left-- {
		err = c.producer.ProduceSync(ctx, &kgo.Record{Partition: busyPartition, Value: value}).FirstErr()
	}
	return err
}

// poll waits for the record after the one that primed the topic.
func (c *throng) poll() *kmsg.FetchRequest {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = awaitedPartition, 1, 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes, request.MaxWaitMillis = 12, 1, int32(roundTimeout.Milliseconds())
	request.Topics = []kmsg.FetchRequestTopic{{Topic: c.topic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	return request
}

func (c *throng) park(ctx context.Context) error {
	for _, conn := range c.conns {
		if _, err := conn.Send(c.poll()); err != nil {
			return err
		}
	}
	// Nothing tells a client that its poll has been read.
	return pause(ctx, time.Duration(c.scaled(restMillis))*time.Millisecond/3)
}

func (c *throng) wake(ctx context.Context) error {
	const pollCorrelationID = 2
	each, err := c.cpuEach(c.size, func() error {
		if err := c.producer.ProduceSync(ctx, &kgo.Record{Partition: awaitedPartition, Value: []byte("news")}).FirstErr(); err != nil {
			return err
		}
		for _, conn := range c.conns {
			response := &kmsg.FetchResponse{Version: c.poll().Version}
			if err := conn.Receive(pollCorrelationID, response); err != nil {
				return err
			}
			if p := response.Topics[0].Partitions[0]; len(p.RecordBatches) == 0 {
				return errors.Join(errors.New("a poll ended without the record"), kerr.ErrorForCode(p.ErrorCode))
			}
		}
		return nil
	})
	c.values = append(c.values, each)
	return err
}
