package devcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// mistake is an error in what the caller asked for, which waiting cannot mend.
type mistake struct{ error }

func mistakef(format string, args ...any) error { return mistake{fmt.Errorf(format, args...)} }

func isMistake(err error) bool { return errors.As(err, new(mistake)) }

func (c *Cluster) broker(id int) (*member, error) {
	if id < 1 || id > len(c.brokers) {
		return nil, mistakef("there is no broker %d; the ids go from 1 to %d", id, len(c.brokers))
	}
	return c.brokers[id-1], nil
}

// change does something to one broker in the cluster's turn, and logs it first.
func (c *Cluster) change(ctx context.Context, fault string, id int, apply func(context.Context, *member) error) error {
	b, err := c.broker(id)
	if err != nil {
		return err
	}
	return c.exclusively(ctx, func(ctx context.Context) error {
		c.log.Info("fault: "+fault, zap.Int("broker", id))
		return apply(ctx, b)
	})
}

// Stop shuts a broker down as SIGTERM would, after it has handed over its partitions.
func (c *Cluster) Stop(ctx context.Context, broker int) error {
	return c.change(ctx, "stop", broker, func(_ context.Context, b *member) error { return b.stop() })
}

// Crash ends a broker as kill -9 would. It does not wait for the others to notice.
func (c *Cluster) Crash(ctx context.Context, broker int) error {
	return c.change(ctx, "crash", broker, func(_ context.Context, b *member) error { b.crash(); return nil })
}

// Restart starts a broker on its port and its data, after stopping it if it
// runs. It ends an isolation, and returns when the broker serves clients.
func (c *Cluster) Restart(ctx context.Context, broker int) error {
	return c.change(ctx, "restart", broker, func(ctx context.Context, b *member) error {
		if err := b.stop(); err != nil {
			c.log.Warn("the broker did not stop cleanly", zap.Error(err))
		}
		b.isolate(false)
		return b.start(ctx)
	})
}

// Isolate pulls a broker's cable: no byte passes between it and its clients or
// the other nodes, and no connection is closed.
func (c *Cluster) Isolate(ctx context.Context, broker int) error {
	return c.change(ctx, "isolate", broker, func(_ context.Context, b *member) error { b.isolate(true); return nil })
}

// Hold keeps a broker from copying the partitions that it follows.
func (c *Cluster) Hold(ctx context.Context, broker int) error {
	return c.change(ctx, "hold", broker, func(_ context.Context, b *member) error { b.hold.shut(); return nil })
}

// Delay makes each request of a broker's clients wait before it is handled.
func (c *Cluster) Delay(ctx context.Context, broker int, latency time.Duration) error {
	if latency < 0 {
		return mistakef("the latency is %v, and cannot be negative", latency)
	}
	return c.change(ctx, "delay", broker, func(_ context.Context, b *member) error { b.latency.set(latency); return nil })
}

// Heal ends a broker's isolation, hold and latency.
func (c *Cluster) Heal(ctx context.Context, broker int) error {
	return c.change(ctx, "heal", broker, func(_ context.Context, b *member) error { b.heal(); return nil })
}

func (m *member) heal() {
	m.isolate(false)
	m.hold.open()
	m.latency.set(0)
}

// Fail answers the next count requests of a kind, as in "Produce", with an
// error, by its name or number. It replaces what was left for that kind.
func (c *Cluster) Fail(ctx context.Context, request, errorName string, count int) error {
	kinds := failable()
	kind := slices.IndexFunc(kinds, func(key kmsg.Key) bool { return strings.EqualFold(key.Name(), request) })
	code, known := kafka.CodeNamed(errorName)
	if number, err := strconv.ParseInt(errorName, 10, 16); err == nil {
		code, known = kafka.ErrorCode(number), true
	}
	switch {
	case kind < 0:
		var names []string
		for _, key := range kinds {
			names = append(names, key.Name())
		}
		return mistakef("%q is no request that can be failed; name one of %s", request, strings.Join(names, ", "))
	case !known || code == kafka.None:
		return mistakef("%q is none of Kafka's errors; give a name such as NOT_LEADER_OR_FOLLOWER, or its number", errorName)
	case count < 0:
		return mistakef("the count is %d, and cannot be negative", count)
	}
	return c.exclusively(ctx, func(context.Context) error {
		c.log.Info("fault: fail", zap.String("request", kinds[kind].Name()), zap.Error(code), zap.Int("count", count))
		c.script.setFailure(kinds[kind], failure{code, count})
		return nil
	})
}

// LoseAcks lets the next count successful writes happen, and closes each one's
// connection in place of acknowledging it.
func (c *Cluster) LoseAcks(ctx context.Context, count int) error {
	if count < 0 {
		return mistakef("the count is %d, and cannot be negative", count)
	}
	return c.exclusively(ctx, func(context.Context) error {
		c.log.Info("fault: lose-acks", zap.Int("count", count))
		c.script.setLostAcks(count)
		return nil
	})
}

// Reset replaces the cluster by a blank one on the same ports, without faults,
// and applies the seed. That leaves nothing behind, of whatever kind.
func (c *Cluster) Reset(ctx context.Context) error {
	return c.exclusively(ctx, func(ctx context.Context) error {
		c.log.Info("fault: reset")
		if err := c.haltAll(false); err != nil {
			return err
		}
		c.script.clear()
		for _, m := range c.members() {
			m.heal()
			if err := os.RemoveAll(m.dir()); err != nil {
				return err
			}
		}
		return c.launch(ctx)
	})
}
