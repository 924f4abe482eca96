package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// transact runs a transaction of one record, as a producer that is never heard of again.
func (c *cluster) transact(tp kafka.TopicPartition, id, key string, commit bool) {
	t := c.begin(tp, id, key)
	defer t.hangUp()
	c.must(t.end(c.ctx, commit))
}

func (c *cluster) begin(tp kafka.TopicPartition, id, key string) *transactor {
	c.createTransactionState()
	t := c.newTransactor(c.host("script"), id, 2)
	c.must(t.init(c.ctx))
	c.must(t.write(c.ctx, tp, batch.Record{Key: []byte(key), Value: []byte(id)}))
	return t
}

// transactionTraces tells which transactional records and markers each broker stores.
func (c *cluster) transactionTraces(tp kafka.TopicPartition) (all []string) {
	for _, m := range c.brokerNodes() {
		var found []string
		for _, b := range m.storedBatches(tp) {
			if b.Flags&batch.Control != 0 {
				found = append(found, "marker")
			} else if b.Flags&batch.Transactional != 0 && len(b.Records) > 0 {
				found = append(found, string(b.Records[0].Value))
			}
		}
		all = append(all, fmt.Sprint(found))
	}
	return all
}

func (m *machine) lastStable(tp kafka.TopicPartition) int64 {
	return fetched(m.call(fetchFrom(tp, 0))).LastStableOffset
}

// forgetfulOfProducers lets the markers go that a known producer's state would rest on.
func forgetfulOfProducers() shape {
	s := separateController()
	s.settings["producer.id.expiration.ms"], s.settings["producer.id.expiration.check.interval.ms"] = 500, 200
	return s
}

func TestReplicaThatWasAwayGetsTheMarkersThatItMissed(t *testing.T) {
	simulate(t, forgetfulOfProducers(), func(c *cluster) {
		tp, leader, away := c.compactedOn123("away"), c.node(1), c.node(3)
		aborting, committing := c.begin(tp, "aborted", "a"), c.begin(tp, "committed", "b")
		defer aborting.hangUp()
		defer committing.hangUp()
		away.stopCleanly()
		c.must(aborting.end(c.ctx, false))
		c.must(committing.end(c.ctx, true))
		c.sleep(moment)
		leader.put(tp, "b", []byte("later"))
		leader.churn(tp, 6*deleteRetention)
		want(c, "the traces while node 3 is away", c.transactionTraces(tp), []string{"[marker marker]", "[marker marker]", "[aborted committed]"})

		away.start()
		c.handTo(tp, away)
		away.checkCommittedReads(tp, c.uncompacted(tp, away.id))
		away.churn(tp, 5*deleteRetention)
		want(c, "the traces once it is back", slices.Compact(c.transactionTraces(tp)), []string{"[]"})
		want(c, "its last stable offset", away.lastStable(tp), away.logEnd(tp))
		c.finalLogs()
	})
}

// Every replica had compacted past the marker before this one lost its disk, so nothing keeps it.
func TestWipedReplicaThatStallsIsNotLeftWithAnOpenTransaction(t *testing.T) {
	s := forgetfulOfProducers()
	s.settings["replica.fetch.max.bytes"] = 100
	simulate(t, s, func(c *cluster) {
		tp, leader, wiped := c.compactedOn123("stalled"), c.node(1), c.node(3)
		t := c.begin(tp, "committed", doomedKey)
		defer t.hangUp()
		for _, key := range numbers(0, 20) {
			leader.put(tp, key, []byte("kept"))
		}
		c.must(t.end(c.ctx, true))
		leader.churn(tp, 4*deleteRetention)

		wiped.wipe()
		restore := c.slow(c.around(dataPlane, wiped), 50*time.Millisecond)
		wiped.start()
		c.await("node 3 has copied the record", func() bool { return wiped.logEnd(tp) > 2 })
		release := c.holdBack(wiped)
		c.reset(c.around(dataPlane, wiped))
		restore()
		leader.put(tp, doomedKey, []byte("later"))
		leader.churn(tp, 5*deleteRetention)
		want(c, "the traces during the stall", c.transactionTraces(tp), []string{"[]", "[]", "[committed]"})

		release()
		c.handTo(tp, wiped)
		wiped.put(tp, tickKey, []byte{})
		want(c, "node 3's last stable offset", wiped.lastStable(tp), wiped.logEnd(tp))
		c.finalLogs()
	})
}

func TestTransactionStaysOpenUntilItsMarkerHasReplicated(t *testing.T) {
	simulate(t, threeNodes(), func(c *cluster) {
		tp, leader := c.partitionOn123("unsettled"), c.node(1)
		c.transact(tp, "first", "a", true)
		t := c.begin(tp, "second", "b")
		defer t.hangUp()
		leader.write(tp, acksAll, 3, 4)
		c.sleep(moment)
		stable := func() []int64 { return []int64{leader.lastStable(tp), c.node(2).lastStable(tp)} }
		want(c, "the last stable offsets of a leader and a follower", stable(), []int64{2, 2})

		// The marker waits for node 3, which the coordinator's decision has reached by then.
		restore := c.slow([]link{{c.node(3).data, leader.data}}, 4*moment)
		c.must(t.end(c.ctx, false))
		c.await("the marker is written", func() bool { return c.node(2).logEnd(tp) == 5 })
		want(c, "they, before it has replicated", stable(), []int64{2, 2})
		restore()
		c.await("they have passed the marker", func() bool { return slices.Equal(stable(), []int64{5, 5}) })

		request := fetchFrom(tp, 0)
		request.IsolationLevel = 1
		aborted := fetched(c.node(2).call(request)).AbortedTransactions
		want(c, "the follower's aborted transactions", fmt.Sprint(aborted),
			fmt.Sprint([]kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: t.producerID, FirstOffset: 2}}))
	})
}
