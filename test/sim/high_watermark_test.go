package sim

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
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
