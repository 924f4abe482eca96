package console_test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/console"
)

func TestPagesNeedNoClusterAndNothingFromOutside(t *testing.T) {
	v := visitor{t: t, site: console.New(console.Options{})}
	if policy := v.ask("GET /").Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
	v.expect("GET /console/missing.js", 404)
	v.expect("GET /console/..%2Fconsole.go", 404)
	files, err := os.ReadDir("assets")
	must(t, err)
	forbidden := regexp.MustCompile(`(inner|outer|insertAdjacent)HTML|document\.write|\beval\(|https?://[\w.]+`)
	for _, file := range files {
		response := v.ask("GET /console/" + file.Name())
		if kind := response.Header().Get("Content-Type"); response.Code != 200 || strings.HasPrefix(kind, ";") {
			t.Errorf("%s: status %d, type %q", file.Name(), response.Code, kind)
		}
		for _, found := range forbidden.FindAllString(response.Body.String(), -1) {
			if found != "http://www.w3.org" {
				t.Errorf("%s has %s", file.Name(), found)
			}
		}
	}
}

func TestAPartitionIsPicturedWithItsReplicasAndGroups(t *testing.T) {
	cluster, v := startDev(t, 2, "topics: [{name: orders}]", "replica.lag.time.max.ms=600000")
	must(t, cluster.MoveLeader(t.Context(), "orders", 0, 1))
	v.expect(`POST records {"topic":"orders","value":"a","copies":5}`, 200, `"offset":4`)
	commit(t, connect(t, cluster), "billing", "orders", 2)
	v.await("GET topics?search=ORD", 200, `"written":5`, `"total":1`)
	v.await("GET cluster", 200, `"id":2,"address":"`+cluster.Addrs()[1], `"offline":0`, `{"id":0,"votes":true`, `"unknown":null`)
	v.expect("GET groups", 200, `{"name":"billing","state":"Empty","topics":["orders"],"moreTopics":0,"lag":3}`)
	v.expect("GET group?name=billing", 200, `"cause":"no-members"`, `"committed":2,"highWatermark":5,"lag":3`)

	must(t, cluster.Hold(t.Context(), 2))
	v.expect(`POST records {"topic":"orders","copies":3}`, 200)
	v.await("GET topic?name=orders", 200, `"highWatermark":5`, `{"broker":1,"inSync":true,"end":8},{"broker":2,"inSync":true,"end":5}`,
		`{"group":"billing","offset":2,"lag":3}`)
	must(t, cluster.Heal(t.Context(), 2))
	v.await("GET topic?name=orders", 200, `"highWatermark":8`, `"lag":6`)

	// A client goes round the brokers that it knows, so one request proves little.
	must(t, cluster.Isolate(t.Context(), 2))
	for range 3 {
		v.expect("GET topics", 200, `"name":"orders"`, "The offsets on broker 2")
	}
}

func TestListsArePagedAndMistakesNamed(t *testing.T) {
	cluster, v := startDev(t, 1, "topics: []")
	v.expect(`POST topics {"name":"wide","partitions":14}`, 200)
	client := connect(t, cluster)
	for i := range 52 {
		commit(t, client, fmt.Sprintf("g%02d", i), "wide", 0)
	}
	v.expect("GET groups", 200, `"g49"`, `!"g50"`, `"total":52`)
	v.expect("GET groups?page=999", 200, `!"g49"`, `"g51"`, `"number":2`)
	v.expect("GET groups?search=g5&page=-1", 200, `"total":2`)
	v.expect("GET topic?name=wide&page=2", 200, `!"partition":11`, `"partition":13`)
	v.expect("GET topic?name=wide&partition=0", 200, `"total":1`, `"g07"`, `!"g08"`, "More groups read this topic")

	v.expect("GET topic?name=missing", 404)
	v.expect("GET topics?search=missing", 200, `"items":[]`)
	v.expect("GET topic", 400, "1 to 249")
	v.expect("GET group?name=missing", 404)
	v.expect("GET records?topic=wide&partition=14", 404, "0 to 13")
	v.expect("GET records?topic=wide&partition=0&offset=x", 400, "whole number")
	v.expect(`POST topics {"name":"wide"}`, 400, "exists")
	v.expect(`POST topics {"title":"wide"}`, 400, "title")
	v.expect(`POST records {"topic":"missing"}`, 404)
	v.expect(`POST records {"topic":"wide","partition":14}`, 400)
	v.expect(`POST records {"topic":"wide","copies":1001}`, 400)
	v.expect(login("PLAIN", "a", "b"), 400, "no login")
	v.from = "192.0.2.1:50000"
	v.expect("GET topics", 403, "their own machine")
}

func TestRecordsAreFoundAndShownForWhatTheyAre(t *testing.T) {
	cluster, v := startDev(t, 1, `
topics:
  - name: mixed
    settings: {retention.ms: -1}
    records:
      - {key: k, value: {a: 1}, headers: {h: v}, timestamp: "2024-01-01T00:00:00Z"}
      - {value: !!binary AP8=, timestamp: "2024-01-02T00:00:00Z"}
      - {value: "{not json", timestamp: "2024-01-03T00:00:00Z"}
      - {key: gone, value: null}
  - name: large`, "offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1")
	const mixed = "GET records?topic=mixed&partition=0"
	v.expect(mixed, 200, `{"kind":"json","text":"{\"a\":1}","bytes":7}`, `"kind":"binary","text":"00ff"`, `"kind":"text","text":"{not json"`,
		`"value":{"kind":"null"`, `"headers":[{"key":{"kind":"text","text":"h"`, `"from":0,"next":4`)
	v.expect(mixed+"&offset=2", 200, `!"offset":1`, `"offset":2`)
	v.expect(mixed+"&time=1704100000000", 200, `"from":1`)
	v.expect(mixed+"&time=9999999999999", 200, `"records":[]`, `"next":4`)
	v.expect(mixed+"&offset=99", 200, `"records":[]`, `"next":4`)

	writer := connect(t, cluster, kgo.TransactionalID("till"))
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		must(t, writer.BeginTransaction())
		must(t, writer.ProduceSync(t.Context(), &kgo.Record{Topic: "mixed"}).FirstErr())
		v.await(mixed, 200, `"transaction":"undecided"`)
		must(t, writer.EndTransaction(t.Context(), end))
		v.await(mixed, 200, `!"transaction":"undecided"`)
	}
	v.expect(mixed, 200, `"transaction":"aborted"`, `"marker":"abort"`, `"transaction":"committed"`, `"marker":"commit"`)
	client := connect(t, cluster)
	commit(t, client, "billing", "mixed", 3)
	v.expect("GET records?topic=__consumer_offsets&partition=0", 200, `"kind":"decoded"`, `\"group\":\"billing\",\"topic\":\"mixed\",\"partition\":0,\"committed\":3`)
	v.expect("GET records?topic=__transaction_state&partition=0", 200, `\"transactionalId\":\"till\",\"state\":\"CompleteAbort\"`)

	var large []*kgo.Record
	for range 60 {
		large = append(large, &kgo.Record{Topic: "large", Value: bytes.Repeat([]byte("€"), 10_000), Headers: make([]kgo.RecordHeader, 40)})
	}
	must(t, client.ProduceSync(t.Context(), large...).FirstErr())
	v.expect("GET records?topic=large&partition=0", 200, `"from":10,"next":60`, `€","bytes":30000,"cut":true`, `"moreHeaders":8`)
	v.expect("GET records?topic=large&partition=0&offset=0", 200, `"from":0,"next":50`)

	packer := connect(t, cluster, kgo.ProducerBatchMaxBytes(32<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	must(t, packer.ProduceSync(t.Context(), &kgo.Record{Topic: "large", Value: make([]byte, 17<<20)}).FirstErr())
	v.expect("GET records?topic=large&partition=0&offset=60", 200, `"records":[]`, `"next":61`, "too large to read")
}

func TestTheConsoleOutlastsFaultsAndARemappedPort(t *testing.T) {
	// The advertised port leads to no broker, as within a container.
	elsewhere, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer elsewhere.Close()
	cluster, v := startDev(t, 1, "topics: [{name: orders, records: [{value: kippers}]}]", "advertised.listeners=PLAINTEXT://"+elsewhere.Addr().String())
	const records = "GET records?topic=orders&partition=0"
	v.expect(records, 200, "kippers")
	must(t, cluster.Crash(t.Context(), 1))
	must(t, cluster.Restart(t.Context(), 1))
	v.await(records, 200, "kippers")
	v.expect(`POST records {"topic":"orders","value":"oysters"}`, 200)
	must(t, cluster.Reset(t.Context()))
	v.await(records, 200, "kippers", "!oysters")
	v.await("GET topic?name=orders", 200, `"highWatermark":1`)
}
