package conformance

import (
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// longPoll waits for longer than a test does, so any answer shows that something ended the wait.
func longPoll(minBytes int32, topics ...kmsg.FetchRequestTopic) *kmsg.FetchRequest {
	r := fetchRequest(topics...)
	r.MinBytes, r.MaxWaitMillis = minBytes, math.MaxInt32
	return r
}

func TestFetchWaitsForMinBytesOverAllPartitions(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, consumer := c.createTopic(3), c.another()
	poll := send(consumer, fetchVersion, longPoll(2000, from(log, 0, 0), from(log, 1, 0), from(log, 2, 0)))
	consumer.wantSilence()
	c.produce(log, 0, batchOfSize(t, 1000))
	consumer.wantSilence()
	c.produce(log, 2, batchOfSize(t, 1000))
	wantServed(t, "partitions", poll.await(), map[int32]served{0: servedUpTo(1, 0), 1: servedUpTo(0), 2: servedUpTo(1, 0)})
}

func TestFetchThatExpiresReturnsWhatThereIs(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, b := c.createTopic(2), batchOfSize(t, 1000)
	c.produce(log, 0, b, b)
	// The log has MinBytes, but the partition's limit lets fewer count.
	r := longPoll(2000, upTo(1500, from(log, 0, 0)), from(log, 1, 0))
	r.MaxWaitMillis = 200
	began := time.Now()
	wantServed(t, "partitions", call(c, fetchVersion, r), map[int32]served{0: servedUpTo(2, 0), 1: servedUpTo(0)})
	// Kafka's timer works in whole milliseconds.
	if waited := time.Since(began); waited < 198*time.Millisecond {
		t.Errorf("answered after %v, before the wait was over", waited)
	}
}

func TestFetchAnswersAtOnce(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, b := c.createTopic(2), batchOfSize(t, 1000)
	c.produce(log, 0, b, b)
	idle := from(log, 1, 0)
	with := func(r *kmsg.FetchRequest, change func(*kmsg.FetchRequest)) *kmsg.FetchRequest {
		change(r)
		return r
	}
	nothing, firstBatch := map[int32]served{1: servedUpTo(0)}, map[int32]served{0: servedUpTo(2, 0)}
	for name, test := range map[string]struct {
		request *kmsg.FetchRequest
		want    map[int32]served
	}{
		"MinBytes of 0":     {longPoll(0, idle), nothing},
		"negative MinBytes": {longPoll(-1, idle), nothing},
		"a negative wait":   {with(longPoll(1, idle), func(r *kmsg.FetchRequest) { r.MaxWaitMillis = -1 }), nothing},
		"MaxBytes of 0":     {with(longPoll(1, idle), func(r *kmsg.FetchRequest) { r.MaxBytes = 0 }), nothing},

		"MinBytes above MaxBytes":        {with(longPoll(9000, from(log, 0, 0)), func(r *kmsg.FetchRequest) { r.MaxBytes = 1500 }), firstBatch},
		"bytes of a batch that is cut":   {longPoll(1500, upTo(1500, from(log, 0, 0))), firstBatch},
		"a first batch beyond its limit": {longPoll(1000, upTo(10, from(log, 0, 0))), firstBatch},

		"an offset out of range": {longPoll(1, idle, from(log, 0, 3)), map[int32]served{1: servedUpTo(0), 0: notServed(offsetOutOfRange)}},
		"a diverging epoch":      {longPoll(1, idle, afterEpoch(0, from(log, 0, 3))), map[int32]served{1: servedUpTo(0), 0: servedUpTo(2)}},
	} {
		t.Run(name, func(t *testing.T) {
			wantServed(t, "partitions", call(connect(t), fetchVersion, test.request), test.want)
		})
	}
}

func TestFetchOfAMissingPartitionBesideAnIdleOne(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, consumer := c.createTopic(1), c.another()
	poll := send(consumer, fetchVersion, longPoll(1, from(log, 0, 0), from(log, 1, 0)))
	want := map[int32]served{0: servedUpTo(0), 1: notServed(unknownTopicOrPartition)}
	if differs(t, difference[bool]{kafka: true, tidemark: false, because: "An error in any partition ends a long poll, so that the client soon refreshes its metadata."}) {
		consumer.wantSilence()
		c.produce(log, 0, batchOf("a"))
		want[0] = servedUpTo(1, 0)
	}
	wantServed(t, "partitions", poll.await(), want)
}

func TestFetchStopsWaitingWhenItsTopicIsDeleted(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, consumer := c.createTopic(1), c.another()
	poll := send(consumer, fetchVersion, longPoll(1, from(log, 0, 0)))
	consumer.wantSilence()
	c.deleteTopic(log.name)
	// Which it is depends on how far the deletion has come. Java's consumer throws on most other codes.
	switch got := code(only(t, only(t, poll.await().Topics).Partitions).ErrorCode); got {
	case unknownTopicID, unknownTopicOrPartition, notLeaderOrFollower:
	default:
		t.Errorf("got %s, want a code that makes a consumer refresh its metadata", got)
	}
}
