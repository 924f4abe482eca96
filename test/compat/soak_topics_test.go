package compat

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The lasting topics of the mixed load, besides trafficTopic.
const (
	transferTopic      = "transfers"
	transferPartitions = 3
	tableTopic         = "table"
)

// groupProtocols are the options for a member of a classic group, and for one of a consumer group.
var groupProtocols = [][]kgo.Opt{nil, {kgo.ServerSideBalancer()}}

func memberOf(group, topic string, protocol []kgo.Opt) []kgo.Opt {
	return append(enduring(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.AutoCommitMarks(), kgo.AutoCommitInterval(time.Second)), protocol...)
}

// startStream has an idempotent producer write to a topic that retention trims. A group of each protocol
// must read every record before it goes, while a second member keeps joining and leaving.
func (l *mixedLoad) startStream() {
	const burst = 20
	l.createTopic(trafficTopic, trafficPartitions, map[string]string{"segment.bytes": segmentBytes})
	producer := l.client(enduring(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.StopProducerOnDataLossDetected())...)
	var written int64
	l.repeat(fmt.Sprintf("bursts of %d records", burst*trafficPartitions), 100*time.Millisecond, func(ctx context.Context, _ int64) error {
		var records []*kgo.Record
		for end := written + burst; written < end; written++ {
			for partition := range int32(trafficPartitions) {
				records = append(records, &kgo.Record{Topic: trafficTopic, Partition: partition, Value: trafficValue(partition, written)})
			}
		}
		err := producer.ProduceSync(ctx, records...).FirstErr()
		for _, r := range records {
			if err == nil {
				err = checkTraffic(r)
			}
		}
		return err
	})

	for i, protocol := range groupProtocols {
		group, seen := fmt.Sprint("readers-", i), &coverage{}
		l.follow(l.client(memberOf(group, trafficTopic, protocol)...), seen.add)
		l.repeat("visits to "+group, 2*time.Second, func(ctx context.Context, _ int64) error {
			guest, err := l.newClient(memberOf(group, trafficTopic, protocol)...)
			if err != nil {
				return err
			}
			defer guest.Close()
			ctx, leave := context.WithTimeout(ctx, 3*time.Second)
			defer leave()
			err = readUntil(ctx, guest, seen.add, func() bool { await(ctx, 50*time.Millisecond); return false })
			return unless(err, context.DeadlineExceeded)
		})
		l.audits = append(l.audits, func() error { return seen.reaches(written) })
	}
}

// coverage is how far a group has read the traffic. After a rebalance it may read a record again.
type coverage struct {
	mutex sync.Mutex
	next  [trafficPartitions]int64
}

func (c *coverage) add(r *kgo.Record) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if r.Offset > c.next[r.Partition] {
		return fmt.Errorf("a group went from offset %d of partition %d to %d", c.next[r.Partition], r.Partition, r.Offset)
	}
	c.next[r.Partition] = max(c.next[r.Partition], r.Offset+1)
	return checkTraffic(r)
}

func (c *coverage) reaches(end int64) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if slices.ContainsFunc(c.next[:], func(next int64) bool { return next != end }) {
		return fmt.Errorf("a group has read up to %v, but each partition had %d records acknowledged", c.next, end)
	}
	return nil
}

// transfers are transactions that each write their number to every partition, and commit an offset.
// Those that are meant to abort write something else. One whose end was not acknowledged may count
// or not, but alike in all partitions.
type transfers struct {
	load         *mixedLoad
	producer     *kgo.Client
	id           string
	acknowledged []int64

	mutex sync.Mutex
	read  [transferPartitions][]int64
}

func (l *mixedLoad) startTransfers() {
	l.createTopic(transferTopic, transferPartitions, nil)
	tr := &transfers{load: l}
	l.t.Cleanup(tr.retire)
	l.follow(l.client(enduring(kgo.ConsumeTopics(transferTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...), tr.add)
	l.repeat("transactions", 100*time.Millisecond, tr.step)
	l.audits = append(l.audits, tr.audit)
}

// step gives each transactional id a few transactions, and leaves the last of some to time out.
func (tr *transfers) step(ctx context.Context, number int64) (err error) {
	const perID, abortEvery, abandonEvery = 10, 4, 100
	if tr.producer == nil {
		tr.id = fmt.Sprint("teller-", number)
		tr.producer, err = tr.load.newClient(enduring(kgo.TransactionalID(tr.id), kgo.TransactionTimeout(5*time.Second))...)
		if err != nil {
			return err
		}
	}
	commit := number%abortEvery != 0
	err = tr.write(ctx, number, commit)
	if err == nil && number%abandonEvery != 0 {
		if err = tr.producer.EndTransaction(ctx, kgo.TransactionEndTry(commit)); err == nil && commit {
			tr.acknowledged = append(tr.acknowledged, number)
		}
	}
	// A fault may outlast a transaction. The audit notices if that is the rule.
	if err != nil || number%perID == 0 {
		tr.retire()
	}
	return ctx.Err()
}

func (tr *transfers) write(ctx context.Context, number int64, commit bool) error {
	value := fmt.Sprint(number)
	if !commit {
		value = "aborted " + value
	}
	var records []*kgo.Record
	for partition := range int32(transferPartitions) {
		records = append(records, &kgo.Record{Topic: transferTopic, Partition: partition, Value: []byte(value)})
	}
	if err := tr.producer.BeginTransaction(); err != nil {
		return err
	}
	if err := tr.producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	id, epoch, err := tr.producer.ProducerID(ctx)
	if err != nil {
		return err
	}
	// The offsets are here for the state that they leave with both coordinators, so a refusal does not matter.
	_, addErr := tr.producer.Request(ctx, &kmsg.AddOffsetsToTxnRequest{TransactionalID: tr.id, ProducerID: id, ProducerEpoch: epoch, Group: tr.id})
	_, err = tr.producer.Request(ctx, &kmsg.TxnOffsetCommitRequest{
		TransactionalID: tr.id, ProducerID: id, ProducerEpoch: epoch, Group: tr.id, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: trafficTopic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: number}}}},
	})
	return errors.Join(addErr, err)
}

func (tr *transfers) retire() {
	if tr.producer != nil {
		tr.producer.Close()
		tr.producer = nil
	}
}

func (tr *transfers) add(r *kgo.Record) error {
	tr.mutex.Lock()
	defer tr.mutex.Unlock()
	read := tr.read[r.Partition]
	number, err := strconv.ParseInt(string(r.Value), 10, 64)
	if err != nil || len(read) > 0 && number <= read[len(read)-1] {
		return fmt.Errorf("offset %d of %s-%d holds %q, after %v", r.Offset, r.Topic, r.Partition, r.Value, read[max(0, len(read)-1):])
	}
	tr.read[r.Partition] = append(read, number)
	return nil
}

func (tr *transfers) audit() error {
	tr.mutex.Lock()
	defer tr.mutex.Unlock()
	if count := int64(len(tr.acknowledged)); count == 0 || count < tr.acknowledged[count-1]/2 {
		return fmt.Errorf("only %d transactions committed", count)
	}
	for partition, read := range tr.read {
		if !slices.Equal(read, tr.read[0]) {
			return fmt.Errorf("the %d transactions in partition %d are not the %d in partition 0", len(read), partition, len(tr.read[0]))
		}
	}
	for _, number := range tr.acknowledged {
		if _, found := slices.BinarySearch(tr.read[0], number); !found {
			return fmt.Errorf("transaction %d committed, but was not read", number)
		}
	}
	return nil
}

// startTable keeps a compacted topic in which some keys are overwritten for ever, and others come and go.
// Every few seconds it is read from its start, and must add up to what was acknowledged.
func (l *mixedLoad) startTable() {
	const lastingKeys, passingKeys, perStep, stepsPerCheck = 1000, 500, 20, 25
	l.createTopic(tableTopic, 1, map[string]string{"cleanup.policy": "compact"})
	producer := l.client(enduring(kgo.DefaultProduceTopic(tableTopic), kgo.ProducerBatchCompression(kgo.Lz4Compression()))...)
	want, end := table{}, int64(0)
	l.repeat(fmt.Sprintf("rounds of %d changes to a compacted topic", 3*perStep), 200*time.Millisecond, func(ctx context.Context, number int64) error {
		var records []*kgo.Record
		for n := number * perStep; n < (number+1)*perStep; n++ {
			records = append(records,
				&kgo.Record{Key: fmt.Append(nil, "lasting-", n%lastingKeys), Value: trafficValue(0, n)},
				&kgo.Record{Key: fmt.Append(nil, "passing-", n), Value: trafficValue(0, n)},
				&kgo.Record{Key: fmt.Append(nil, "passing-", n-passingKeys)})
		}
		if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
		for _, r := range records {
			want.apply(r)
			end = r.Offset + 1
		}
		if number%stepsPerCheck != 0 {
			return nil
		}
		return l.checkTable(ctx, want, end)
	})
	l.audits = append(l.audits, func() error { return l.checkTable(bounded(l.t), want, end) })
}

type table map[string]string

func (t table) apply(r *kgo.Record) {
	if t[string(r.Key)] = string(r.Value); r.Value == nil {
		delete(t, string(r.Key))
	}
}

func (l *mixedLoad) checkTable(ctx context.Context, want table, end int64) error {
	reader, err := l.newClient(enduring(kgo.ConsumeTopics(tableTopic))...)
	if err != nil {
		return err
	}
	defer reader.Close()
	got, next := table{}, int64(0)
	err = readUntil(ctx, reader, func(r *kgo.Record) error { got.apply(r); next = r.Offset + 1; return nil }, func() bool { return next >= end })
	if err == nil && !maps.Equal(got, want) {
		err = fmt.Errorf("the %d keys up to offset %d are not the %d that were acknowledged", len(got), end, len(want))
	}
	return err
}
