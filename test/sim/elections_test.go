package sim

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const (
	longestLogElection = "elected the replica with the longest log"
	uncleanElection    = "elected a leader uncleanly"
)

// shrinkToLeader leaves node 1 alone in the ISR. Node 2 fell out first, with 3
// records. Node 3 has all 6 that are committed, and is the ELR. Node 1 has 7.
func (c *cluster) shrinkToLeader(tp kafka.TopicPartition) (release func()) {
	leader := c.node(1)
	leader.write(tp, acksAll, 0, 3)
	release2 := c.holdBack(c.node(2))
	leader.write(tp, acksAll, 3, 6)
	release3 := c.holdBack(c.node(3))
	leader.write(tp, acksLeader, 6, 7)
	c.awaitISR(tp, 1)
	want(c, "the ELR", c.state(tp).elr, []int32{3})
	want(c, "the log ends", c.logEnds(tp), []int64{7, 3, 6})
	return func() {
		c.reset(c.around(dataPlane, leader)) // or the records that were held in transit would arrive
		release2()
		release3()
	}
}

func (c *cluster) wantNoLeaderFor(tp kafka.TopicPartition, d time.Duration) {
	c.t.Helper()
	c.await(tp.String()+" has no leader", func() bool { return c.state(tp).leader == kafka.NoNode })
	epoch := c.state(tp).epoch
	c.sleep(d)
	want(c, "the leader", c.state(tp).leader, kafka.NoNode)
	want(c, "the leader epoch", c.state(tp).epoch, epoch)
}

func TestEligibleReplicaSucceedsTheLastInSync(t *testing.T) {
	simulate(t, threeNodes(), func(c *cluster) {
		tp := c.partitionOn123("eligible")
		release := c.shrinkToLeader(tp)
		c.node(1).losePower(nil)
		c.node(1).start()
		want(c, "the new leader", c.awaitLeader(tp, 0).id, 3)
		release()
		c.wantLog(tp, numbers(0, 6))
		want(c, "the elections by log", c.mentions(longestLogElection), 0)
	})
}

func TestLongestLogLeadsWhenNoReplicaIsKnownToBeWhole(t *testing.T) {
	simulate(t, separateController(), func(c *cluster) {
		tp := c.partitionOn123("longest")
		release := c.shrinkToLeader(tp)
		c.node(3).kill()
		c.node(1).losePower(nil)
		c.node(1).start()
		release()
		// The last leader is back, and so short that it must not lead.
		c.await("node 1 is back", c.node(1).ready)
		want(c, "the log ends", c.logEnds(tp), []int64{0, 3, 6})
		c.wantNoLeaderFor(tp, patience)

		c.node(3).start()
		want(c, "the new leader", c.awaitLeader(tp, c.state(tp).epoch).id, 3)
		c.wantLog(tp, numbers(0, 6))
		want(c, "the elections by log", c.mentions(longestLogElection), 1)
	})
}

// Node 2's log ends in a higher epoch than node 3's, with a record that never
// committed. Node 3 then committed an older record there, and wrote none itself.
func TestLongestLogIsNotOneThatPartedFromACommittedRecord(t *testing.T) {
	simulate(t, separateController(), func(c *cluster) {
		tp := c.partitionOn123("parted")
		c.node(1).write(tp, acksAll, 0, 2)
		release2 := c.holdBack(c.node(2))
		c.node(1).write(tp, acksLeader, 2, 3)
		c.sleep(moment)
		c.node(1).kill()
		want(c, "the second leader", c.awaitLeader(tp, 0).id, 2)
		c.wantCode("its own write", produced(c.node(2).call(newProduce(tp, acksLeader, "uncommitted"))).ErrorCode, nil)
		epoch := c.state(tp).epoch
		c.node(2).kill()
		want(c, "the third leader", c.awaitLeader(tp, epoch).id, 3)
		c.node(1).start()
		c.awaitISR(tp, 1, 3)
		want(c, "the high watermark", c.node(3).highWatermark(tp), 3)

		c.node(1).kill()
		c.node(3).kill()
		c.sleep(2 * c.node(3).config.BrokerSessionTimeout)
		release2()
		for _, m := range c.nodesOf([]int32{2, 1, 3}) {
			m.start()
			c.await(m.name+" is back", m.ready)
		}
		c.wantLog(tp, numbers(0, 3))
	})
}

func TestUncleanElectionOnlyWhenAsked(t *testing.T) {
	s := separateController()
	s.mayLoseRecords = true
	simulate(t, s, func(c *cluster) {
		tp := c.partitionOn123("careful")
		release := c.shrinkToLeader(tp)
		c.node(3).kill()
		c.node(1).kill()
		release()
		c.wantNoLeaderFor(tp, patience)
		epoch := c.state(tp).epoch

		c.wantCode("a preferred election", c.node(2).elect(tp, 0), kerr.PreferredLeaderNotAvailable)
		c.wantCode("an unclean election", c.node(2).elect(tp, 1), nil)
		want(c, "the new leader", c.awaitLeader(tp, epoch).id, 2)
		want(c, "the warnings", c.mentions(uncleanElection), 1)
		c.node(1).start()
		c.node(3).start()
		c.wantLog(tp, numbers(0, 3))
	})
}

func (m *machine) elect(tp kafka.TopicPartition, electionType int8) (code int16) {
	request := kmsg.NewPtrElectLeadersRequest()
	request.Version, request.ElectionType = 2, electionType
	request.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: tp.Topic, Partitions: []int32{tp.Partition}}}
	return m.call(request).(*kmsg.ElectLeadersResponse).Topics[0].Partitions[0].ErrorCode
}

func TestUncleanElectionWhereTheTopicAllowsIt(t *testing.T) {
	s := separateController()
	s.mayLoseRecords = true
	simulate(t, s, func(c *cluster) {
		tp := c.partitionOn123("reckless", "unclean.leader.election.enable", "true")
		release := c.shrinkToLeader(tp)
		c.node(3).kill()
		c.sleep(2 * c.node(3).config.BrokerSessionTimeout)
		c.node(1).kill()
		release()
		want(c, "the new leader", c.awaitLeader(tp, 0).id, 2)
		want(c, "the warnings", c.mentions(uncleanElection), 1)
		c.node(1).start()
		c.node(3).start()
		c.wantLog(tp, numbers(0, 3))
	})
}

func TestPreferredLeaderReturnsByItself(t *testing.T) {
	s := threeNodes()
	s.settings["auto.leader.rebalance.enable"], s.settings["leader.imbalance.check.interval.seconds"] = true, 5
	simulate(t, s, func(c *cluster) {
		tp := c.partitionOn123("preferred")
		c.node(1).stopCleanly()
		c.awaitLeader(tp, 0).write(tp, acksAll, 0, 3)
		epoch := c.state(tp).epoch
		c.node(1).start()
		want(c, "the next leader", c.awaitLeader(tp, epoch).id, 1)
		c.wantLog(tp, numbers(0, 3))
	})
}
