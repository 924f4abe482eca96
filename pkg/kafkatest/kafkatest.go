// Package kafkatest runs a real, replicated Kafka-compatible cluster inside a
// Go test, and breaks it on request.
//
//	cluster := kafkatest.Start(t, kafkatest.Brokers(3), kafkatest.Topic("orders", 6))
//	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...))
//
// The brokers are Tidemark's, on free loopback ports and with temporary data,
// and any Kafka client can use them. Clusters share nothing, so tests may run
// in parallel.
package kafkatest

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/devcluster"
)

// startTimeout turns a start that hangs into a failure that says what it awaited.
const startTimeout = time.Minute

// Cluster is a running cluster, whose brokers are numbered from 1. Its methods
// are safe for concurrent use. Those that wait for a condition give up with
// their context, or after a minute if that has no deadline, and say what was amiss.
type Cluster struct {
	dev *devcluster.Cluster
}

// Start returns a cluster that is ready for clients, or fails the test. The
// cluster logs through t, and is closed when the test ends.
func Start(t testing.TB, options ...Option) *Cluster {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	cluster, err := New(ctx, append([]Option{Log(t.Output())}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Close(); err != nil {
			t.Errorf("kafkatest: %v", err)
		}
	})
	return cluster
}

// New is Start without a test, as in TestMain. ctx bounds only the start, and
// the caller must Close the cluster.
func New(ctx context.Context, options ...Option) (*Cluster, error) {
	cluster, err := launch(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("kafkatest: %w", err)
	}
	return cluster, nil
}

func launch(ctx context.Context, options []Option) (*Cluster, error) {
	p := plan{Options: devcluster.Options{Brokers: 1, Host: "127.0.0.1"}, log: io.Discard}
	for _, option := range options {
		if err := option(&p); err != nil {
			return nil, err
		}
	}
	p.NewLogger = func(settings *config.Node) (*zap.Logger, error) {
		level, err := zapcore.ParseLevel(settings.LogLevel)
		format := zap.NewDevelopmentEncoderConfig()
		format.EncodeTime, format.ConsoleSeparator = zapcore.TimeEncoderOfLayout("15:04:05.000"), " "
		return zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.Lock(zapcore.AddSync(p.log)), level)), err
	}
	dev, err := devcluster.New(p.Options)
	if err != nil {
		return nil, err
	}
	if err := dev.Start(ctx); err != nil {
		_ = dev.Close() // the first error is the one that explains
		return nil, err
	}
	return &Cluster{dev: dev}, nil
}

// Addrs gives each broker's host:port, in order of id. They never change.
func (c *Cluster) Addrs() []string { return c.dev.Addrs() }

// Close stops the brokers and deletes their data. Calling it again does nothing.
func (c *Cluster) Close() error { return c.dev.Close() }

// Leader waits until a partition has a leader that is up, and gives its id.
func (c *Cluster) Leader(ctx context.Context, topic string, partition int) (broker int, err error) {
	return c.dev.Leader(ctx, topic, partition)
}

// Coordinator waits until a group has a coordinator that is up, and gives its id.
func (c *Cluster) Coordinator(ctx context.Context, group string) (broker int, err error) {
	return c.dev.Coordinator(ctx, group)
}

// WaitCaughtUp waits until a group has committed past every record of a topic.
// The markers of transactions and aborted records do not count.
func (c *Cluster) WaitCaughtUp(ctx context.Context, group, topic string) error {
	return c.dev.WaitCaughtUp(ctx, group, topic)
}

// WaitInSync waits until the cluster has settled after a fault: the in-sync
// replicas of every partition are exactly those on the brokers that are up.
func (c *Cluster) WaitInSync(ctx context.Context) error { return c.dev.WaitInSync(ctx) }
