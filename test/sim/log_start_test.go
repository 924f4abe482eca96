package sim

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (m *machine) deleteRecords(tp kafka.TopicPartition, offset int64) {
	m.cluster.t.Helper()
	m.cluster.ledger.allowDeletion(tp, below(offset))
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Version, request.TimeoutMillis = 2, 30_000
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{
		Topic: tp.Topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: tp.Partition, Offset: offset}},
	}}
	result := m.call(request).(*kmsg.DeleteRecordsResponse).Topics[0].Partitions[0]
	m.cluster.wantCode("DeleteRecords", result.ErrorCode, nil)
	want(m.cluster, "the new log start", result.LowWatermark, offset)
	m.cluster.ledger.trimmed(tp, offset)
}

// retained gives a topic's settings for small segments and the limits, which the ledger then allows.
func (c *cluster) retained(topic string, l limits) []string {
	c.ledger.allowDeletion(kafka.TopicPartition{Topic: topic}, l)
	return append(retentionSettings(l), segmentBytes, "500")
}

func TestFollowerBehindTheLogStartCopiesAfresh(t *testing.T) {
	const end = 30
	for name, test := range map[string]struct {
		limits  limits
		deleted int64
		start   int64
	}{
		"DeleteRecords": {limits: below(0), deleted: 20, start: 20},
		// A segment holds seven records.
		"by size": {limits: limits{ms: unlimited, bytes: 600}, start: 21},
		"by age":  {limits: limits{ms: 2000, bytes: unlimited}, start: end},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, separateController(), func(c *cluster) {
				tp, leader, late := c.partitionOn123("trimmed", c.retained("trimmed", test.limits)...), c.node(1), c.node(3)
				leader.write(tp, acksAll, 0, 5)
				late.stopCleanly()
				leader.write(tp, acksAll, 5, end)
				leader.deleteRecords(tp, max(test.deleted, leader.logStart(tp)))
				c.await("the leader's log start has moved", func() bool { return leader.logStart(tp) == test.start })

				late.start()
				c.handTo(tp, late)
				late.write(tp, acksAll, end, end+1)
				want(c, "node 3's first offset", late.storedBatches(tp)[0].BaseOffset, test.start)
				want(c, "node 3's log start", late.logStart(tp), test.start)
				c.wantCode("a fetch below it", fetched(late.call(fetchFrom(tp, test.start-1))).ErrorCode, kerr.OffsetOutOfRange)
				want(c, "the records read", c.drain(c.client("consumer", kgo.ConsumeTopics(tp.Topic))), numbers(test.start, end+1))
				c.finalLogs()
			})
		})
	}
}

func TestAcknowledgedLogStartSurvivesABlackout(t *testing.T) {
	s := separateController()
	s.flushes = true
	simulate(t, s, func(c *cluster) {
		const start, end = 12, 20
		tp := c.partitionOn123("trimmed")
		c.node(1).write(tp, acksAll, 0, end)
		c.node(1).deleteRecords(tp, start)
		for _, m := range c.brokerNodes() {
			m.losePower(nil)
		}
		// Only the followers' own disks can tell them.
		c.node(1).wipe()
		for _, m := range c.brokerNodes() {
			m.start()
		}
		c.awaitWhole()
		c.finalLogs()
		for _, m := range c.brokerNodes() {
			want(c, m.name+"'s log start", m.logStart(tp), start)
			want(c, m.name+"'s records", m.values(tp, start), numbers(start, end))
		}
	})
}

// Node 1 missed the deletion, and has the longest log for a record that never committed.
func TestLongestLogDoesNotUndoADeletion(t *testing.T) {
	simulate(t, separateController(), func(c *cluster) {
		const start, end = 12, 20
		tp := c.partitionOn123("trimmed")
		c.node(1).write(tp, acksAll, 0, end)
		c.sleep(moment)
		release := c.holdBack(c.node(1))
		c.node(1).write(tp, acksLeader, end, end+1)
		c.node(1).kill()
		c.reset(c.around(dataPlane, c.node(1)))
		release()
		leader := c.awaitLeader(tp, 0)
		leader.deleteRecords(tp, start)

		c.node(2).kill()
		c.node(3).kill()
		c.sleep(2 * leader.config.BrokerSessionTimeout)
		for _, m := range c.brokerNodes() {
			m.start()
			c.await(m.name+" is back", m.ready)
		}
		c.awaitWhole()
		want(c, "the elections by log", c.mentions(longestLogElection), 1)
		for _, m := range c.brokerNodes() {
			want(c, m.name+"'s log start", m.logStart(tp), start)
		}
	})
}

// The copy of a log that retention has emptied names no epoch, and is the longest all the same.
func TestLongestLogMayBeAnEmptyOne(t *testing.T) {
	simulate(t, separateController(), func(c *cluster) {
		const end = 20
		tp := c.partitionOn123("expired", c.retained("expired", limits{ms: 2000, bytes: unlimited})...)
		c.node(1).write(tp, acksAll, 0, 5)
		c.node(3).stopCleanly()
		c.node(1).write(tp, acksAll, 5, end)
		c.node(1).awaitEmpty(tp)
		c.node(2).wipe()
		c.node(2).start()
		c.await("node 2 is back", c.node(2).ready)
		c.sleep(moment)
		c.awaitISR(tp, 1, 2)

		c.node(1).wipe()
		c.node(2).kill()
		c.sleep(2 * c.node(1).config.BrokerSessionTimeout)
		for _, m := range c.nodesOf([]int32{3, 2, 1}) {
			m.start()
			c.await(m.name+" is back", m.ready)
		}
		c.awaitWhole()
		want(c, "the elections by log", c.mentions(longestLogElection), 1)
		c.awaitLeader(tp, 0).write(tp, acksAll, end, end+1)
	})
}
