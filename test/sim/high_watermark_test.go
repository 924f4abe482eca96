package sim

import (
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func TestHighWatermarkIsTheLeastLogEndInTheISR(t *testing.T) {
	simulate(t, threeNodes(), func(c *cluster) {
		tp, leader := c.partitionOn123("marks"), c.node(1)
		consumer := c.client("consumer", kgo.ConsumeTopics(tp.Topic))
		leader.write(tp, acksAll, 0, 6)
		release3 := c.holdBack(c.node(3))
		leader.write(tp, acksLeader, 6, 7)
		c.sleep(moment)
		release2 := c.holdBack(c.node(2))
		leader.write(tp, acksLeader, 7, 8)

		want(c, "the records read", c.drain(consumer), numbers(0, 6))
		want(c, "the log ends", c.logEnds(tp), []int64{8, 7, 6})
		want(c, "the high watermark", leader.highWatermark(tp), 6)

		release3()
		want(c, "the records read once node 3 has caught up", c.drain(consumer), numbers(6, 7))
		want(c, "the log ends", c.logEnds(tp), []int64{8, 7, 8})
		release2()
		want(c, "the records read once both have", c.drain(consumer), numbers(7, 8))
	})
}

func TestHighWatermarkMovesWhenTheSlowReplicaLeavesTheISR(t *testing.T) {
	simulate(t, threeNodes(), func(c *cluster) {
		tp, leader := c.partitionOn123("marks"), c.node(1)
		maxLag := leader.config.ReplicaLagTime
		consumer := c.client("consumer", kgo.ConsumeTopics(tp.Topic))
		leader.write(tp, acksAll, 0, 5)
		c.holdBack(c.node(3))
		leader.write(tp, acksLeader, 5, 7)
		fellBehind := time.Now()
		c.sleep(maxLag / 2)
		c.holdBack(c.node(2))
		leader.write(tp, acksLeader, 7, 8)

		c.sleep(time.Until(fellBehind.Add(maxLag - 2*moment)))
		want(c, "the records read", c.drain(consumer), numbers(0, 5))
		want(c, "the log ends", c.logEnds(tp), []int64{8, 7, 5})
		want(c, "the high watermark", leader.highWatermark(tp), 5)
		want(c, "the ISR just short of the limit", c.state(tp).isr, []int32{1, 2, 3})

		c.awaitISR(tp, 1, 2)
		if lag := time.Since(fellBehind); lag > maxLag*5/4 {
			c.t.Errorf("node 3 left the ISR after %v, with a limit of %v", lag, maxLag)
		}
		want(c, "the high watermark", leader.highWatermark(tp), 7)
		want(c, "the records read after the shrink", c.drain(consumer), numbers(5, 7))
		want(c, "the log ends", c.logEnds(tp), []int64{8, 7, 5})
	})
}

func TestFollowerBehindTheLogStartCopiesAfresh(t *testing.T) {
	simulate(t, separateController(), func(c *cluster) {
		const start, end = 20, 30
		tp := c.partitionOn123("trimmed")
		c.node(1).write(tp, acksAll, 0, 5)
		c.node(3).stopCleanly()
		c.node(1).write(tp, acksAll, 5, end)
		c.sleep(moment)
		for _, m := range c.nodesOf([]int32{2, 1}) {
			m.stopCleanly()
			m.setLogStart(tp, start)
		}
		for _, m := range c.brokerNodes() {
			m.start()
		}
		c.awaitWhole()
		c.awaitLeader(tp, 0).write(tp, acksAll, end, end+1)

		stored, _ := c.node(3).storedLog(tp)
		want(c, "node 3's first offset", splitBatches(stored)[0].BaseOffset(), start)
		near := c.client("near", kgo.ConsumeTopics(tp.Topic), kgo.Rack(rackOf(3)))
		want(c, "the records read", c.drain(near), numbers(start, end+1))
		want(c, "node 3's log start", fetched(c.node(3).call(fetchFrom(tp, start))).LogStartOffset, start)
	})
}

// setLogStart edits the checkpoint of a stopped node that has no other log start to remember.
func (m *machine) setLogStart(tp kafka.TopicPartition, offset int) {
	content := "0\n1\n" + tp.Topic + " 0 " + strconv.Itoa(offset) + "\n"
	m.cluster.must(vfs.ReplaceFile(m.disk, dataDir+"/log-start-offset-checkpoint", []byte(content)))
}
