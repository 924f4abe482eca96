package sim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// consumers read all orders: one from the leaders, and one from whichever replica is in its rack.
type consumers struct {
	*run
	crew    *crew
	readers []*reader
}

// reader remembers all that one client has been shown.
type reader struct {
	*run
	name string

	mu   sync.Mutex
	seen map[offsetOf]string
}

func newReader(r *run, name string) *reader {
	return &reader{run: r, name: name, seen: map[offsetOf]string{}}
}

func (c *consumers) start(r *run) {
	c.run, c.crew = r, r.newCrew()
	near := oneOf(random(r.seed, "consumers"), r.brokerNodes()...)
	for name, rack := range map[string]string{"far": "", "near": rackOf(near.id)} {
		reader := newReader(r, name)
		client := r.client(name, kgo.ConsumeTopics(ordersTopic), kgo.Rack(rack), kgo.RecheckPreferredReplicaInterval(3*time.Second))
		c.readers = append(c.readers, reader)
		c.crew.add(func(ctx context.Context) {
			for pause(ctx, 50*time.Millisecond) {
				reader.take(client.PollFetches(ctx))
			}
		})
	}
}

func contentOf(key, value []byte) string { return fmt.Sprintf("%s %s", key, value) }

func (r *reader) take(fetches kgo.Fetches) {
	fetches.EachError(func(topic string, partition int32, err error) {
		_, lost := errors.AsType[*kgo.ErrDataLoss](err)
		_, leftGroup := errors.AsType[*kgo.ErrGroupSession](err)
		code, refused := errors.AsType[*kerr.Error](err)
		switch {
		case errors.Is(err, context.Canceled), errors.Is(err, kgo.ErrClientClosed):
		case lost:
			r.failf(readsAreFinal, "%s: %v", r.name, err)
		case refused && !code.Retriable && !leftGroup:
			r.failf(clientsStayWell, "%s, reading %s-%d: %v", r.name, topic, partition, err)
		default:
			r.notef(r.name, "%v", err)
		}
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	fetches.EachRecord(func(record *kgo.Record) {
		at, content := placeOf(record), contentOf(record.Key, record.Value)
		if earlier, again := r.seen[at]; again && earlier != content {
			r.failf(readsAreFinal, "%s read %q at %v, and then %q", r.name, earlier, at, content)
		}
		r.seen[at] = content
	})
}

func (r *reader) hasSeen(at offsetOf) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, seen := r.seen[at]
	return seen
}

// lastOrders gives the place of the last record in each partition, once the producers have finished.
func (r *run) lastOrders() (last []offsetOf) {
	states := r.awaitRest(ordersTopic)
	for index := range int32(orderPartitions) {
		tp := kafka.TopicPartition{Topic: ordersTopic, Partition: index}
		last = append(last, offsetOf{tp, r.node(states[tp].leader).logEnd(tp) - 1})
	}
	return last
}

func (c *consumers) finish() {
	for _, last := range c.lastOrders() {
		for _, r := range c.readers {
			c.await(fmt.Sprintf("%s has read %v", r.name, last), func() bool { return r.hasSeen(last) })
		}
	}
	c.crew.dismiss()
}

func (c *consumers) check(final logs) {
	for _, r := range c.readers {
		checkReads(final, r)
	}
}

// checkReads demands that the readers saw only what is in the log, and between them all of it.
func checkReads(final logs, readers ...*reader) {
	stored := map[offsetOf]string{}
	for index := range int32(orderPartitions) {
		tp := kafka.TopicPartition{Topic: ordersTopic, Partition: index}
		final.each(tp, func(offset int64, r batch.Record) { stored[offsetOf{tp, offset}] = contentOf(r.Key, r.Value) })
	}
	seen := map[offsetOf]bool{}
	for _, r := range readers {
		for at, content := range r.seen {
			if seen[at] = true; stored[at] != content {
				r.failf(readsAreFinal, "%s read %q at %v, where the log has %q", r.name, content, at, stored[at])
			}
		}
	}
	for at := range stored {
		if !seen[at] {
			readers[0].failf(readsAreFinal, "%s skipped %v", readers[0].name, at)
		}
	}
}
