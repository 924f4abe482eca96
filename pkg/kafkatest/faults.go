package kafkatest

import (
	"context"
	"time"
)

// AnyBroker as the target of a move is any but the broker that has the role.
const AnyBroker = 0

// Stop shuts a broker down as SIGTERM would, after it has handed over its partitions.
func (c *Cluster) Stop(ctx context.Context, broker int) error { return c.dev.Stop(ctx, broker) }

// Crash ends a broker as kill -9 would. It does not wait for the others to notice.
func (c *Cluster) Crash(ctx context.Context, broker int) error { return c.dev.Crash(ctx, broker) }

// Restart starts a broker on its port and its data, after stopping it if it
// runs. It ends an isolation, and returns when the broker serves clients.
func (c *Cluster) Restart(ctx context.Context, broker int) error { return c.dev.Restart(ctx, broker) }

// Isolate pulls a broker's cable: until Heal no byte passes between it and its
// clients or the rest of the cluster, and no connection is closed.
func (c *Cluster) Isolate(ctx context.Context, broker int) error { return c.dev.Isolate(ctx, broker) }

// Hold keeps a broker from copying the partitions that it follows, until Heal.
// Writes with acks=all wait for it until replica.lag.time.max.ms has passed.
func (c *Cluster) Hold(ctx context.Context, broker int) error { return c.dev.Hold(ctx, broker) }

// Delay makes each request of a broker's clients wait before it is handled, until Heal.
func (c *Cluster) Delay(ctx context.Context, broker int, latency time.Duration) error {
	return c.dev.Delay(ctx, broker, latency)
}

// Heal ends a broker's Isolate, Hold and Delay.
func (c *Cluster) Heal(ctx context.Context, broker int) error { return c.dev.Heal(ctx, broker) }

// MoveLeader makes a broker the leader of a partition, and returns when every
// broker knows. One that has no replica of it takes over the leader's.
func (c *Cluster) MoveLeader(ctx context.Context, topic string, partition, to int) error {
	return c.dev.MoveLeader(ctx, topic, partition, to)
}

// MoveCoordinator makes a broker the coordinator of a group. Other groups may move with it.
func (c *Cluster) MoveCoordinator(ctx context.Context, group string, to int) error {
	return c.dev.MoveCoordinator(ctx, group, to)
}

// Fail answers the next count requests of a kind with an error, on whichever
// broker, and does not carry them out. Both go by their names in Kafka's
// protocol, as in "OffsetCommit" and "NOT_COORDINATOR". A later call for the
// same kind replaces this one, so a count of 0 ends it.
func (c *Cluster) Fail(ctx context.Context, request, errorName string, count int) error {
	return c.dev.Fail(ctx, request, errorName, count)
}

// LoseAcks lets the next count successful Produce requests be stored, and
// closes each one's connection in place of acknowledging it.
func (c *Cluster) LoseAcks(ctx context.Context, count int) error { return c.dev.LoseAcks(ctx, count) }

// Reset puts a cluster as it was at the start on the same addresses, without
// faults. Clients from before remember the old one, so make them anew.
func (c *Cluster) Reset(ctx context.Context) error { return c.dev.Reset(ctx) }
