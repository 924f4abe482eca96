//go:build clients

package compat

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

func TestToolTransactionsFindsAndAbortsAHangingOne(t *testing.T) {
	// Only without verification can a write open a transaction that no coordinator knows.
	tools, b := findKafkaTools(t), startBroker(t, map[string]string{"transaction.partition.verification.enable": "false"})
	b.createTopic("orders", 2, nil)
	expect := func(command string, rows ...string) {
		t.Helper()
		output, err := tools.run(bounded(t), "", "transactions", append([]string{"--bootstrap-server", b.Addr}, strings.Fields(command)...)...)
		must(t, command, err)
		_, body, _ := strings.Cut(output, "\n")
		if pattern := "^" + strings.Join(rows, " ") + "$"; !regexp.MustCompile(pattern).MatchString(strings.Join(strings.Fields(body), " ")) {
			t.Errorf("%s printed\n%s\nwant rows like %q", command, output, rows)
		}
	}

	anHourAgo := time.Now().Add(-time.Hour)
	live := b.client(kgo.TransactionalID("till"), kgo.TransactionTimeout(10*time.Minute))
	must(t, "beginning", live.BeginTransaction())
	open := &kgo.Record{Topic: "orders", Partition: 1, Value: []byte("open"), Timestamp: anHourAgo}
	must(t, "producing", live.ProduceSync(bounded(t), open).FirstErr())

	const strayID = 4242
	stray := batch.New(batch.Record{Timestamp: anHourAgo.UnixMilli(), Value: []byte("stray")}).From(strayID, 3, 0)
	stray.Flags = batch.Transactional
	written, err := ask[*kmsg.ProduceResponse](b.Node, &kmsg.ProduceRequest{
		Version: 9, TransactionID: new("gone"), Acks: -1, TimeoutMillis: int32(patience.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: stray.Bytes()}}}},
	})
	must(t, "writing the stray", err)
	must(t, "writing the stray", kerr.ErrorForCode(written.Topics[0].Partitions[0].ErrorCode))
	b.write([]*kgo.Record{{Topic: "orders", Value: []byte("held up")}})

	expect("list", fmt.Sprintf("till 1 %d Ongoing", open.ProducerID))
	expect("describe --transactional-id till", fmt.Sprintf(`1 till %d 0 Ongoing 600000 \d{13} \d+ orders-1`, open.ProducerID))
	expect("describe-producers --topic orders --partition 1", fmt.Sprintf("%d 0 -1 0 %d 0", open.ProducerID, anHourAgo.UnixMilli()))
	expect("find-hanging --broker-id 1", fmt.Sprintf(`orders 0 %d 3 -1 0 %d 6\d`, strayID, anHourAgo.UnixMilli()))
	expect("abort --topic orders --partition 0 --start-offset 0")
	expect("forceTerminateTransaction --transactionalId till")
	if diff := cmp.Diff(map[int32][]string{0: {"held up"}}, b.settledValues("orders", kgo.ReadCommitted())); diff != "" {
		t.Errorf("committed records (-want +got):\n%s", diff)
	}
}
