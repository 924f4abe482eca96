package compat

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

var soak = flag.Duration("soak", 0, "how long TestSoak keeps a cluster under full load")

const (
	soakPartitions   = 6
	soakSmallWriters = 16
	// soakTopicBytes is written to a topic before the next takes its place, so that the disk does not fill up.
	soakTopicBytes = 1 << 30
)

// Every election, fencing, change of leader and change of an ISR adds to the metadata log. So that log
// must grow by nothing but the test's own entries, one for each topic that it creates or deletes.
func TestSoak(t *testing.T) {
	if *soak == 0 || *onKafka {
		t.Skip("make soak runs this on Tidemark")
	}
	f := startFleet(t, cluster.Combined, map[string]string{"log.segment.delete.delay.ms": "100"})
	f.createTopic("small", soakPartitions, nil)
	load := &soakLoad{fleet: f}
	load.start()

	want := f.quorum()
	for lap, began := 0, time.Now(); time.Since(began) < *soak; lap++ {
		topic := fmt.Sprint("bulk-", lap)
		f.createTopic(topic, soakPartitions, nil)
		load.bulk(topic, began.Add(*soak))
		_, err := load.admin.DeleteTopic(bounded(t), topic)
		must(t, "deleting "+topic, err)

		want.HighWatermark += 2
		got := f.quorum()
		if got.LeaderID != want.LeaderID || got.LeaderEpoch != want.LeaderEpoch {
			t.Fatalf("the quorum went from leader %d in epoch %d to %d in %d", want.LeaderID, want.LeaderEpoch, got.LeaderID, got.LeaderEpoch)
		}
		if got.HighWatermark != want.HighWatermark {
			t.Fatalf("the metadata log ends at %d, want %d; the nodes' output says what changed", got.HighWatermark, want.HighWatermark)
		}
		t.Logf("after %v: %d MB in bulk, %d small writes, %d commits",
			time.Since(began).Round(time.Second), load.bulkBytes.Load()/1e6, load.smallWrites.Load(), load.commits.Load())
	}
	load.finish()
}

// soakLoad is clients that all go as fast as they can.
type soakLoad struct {
	*fleet
	admin    *kadm.Client
	producer *kgo.Client
	steady   errgroup.Group
	ending   atomic.Bool

	bulkBytes, smallWrites, commits atomic.Int64
}

// start begins the small writes and the commits. Each producer has its id when it returns.
func (l *soakLoad) start() {
	l.t.Helper()
	ctx, value := l.t.Context(), noise(100)
	l.t.Cleanup(func() { _ = l.steady.Wait() }) // finish reports the error
	repeat := func(count *atomic.Int64, do func() error) {
		must(l.t, "starting the load", do())
		l.steady.Go(func() (err error) {
			for ; err == nil && !l.ending.Load(); count.Add(1) {
				err = do()
			}
			return err
		})
	}
	for i := range int32(soakSmallWriters) {
		client := l.client(kgo.ProducerLinger(0))
		repeat(&l.smallWrites, func() error {
			return client.ProduceSync(ctx, &kgo.Record{Topic: "small", Partition: i % soakPartitions, Value: value}).FirstErr()
		})
	}
	l.admin = l.fleet.admin()
	committer := l.fleet.admin()
	repeat(&l.commits, func() error {
		var offsets kadm.Offsets
		offsets.AddOffset("small", 0, l.commits.Load(), -1)
		return committer.CommitAllOffsets(ctx, "soak", offsets)
	})
	// On a saturated disk a broker may take longer to open a new topic than the client's few retries last.
	l.producer = l.client(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(50_000), kgo.UnknownTopicRetries(-1))
	must(l.t, "starting the load", l.producer.ProduceSync(ctx, &kgo.Record{Topic: "small"}).FirstErr())
}

// bulk fills a topic while a consumer reads it.
func (l *soakLoad) bulk(topic string, deadline time.Time) {
	l.t.Helper()
	ctx, stop := context.WithCancel(l.t.Context())
	defer stop()
	consumer := l.client(kgo.ConsumeTopics(topic))
	defer consumer.Close()
	var reading errgroup.Group
	reading.Go(func() (err error) {
		for err == nil {
			err = consumer.PollFetches(ctx).Err()
		}
		return err
	})

	value, outcome := noise(1000), kgo.AbortingFirstErrPromise(l.producer)
	for i := 0; i < soakTopicBytes/len(value) && time.Now().Before(deadline); i++ {
		l.producer.Produce(ctx, &kgo.Record{Topic: topic, Partition: int32(i % soakPartitions), Value: value}, outcome.Promise())
		l.bulkBytes.Add(int64(len(value)))
	}
	must(l.t, "producing", errors.Join(l.producer.Flush(ctx), outcome.Err()))
	l.producer.PurgeTopicsFromClient(topic)
	stop()
	if err := reading.Wait(); !errors.Is(err, context.Canceled) {
		l.t.Fatalf("consuming: %v", err)
	}
}

func (l *soakLoad) finish() {
	l.t.Helper()
	l.ending.Store(true)
	must(l.t, "under load", l.steady.Wait())
}
