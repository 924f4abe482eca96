package sim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// expiry is far enough off for a script to try a full disk first.
const expiry = 30 * time.Second

func expiring() limits { return limits{ms: expiry.Milliseconds(), bytes: unlimited} }

func oneNode() shape {
	s := threeNodes()
	s.combined, s.replicas, s.minISR = 1, 1, 1
	return s
}

// wantRefusal writes more than the odd bytes that a full disk may have left.
func (m *machine) wantRefusal(tp kafka.TopicPartition) {
	m.cluster.t.Helper()
	result := produced(m.call(newProduce(tp, acksAll, strings.Repeat("refused ", 50))))
	m.cluster.wantCode("a write to a full disk", result.ErrorCode, kerr.KafkaStorageError)
}

func (m *machine) awaitEmpty(tp kafka.TopicPartition) {
	m.cluster.await(fmt.Sprintf("%v has deleted all of %v", m, tp), func() bool {
		m.cluster.sleep(cleanupInterval)
		return len(m.storedBatches(tp)) == 0
	})
}

func TestFullDiskRefusesWritesUntilItIsEnlarged(t *testing.T) {
	// With a little room, the write that fails leaves a part of its batch.
	for _, room := range []int64{0, 40} {
		t.Run(fmt.Sprint("room=", room), func(t *testing.T) {
			simulate(t, oneNode(), func(c *cluster) {
				tp, m := c.create(c.newTopic("kept", 1))[0], c.node(1)
				m.write(tp, acksAll, 0, 10)
				enlarge := m.fillDisk(room)
				m.wantRefusal(tp)
				patient := c.client("patient", kgo.DisableIdempotentWrite())
				outcome := make(chan error, 1)
				patient.Produce(c.ctx, &kgo.Record{Topic: tp.Topic, Value: []byte("10")}, func(_ *kgo.Record, err error) { outcome <- err })
				c.sleep(10 * time.Second)
				want(c, "the answers to a client that retries", len(outcome), 0)
				want(c, "the records read", m.values(tp, 0), numbers(0, 10))

				enlarge()
				c.await("the client's retry succeeds", func() bool { return len(outcome) > 0 })
				c.must(<-outcome)
				m.write(tp, acksAll, 11, 12)
				m.kill()
				m.start()
				c.awaitWhole()
				c.wantLog(tp, numbers(0, 12))
			})
		})
	}
}

func TestRetentionMakesRoomOnAFullDisk(t *testing.T) {
	// With one segment, the log must roll before anything can go.
	for _, end := range []int64{7, 40} {
		t.Run(fmt.Sprint("records=", end), func(t *testing.T) {
			simulate(t, oneNode(), func(c *cluster) {
				tp, m := c.create(c.newTopic("expiring", 1, c.retained("expiring", expiring())...))[0], c.node(1)
				m.write(tp, acksAll, 0, end)
				c.sleep(expiry / 2)
				m.fillDisk(0)
				m.wantRefusal(tp)
				m.awaitEmpty(tp)
				m.write(tp, acksAll, end, end+1)
				want(c, "the records read", m.values(tp, m.logStart(tp)), numbers(end, end+1))
			})
		})
	}
}

func TestFullFollowerLeavesTheISRAndReturns(t *testing.T) {
	// One of the two is the active controller in some runs, and has no room for metadata either.
	for _, id := range []int32{2, 3} {
		t.Run(fmt.Sprint("node", id), func(t *testing.T) {
			simulate(t, threeNodes(), func(c *cluster) {
				kept, brief := c.partitionOn123("kept"), c.partitionOn123("expiring", c.retained("expiring", expiring())...)
				leader, full := c.node(1), c.node(id)
				leader.write(kept, acksAll, 0, 10)
				leader.write(brief, acksAll, 0, 10)
				c.sleep(moment)
				enlarge := full.fillDisk(0)
				leader.write(kept, acksAll, 10, 100)
				c.awaitISR(kept, 1, 5-id)
				want(c, "the records read from the follower", full.values(kept, 0)[:10], numbers(0, 10))
				full.awaitEmpty(brief)

				enlarge()
				c.handTo(kept, full)
				full.write(kept, acksAll, 100, 101)
				c.wantLog(kept, numbers(0, 101))
			})
		})
	}
}

func TestFullLeaderRefusesWritesAndServesReads(t *testing.T) {
	simulate(t, threeNodes(), func(c *cluster) {
		kept, brief := c.partitionOn123("kept"), c.partitionOn123("expiring", c.retained("expiring", expiring())...)
		leader := c.node(1)
		leader.write(kept, acksAll, 0, 10)
		leader.write(brief, acksAll, 0, 40)
		c.sleep(expiry / 4)
		enlarge := leader.fillDisk(0)
		leader.wantRefusal(kept)
		c.sleep(expiry / 2)
		leader.wantRefusal(kept)
		want(c, "the records read", c.drain(c.client("consumer", kgo.ConsumeTopics(kept.Topic))), numbers(0, 10))
		want(c, "the log ends", c.logEnds(kept), []int64{10, 10, 10})

		leader.awaitEmpty(brief)
		leader.write(kept, acksAll, 10, 12)
		enlarge()
		c.wantLog(kept, numbers(0, 12))
	})
}
