//go:build clients

package compat

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

func TestTakeoverInTheMiddleOfTransactions(t *testing.T) {
	tools, k := findKafkaTools(t), startPredecessor(t, "", nil)
	k.createTopic("orders", 1, nil)
	producer := func(id string) *kgo.Client {
		return k.client(kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute), kgo.DefaultProduceTopic("orders"))
	}
	write := func(client *kgo.Client, value string) {
		must(t, "writing "+value, client.ProduceSync(bounded(t), kgo.StringRecord(value)).FirstErr())
	}
	begin := func(client *kgo.Client, value string) {
		must(t, "beginning", client.BeginTransaction())
		write(client, value)
	}
	steady := producer("steady")
	begin(steady, "aborted on Kafka")
	must(t, "aborting", steady.EndTransaction(bounded(t), kgo.TryAbort))
	begin(steady, "begun on Kafka")
	begin(producer("replaced"), "left open")

	k.stop()
	k.Kind = cluster.Tidemark
	k.start()
	write(steady, "ended on Tidemark")
	must(t, "committing", steady.EndTransaction(bounded(t), kgo.TryCommit))
	successor := producer("replaced")
	begin(successor, "from the successor")
	must(t, "committing", successor.EndTransaction(bounded(t), kgo.TryCommit))
	want := map[int32][]string{0: {"begun on Kafka", "ended on Tidemark", "from the successor"}}
	if diff := cmp.Diff(want, k.settledValues("orders", kgo.ReadCommitted())); diff != "" {
		t.Errorf("committed records (-want +got):\n%s", diff)
	}

	// Quoting an epoch stores the one field that Kafka does not know.
	id, epoch, err := steady.ProducerID(bounded(t))
	must(t, "asking for the producer id", err)
	const timeoutMs = 54321
	raised, err := ask[*kmsg.InitProducerIDResponse](k.Node, &kmsg.InitProducerIDRequest{
		Version: 5, TransactionalID: new("steady"), TransactionTimeoutMillis: timeoutMs, ProducerID: id, ProducerEpoch: epoch,
	})
	must(t, "raising the epoch", err)
	must(t, "raising the epoch", kerr.ErrorForCode(raised.ErrorCode))
	segments := filesIn(t, filepath.Join(k.DataDir, "__transaction_state-0"), "*.log")
	dump, err := tools.run(bounded(t), "", "dump-log", "--transaction-log-decoder", "--files", strings.Join(segments, ","))
	must(t, "dumping the transactions", err)
	if !strings.Contains(dump, `"transactionTimeoutMs":54321`) {
		t.Errorf("Kafka did not decode the last record:\n%s", dump)
	}
}
