package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

func TestReadCommittedStopsAtTheOldestOpenTransaction(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, older, newer, at := c.createTopic(1), c.newWriter(), c.newWriter(), recently()
	c.produce(log, 0, batchAt(at))
	older.put(log, batchAt(at+1))
	newer.put(log, batchAt(at+2))
	c.produce(log, 0, batchAt(at+3))
	eachVersion(t, oldestFetchVersion, fetchVersion, func(t *testing.T, c *client, version int16) {
		for offset, batches := range [][]int64{{0}, nil, nil, nil, nil} {
			got := stableOf(t, c.fetchOne(version, committedFetch(from(log, 0, int64(offset)))))
			wantEqual(t, fmt.Sprint("a fetch from ", offset), got, stable{LastStable: 1, HighWatermark: 4, Batches: batches})
		}
		uncommitted := stableOf(t, c.fetchOne(version, fetchRequest(from(log, 0, 0))))
		wantEqual(t, "a read_uncommitted one", uncommitted, stable{LastStable: 1, HighWatermark: 4, Batches: []int64{0, 1, 2, 3}})
	})
	const latest, greatestTime = -1, -3
	lookUp := func() []int64 {
		return []int64{c.listStable(log, latest), c.listStable(log, at), c.listStable(log, at+1), c.listStable(log, greatestTime)}
	}
	wantEqual(t, "the offsets listed", lookUp(), []int64{1, 0, -1, -1})
	older.end(4, true)
	wantEqual(t, "they, once the older one has ended", lookUp(), []int64{2, 0, 1, -1})
	newer.end(4, true)
	wantEqual(t, "the latest, once both have", c.listStable(log, latest), 6)
}

func TestReadCommittedListsTheAbortedTransactionsThatItOverlaps(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, a, b, open := c.createTopic(1), c.newWriter(), c.newWriter(), c.newWriter()
	a.put(log, batchOf("0"))
	a.put(log, batchOf("1"))
	a.end(4, false)
	a.put(log, batchOf("3"))
	a.end(4, true)
	a.put(log, batchOf("5"))
	b.put(log, batchOf("6"))
	a.end(4, false)
	open.put(log, batchOf("8"))
	b.end(4, false)

	first, second, beyond := [2]int64{a.id, 0}, [2]int64{a.id, 5}, [2]int64{b.id, 6}
	for offset, want := range map[int64][][2]int64{
		0: {first, second, beyond}, 1: {first, second, beyond}, 2: {first, second, beyond}, 3: {second, beyond}, 7: {second, beyond}, 8: nil,
	} {
		got := c.readStable(from(log, 0, offset))
		wantEqual(t, fmt.Sprint("the list from offset ", offset), got.Aborted, want)
		wantEqual(t, "the last stable offset", got.LastStable, 8)
	}
	wantEqual(t, "the list for one batch", c.readStable(upTo(1, from(log, 0, 1))).Aborted, differs(t, difference[[][2]int64]{
		kafka: [][2]int64{first, second, beyond}, tidemark: [][2]int64{first}, because: "A fetch lists no aborted transaction that begins after the batches that it returns.",
	}))
	wantEqual(t, "the list under read_uncommitted", len(c.fetchOne(fetchVersion, fetchRequest(from(log, 0, 0))).AbortedTransactions), 0)
}

func TestReadCommittedPollEndsWhenTheTransactionDoes(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, w, reader := c.createTopic(1), c.newWriter(), c.another()
	w.put(log, batchOf("a"))
	request := committedFetch(from(log, 0, 0))
	request.SessionEpoch = 0
	session := call(reader, fetchVersion, request).SessionID

	next := &kmsg.FetchRequest{
		ReplicaID: -1, ReplicaState: request.ReplicaState, IsolationLevel: readCommitted,
		SessionID: session, SessionEpoch: 1, MinBytes: 1, MaxBytes: 1 << 20, MaxWaitMillis: 60_000,
	}
	poll := send(reader, fetchVersion, next)
	c.produce(log, 0, batchOf("plain"))
	reader.wantSilence()
	w.end(4, false)
	wantEqual(t, "the answer", stableOf(t, only(t, only(t, poll.await().Topics).Partitions)),
		stable{LastStable: 3, HighWatermark: 3, Batches: []int64{0, 1, 2}, Aborted: [][2]int64{{w.id, 0}}})
}

func TestDeleteRecordsDoesNotWaitForATransaction(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, w := c.createTopic(1), c.newWriter()
	for range 3 {
		w.put(log, batchOf("a"))
	}
	c.deleteRecords(2, log, 0, 2)
	wantEqual(t, "what is left of it", c.readStable(from(log, 0, 2)), stable{LastStable: 2, HighWatermark: 3})
	w.end(4, false)
	wantEqual(t, "that, once aborted", c.readStable(from(log, 0, 2)),
		stable{LastStable: 4, HighWatermark: 4, Batches: []int64{2, 3}, Aborted: [][2]int64{{w.id, 0}}})
}

// outline spells a compacted log as textsOf does, with the markers by name.
func outline(batches []batch.Batch) []string {
	texts := textsOf(batches)
	for i, b := range batches {
		if b.Flags&batch.Control != 0 && len(b.Records) > 0 {
			texts[i] = []string{"ABORT", "COMMIT"}[b.Records[0].Key[3]]
		}
	}
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" || text == "tick=" })
}

// awaitOutline keeps the cleaner busy until the log comes to that.
func (tb *table) awaitOutline(want ...string) {
	tb.t.Helper()
	eventually(tb.t, fmt.Sprintf("the log to be %q", want), func() error {
		tb.produce(tb.topic, 0, tb.now("tick="))
		if got := outline(tb.readLog(tb.topic, 0)); !slices.Equal(got, want) {
			return fmt.Errorf("it is %q", got)
		}
		return nil
	})
}

// now is records at the present time, which is that of markers.
func (tb *table) now(text string) batch.Batch {
	tb.timeMs = recently() + 60_000
	return tb.records(text)
}

func TestTransactionsOnANodeOfTheirOwn(t *testing.T) {
	t.Parallel()
	node := startNode(t, map[string]string{
		"log.cleaner.backoff.ms": "20", "transaction.state.log.num.partitions": "1",
		"transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
		// Kafka waits this long for a killed broker before it lets the next one register.
		"broker.session.timeout.ms": "3000", "broker.heartbeat.interval.ms": "500",
	})
	t.Run("compaction", func(t *testing.T) { checkCompactionOfTransactions(connectTo(t, node.Addr)) })

	c := connectTo(t, node.Addr)
	log, aborted, open := c.createTopic(1, "segment.ms=1"), c.newWriter(), c.newWriter()
	at := recently()
	aborted.put(log, batchAt(at))
	open.put(log, batchAt(at+10))
	aborted.put(log, batchAt(at+20))
	aborted.end(4, false)
	want := stable{LastStable: 1, HighWatermark: 4, Batches: []int64{0}, Aborted: [][2]int64{{aborted.id, 0}}}
	for _, stop := range []func() error{node.Kill, node.Stop} {
		if err := stop(); err != nil {
			t.Fatal(err)
		}
		if err := node.Restart(); err != nil {
			t.Fatal(err)
		}
		c = connectTo(t, node.Addr)
		c.awaitTopic(log.name, 1)
		wantEqual(t, "the log after a restart", c.readStable(from(log, 0, 0)), want)
	}
	open.client = c
	open.awaitCoordinator()
	open.end(4, false)
	wantEqual(t, "the transaction that was open", c.readStable(from(log, 0, 1)),
		stable{LastStable: 5, HighWatermark: 5, Batches: []int64{1}, Aborted: [][2]int64{{aborted.id, 0}, {open.id, 1}}})
}

func checkCompactionOfTransactions(c *client) {
	tb := &table{client: c, topic: c.createTopic(1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0", "delete.retention.ms=0")}
	w, open := c.newWriter(), c.newWriter()
	transact := func(text string, commit bool) {
		w.put(tb.topic, tb.now(text))
		w.end(4, commit)
	}
	transact("a=1 b=1 c=1", true)
	transact("a=aborted b", false)
	transact("c=2", true)
	transact("c=3 d=1", true)
	tb.awaitOutline("a=1 b=1", "COMMIT", "c=3 d=1", "COMMIT")
	wantEqual(c.t, "the aborted transactions once their markers are gone", c.readStable(from(tb.topic, 0, 0)).Aborted, nil)

	open.put(tb.topic, tb.now("a=2 b"))
	tb.produce(tb.topic, 0, tb.now("d=2"))
	witness := tb.createTable()
	witness.write("a=1")
	for range 2 {
		tb.produce(tb.topic, 0, tb.now("tick="))
		witness.roll("a=1")
		witness.roll("a=1")
		witness.await("a=1", "a=1")
	}
	wantEqual(c.t, "the log while a transaction is open", outline(tb.readLog(tb.topic, 0)), []string{"a=1 b=1", "COMMIT", "c=3 d=1", "COMMIT", "a=2 b", "d=2"})
	open.end(4, true)
	tb.awaitOutline("c=3", "COMMIT", "a=2", "d=2", "COMMIT")
}
