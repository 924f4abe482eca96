package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// The last version of Produce in the original protocol, and the first in transaction version 2.
const produceVerified, produceAdding = 11, 12

// writer is a transactional producer, seen from the partitions.
type writer struct {
	coordProducer
	sequences map[string]int32
}

func (c *client) newWriter() *writer { return &writer{c.coordStarted(), map[string]int32{}} }

// request writes b to partition 0 at a sequence of the caller's choice.
func (w *writer) request(to topic, sequence int32, b batch.Batch) *kmsg.ProduceRequest {
	b = b.From(w.id, w.epoch, sequence)
	b.Flags = batch.Transactional
	request := produceRequest(to, 0, b.Bytes())
	request.TransactionID = &w.name
	return request
}

func (w *writer) try(version int16, to topic, sequence int32) int16 {
	w.t.Helper()
	return call(w.client, version, w.request(to, sequence, batchOf("tried"))).Topics[0].Partitions[0].ErrorCode
}

// put writes the next batch in the original protocol.
func (w *writer) put(to topic, b batch.Batch) {
	w.t.Helper()
	w.add(to, 0)
	result := call(w.client, produceVerified, w.request(to, w.sequences[to.name], b)).Topics[0].Partitions[0]
	wantCode(w.t, "a transactional write", result.ErrorCode, none)
	w.sequences[to.name] += b.Count
}

func (w *writer) mark(version int16, to topic, marker kmsg.WriteTxnMarkersRequestMarker) int16 {
	w.t.Helper()
	marker.ProducerID, marker.Topics = w.id, []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: to.name, Partitions: []int32{0}}}
	answer := only(w.t, call(w.client, version, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}}).Markers)
	wantEqual(w.t, "the marker's producer", answer.ProducerID, w.id)
	return only(w.t, only(w.t, answer.Topics).Partitions).ErrorCode
}

// stable is the gist of a read_committed fetch.
type stable struct {
	LastStable, HighWatermark int64
	Batches                   []int64
	// Aborted has the producer id and the first offset of each entry.
	Aborted [][2]int64
}

func committedFetch(wanted kmsg.FetchRequestTopic) *kmsg.FetchRequest {
	request := fetchRequest(wanted)
	request.IsolationLevel = readCommitted
	return request
}

func stableOf(t *testing.T, p kmsg.FetchResponseTopicPartition) stable {
	t.Helper()
	wantCode(t, "a fetch", p.ErrorCode, none)
	s := stable{LastStable: p.LastStableOffset, HighWatermark: p.HighWatermark}
	for _, b := range parseBatches(t, p.RecordBatches) {
		s.Batches = append(s.Batches, b.BaseOffset)
	}
	for _, a := range p.AbortedTransactions {
		s.Aborted = append(s.Aborted, [2]int64{a.ProducerID, a.FirstOffset})
	}
	return s
}

func (c *client) readStable(wanted kmsg.FetchRequestTopic) stable {
	c.t.Helper()
	return stableOf(c.t, c.fetchOne(fetchVersion, committedFetch(wanted)))
}

func (c *client) listStable(log topic, timestamp int64) int64 {
	c.t.Helper()
	request := listOffsetsRequest(log, 0, timestamp)
	request.IsolationLevel = readCommitted
	return c.listOne(listOffsetsVersion, request).Offset
}

func (c *client) describeProducers(name string, partition int32) kmsg.DescribeProducersResponseTopicPartition {
	c.t.Helper()
	request := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: name, Partitions: []int32{partition}}}}
	return only(c.t, only(c.t, call(c, 0, request).Topics).Partitions)
}

// It runs alone, as Kafka can mix up the codes of the verifications that it sends together.
func TestTransactionalWriteNeedsItsPartitionAdded(t *testing.T) {
	log := connect(t).createTopic(1)
	eachVersion(t, oldestProduceVersion, produceVerified, func(t *testing.T, c *client, version int16) {
		w, refusal := c.newWriter(), since(produceVerified, version, transactionAbortable, invalidTxnState)
		wantCode(t, "a write before the partition is added", w.try(version, log, 0), refusal)
		w.put(log, batchOf("a"))
		w.end(4, true)
		end := c.endOffset(log, 0)
		wantCode(t, "a write after the marker", w.try(version, log, 1), refusal)

		stranger := *w
		stranger.name = uniqueName()
		wantCode(t, "a write under an unknown transactional id", stranger.try(version, log, 1), invalidProducerIDMapping)
		wantEqual(t, "the end and the last stable offset", []int64{c.endOffset(log, 0), c.listStable(log, -1)}, []int64{end, end})
	})
}

func TestTransactionalWriteOfAZombie(t *testing.T) {
	t.Parallel()
	eachVersion(t, produceVerified, produceAdding, func(t *testing.T, c *client, version int16) {
		seen, unseen, w := c.createTopic(1), c.createTopic(1), c.newWriter()
		w.put(seen, batchOf("a"))
		w.replacement()
		wantCode(t, "where the abort was written", w.try(version, seen, 1), invalidProducerEpoch)
		wantCode(t, "where the new epoch is unknown", w.try(version, unseen, 0), invalidProducerEpoch)
	})
}

func TestTransactionAllowsNoPlainBatchOfItsProducer(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, w := c.createTopic(1), c.newWriter()
	w.put(log, batchOf("a"))
	plain := batchOf("b").From(w.id, w.epoch, 1).Bytes()
	wantCode(t, "within the transaction", c.tryProduce(log, plain).ErrorCode, invalidTxnState)
	w.end(4, false)
	wantCode(t, "after it", c.tryProduce(log, plain).ErrorCode, none)
}

func TestTransactionVersion2StartsEachEpochAtSequence0(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, w := c.createTopic(1), c.newWriter()
	c.produce(log, 0, batchOf("plain"))
	for range 2 {
		wantCode(t, "a first write at sequence 1", w.try(produceAdding, log, 1), outOfOrderSequenceNumber)
		wantCode(t, "at sequence 0", w.try(produceAdding, log, 0), none)
		wantCode(t, "its retry", w.try(produceAdding, log, 0), none)
		late := *w
		w.coordProducer = w.end(5, true)
		wantCode(t, "a late write", late.try(produceAdding, log, 1), invalidProducerEpoch)
	}
	wantEqual(t, "the log", c.readStable(from(log, 0, 0)), stable{LastStable: 5, HighWatermark: 5, Batches: []int64{0, 1, 2, 3, 4}})
}

func TestTransactionalWritesKeepTheirOrderOnAConnection(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, w := c.createTopic(1), c.newWriter()
	var sent []pending[*kmsg.ProduceResponse]
	for sequence := range int32(5) {
		sent = append(sent, send(c, produceAdding, w.request(log, sequence, batchOf("a"))))
	}
	for offset, p := range sent {
		wantEqual(t, "a result", writtenByPartition(t, p.await()), map[int32]written{0: {Offset: int64(offset)}})
	}
}

func TestMarkersFromAClient(t *testing.T) {
	t.Parallel()
	const coordinatorFenced code = 52
	type marker = kmsg.WriteTxnMarkersRequestMarker
	eachVersion(t, 1, 2, func(t *testing.T, c *client, version int16) {
		log, w := c.createTopic(1), c.newWriter()
		w.coordProducer = w.next()
		w.put(log, batchOf("hanging"))
		wantCode(t, "an older epoch of the producer", w.mark(version, log, marker{ProducerEpoch: w.epoch - 1}), invalidProducerEpoch)
		if version >= 2 {
			unraised := marker{ProducerEpoch: w.epoch, TransactionVersion: 2}
			wantCode(t, "a marker of version 2 that raises no epoch", w.mark(version, log, unraised), invalidProducerEpoch)
		}
		wantCode(t, "a missing topic", w.mark(version, missingTopic(), marker{ProducerEpoch: w.epoch}), unknownTopicOrPartition)
		wantEqual(t, "the log after the refusals", c.readStable(from(log, 0, 0)), stable{HighWatermark: 1})

		for _, what := range []string{"an abort", "its repeat"} {
			wantCode(t, what, w.mark(version, log, marker{ProducerEpoch: w.epoch, CoordinatorEpoch: 7}), none)
		}
		wantCode(t, "an older epoch of the coordinator", w.mark(version, log, marker{ProducerEpoch: w.epoch, CoordinatorEpoch: 6}), coordinatorFenced)
		wantEqual(t, "the log", c.readStable(from(log, 0, 0)),
			stable{LastStable: 3, HighWatermark: 3, Batches: []int64{0, 1, 2}, Aborted: [][2]int64{{w.id, 0}}})

		stored := c.readLog(log, 0)[1]
		wantEqual(t, "the marker", []any{stored.Flags, stored.ProducerEpoch, stored.BaseSequence, only(t, stored.Records).Key, stored.Records[0].Value},
			[]any{batch.Transactional | batch.Control, w.epoch, int32(-1), []byte{0, 0, 0, 0}, []byte{0, 0, 0, 0, 0, 7}})
	})
}

func TestDescribeProducers(t *testing.T) {
	t.Parallel()
	type active = kmsg.DescribeProducersResponseTopicPartitionActiveProducer
	c := connect(t)
	log, w, idempotent, at := c.createTopic(1), c.newWriter(), c.newProducerID(), recently()
	wantEqual(t, "the producers of an empty log", len(c.describeProducers(log.name, 0).ActiveProducers), 0)
	c.produce(log, 0, batchOf("plain"), batchAt(at, at).From(idempotent, 3, 0))
	w.put(log, batchAt(at, at, at+1))
	find := func(id int64) active {
		all := c.describeProducers(log.name, 0).ActiveProducers
		wantEqual(t, "the number of producers", len(all), 2)
		return all[slices.IndexFunc(all, func(a active) bool { return a.ProducerID == id })]
	}
	fields := func(a active) string {
		return fmt.Sprint(a.ProducerEpoch, a.LastSequence, a.LastTimestamp-at, a.CoordinatorEpoch, a.CurrentTxnStartOffset)
	}
	wantEqual(t, "the idempotent one", fields(find(idempotent)), "3 1 0 -1 -1")
	wantEqual(t, "the one in a transaction", fields(find(w.id)), "0 2 1 -1 3")

	wantCode(t, "a marker", w.mark(1, log, kmsg.WriteTxnMarkersRequestMarker{ProducerEpoch: 1, CoordinatorEpoch: 9}), none)
	ended := find(w.id)
	wantEqual(t, "it, after a marker of the next epoch", fields(ended), fmt.Sprint(1, -1, c.readLog(log, 0)[3].MaxTimestamp-at, 9, -1))

	wantCode(t, "a missing partition", c.describeProducers(log.name, 1).ErrorCode, unknownTopicOrPartition)
	wantCode(t, "a missing topic", c.describeProducers(uniqueName(), 0).ErrorCode, unknownTopicOrPartition)
	wantCode(t, "an impossible topic", c.describeProducers("a b", 0).ErrorCode, invalidTopic)
}
