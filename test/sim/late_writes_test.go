package sim

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// beginApart opens a transaction of the original protocol whose coordinator is
// node 1, with a partition that node 3 leads.
func (c *cluster) beginApart(name string) (*transactor, kafka.TopicPartition) {
	tp := c.partitionOn123(name)
	c.createTransactionState()
	c.handTo(tp, c.node(3))
	if c.state(transactionState()).leader != 1 {
		c.handTo(transactionState(), c.node(1))
	}
	c.awaitWhole()
	t := c.newTransactor(c.host("script"), name, 1)
	c.must(t.init(c.ctx))
	c.must(t.add(c.ctx, tp))
	return t, tp
}

func TestDeposedCoordinatorDoesNotVouchForALateWrite(t *testing.T) {
	s := separateController()
	s.brokers, s.settings["broker.session.timeout.ms"] = 4, 60_000
	simulate(t, s, func(c *cluster) {
		t, tp := c.beginApart("deposed")
		defer t.hangUp()
		c.must(t.produce(c.ctx, tp, batch.Record{}))
		heir, leader := c.node(2), c.node(3)
		heir.reassign(transactionState(), 1, 2, 4)
		c.sleep(moment)
		c.awaitWhole()

		// Neither the coordinator nor the leader hears of the move.
		heal := c.cut(links([]*machine{c.node(5)}, []*machine{c.node(1), leader}, controlPlane))
		heir.reassign(transactionState(), 2, 4)
		t.leaders[transactionState()] = heir.id
		c.must(t.end(c.ctx, false))
		c.await("the marker has replicated", func() bool { return leader.lastStable(tp) == 2 })

		want(c, "the late write was taken", t.produce(c.ctx, tp, batch.Record{}) == nil, false)
		heal()
		want(c, "it is refused for good", errors.Is(t.produce(c.ctx, tp, batch.Record{}), kerr.TransactionAbortable), true)
		want(c, "the end of the log", leader.logEnd(tp), 2)
	})
}

// A producer that changes protocols begins its next transaction in the epoch of the last.
func TestMarkerOfTheTransactionBeforeDoesNotFailAnAddingWrite(t *testing.T) {
	simulate(t, separateController(), func(c *cluster) {
		t, tp := c.beginApart("upgraded")
		defer t.hangUp()
		restore := c.slow([]link{{c.node(1).data, c.node(3).data}}, moment/4)
		c.must(t.end(c.ctx, true))
		t.version = 2
		c.must(t.write(c.ctx, tp, batch.Record{}))
		restore()
		c.must(t.end(c.ctx, true))
		c.await("the record can be read", func() bool { return c.node(3).lastStable(tp) == 3 })
	})
}
