package sim

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

const (
	deleteRetention = time.Second
	doomedKey       = "doomed"
)

// compactedOn123 is partitionOn123 for a topic that is cleaned whenever it can be.
func (c *cluster) compactedOn123(name string, settings ...string) kafka.TopicPartition {
	c.ledger.allowCompaction(name)
	return c.partitionOn123(name, append(settings, "cleanup.policy", "compact", "segment.ms", "100", "min.cleanable.dirty.ratio", "0",
		"delete.retention.ms", strconv.FormatInt(deleteRetention.Milliseconds(), 10))...)
}

// put writes one record, which is a tombstone if value is nil.
func (m *machine) put(tp kafka.TopicPartition, key string, value []byte) {
	m.cluster.t.Helper()
	m.cluster.wantCode("a write", produced(m.call(newKeyedProduce(tp, acksAll, []byte(key), value))).ErrorCode, nil)
}

// churn keeps segments rolling and cleaners busy for a time.
func (m *machine) churn(tp kafka.TopicPartition, d time.Duration) {
	for until := time.Now().Add(d); time.Now().Before(until); m.cluster.sleep(cleanupInterval) {
		m.put(tp, tickKey, []byte{})
	}
}

// traces tells what each broker stores under the doomed key.
func (c *cluster) traces(tp kafka.TopicPartition) (all []string) {
	for _, m := range c.brokerNodes() {
		var found []string
		eachRecord(m.storedBatches(tp), func(_ int64, r batch.Record) {
			if string(r.Key) == doomedKey && r.Value == nil {
				found = append(found, "tombstone")
			} else if string(r.Key) == doomedKey {
				found = append(found, string(r.Value))
			}
		})
		all = append(all, fmt.Sprint(found))
	}
	return all
}

// wantDeletedForGood has node 3 lead, and then lets the tombstones go.
func (c *cluster) wantDeletedForGood(tp kafka.TopicPartition) {
	heir := c.node(3)
	c.handTo(tp, heir)
	if e, back := c.restore(tp, heir.logEnd(tp))[doomedKey]; back {
		c.t.Fatalf("the deleted key is back, as %+v", e)
	}
	heir.churn(tp, 5*deleteRetention)
	want(c, "the key's records once all replicas are back", c.traces(tp), []string{"[]", "[]", "[]"})
	c.finalLogs()
}

func TestReplicaThatWasAwayBringsNoDeletedKeyBack(t *testing.T) {
	// The others' knowledge of the absent replica must not depend on their memory.
	for _, othersRestart := range []bool{false, true} {
		t.Run(fmt.Sprint("othersRestart=", othersRestart), func(t *testing.T) {
			simulate(t, separateController(), func(c *cluster) {
				tp, leader := c.compactedOn123("away"), c.node(1)
				leader.put(tp, doomedKey, []byte("value"))
				leader.churn(tp, 2*deleteRetention)
				c.node(3).stopCleanly()
				leader.put(tp, doomedKey, nil)
				if othersRestart {
					for _, m := range c.nodesOf([]int32{2, 1}) {
						m.stopCleanly()
						m.start()
						c.await(m.name+" is back", m.ready)
						c.awaitISR(tp, 1, 2)
					}
					leader = c.awaitLeader(tp, 0)
				}
				leader.churn(tp, 10*deleteRetention)
				during := c.traces(tp)

				c.node(3).start()
				c.wantDeletedForGood(tp)
				want(c, "the key's records while node 3 was away", during, []string{"[tombstone]", "[tombstone]", "[value]"})
			})
		})
	}
}

// Node 3 never learns that it was no replica for a while, in which nobody waited for it.
func TestReplicaThatWasUnassignedWhileAwayBringsNoDeletedKeyBack(t *testing.T) {
	simulate(t, separateController(), func(c *cluster) {
		tp, leader := c.compactedOn123("unassigned"), c.node(1)
		assign := func(replicas ...int32) {
			request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
			request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
				Topic: tp.Topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}},
			}}
			c.wantCode("a reassignment", leader.call(request).(*kmsg.AlterPartitionAssignmentsResponse).Topics[0].Partitions[0].ErrorCode, nil)
		}
		leader.put(tp, doomedKey, []byte("value"))
		c.node(3).stopCleanly()
		assign(1, 2)
		leader.put(tp, doomedKey, nil)
		leader.churn(tp, 5*deleteRetention)
		want(c, "the key's records while node 3 is away", c.traces(tp), []string{"[]", "[]", "[value]"})
		assign(1, 2, 3)
		c.node(3).start()
		c.wantDeletedForGood(tp)
	})
}

// The leader has heard how far node 3 had cleaned, but that was on another disk.
func TestWipedReplicaThatStallsBringsNoDeletedKeyBack(t *testing.T) {
	const lag = 8 * time.Second
	s := separateController()
	s.settings["replica.fetch.max.bytes"] = 100
	simulate(t, s, func(c *cluster) {
		tp, leader, wiped := c.compactedOn123("stalled", "min.compaction.lag.ms", strconv.FormatInt(lag.Milliseconds(), 10)), c.node(1), c.node(3)
		leader.put(tp, doomedKey, []byte("value"))
		for _, key := range numbers(0, 20) {
			leader.put(tp, key, []byte("kept"))
		}
		leader.churn(tp, lag+2*deleteRetention)
		leader.put(tp, doomedKey, nil)

		wiped.wipe()
		restore := c.slow(c.around(dataPlane, wiped), 50*time.Millisecond)
		wiped.start()
		c.await("node 3 has copied the value", func() bool { return wiped.logEnd(tp) > 10 })
		release := c.holdBack(wiped)
		c.reset(c.around(dataPlane, wiped))
		restore()
		want(c, "the key's records at the stall", c.traces(tp), []string{"[value tombstone]", "[value tombstone]", "[value]"})
		leader.churn(tp, lag+10*deleteRetention)
		during := c.traces(tp)

		release()
		c.wantDeletedForGood(tp)
		want(c, "the key's records during the stall", during, []string{"[tombstone]", "[tombstone]", "[value]"})
	})
}

func TestTombstoneOutlivesItsFirstCleaningByTheDeleteRetention(t *testing.T) {
	simulate(t, threeNodes(), func(c *cluster) {
		tp, leader := c.compactedOn123("lingering"), c.node(1)
		leader.put(tp, doomedKey, []byte("value"))
		leader.put(tp, doomedKey, nil)
		// Its clock does not run in the active segment.
		c.sleep(5 * deleteRetention)
		leader.put(tp, tickKey, []byte{})
		c.await("the leader has cleaned", func() bool { return c.traces(tp)[0] != "[value tombstone]" })
		cleaned := time.Now()
		c.await("the leader has removed the tombstone", func() bool {
			leader.put(tp, tickKey, []byte{})
			c.sleep(5 * glance)
			return c.traces(tp)[0] == "[]"
		})
		if lived := time.Since(cleaned); lived < deleteRetention-glance {
			c.t.Errorf("the tombstone went %v after its first cleaning", lived)
		}
		leader.churn(tp, 2*deleteRetention)
		want(c, "the key's records", slices.Compact(c.traces(tp)), []string{"[]"})
	})
}
