//go:build clients

package compat

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const transactedTopic = "transacted"

// leaveTransactionOpen writes committed and aborted transactions across several
// segments, and begins one more. Its producer outlives the broker.
func (k *predecessor) leaveTransactionOpen() *kgo.Client {
	k.create(transactedTopic, 1, map[string]string{"segment.ms": "1000"})
	client, ctx := k.client(kgo.TransactionalID("survivor"), kgo.TransactionTimeout(15*time.Minute)), bounded(k.t)
	k.t.Cleanup(client.Close)
	at := time.Now()
	for _, value := range []string{"aborted", "committed", "aborted", "committed", "open"} {
		must(k.t, "beginning a transaction", client.BeginTransaction())
		for range 2 {
			at = at.Add(2 * time.Second) // which rolls the segment
			must(k.t, "producing", client.ProduceSync(ctx, &kgo.Record{Topic: transactedTopic, Value: []byte(value), Timestamp: at}).FirstErr())
		}
		if value != "open" {
			must(k.t, "ending a transaction", client.EndTransaction(ctx, kgo.TransactionEndTry(value == "committed")))
		}
	}
	return client
}

// commitOpenTransaction has Tidemark finish what began on Kafka.
func (k *predecessor) commitOpenTransaction(producer *kgo.Client) {
	k.start()
	ctx := bounded(k.t)
	must(k.t, "producing", producer.ProduceSync(ctx, &kgo.Record{Topic: transactedTopic, Value: []byte("last")}).FirstErr())
	must(k.t, "committing the transaction that was open", producer.EndTransaction(ctx, kgo.TryCommit))

	consumer := k.client(kgo.ConsumeTopics(transactedTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer consumer.Close()
	var read []string
	for !slices.Contains(read, "last") {
		fetches := consumer.PollFetches(ctx)
		must(k.t, "reading", fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { read = append(read, string(r.Value)) })
	}
	if want := []string{"committed", "committed", "committed", "committed", "open", "open", "last"}; !slices.Equal(read, want) {
		k.t.Errorf("a read_committed consumer got %q, want %q", read, want)
	}
	k.stop()
}
