package sim

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/pace"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// send returns a function that waits for the answer.
func (c *cluster) send(conn *rawclient.Conn, request kmsg.Request) (receive func() kmsg.Response) {
	id, err := conn.Send(request)
	c.must(err)
	return func() kmsg.Response {
		response := request.ResponseKind()
		c.must(conn.Receive(id, response))
		return response
	}
}

func (c *cluster) wantSilence(conn *rawclient.Conn) {
	c.t.Helper()
	conn.Timeout = moment
	if frame, err := conn.ReadFrame(); !errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("got %x and %v, want no answer", frame, err)
	}
	conn.Timeout = rawclient.DefaultTimeout
}

func TestOnlyAcksAllWaitsForFollowers(t *testing.T) {
	simulate(t, threeNodes(), func(c *cluster) {
		tp, leader := c.partitionOn123("acks"), c.node(1)
		release := c.holdBack(c.node(3))
		conn := leader.connect()

		c.send(conn, newProduce(tp, acksNone, "0"))
		c.wantSilence(conn)
		leader.write(tp, acksLeader, 1, 2)

		hurried := newProduce(tp, acksAll, "2")
		hurried.TimeoutMillis = 500
		sent := time.Now()
		c.wantCode("acks=all with a short timeout", produced(leader.call(hurried)).ErrorCode, kerr.RequestTimedOut)
		want(c, "its wait", time.Since(sent), 500*time.Millisecond+pace.Slack)

		// Two replicas have it, which is the minimum; but the ISR has three.
		patient := c.send(conn, newProduce(tp, acksAll, "3"))
		c.wantSilence(conn)
		want(c, "the log ends", c.logEnds(tp), []int64{4, 4, 0})
		release()
		c.wantCode("acks=all", produced(patient()).ErrorCode, nil)
		want(c, "the log ends at the acknowledgement", c.logEnds(tp), []int64{4, 4, 4})
		c.wantLog(tp, numbers(0, 4))
	})
}

func TestMinimumISR(t *testing.T) {
	simulate(t, threeNodes(), func(c *cluster) {
		tp, leader := c.partitionOn123("acks"), c.node(1)
		release3 := c.holdBack(c.node(3))
		leader.write(tp, acksAll, 0, 1)
		c.awaitISR(tp, 1, 2)

		release2 := c.holdBack(c.node(2))
		c.wantCode("acks=all while the ISR shrinks", produced(leader.call(newProduce(tp, acksAll, "1"))).ErrorCode, kerr.NotEnoughReplicasAfterAppend)
		c.wantCode("acks=all below the minimum", produced(leader.call(newProduce(tp, acksAll, "refused"))).ErrorCode, kerr.NotEnoughReplicas)
		leader.write(tp, acksLeader, 2, 3)
		c.send(leader.connect(), newProduce(tp, acksNone, "3"))
		c.sleep(moment)
		want(c, "the log ends", c.logEnds(tp), []int64{4, 1, 0})
		want(c, "the high watermark below the minimum", leader.highWatermark(tp), 1)

		release3()
		c.awaitISR(tp, 1, 3)
		want(c, "the high watermark at the minimum", leader.highWatermark(tp), 4)
		leader.write(tp, acksAll, 4, 5)
		release2()
		c.wantLog(tp, numbers(0, 5))
	})
}

func TestTopicMinimumISRBeatsTheClusters(t *testing.T) {
	simulate(t, separateController(), func(c *cluster) {
		strict, lax := c.partitionOn123("strict", "min.insync.replicas", "3"), c.partitionOn123("lax", "min.insync.replicas", "1")
		c.node(3).stopCleanly()
		c.wantCode("two of three", produced(c.node(1).call(newProduce(strict, acksAll, "refused"))).ErrorCode, kerr.NotEnoughReplicas)
		c.node(2).stopCleanly()
		c.node(1).write(lax, acksAll, 0, 1)
	})
}

func TestProduceIsPipelined(t *testing.T) {
	simulate(t, threeNodes(), func(c *cluster) {
		tp, conn := c.partitionOn123("pipeline"), c.node(1).connect()
		release := c.holdBack(c.node(3))
		var answers []func() kmsg.Response
		for i, value := range numbers(0, 5) {
			answers = append(answers, c.send(conn, newProduce(tp, []int16{acksAll, acksLeader}[i%2], value)))
		}
		read := c.send(conn, fetchFrom(tp, 0))

		// All are appended while the first waits, and no answer overtakes it.
		c.wantSilence(conn)
		want(c, "the log ends", c.logEnds(tp), []int64{5, 5, 0})
		release()
		for i, answer := range answers {
			result := produced(answer())
			c.wantCode("a write", result.ErrorCode, nil)
			want(c, "its offset", result.BaseOffset, int64(i))
		}
		want(c, "the high watermark in the fetch behind them", fetched(read()).HighWatermark, 5)
	})
}

func TestDeposedLeaderFailsItsWaitingWrites(t *testing.T) {
	simulate(t, threeNodes(), func(c *cluster) {
		tp, old := c.partitionOn123("deposed"), c.node(1)
		old.write(tp, acksAll, 0, 2)
		heal := c.cut(c.around(bothPlanes, old))
		doomed := c.send(old.connect(), newProduce(tp, acksAll, "doomed"))
		c.awaitLeader(tp, 0).write(tp, acksAll, 2, 4)
		heal()
		c.wantCode("the write that waited", produced(doomed()).ErrorCode, kerr.NotLeaderForPartition)
		c.wantLog(tp, numbers(0, 4))
	})
}
