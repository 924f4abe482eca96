package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// restartedLogs is what a node was given before it went down, and what it has said of it since.
type restartedLogs struct {
	// rolled has several segments, and is not written to again.
	rolled     topic
	timestamps []int64
	batches    []batch.Batch

	// growing gets one batch of two records in each of the node's runs. Its partition 1 stays empty.
	growing     topic
	firstTime   int64
	epochs      []int32
	producerIDs []int64
	session     int32
}

// One node serves all that needs a restart or a broker's setting, as Kafka is slow to start.
func TestLogOnANodeOfItsOwn(t *testing.T) {
	t.Parallel()
	node := startNode(t, map[string]string{
		"fetch.max.bytes":                   "4096",
		"tidemark.max.inflated.batch.bytes": "1000000",
		// Kafka waits this long for a killed broker before it lets the next one register.
		"broker.session.timeout.ms":    "3000",
		"broker.heartbeat.interval.ms": "500",
	})
	t.Run("fetch.max.bytes", func(t *testing.T) { checkBrokersFetchLimit(connectTo(t, node.Addr)) })
	t.Run("inflated bytes", func(t *testing.T) { checkInflatedLimit(connectTo(t, node.Addr)) })

	c := connectTo(t, node.Addr)
	logs := &restartedLogs{growing: c.createTopic(2), firstTime: recently()}
	logs.rolled, logs.timestamps = c.timeRolledLog()
	logs.batches = c.readLog(logs.rolled, 0)
	logs.grow(c, 0)

	for _, down := range []struct {
		name string
		stop func() error
	}{{"after a clean stop", node.Stop}, {"after a kill", node.Kill}} {
		if err := down.stop(); err != nil {
			t.Fatal(err)
		}
		if err := node.Restart(); err != nil {
			t.Fatal(err)
		}
		t.Run(down.name, func(t *testing.T) {
			c := connectTo(t, node.Addr)
			c.awaitTopic(logs.rolled.name, 1)
			c.awaitTopic(logs.growing.name, 2)
			epoch := logs.awaitNewEpoch(c)
			logs.checkRecords(c)
			logs.checkProducers(c)
			logs.checkEpochs(c, epoch)
			logs.checkFencing(c, epoch)
			wantSessionError(t, "an earlier run's session", call(c, fetchVersion, inSession(logs.session, 1, fetchRequest())), fetchSessionIDNotFound)
			logs.grow(c, epoch)
			logs.checkEpochs(c, epoch)
		})
	}
}

func checkBrokersFetchLimit(c *client) {
	log, small := c.createTopic(2), batchOfSize(c.t, 2000)
	c.produce(log, 0, small, small, batchOfSize(c.t, 5000), small)
	c.produce(log, 1, small)
	for offset, want := range map[int64]served{0: servedUpTo(4, 0, 1), 2: servedUpTo(4, 2)} {
		// MinBytes is capped at the broker's limit too.
		response := call(c, fetchVersion, longPoll(1<<20, from(log, 0, offset), from(log, 1, 0)))
		wantServed(c.t, fmt.Sprint("offset ", offset), response, map[int32]served{0: want, 1: servedUpTo(1)})
	}
}

func checkInflatedLimit(c *client) {
	log, value := c.createTopic(1), strings.Repeat("x", 400_000)
	want := differs(c.t, difference[code]{kafka: none, tidemark: invalidRecord, because: "A batch that inflates past tidemark.max.inflated.batch.bytes is refused, so that it cannot buy unbounded work."})
	for _, codec := range batch.Codecs()[1:] {
		c.produce(log, 0, batchOf(value, value).Compressed(codec))
		wantCode(c.t, codec.String(), c.tryProduce(log, batchOf(value, value, value).Compressed(codec).Bytes()).ErrorCode, want)
	}
}

func (l *restartedLogs) end() int64 { return int64(2 * len(l.epochs)) }

func (l *restartedLogs) batchOfRun(run int) batch.Batch {
	timestamp := l.firstTime + int64(run)
	return batchAt(timestamp, timestamp).From(l.producerIDs[0], 1, int32(2*run))
}

// grow leaves the traces of one run.
func (l *restartedLogs) grow(c *client, epoch int32) {
	id := c.newProducerID()
	if slices.Contains(l.producerIDs, id) {
		c.t.Errorf("producer id %d was given out before", id)
	}
	l.producerIDs = append(l.producerIDs, id)
	c.wantWritten("the next batch", l.growing, l.batchOfRun(len(l.epochs)), written{Offset: l.end()})
	l.epochs = append(l.epochs, epoch)
	l.session = call(c, fetchVersion, inSession(0, 0, fetchRequest(from(l.growing, 0, 0)))).SessionID
}

func (l *restartedLogs) awaitNewEpoch(c *client) (epoch int32) {
	eventually(c.t, "a new leader epoch", func() error {
		latest := c.listOffset(listOffsetsVersion, l.growing, 0, latestTimestamp)
		if epoch = latest.Epoch; epoch <= l.epochs[len(l.epochs)-1] {
			return fmt.Errorf("the latest offset is %+v", latest)
		}
		return nil
	})
	return epoch
}

func (l *restartedLogs) checkRecords(c *client) {
	wantEqual(c.t, "batches", c.readLog(l.rolled, 0), l.batches)
	wantEqual(c.t, "segments", c.segmentStarts(l.rolled), []int64{0, 4, 8})
	c.wantLookupsToMatch(l.rolled, l.timestamps)
	var epochs []int32
	for _, b := range c.readLog(l.growing, 0) {
		epochs = append(epochs, b.LeaderEpoch)
	}
	wantEqual(c.t, "the batches' epochs", epochs, l.epochs)
}

func (l *restartedLogs) checkProducers(c *client) {
	id, last := l.producerIDs[0], len(l.epochs)-1
	c.wantWritten("a retry of the last batch", l.growing, l.batchOfRun(last), written{Offset: l.end() - 2})
	c.wantWritten("a gap", l.growing, l.batchOfRun(last+2), refusedWith(outOfOrderSequenceNumber))
	c.wantWritten("a lower producer epoch", l.growing, batchOf("a").From(id, 0, 0), refusedWith(invalidProducerEpoch))
	c.wantWritten("a retry in a rolled log", l.rolled, sequenced(0, 10, 2), written{Offset: 10})
	c.wantWritten("a retry of an earlier batch", l.rolled, sequenced(0, 2, 2), differs(c.t, difference[written]{
		kafka: refusedWith(outOfOrderSequenceNumber), tidemark: written{Offset: 2},
		because: "After a restart, retries of a producer's last five batches are recognised. Kafka knows only the last, and a refused retry makes clients write twice.",
	}))
}

// checkEpochs holds both before and after the first write of the current epoch.
func (l *restartedLogs) checkEpochs(c *client, current int32) {
	log, last := l.growing, len(l.epochs)-1
	c.wantListed(log, latestTimestamp, listed{Offset: l.end(), Timestamp: -1, Epoch: current})
	c.wantListed(log, earliestTimestamp, listed{Timestamp: -1})
	c.wantListed(log, maxTimestamp, listed{Offset: l.end() - 2, Timestamp: l.firstTime + int64(last), Epoch: l.epochs[last]})
	wantEnd := func(partition, epoch int32, want epochEnd) {
		c.t.Helper()
		got := only(c.t, c.epochEnds(epochEndVersion, endOfEpoch(log, partition, epoch, -1)))
		wantEqual(c.t, fmt.Sprintf("end of epoch %d in partition %d", epoch, partition), got, want)
	}
	wantEnd(0, current, epochEnd{Epoch: current, Offset: l.end()})
	wantEnd(0, current+1, noEpochEnd(none))
	wantEnd(1, 0, epochEnd{})

	for run, epoch := range l.epochs {
		timestamp, end := l.firstTime+int64(run), epochEnd{Epoch: epoch, Offset: int64(2*run + 2)}
		c.wantListed(log, timestamp, listed{Offset: int64(2 * run), Timestamp: timestamp, Epoch: epoch})
		wantEnd(0, epoch, end)
		c.wantDivergence(fetchVersion, log, epoch, end.Offset, noEpochEnd(none))
		wantEqual(c.t, "past an epoch's end", c.wantDivergence(fetchVersion, log, epoch, end.Offset+1, end), servedUpTo(l.end()))
		// A restart may use up epochs in which nobody led.
		if skipped := epoch + 1; skipped < current && !slices.Contains(l.epochs, skipped) {
			wantEnd(0, skipped, end)
			c.wantDivergence(fetchVersion, log, skipped, end.Offset, end)
		}
	}
}

func (l *restartedLogs) checkFencing(c *client, current int32) {
	for epoch, want := range map[int32]code{-1: none, current - 1: fencedLeaderEpoch, current: none, current + 1: unknownLeaderEpoch} {
		c.wantEpochVerdict(l.growing, epoch, want)
	}
	leader, stale := c.broker(), fetchRequest(from(l.growing, 0, 0))
	stale.Topics[0].Partitions[0].CurrentLeaderEpoch = current - 1
	for _, version := range []int16{15, 16, fetchVersion} {
		response := call(c, version, stale)
		hint := only(c.t, only(c.t, response.Topics).Partitions).CurrentLeader
		wantEqual(c.t, "the leader and its epoch", []int32{hint.LeaderID, hint.LeaderEpoch},
			since(16, version, []int32{leader.NodeID, current}, []int32{-1, -1}))
		wantEqual(c.t, "the leader's address", response.Brokers,
			since(16, version, []kmsg.FetchResponseBroker{{NodeID: leader.NodeID, Host: leader.Host, Port: leader.Port}}, nil))
	}
}
