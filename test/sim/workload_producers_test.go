package sim

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

const (
	ordersTopic     = "orders"
	orderPartitions = 3
)

// producers write numbered records. The key is the writer's name, and the value starts with the number.
type producers struct {
	*run
	crew    *crew
	writers []*writer
}

type writer struct {
	*run
	name   string
	client *kgo.Client
	// promised means idempotent and acks=all. The others' records may be lost or
	// doubled; they are there to give deposed leaders tails of their own.
	promised bool
	sent     int

	mu       sync.Mutex
	receipts []receipt
	answered int
}

type receipt struct {
	offsetOf
	number int
	at     time.Duration
}

func (p *producers) start(r *run) {
	p.run, p.crew = r, r.newCrew()
	partitions := r.create(r.newTopic(ordersTopic, orderPartitions))
	r.partitions = append(r.partitions, partitions...)
	// A gap in its sequence numbers would otherwise make the client start afresh in silence.
	strict := kgo.StopProducerOnDataLossDetected()
	p.writers = []*writer{
		{run: r, name: "steady", promised: true, client: r.client("steady", strict)},
		{run: r, name: "bursty", promised: true, client: r.client("bursty", strict)},
		{run: r, name: "hasty", client: r.client("hasty", kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck()))},
	}
	p.crew.add(func(ctx context.Context) { p.writers[0].keepWriting(ctx, 120*time.Millisecond, 2) })
	p.crew.add(func(ctx context.Context) { p.writers[1].keepWriting(ctx, 500*time.Millisecond, 16) })
	p.crew.add(func(ctx context.Context) { p.writers[2].keepWriting(ctx, 500*time.Millisecond, 3) })
}

func (w *writer) keepWriting(ctx context.Context, maxGap time.Duration, maxBurst int) {
	rng := random(w.seed, w.name)
	for pause(ctx, between(rng, 0, maxGap)) {
		for range 1 + rng.IntN(maxBurst) {
			// The last partition is quiet, so that some of its leaders write nothing.
			partition := rng.Int32N(orderPartitions - 1)
			if rng.IntN(25) == 0 {
				partition = orderPartitions - 1
			}
			w.write(partition, rng.IntN(60))
			if rng.IntN(4) == 0 {
				// Less than a round trip, so that requests follow each other unanswered.
				time.Sleep(w.latency / 2)
			}
		}
	}
}

func (w *writer) write(partition int32, padding int) {
	w.sent++
	number := w.sent
	record := &kgo.Record{Topic: ordersTopic, Partition: partition, Key: []byte(w.name), Value: fmt.Appendf(nil, "%d %*s", number, padding, "")}
	w.client.Produce(w.ctx, record, func(r *kgo.Record, err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.answered++
		switch {
		case w.ctx.Err() != nil:
		case errors.Is(err, kerr.OutOfOrderSequenceNumber):
			w.failf(writesSurvive, "the leader of partition %d lacks what %s wrote before record %d: %v", partition, w.name, number, err)
		case err != nil:
			w.failf(clientsStayWell, "%s could not write record %d to partition %d: %v", w.name, number, partition, err)
		case w.promised:
			w.receipts = append(w.receipts, receipt{placeOf(r), number, time.Since(w.began)})
			w.writes.Add(1)
		}
	})
}

func placeOf(r *kgo.Record) offsetOf {
	return offsetOf{kafka.TopicPartition{Topic: r.Topic, Partition: r.Partition}, r.Offset}
}

func (p *producers) finish() {
	p.crew.dismiss()
	p.flush()
	// A quiet partition must recover without the help of new writes.
	p.awaitRest(ordersTopic)
	for _, w := range p.writers {
		for partition := range int32(orderPartitions) {
			w.write(partition, 0)
		}
	}
	p.flush()
}

func (p *producers) flush() {
	for _, w := range p.writers {
		p.await(w.name+" has all its records acknowledged", func() bool {
			w.mu.Lock()
			defer w.mu.Unlock()
			return w.answered == w.sent
		})
	}
}

func (p *producers) check(final logs) {
	for _, w := range p.writers {
		if w.promised {
			w.check(final)
		}
	}
}

func (w *writer) check(final logs) {
	stored := map[offsetOf]int{}
	for index := range int32(orderPartitions) {
		tp, last := kafka.TopicPartition{Topic: ordersTopic, Partition: index}, 0
		final.each(tp, func(offset int64, r batch.Record) {
			if string(r.Key) != w.name {
				return
			}
			number, err := strconv.Atoi(strings.TrimSpace(string(r.Value)))
			if err != nil || number <= last {
				w.failf(onceAndInOrder, "%v holds %s's record %q, after its record %d", offsetOf{tp, offset}, w.name, r.Value, last)
			}
			stored[offsetOf{tp, offset}], last = number, number
		})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.receipts {
		if stored[r.offsetOf] != r.number {
			w.failf(writesSurvive, "%s's record %d was acknowledged at %.3f as %v, and is not there", w.name, r.number, r.at.Seconds(), r.offsetOf)
		}
	}
}
