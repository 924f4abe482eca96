package compat

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

const (
	// copySuffix makes the name of a transformer's output from that of its input.
	copySuffix = "-upper"
	// recordsPerTransaction is the most that a transformer takes at once.
	recordsPerTransaction = 10
)

// A transformer reads job.Count committed records of job.Topic as job.Group, and writes each in upper
// case to the same partition of the output, under job.ClientID as its transactional id. It sends the
// offsets in the transactions, and aborts each transaction once before it commits it.
type transformer func(ctx context.Context, job job) error

func TestTransactionsOfFranzGo(t *testing.T) { testTransformer(t, transformWithFranzGo) }
func TestTransactionsOfSarama(t *testing.T)  { testTransformer(t, transformWithSarama) }

func startTransactionalFleet(t *testing.T, overrides map[string]string) *fleet {
	t.Helper()
	settings := map[string]string{
		"transaction.state.log.num.partitions": "3", "transaction.state.log.replication.factor": "3",
		"transaction.state.log.min.isr": "2", "group.initial.rebalance.delay.ms": "0",
	}
	maps.Copy(settings, overrides)
	return startFleet(t, cluster.Combined, settings)
}

// testTransformer runs on three nodes, so that checks and markers cross the network.
func testTransformer(t *testing.T, transform transformer) {
	const input, partitions, perRun = "words", 3, 30
	f := startTransactionalFleet(t, nil)
	f.createTopic(input, partitions, nil)
	f.createTopic(input+copySuffix, partitions, nil)
	producer := f.client(kgo.TransactionalID("author"), kgo.DefaultProduceTopic(input), franzCodec("none"))
	want := map[int32][]string{}
	// The second run must resume where the first committed.
	for run := range 2 {
		for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
			var records []*kgo.Record
			for i := range int32(perRun) {
				value := fmt.Sprintf("run %d, word %d, committed %t", run, i, commit)
				records = append(records, &kgo.Record{Partition: i % partitions, Value: []byte(value)})
				if commit {
					want[i%partitions] = append(want[i%partitions], strings.ToUpper(value))
				}
			}
			must(t, "beginning", producer.BeginTransaction())
			must(t, "producing", producer.ProduceSync(bounded(t), records...).FirstErr())
			must(t, "ending", producer.EndTransaction(bounded(t), commit))
		}
		must(t, "transforming", transform(bounded(t), job{Broker: f.seeds[0], Topic: input, Group: "shouters", ClientID: "shouter", Count: perRun}))
		if diff := cmp.Diff(want, f.settledValues(input+copySuffix, kgo.ReadCommitted())); diff != "" {
			t.Fatalf("the output of run %d (-want +got):\n%s", run, diff)
		}
	}
	var written int
	for _, values := range f.settledValues(input+copySuffix, kgo.ReadUncommitted()) {
		written += len(values)
	}
	if written <= 2*perRun {
		t.Errorf("the output has %d records, so none was aborted", written)
	}
}

// settled waits until a topic has no open transaction, and then visits its records.
func (s site) settled(topic string, isolation kgo.IsolationLevel, visit func(*kgo.Record)) {
	s.t.Helper()
	admin := s.admin()
	defer admin.Close()
	var left map[int32]int64
	eventually(s.t, "the transactions of "+topic+" to end", func() error {
		left = s.ends(topic)
		stable, err := admin.ListCommittedOffsets(bounded(s.t), topic)
		stable.Each(func(o kadm.ListedOffset) {
			if o.Offset < left[o.Partition] {
				err = fmt.Errorf("partition %d is stable up to %d of %d", o.Partition, o.Offset, left[o.Partition])
			}
		})
		return err
	})
	maps.DeleteFunc(left, func(_ int32, end int64) bool { return end == 0 })
	client := s.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	defer client.Close()
	for ctx := bounded(s.t); len(left) > 0; {
		fetches := client.PollFetches(ctx)
		must(s.t, "reading "+topic, fetches.Err())
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				visit(r)
			}
			if r.Offset+1 >= left[r.Partition] {
				delete(left, r.Partition)
			}
		}
	}
}

func (s site) settledValues(topic string, isolation kgo.IsolationLevel) map[int32][]string {
	s.t.Helper()
	values := map[int32][]string{}
	s.settled(topic, isolation, func(r *kgo.Record) { values[r.Partition] = append(values[r.Partition], string(r.Value)) })
	return values
}

func transformWithFranzGo(ctx context.Context, job job) error {
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(job.Broker), kgo.TransactionalID(job.ClientID), kgo.ConsumerGroup(job.Group), kgo.ConsumeTopics(job.Topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.DefaultProduceTopic(job.Topic+copySuffix), kgo.RecordPartitioner(kgo.ManualPartitioner()),
	)
	if err != nil {
		return err
	}
	defer session.Close()
	// After an abort the session reads the same records again.
	for left, try := job.Count, kgo.TryAbort; left > 0; try = !try {
		fetches := session.PollRecords(ctx, recordsPerTransaction)
		var output []*kgo.Record
		for r := range fetches.RecordsAll() {
			output = append(output, &kgo.Record{Partition: r.Partition, Value: []byte(strings.ToUpper(string(r.Value)))})
		}
		if err := errors.Join(fetches.Err(), session.Begin(), session.ProduceSync(ctx, output...).FirstErr()); err != nil {
			return err
		}
		committed, err := session.End(ctx, try)
		if err != nil {
			return err
		}
		if committed {
			left -= len(output)
		}
	}
	return nil
}

func transformWithSarama(ctx context.Context, job job) error {
	config := sarama.NewConfig()
	config.Version = sarama.MaxVersion
	config.Net.MaxOpenRequests = 1
	config.Producer.Idempotent, config.Producer.RequiredAcks, config.Producer.Return.Successes = true, sarama.WaitForAll, true
	config.Producer.Transaction.ID, config.Producer.Partitioner = job.ClientID, sarama.NewManualPartitioner
	config.Consumer.IsolationLevel, config.Consumer.Offsets.Initial = sarama.ReadCommitted, sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable, config.Consumer.MaxWaitTime = false, 100*time.Millisecond
	producer, err := sarama.NewSyncProducer([]string{job.Broker}, config)
	if err != nil {
		return err
	}
	group, err := sarama.NewConsumerGroup([]string{job.Broker}, job.Group, config)
	if err != nil {
		return errors.Join(err, producer.Close())
	}
	reading, finish := context.WithCancel(ctx)
	defer finish()
	messages, consumed := make(saramaFunnel), make(chan error, 1)
	go func() {
		defer finish()
		consumed <- group.Consume(reading, []string{job.Topic}, messages)
	}()
	for left := job.Count; left > 0 && err == nil; left-- {
		select {
		case m := <-messages:
			err = errors.Join(saramaTransact(producer, job, m, producer.AbortTxn), saramaTransact(producer, job, m, producer.CommitTxn))
		case <-reading.Done():
			err = reading.Err()
		}
	}
	finish()
	return errors.Join(err, <-consumed, group.Close(), producer.Close())
}

func saramaTransact(producer sarama.SyncProducer, job job, m *sarama.ConsumerMessage, end func() error) error {
	if err := producer.BeginTxn(); err != nil {
		return err
	}
	_, _, err := producer.SendMessage(&sarama.ProducerMessage{
		Topic: job.Topic + copySuffix, Partition: m.Partition, Value: sarama.StringEncoder(strings.ToUpper(string(m.Value))),
	})
	return errors.Join(err, producer.AddMessageToTxn(m, job.Group, nil), end())
}

// A saramaFunnel passes on the messages of all claimed partitions.
type saramaFunnel chan *sarama.ConsumerMessage

func (saramaFunnel) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaFunnel) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (f saramaFunnel) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		select {
		case f <- m:
		case <-session.Context().Done():
			return nil
		}
	}
	return nil
}
