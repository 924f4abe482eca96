package node_test

import "testing"

func TestABrokerSaysWhenTheClustersMinimumISRIsBelowItsOwn(t *testing.T) {
	inCluster(t, func(c *cluster) {
		const voter = "controller.quorum.voters=1@n1:9093"
		nodes := startAll(c.add(1, controllerOnly, voter), c.add(2, brokerOnly, voter), c.add(3, brokerOnly, voter, "min.insync.replicas=2"))
		nodes[2].mustCreate("t", 1, 2)
		if lines := c.logged("min.insync.replicas has no effect").All(); len(lines) != 1 || lines[0].LoggerName != "n3" {
			t.Errorf("want one warning from n3, got %v", lines)
		}
	})
}
