package conformance

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestTxnDescribeFollowsATransaction(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, p := c.createTopic(1), c.coordStarted()
	want := kmsg.DescribeTransactionsResponseTransactionState{
		TransactionalID: p.name, State: "Empty", TimeoutMillis: p.timeoutMs, StartTimestamp: -1, ProducerID: p.id,
	}
	wantEqual(t, "before the first transaction", p.state(), want)

	began := time.Now()
	p.add(log, 0)
	want.State, want.StartTimestamp = "Ongoing", p.state().StartTimestamp
	want.Topics = []kmsg.DescribeTransactionsResponseTransactionStateTopic{{Topic: log.name, Partitions: []int32{0}}}
	wantStoredSince(t, began, want.StartTimestamp)
	wantEqual(t, "during it", p.state(), want)

	p.end(coordEndV1, true)
	want.State, want.Topics = "CompleteCommit", nil
	wantEqual(t, "after it", p.state(), want)

	for name, refusal := range map[string]code{uniqueName(): transactionalIDNotFound, "": invalidRequest} {
		p.name = name
		wantEqual(t, "a refusal", p.state(), kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: name, ErrorCode: int16(refusal)})
	}
}

func TestTxnListFilters(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, idle, busy := c.createTopic(1), c.coordStarted(), c.coordStarted()
	busy.add(log, 0)
	defer busy.end(coordEndV1, false)
	list := func(change func(*kmsg.ListTransactionsRequest)) (r *kmsg.ListTransactionsResponse, entries []string) {
		request := kmsg.NewPtrListTransactionsRequest()
		request.ProducerIDFilters = []int64{busy.id, idle.id}
		change(request)
		idle.settled(func() int16 { r = call(c, 2, request); return r.ErrorCode })
		for _, entry := range r.TransactionStates {
			entries = append(entries, fmt.Sprint(entry.TransactionState, " ", entry.TransactionalID, " ", entry.ProducerID))
		}
		slices.Sort(entries)
		return r, entries
	}
	empty, ongoing := fmt.Sprint("Empty ", idle.name, " ", idle.id), fmt.Sprint("Ongoing ", busy.name, " ", busy.id)
	type filter = kmsg.ListTransactionsRequest
	for name, test := range map[string]struct {
		change  func(*filter)
		want    []string
		unknown []string
		refusal code
	}{
		"producer ids":     {change: func(*filter) {}, want: []string{empty, ongoing}},
		"states":           {change: func(r *filter) { r.StateFilters = []string{"Ongoing", "Dead", "Odd"} }, want: []string{ongoing}, unknown: []string{"Odd"}},
		"no known state":   {change: func(r *filter) { r.StateFilters = []string{"ongoing"} }, unknown: []string{"ongoing"}},
		"a long duration":  {change: func(r *filter) { r.DurationFilterMillis = 3_600_000 }, want: []string{empty}},
		"a pattern":        {change: func(r *filter) { r.TransactionalIDPattern = new("c|.*" + busy.name[12:]) }, want: []string{ongoing}},
		"a partial match":  {change: func(r *filter) { r.TransactionalIDPattern = new(busy.name[12:]) }},
		"an empty pattern": {change: func(r *filter) { r.TransactionalIDPattern = new("") }, want: []string{empty, ongoing}},
		"a bad pattern":    {change: func(r *filter) { r.TransactionalIDPattern = new("(") }, refusal: 128}, // INVALID_REGULAR_EXPRESSION
	} {
		response, entries := list(test.change)
		wantCode(t, name, response.ErrorCode, test.refusal)
		wantEqual(t, name, entries, test.want)
		wantEqual(t, name+": unknown states", response.UnknownStateFilters, test.unknown)
	}
}

// stored returns the values that the producer's transactional id has had, in a topic of one partition.
func (p coordProducer) stored() (values [][]byte) {
	p.t.Helper()
	key := append([]byte{0, 0, 0, byte(len(p.name))}, p.name...)
	for _, b := range p.readLog(p.awaitTopic(coordStateTopic, 1), 0) {
		for _, record := range b.Records {
			if bytes.Equal(record.Key, key) {
				values = append(values, record.Value)
			}
		}
	}
	return values
}

func wantTransactionRecords(c *client) {
	log, p := c.createTopic(1), c.coordStarted()
	wantCode(c.t, "Produce", p.tryWrite(coordProduceV2, log), none)
	p.end(coordEndV2, true)
	var got []string
	for _, encoded := range p.stored() {
		var v kmsg.TxnMetadataValue
		if err := v.ReadFrom(encoded); err != nil {
			c.t.Fatal(err)
		}
		wantEqual(c.t, "what every record has", []any{v.Version, v.ProducerID, v.TimeoutMillis, v.UnknownTags.Len()}, []any{int16(1), p.id, p.timeoutMs, 0})
		got = append(got, fmt.Sprintf("state %d, epoch %d, protocol %d, %d topics", v.State, v.ProducerEpoch, v.ClientTransactionVersion, len(v.Topics)))
	}
	wantEqual(c.t, "records", got, []string{
		"state 0, epoch 0, protocol 0, 0 topics", "state 1, epoch 0, protocol 2, 1 topics",
		"state 2, epoch 1, protocol 2, 1 topics", "state 4, epoch 1, protocol 2, 0 topics",
	})
}

func TestTxnStateIsStoredSurvivesACrashAndExpires(t *testing.T) {
	t.Parallel()
	node := startNode(t, map[string]string{
		"transaction.state.log.num.partitions":                        "1",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "100",
		"transaction.remove.expired.transaction.cleanup.interval.ms":  "100",
	})
	c := connectTo(t, node.Addr)
	wantTransactionRecords(c)

	log, ended, open, brief := c.createTopic(3), c.coordStarted(), c.coordStarted(), c.coordNewcomer()
	ended.add(log, 0)
	ended.end(coordEndV1, true)
	open.add(log, 1)
	before, unheard := open.state(), c.coordStarted()
	unheard.next()
	brief.timeoutMs = 1000
	brief = brief.next()
	brief.add(log, 2)
	restart := func() {
		if err := node.Kill(); err != nil {
			t.Fatal(err)
		}
		if err := node.Restart(); err != nil {
			t.Fatal(err)
		}
		c = connectTo(t, node.Addr)
		ended.client, open.client, brief.client, unheard.client = c, c, c, c
		ended.awaitCoordinator()
		c.awaitTopic(log.name, 3)
	}
	restart()
	ended.end(coordEndV1, true)
	wantEqual(t, "markers after a retry", c.coordMarkers(log, 0), []string{ended.marker("commit")})
	wantEqual(t, "the open transaction", open.state(), before)
	_, errorCode := unheard.tryInit(initProducerIDVersion)
	wantCode(t, "a retry of InitProducerId", errorCode, differs(t, difference[code]{
		kafka: producerFenced, tidemark: none, because: "A retry of InitProducerId survives a change of coordinator. Kafka keeps the previous epoch only in memory.",
	}))
	brief.awaitState("CompleteAbort")
	if fresh := c.coordStarted(); fresh.id <= brief.id {
		t.Errorf("producer id %d came after %d", fresh.id, brief.id)
	}

	appendSetting(t, node.PropertiesFile, "transactional.id.expiration.ms=1")
	restart()
	eventually(t, "a tombstone", func() error {
		if values := ended.stored(); values[len(values)-1] != nil {
			return fmt.Errorf("the last value is %q", values[len(values)-1])
		}
		return nil
	})
	ended.awaitState("")
	wantEqual(t, "an expired id", ended.tryAdd(3, false, log, 0), []code{invalidProducerIDMapping})
	wantEqual(t, "an open transaction among expiring ids", open.state(), before)
}

func appendSetting(t *testing.T, file, setting string) {
	t.Helper()
	content, err := os.ReadFile(file)
	if err == nil {
		err = os.WriteFile(file, fmt.Appendf(content, "\n%s\n", setting), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}
