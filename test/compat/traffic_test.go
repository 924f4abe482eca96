package compat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	trafficTopic      = "traffic"
	trafficPartitions = 6
	maxUnacknowledged = 200 // for each partition
)

// traffic is clients that carry on through a cluster's faults, and check all that they are told.
//
// One idempotent producer writes records that follow from their partition and offset, so one that
// is lost or doubled shows as a record at the wrong offset. A consumer reads them meanwhile.
// Each commit is for a group of its own, so that no later commit can hide its loss.
type traffic struct {
	fleet              *fleet
	producer, consumer *kgo.Client

	ctx     context.Context // its cause is the first failure
	fail    context.CancelCauseFunc
	ending  atomic.Bool
	running sync.WaitGroup

	acknowledged, read [trafficPartitions]atomic.Int64
	commits            atomic.Int64
}

// impatient makes a client give up on a frozen broker within seconds.
func impatient(options ...kgo.Opt) []kgo.Opt {
	return append(options, kgo.RequestTimeoutOverhead(time.Second), kgo.RetryTimeout(patience), kgo.RequestRetries(1<<20))
}

func startTraffic(f *fleet) *traffic {
	f.t.Helper()
	f.createTopic(trafficTopic, trafficPartitions, map[string]string{"segment.bytes": segmentBytes})
	tr := &traffic{fleet: f}
	tr.ctx, tr.fail = context.WithCancelCause(f.t.Context())
	tr.producer = f.client(impatient(
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(16<<10), kgo.ProducerLinger(0),
		kgo.ProduceRequestTimeout(time.Second), kgo.UnknownTopicRetries(-1), kgo.StopProducerOnDataLossDetected())...)
	tr.consumer = f.client(impatient(kgo.ConsumeTopics(trafficTopic), kgo.FetchMaxWait(100*time.Millisecond))...)

	f.t.Cleanup(tr.running.Wait)
	for partition := range int32(trafficPartitions) {
		tr.running.Go(func() { tr.write(partition) })
	}
	tr.running.Go(tr.consume)
	tr.running.Go(tr.commit)
	tr.awaitProgress()
	return tr
}

func trafficValue(partition int32, offset int64) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "record %d of partition %d;", offset, partition), 8)
}

func checkTraffic(r *kgo.Record) error {
	if !bytes.Equal(r.Value, trafficValue(r.Partition, r.Offset)) {
		return fmt.Errorf("offset %d of partition %d holds %.40q", r.Offset, r.Partition, r.Value)
	}
	return nil
}

// rest sets the pace, which keeps requests in flight without filling the disk. It reports whether to go on.
func (tr *traffic) rest() bool { return await(tr.ctx, 5*time.Millisecond) && !tr.ending.Load() }

func (tr *traffic) write(partition int32) {
	const burst = 20
	for next := int64(0); tr.rest(); {
		for end := min(next+burst, tr.acknowledged[partition].Load()+maxUnacknowledged); next < end; next++ {
			offset := next
			record := &kgo.Record{Topic: trafficTopic, Partition: partition, Value: trafficValue(partition, offset)}
			tr.producer.Produce(tr.ctx, record, func(r *kgo.Record, err error) {
				if err != nil || r.Offset != offset {
					tr.fail(fmt.Errorf("record %d of partition %d was answered with offset %d and error %w", offset, partition, r.Offset, err))
				}
				tr.acknowledged[partition].Add(1)
			})
		}
	}
}

func (tr *traffic) consume() {
	for tr.rest() {
		// With no context, a poll takes only what has arrived.
		fetches := tr.consumer.PollFetches(nil) //nolint:staticcheck // franz-go documents this use of nil
		if err := fetches.Err(); err != nil {
			tr.fail(fmt.Errorf("consuming: %w", err))
		}
		for r := range fetches.RecordsAll() {
			if want := tr.read[r.Partition].Add(1) - 1; r.Offset != want {
				tr.fail(fmt.Errorf("read offset %d of partition %d where %d belongs", r.Offset, r.Partition, want))
			}
			if err := checkTraffic(r); err != nil {
				tr.fail(err)
			}
		}
	}
}

func commitGroup(number int64) string { return fmt.Sprint("commit-", number) }

func (tr *traffic) commit() {
	for tr.rest() {
		number := tr.commits.Load()
		outsider := participant{fleet: tr.fleet, group: commitGroup(number), generation: -1}
		if err := outsider.commit(number); err == nil {
			tr.commits.Add(1)
		} else if !errors.Is(err, errUnanswered) {
			tr.fail(fmt.Errorf("committing: %w", err))
		}
	}
}

// awaitProgress waits until more records have been written to and read from every partition than were
// on their way, and every coordinator has taken a commit.
func (tr *traffic) awaitProgress() {
	tr.fleet.t.Helper()
	const records, commits = maxUnacknowledged + 1, 5
	wantCommits := tr.commits.Load() + commits
	var want [trafficPartitions]int64
	for partition := range want {
		want[partition] = tr.acknowledged[partition].Load() + records
	}
	tr.fleet.eventually("the clients to make progress", func() error {
		must(tr.fleet.t, "under load", context.Cause(tr.ctx))
		for partition := range want {
			if written, read := tr.acknowledged[partition].Load(), tr.read[partition].Load(); min(written, read) < want[partition] {
				return fmt.Errorf("partition %d has %d records acknowledged and %d read, want %d", partition, written, read, want[partition])
			}
		}
		if got := tr.commits.Load(); got < wantCommits {
			return fmt.Errorf("%d commits are acknowledged, want %d", got, wantCommits)
		}
		return nil
	})
}

// finish stops the clients, and demands exactly what was acknowledged to them.
func (tr *traffic) finish() {
	t := tr.fleet.t
	t.Helper()
	tr.ending.Store(true)
	tr.running.Wait()
	must(t, "flushing", tr.producer.Flush(bounded(t)))
	must(t, "under load", context.Cause(tr.ctx))
	tr.consumer.Close()

	var records int64
	ends := tr.fleet.ends(trafficTopic)
	for partition := range int32(trafficPartitions) {
		acknowledged := tr.acknowledged[partition].Load()
		if ends[partition] != acknowledged {
			t.Fatalf("partition %d ends at %d, but %d records were acknowledged", partition, ends[partition], acknowledged)
		}
		records += acknowledged
	}
	tr.fleet.scan(trafficTopic, func(r *kgo.Record) { must(t, "reading everything", checkTraffic(r)) })

	want := map[string]int64{}
	for number := range tr.commits.Load() {
		want[commitGroup(number)] = number
	}
	admin := tr.fleet.admin()
	for groups := range slices.Chunk(slices.Collect(maps.Keys(want)), 1000) {
		fetched := admin.FetchManyOffsets(bounded(t), groups...)
		for _, group := range groups {
			must(t, "fetching the offset of "+group, fetched[group].Err)
			if got, found := fetched[group].Fetched.Lookup(trafficTopic, 0); !found || got.At != want[group] {
				t.Fatalf("%s has %+v, but offset %d was acknowledged", group, got, want[group])
			}
		}
	}
	t.Logf("all %d records and %d commits are there", records, len(want))
}
