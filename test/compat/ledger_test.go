package compat

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

const (
	ledgerTopic      = "ledger"
	ledgerPartitions = 3
	// Entries are about 1,000 bytes, so that a little over a thousand fill the smallest segment.
	entriesPerSegment = 1100
	segmentBytes      = "1048576"
)

// A ledger is a topic with small segments whose every record follows from its partition and offset.
// One idempotent producer writes it through all restarts of the broker, so a record that is lost,
// repeated or out of order shows as a record at the wrong offset.
type ledger struct {
	broker   *broker
	producer *kgo.Client
	epoch    time.Time // the timestamp of offset 0; each later offset is a millisecond later
	length   int64     // entries sent to each partition
}

func newLedger(b *broker) *ledger {
	b.createTopic(ledgerTopic, ledgerPartitions, map[string]string{"segment.bytes": segmentBytes})
	return &ledger{
		broker: b,
		epoch:  time.Now().Add(-time.Hour).Truncate(time.Millisecond),
		producer: b.client(
			kgo.ProducerBatchCompression(kgo.NoCompression()),
			kgo.ProducerBatchMaxBytes(8<<10),
			kgo.MaxBufferedRecords(1<<20),
			kgo.ManualFlushing(),
			kgo.UnknownTopicRetries(-1),
			kgo.StopProducerOnDataLossDetected(),
		),
	}
}

func (l *ledger) entry(partition int32, offset int64) *kgo.Record {
	line := fmt.Appendf(nil, "entry %d of partition %d;", offset, partition)
	return &kgo.Record{
		Topic: ledgerTopic, Partition: partition, Timestamp: l.timeOf(offset),
		Value: bytes.Repeat(line, 50)[:900+offset%200],
	}
}

func (l *ledger) timeOf(offset int64) time.Time {
	return l.epoch.Add(time.Duration(offset) * time.Millisecond)
}

// extend adds entries to each partition, and waits until all are acknowledged.
func (l *ledger) extend(entries int64) {
	l.broker.t.Helper()
	l.extendAround(entries, 1, func() {})
}

// extendAround is extend with an interruption, which runs once that many records are acknowledged,
// while the rest are on their way.
func (l *ledger) extendAround(entries, acknowledged int64, interrupt func()) {
	t := l.broker.t
	t.Helper()
	ctx := bounded(t)
	results := make(chan error, entries*ledgerPartitions)
	for offset := l.length; offset < l.length+entries; offset++ {
		for partition := range int32(ledgerPartitions) {
			l.producer.Produce(ctx, l.entry(partition, offset), func(r *kgo.Record, err error) {
				if err == nil && r.Offset != offset {
					err = fmt.Errorf("entry %d of partition %d was acknowledged at offset %d", offset, partition, r.Offset)
				}
				results <- err
			})
		}
	}
	l.length += entries

	var flushing sync.WaitGroup
	t.Cleanup(flushing.Wait)
	flushing.Go(func() { _ = l.producer.Flush(ctx) }) // each record reports its own result
	for done := range int64(cap(results)) {
		select {
		case err := <-results:
			must(t, "producing", err)
		case <-ctx.Done():
			t.Fatalf("only %d of %d records were acknowledged", done, cap(results))
		}
		if done+1 == acknowledged {
			interrupt()
		}
	}
	flushing.Wait()
}

// verify looks entries up by offset and by time, which goes through the indexes, and then reads them all.
func (l *ledger) verify() {
	t := l.broker.t
	t.Helper()
	ends := l.broker.ends(ledgerTopic)
	conn, err := rawclient.Dial(l.broker.Addr)
	must(t, "connecting", err)
	defer conn.Close()
	for partition := range int32(ledgerPartitions) {
		if ends[partition] != l.length {
			t.Fatalf("partition %d ends at %d, but %d records were acknowledged", partition, ends[partition], l.length)
		}
		for offset := l.length - 1; offset >= 0; offset -= 1 + l.length/200 {
			must(t, fmt.Sprintf("fetching offset %d of partition %d", offset, partition), checkFetch(conn, partition, offset))
			must(t, fmt.Sprintf("finding offset %d of partition %d by time", offset, partition), l.checkTime(conn, partition, offset))
		}
	}
	l.broker.scan(ledgerTopic, func(got *kgo.Record) {
		want := l.entry(got.Partition, got.Offset)
		if !bytes.Equal(got.Value, want.Value) || !got.Timestamp.Equal(want.Timestamp) {
			t.Fatalf("offset %d of partition %d holds %.40q at %v, want %.40q at %v",
				got.Offset, got.Partition, got.Value, got.Timestamp, want.Value, want.Timestamp)
		}
	})
}

// checkFetch demands that a fetch starts with the batch that holds the offset.
func checkFetch(conn *rawclient.Conn, partition int32, offset int64) error {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, offset, 1
	request := kmsg.NewPtrFetchRequest()
	request.Version = 11
	request.Topics = []kmsg.FetchRequestTopic{{Topic: ledgerTopic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := conn.Call(request)
	if err != nil {
		return err
	}
	fetched := response.(*kmsg.FetchResponse).Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(fetched.ErrorCode); err != nil {
		return err
	}
	var batch kmsg.RecordBatch
	if err := batch.ReadFrom(fetched.RecordBatches); err != nil {
		return fmt.Errorf("the answer's %d bytes are not a batch: %w", len(fetched.RecordBatches), err)
	}
	if last := batch.FirstOffset + int64(batch.LastOffsetDelta); offset < batch.FirstOffset || offset > last {
		return fmt.Errorf("got the batch of offsets %d to %d", batch.FirstOffset, last)
	}
	return nil
}

func (l *ledger) checkTime(conn *rawclient.Conn, partition int32, offset int64) error {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.Timestamp = partition, l.timeOf(offset).UnixMilli()
	request := kmsg.NewPtrListOffsetsRequest()
	request.Version = 5
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: ledgerTopic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}}
	response, err := conn.Call(request)
	if err != nil {
		return err
	}
	found := response.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(found.ErrorCode); err != nil {
		return err
	}
	if found.Offset != offset {
		return fmt.Errorf("got offset %d", found.Offset)
	}
	return nil
}

// nextBatch returns a well-formed batch that could follow those of a segment file: its last, moved on.
func nextBatch(segment []byte) ([]byte, error) {
	const framingBytes = 12 // the base offset and the length
	for {
		var batch kmsg.RecordBatch
		if err := batch.ReadFrom(segment); err != nil {
			return nil, err
		}
		size := framingBytes + int(batch.Length)
		if size == len(segment) {
			next := bytes.Clone(segment)
			binary.BigEndian.PutUint64(next, uint64(batch.FirstOffset)+uint64(batch.NumRecords))
			return next, nil
		}
		segment = segment[size:]
	}
}
