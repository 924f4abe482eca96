package node_test

import (
	"fmt"
	"testing"
	"time"
)

func TestAPartitionWithoutALeaderSaysWhomItAwaits(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters, "min.insync.replicas=2")
		nodes[0].mustCreate("t", 1, 3)
		each(nodes, (*machine).kill)
		startAll(nodes[:2]...)
		c.within(10*time.Second, "a complaint", func() bool { return c.logged("partitions have no leader").Len() > 0 })
		c.mustMention(fmt.Sprint(c.logged("partitions have no leader").All()[0].ContextMap()), "t-0", "absent:[3]")

		startAll(nodes[2])
		nodes[0].awaitFullISRs()
		complaints := c.logged("partitions have no leader").Len()
		time.Sleep(time.Minute)
		if c.logged("partitions have no leader").Len() != complaints {
			t.Error("the complaints go on")
		}
	})
}
