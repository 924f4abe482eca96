package conformance

import (
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// sequenced returns count records of producer 1. Producers are known by partition, so tests may share the id.
func sequenced(epoch int16, sequence int32, count int) batch.Batch {
	return batchOf(make([]string, count)...).From(1, epoch, sequence)
}

// initProducer asks until the broker has ids at hand.
func (c *client) initProducer(version int16, r *kmsg.InitProducerIDRequest) (response *kmsg.InitProducerIDResponse) {
	c.t.Helper()
	eventually(c.t, "producer ids", func() error {
		if response = call(c, version, r); code(response.ErrorCode) == coordinatorLoadInProgress {
			return errors.New("still loading")
		}
		return nil
	})
	return response
}

func (c *client) newProducerID() int64 {
	c.t.Helper()
	response := c.initProducer(initProducerIDVersion, kmsg.NewPtrInitProducerIDRequest())
	wantCode(c.t, "InitProducerId", response.ErrorCode, none)
	return response.ProducerID
}

func TestIdempotentRetriesOfTheLastFiveBatches(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1)
	for i := range int32(6) {
		// Others' batches lie between, and push none of the five out.
		c.produce(log, 0, sequenced(0, 2*i, 2), batchOf("other").From(2, 0, i))
	}
	retrier := c.another()
	retrier.wantWritten("the sixth last batch", log, sequenced(0, 0, 2), refusedWith(outOfOrderSequenceNumber))
	for i := int32(1); i < 6; i++ {
		retrier.wantWritten(fmt.Sprint("batch ", i), log, sequenced(0, 2*i, 2), written{Offset: int64(3 * i)})
	}
	c.wantWritten("the next batch", log, sequenced(0, 12, 1), written{Offset: 18})
}

func TestIdempotentRetryIsToldItsFirstTimestamp(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, now := c.createTopic(1), recently()
	c.produce(log, 0, batchAt(now).From(1, 0, 0))
	wantEqual(t, "append time", c.tryProduce(log, batchAt(now+1).From(1, 0, 0).Bytes()).LogAppendTime, now)
}

func TestIdempotentSequenceMustNotBreak(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(2)
	c.produce(log, 0, sequenced(0, 0, 3), sequenced(0, 3, 3))
	for name, b := range map[string]batch.Batch{
		"a gap":                sequenced(0, 7, 1),
		"the start of a batch": sequenced(0, 3, 2),
		"the end of a batch":   sequenced(0, 4, 2),
		"a batch and more":     sequenced(0, 3, 4),
		"two batches in one":   sequenced(0, 0, 6),
	} {
		c.wantWritten(name, log, b, refusedWith(outOfOrderSequenceNumber))
	}
	c.wantWritten("a bad batch in sequence", log, batchAt(recently()+2*hourMs).From(1, 0, 6), refusedWith(invalidTimestamp))
	c.wantWritten("the sequence that the refusals left", log, sequenced(0, 6, 2), written{Offset: 6})
	wantEqual(t, "another partition's first offset", c.produce(log, 1, sequenced(0, 0, 1)), 0)
}

func TestIdempotentStrangerMayStartAnywhere(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1)
	c.produce(log, 0, batchOf("other"))
	c.wantWritten("its first batch", log, sequenced(4, 100, 1), written{Offset: 1})
	c.wantWritten("a gap after it", log, sequenced(4, 102, 1), refusedWith(outOfOrderSequenceNumber))

	c.wantWritten("in a log that never held a record", c.createTopic(1), sequenced(0, 1, 1), differs(t, difference[written]{
		kafka: written{}, tidemark: refusedWith(outOfOrderSequenceNumber), because: "In a log that never held a record, a producer must start at sequence 0, or else its first batch was lost.",
	}))
}

func TestIdempotentSequenceWraps(t *testing.T) {
	t.Parallel()
	for name, count := range map[string]int{"between batches": 2, "inside a batch": 5} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			log, last := c.createTopic(1), sequenced(0, math.MaxInt32-1, count)
			c.produce(log, 0, batchOf("other"), last)
			next := int32(count - 2)
			c.wantWritten("a gap", log, sequenced(0, next+1, 1), refusedWith(outOfOrderSequenceNumber))
			c.wantWritten("the next batch", log, sequenced(0, next, 1), written{Offset: int64(1 + count)})
			c.wantWritten("a retry", log, last, written{Offset: 1})
		})
	}
}

func TestIdempotentEpochs(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1)
	c.produce(log, 0, sequenced(0, 0, 1), sequenced(0, 1, 1))
	c.wantWritten("a higher epoch that carries on", log, sequenced(2, 2, 1), refusedWith(outOfOrderSequenceNumber))
	c.wantWritten("the epoch that the refusal left", log, sequenced(0, 2, 1), written{Offset: 2})
	c.wantWritten("a higher epoch from 0", log, sequenced(2, 0, 1), written{Offset: 3})
	c.wantWritten("a sequence of the old epoch", log, sequenced(2, 2, 1), refusedWith(outOfOrderSequenceNumber))
	c.wantWritten("a lower epoch", log, sequenced(1, 0, 1), refusedWith(invalidProducerEpoch))
	c.wantWritten("a retry from the old epoch", log, sequenced(0, 2, 1), refusedWith(invalidProducerEpoch))
	c.wantWritten("the highest epoch", log, sequenced(math.MaxInt16, 0, 1), written{Offset: 4})
	c.wantWritten("a stranger's impossible epoch", log, batchOf("a").From(2, -2, 0), refusedWith(invalidProducerEpoch))
}

func TestIdempotentOnlyWithAProducerID(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1)
	for i, id := range []int64{-1, -1, -2, -2} {
		c.wantWritten(fmt.Sprint("producer ", id), log, batchOf("a").From(id, 0, 0), written{Offset: int64(i)})
	}
}

func TestInitProducerIDGivesANewIDAtEpoch0(t *testing.T) {
	t.Parallel()
	last := connect(t).newProducerID()
	given := map[int64]bool{last: true}
	eachVersion(t, 0, initProducerIDVersion, func(t *testing.T, c *client, version int16) {
		// Without a transactional id, neither an earlier id nor the timeout means anything.
		for _, r := range []*kmsg.InitProducerIDRequest{
			kmsg.NewPtrInitProducerIDRequest(),
			{ProducerID: last, ProducerEpoch: 3, TransactionTimeoutMillis: -1},
		} {
			response := c.initProducer(version, r)
			wantCode(t, "InitProducerId", response.ErrorCode, none)
			if last = response.ProducerID; last < 0 || given[last] || response.ProducerEpoch != 0 {
				t.Errorf("got id %d at epoch %d, after ids %v", last, response.ProducerEpoch, given)
			}
			given[last] = true
		}
	})
}

func TestInitProducerIDRefusals(t *testing.T) {
	t.Parallel()
	c := connect(t)
	for name, r := range map[string]*kmsg.InitProducerIDRequest{
		"an id without an epoch":    {ProducerID: 5, ProducerEpoch: -1},
		"an epoch without an id":    {ProducerID: -1, ProducerEpoch: 0},
		"an empty transactional id": {ProducerID: -1, ProducerEpoch: -1, TransactionalID: new("")},
	} {
		response := c.initProducer(initProducerIDVersion, r)
		wantCode(t, name, response.ErrorCode, invalidRequest)
		wantEqual(t, name, []int64{response.ProducerID, int64(response.ProducerEpoch)}, []int64{-1, -1})
	}
}
