package conformance

import (
	"fmt"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

const (
	oldestFetchVersion = 4
	readCommitted      = 1
)

// served is the gist of Fetch's answer for one partition.
type served struct {
	Code          code
	HighWatermark int64
	// Batches holds the base offset of each whole batch.
	Batches []int64
}

func servedUpTo(highWatermark int64, batches ...int64) served {
	return served{HighWatermark: highWatermark, Batches: batches}
}

func notServed(c code) served { return served{Code: c, HighWatermark: -1} }

// servedOf also checks what holds for every answer, in logs that start at 0 and have no transactions.
func servedOf(t *testing.T, version int16, p kmsg.FetchResponseTopicPartition) served {
	t.Helper()
	if p.RecordBatches == nil {
		t.Errorf("partition %d has null records", p.Partition)
	}
	wantEqual(t, "last stable offset", p.LastStableOffset, p.HighWatermark)
	wantEqual(t, "log start", p.LogStartOffset, since(5, version, min(p.HighWatermark, 0), -1))
	wantEqual(t, "preferred replica", p.PreferredReadReplica, -1)
	s := served{Code: code(p.ErrorCode), HighWatermark: p.HighWatermark}
	for _, b := range parseBatches(t, p.RecordBatches) {
		s.Batches = append(s.Batches, b.BaseOffset)
	}
	return s
}

// wantServed checks a response to a request that gives each partition a number of its own, whatever its topic.
func wantServed(t *testing.T, what string, response *kmsg.FetchResponse, want map[int32]served) {
	t.Helper()
	wantCode(t, what, response.ErrorCode, none)
	got := map[int32]served{}
	for _, answered := range response.Topics {
		for _, p := range answered.Partitions {
			if _, twice := got[p.Partition]; twice {
				t.Errorf("%s: partition %d is answered twice", what, p.Partition)
			}
			got[p.Partition] = servedOf(t, response.Version, p)
		}
	}
	wantEqual(t, what, got, want)
}

// upTo limits the bytes of one partition.
func upTo(maxBytes int32, wanted kmsg.FetchRequestTopic) kmsg.FetchRequestTopic {
	wanted.Partitions[0].PartitionMaxBytes = maxBytes
	return wanted
}

func TestFetchCarriesOffsetsWithOrWithoutData(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(6)
	for partition := range int32(5) {
		c.produce(log, partition, batchOf("a", "b"), batchOf("c").Compressed(batch.Zstd))
	}
	eachVersion(t, oldestFetchVersion, fetchVersion, func(t *testing.T, c *client, version int16) {
		response := call(c, version, fetchRequest(
			from(log, 0, 0), from(log, 1, 3), from(log, 2, 4), from(log, 3, -1), from(log, 4, math.MaxInt64), from(log, 5, 0),
			from(log, 6, 0), from(log, -1, 0), from(missingTopic(), 7, 0),
		))
		outOfRange, noPartition := notServed(offsetOutOfRange), notServed(unknownTopicOrPartition)
		noTopic := notServed(since(13, version, unknownTopicID, unknownTopicOrPartition))
		wantServed(t, "partitions", response, map[int32]served{
			0: servedUpTo(3, 0, 2), 1: servedUpTo(3), 2: outOfRange, 3: outOfRange, 4: outOfRange, 5: servedUpTo(0),
			6: noPartition, -1: noPartition, 7: noTopic,
		})
		wantEqual(t, "session id", response.SessionID, 0)
		wantServed(t, "no name and no id", call(c, version, fetchRequest(from(topic{}, 0, 0))), map[int32]served{0: noTopic})
	})
}

func TestFetchStartsWithTheBatchThatHoldsTheOffset(t *testing.T) {
	t.Parallel()
	// With the second interval, some batches are in the index and others are not.
	for _, interval := range []string{"4096", "200"} {
		c := connect(t)
		log := c.createTopic(1, "index.interval.bytes="+interval)
		var bases []int64
		for i := range 10 {
			bases = append(bases, c.produce(log, 0, batchOf("a", "b", "c").Compressed(batch.Codecs()[i%5])))
		}
		for offset := range int64(30) {
			wantServed(t, fmt.Sprint("offset ", offset), call(c, fetchVersion, fetchRequest(from(log, 0, offset))),
				map[int32]served{0: servedUpTo(30, bases[offset/3:]...)})
		}
	}
}

func TestFetchByteLimits(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, b := c.createTopic(3), batchOfSize(t, 1000)
	c.produce(log, 0, b, b, b)
	c.produce(log, 1, b, b, b)
	const unlimited = math.MaxInt32
	for name, test := range map[string]struct {
		request, first, second int32
		wantFirst, wantSecond  []int64
	}{
		"no room in the request":        {0, unlimited, unlimited, []int64{0}, nil},
		"no room in the partitions":     {unlimited, 0, 0, []int64{0}, nil},
		"a byte short of one batch":     {unlimited, 999, 999, []int64{0}, nil},
		"partitions filled exactly":     {unlimited, 2000, 1000, []int64{0, 1}, []int64{0}},
		"a byte short of another batch": {unlimited, 1999, 2999, []int64{0}, []int64{0, 1}},
		"the request filled exactly":    {4000, unlimited, unlimited, []int64{0, 1, 2}, []int64{0}},
		"the request a byte short":      {3999, unlimited, unlimited, []int64{0, 1, 2}, nil},
		"the first batch uses up room":  {2999, 1, unlimited, []int64{0}, []int64{0}},
	} {
		// The first with data is neither the first named nor the lowest.
		r := fetchRequest(from(log, 2, 0), upTo(test.first, from(log, 1, 0)), upTo(test.second, from(log, 0, 0)))
		r.MaxBytes = test.request
		wantServed(t, name, call(c, fetchVersion, r),
			map[int32]served{2: servedUpTo(0), 1: servedUpTo(3, test.wantFirst...), 0: servedUpTo(3, test.wantSecond...)})
	}

	want := map[int32]served{0: differs(t, difference[served]{
		kafka: notServed(unknownServerError), tidemark: servedUpTo(3, 0), because: "The first batch comes even under a negative byte limit, where Kafka fails.",
	})}
	wantServed(t, "a negative partition limit", call(c, fetchVersion, fetchRequest(upTo(-1, from(log, 0, 0)))), want)
	r := fetchRequest(from(log, 0, 0))
	r.MaxBytes = -1
	wantServed(t, "a negative request limit", call(c, fetchVersion, r), want)
}

// Large ranges go from the file to the socket and small ones are copied, so this mixes them in each response.
func TestFetchOfLargeAndSmallRangesIsExact(t *testing.T) {
	t.Parallel()
	c := connect(t)
	sizes := [][]int{{100}, {900_000, 200, 700_000, 800_000}, {}, {32<<10 - 1}, {32 << 10}, {300}, {40_000, 50_000}}
	log, stored := c.createTopic(int32(len(sizes))), make([][]byte, len(sizes))
	var all []kmsg.FetchRequestTopic
	for partition, batchSizes := range sizes {
		// The range starts after this batch, inside the file.
		c.produce(log, int32(partition), batchOf("skipped"))
		for _, size := range batchSizes {
			b := batchOfSize(t, size)
			stored[partition] = append(stored[partition], storedAt(c.produce(log, int32(partition), b), b.Bytes())...)
		}
		all = append(all, from(log, int32(partition), 1))
	}
	// Together the responses overfill the socket's buffers before the first is read.
	var inFlight []pending[*kmsg.FetchResponse]
	for _, version := range []int16{oldestFetchVersion, 11, 12, 13, fetchVersion} {
		inFlight = append(inFlight, send(c, version, fetchRequest(all...)))
	}
	for _, sent := range inFlight {
		partitions := only(t, sent.await().Topics).Partitions
		wantEqual(t, "partitions", len(partitions), len(sizes))
		for i, p := range partitions {
			wantSameBytes(t, fmt.Sprint("partition ", i), p.RecordBatches, stored[i])
		}
	}
}

func TestFetchOfNothing(t *testing.T) {
	t.Parallel()
	log := connect(t).createTopic(1)
	eachVersion(t, oldestFetchVersion, fetchVersion, func(t *testing.T, c *client, version int16) {
		for _, topics := range [][]kmsg.FetchRequestTopic{nil, {{Topic: log.name, TopicID: log.id}}} {
			response := call(c, version, longPoll(1, topics...))
			wantCode(t, "fetch", response.ErrorCode, none)
			wantEqual(t, "topics", len(response.Topics), 0)
		}
	})
}

func TestFetchTakesTheLastOffsetOfAPartitionNamedTwice(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, missing := c.createTopic(2), missingTopic()
	c.produce(log, 0, batchOf("a"), batchOf("b"))
	r := fetchRequest(from(log, 0, 0), from(missing, 2, 0), from(log, 1, 0), from(log, 0, 1), from(missing, 2, 0))
	wantServed(t, "partitions", call(c, fetchVersion, r), map[int32]served{0: servedUpTo(2, 1), 1: servedUpTo(0), 2: notServed(unknownTopicID)})
}

func TestFetchListsAbortedTransactionsOnlyUnderReadCommitted(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1)
	c.produce(log, 0, batchOf("a"))
	eachVersion(t, oldestFetchVersion, fetchVersion, func(t *testing.T, c *client, version int16) {
		for _, isolation := range []int8{0, readCommitted} {
			r := fetchRequest(from(log, 0, 0))
			r.IsolationLevel = isolation
			p := c.fetchOne(version, r)
			wantEqual(t, "partition", servedOf(t, version, p), servedUpTo(1, 0))
			wantEqual(t, "the list is there", p.AbortedTransactions != nil, isolation == readCommitted)
			wantEqual(t, "aborted transactions", len(p.AbortedTransactions), 0)
		}
	})
}

func TestFetchIgnoresWhatAConsumerNeedNotSay(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1)
	c.produce(log, 0, batchOf("a"))
	r := fetchRequest(from(log, 0, 0))
	r.Rack, r.ClusterID = "nowhere", new("another-cluster")
	r.Topics[0].Partitions[0].LogStartOffset, r.Topics[0].Partitions[0].LastFetchedEpoch = 99, -2
	r.ForgottenTopics = forgetting(log, 0)
	wantServed(t, "partitions", call(c, fetchVersion, r), map[int32]served{0: servedUpTo(1, 0)})
}

func TestFetchTakesAnyNegativeLeaderEpochAsNone(t *testing.T) {
	t.Parallel()
	c := connect(t)
	r := fetchRequest(from(c.createTopic(1), 0, 0))
	r.Topics[0].Partitions[0].CurrentLeaderEpoch = -2
	wantServed(t, "partitions", call(c, fetchVersion, r), map[int32]served{0: servedUpTo(0)})
}

func TestFetchRefusesAnUnknownIsolationLevel(t *testing.T) {
	t.Parallel()
	c := connect(t)
	r := fetchRequest(from(c.createTopic(1), 0, 0))
	r.IsolationLevel = 2
	// From version 7 on, Kafka fails the request as a whole.
	wantServed(t, "partitions", call(c, 6, r), map[int32]served{0: notServed(differs(t, difference[code]{
		kafka: unknownServerError, tidemark: invalidRequest, because: "An unknown isolation level is the client's fault.",
	}))})
}

func TestFetchFromAReplicaThatIsNone(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1)
	for epoch, want := range map[int32]code{-1: notLeaderOrFollower, 0: unknownLeaderEpoch} {
		r := fetchRequest(from(log, 0, 0))
		r.ReplicaState.ID, r.Topics[0].Partitions[0].CurrentLeaderEpoch = 77, epoch
		wantServed(t, fmt.Sprint("epoch ", epoch), call(c, fetchVersion, r), map[int32]served{0: notServed(want)})
	}
}

// partitionOrder lists a response's partitions as they come.
func partitionOrder(response *kmsg.FetchResponse) (order []int32) {
	for _, answered := range response.Topics {
		for _, p := range answered.Partitions {
			order = append(order, p.Partition)
		}
	}
	return order
}

func TestFetchAnswersInTheRequestsOrder(t *testing.T) {
	t.Parallel()
	c := connect(t)
	one, other := c.createTopic(4), c.createTopic(4)
	r := fetchRequest(from(one, 3, 0), from(other, 0, 0), from(one, 1, 0), from(one, 2, 0))
	wantEqual(t, "order", partitionOrder(call(c, fetchVersion, r)), []int32{3, 0, 1, 2})
}
