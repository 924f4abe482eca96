package node_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/node"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func (m *machine) loseMetadata() {
	m.t.Helper()
	m.kill()
	if err := m.disk.RemoveAll(metadataDir); err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) mustHaveVoters(want int) {
	m.t.Helper()
	if got := m.quorum(); len(got.CurrentVoters) != want || len(got.Observers) != 0 {
		m.t.Errorf("the quorum is %+v", got)
	}
}

func (m *machine) producerID() int64 {
	return ask[*kmsg.InitProducerIDResponse](m, &kmsg.InitProducerIDRequest{Version: 1}).ProducerID
}

func TestEveryVoterCanBeWipedInTurn(t *testing.T) {
	for _, voters := range []string{threeVoters, threeServers} {
		inCluster(t, func(c *cluster) {
			nodes := c.three(combined, voters)
			nodes[0].mustCreate("t", 3, 3)
			for _, m := range nodes {
				m.wipe()
				startAll(m)
				m.mustHaveVoters(3)
				m.mustHaveTopics("t")
				m.awaitFullISRs()
			}
			if founded, replaced := c.logged("founded").Len(), c.logged("replacing a voter").Len(); founded != 1 || replaced != 3 {
				t.Errorf("%d foundings and %d replacements", founded, replaced)
			}
		})
	}
}

func TestTwoOfFiveVotersCanBeWipedAtOnce(t *testing.T) {
	inCluster(t, func(c *cluster) {
		for id := range int32(5) {
			c.add(id, combined, "controller.quorum.voters=0@n0:9093,1@n1:9093,2@n2:9093,3@n3:9093,4@n4:9093")
		}
		leader := active(startAll(c.machines...))
		wiped := []*machine{leader, without(c.machines, leader)[0]}
		each(wiped, (*machine).wipe)
		startAll(wiped...)
		leader.mustHaveVoters(5)
	})
}

func TestAWipedVoterDoesNotHelpToElect(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters)
		nodes[2].kill()
		nodes[0].mustCreate("t", 1, 1) // known to nodes 1 and 2 alone
		nodes[0].kill()
		nodes[1].wipe()
		nodes[1].launch()
		nodes[2].launch().mustWait()
		c.mustNotHaveLogged("no majority")

		startAll(nodes[0])
		each(nodes[1:], (*machine).mustStart)
		nodes[1].mustHaveTopics("t")
	})
}

func TestAVoterRejoinsWithWhateverDiskItHas(t *testing.T) {
	inCluster(t, func(c *cluster) {
		third := c.three(combined, threeVoters)[2]
		third.mustCreate("t", 3, 3)
		third.loseMetadata()
		startAll(third)
		third.mustHaveVoters(3)

		// It starts once without its volume, and then with it again.
		third.kill()
		volume := third.disk
		third.wipe()
		startAll(third)
		third.mustCreate("u", 1, 3)
		third.kill()
		third.disk = volume
		startAll(third)
		c.within(5*time.Second, "its old Raft id votes again", func() bool {
			return c.logged("gets its vote").Len() == 3 && len(third.quorum().CurrentVoters) == 3
		})
		third.awaitFullISRs()
		third.mustHaveTopics("t", "u")
	})
}

func TestAVoterRestoredFromABackupStops(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(controllerOnly, threeVoters)
		follower := without(nodes, active(nodes))[0]
		backup := follower.disk.Clone()
		startAll(c.add(4, brokerOnly, threeVoters))[0].mustCreate("t", 1, 1)
		time.Sleep(time.Second)
		follower.kill()
		follower.disk = backup
		follower.launch().mustRefuse("once stored", metadataDir)
	})
}

func TestRecoveryFromOneSurvivor(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters)
		survivor, broker := nodes[1], startAll(c.add(4, brokerOnly, threeVoters))[0]
		survivor.mustCreate("t", 4, 4)
		time.Sleep(time.Second)
		clusterID, epoch, producerID := *survivor.metadata().ClusterID, survivor.topics()["t"][0].LeaderEpoch, survivor.producerID()
		if _, err := node.Recover(survivor.config(), survivor.disk, false); err == nil {
			t.Fatal("a running node was recovered")
		}
		each(c.machines, (*machine).kill)
		stale := nodes[2].disk.Clone()
		nodes[0].wipe()
		nodes[2].wipe()
		for _, m := range nodes {
			m.launch()
		}
		survivor.mustWait()
		for _, m := range nodes {
			_, why := m.get("/readyz")
			c.mustMention(why, "no majority", "tidemark quorum recover")
		}
		if c.logged("no majority").Len() < 3 {
			t.Error("not every node has said what is wrong")
		}

		each(nodes, (*machine).kill)
		if _, err := node.Recover(nodes[0].config(), nodes[0].disk, false); err == nil {
			t.Fatal("a blank node was recovered")
		}
		if found, err := node.Recover(survivor.config(), survivor.disk, false); err != nil || found.Image.Topic("t") == nil {
			t.Fatal(found, err)
		}
		survivor.disk = survivor.disk.Crash(nil)
		startAll(nodes[0], survivor, broker)

		nodes[2].disk = stale
		nodes[2].launch().mustRefuse("recovered", metadataDir)
		nodes[2].loseMetadata()
		startAll(nodes[2])
		broker.awaitFullISRs()
		if got := broker.quorum(); len(got.CurrentVoters) != 3 || *broker.metadata().ClusterID != clusterID {
			t.Errorf("the quorum is %+v", got)
		}
		if broker.topics()["t"][0].LeaderEpoch < epoch+1000 || broker.producerID() < producerID+1_000_000 {
			t.Error("epochs or producer ids could be used twice")
		}
	})
}

func TestPartitionsKeepANodeFromFounding(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters)
		nodes[0].mustCreate("t", 1, 3)
		nodes[0].produce("t")
		each(nodes, (*machine).loseMetadata)
		nodes[0].wipe()
		nodes[1].wipe()
		for _, m := range nodes {
			m.launch()
		}
		nodes[2].mustRefuse("holds partitions", metadataDir)
		nodes[0].mustWait()
		if _, err := nodes[2].disk.Stat(metadataDir); err == nil || c.logged("founded").Len() != 1 {
			t.Error("the refused start left its mark")
		}
	})
}

func TestABrokerKeepsItsPartitionsFromANewQuorum(t *testing.T) {
	for _, clusterID := range []string{"", "tidemark.cluster.id=ours"} {
		inCluster(t, func(c *cluster) {
			const oneVoter = "controller.quorum.voters=1@n1:9093"
			controller, broker := c.add(1, controllerOnly, oneVoter, clusterID), c.add(2, brokerOnly, oneVoter)
			startAll(controller, broker)
			broker.mustCreate("t", 1, 1)
			broker.produce("t")
			broker.stop()
			startAll(broker)

			controller.wipe()
			startAll(controller)
			c.within(5*time.Second, "it stops being ready", func() bool { return !broker.isReady() })
			broker.mustHaveTopics("t")
			broker.kill()
			c.mustMention(fmt.Sprint(broker.launch().outcome()), "log.dirs")
			if content, err := vfs.ReadFile(broker.disk, "/data/t-0/00000000000000000000.log"); len(content) == 0 {
				t.Errorf("its records are gone: %v", err)
			}
		})
	}
}

func TestAWipedBrokerGetsItsIDBack(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.three(combined, threeVoters)
		broker := startAll(c.add(4, brokerOnly, threeVoters))[0]
		broker.mustCreate("t", 4, 4)
		broker.losePower()
		broker.wipe()
		startAll(broker)
		broker.awaitFullISRs()
	})
}
