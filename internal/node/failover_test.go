package node_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// forEachVictim runs a test on three combined nodes, once for the active controller and once for another.
func forEachVictim(t *testing.T, test func(c *cluster, victim, witness *machine)) {
	for _, name := range []string{"the active controller", "a follower"} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				nodes := c.three(combined, threeVoters)
				nodes[0].mustCreate("t", 3, 3)
				victim := active(nodes)
				if name == "a follower" {
					victim = without(nodes, victim)[0]
				}
				test(c, victim, without(nodes, victim)[1])
			})
		})
	}
}

func TestAKilledNodeIsReplacedOnEvidence(t *testing.T) {
	forEachVictim(t, func(c *cluster, victim, witness *machine) {
		began := time.Now()
		victim.kill()
		c.within(550*time.Millisecond-time.Since(began), "new leaders", func() bool { return witness.seesLeadersOtherThan(victim) })
		witness.mustCreate("u", 1, 2)
		startAll(victim)
		victim.awaitFullISRs()
		if n := c.logged("fenced a broker").Len(); n != 1 {
			t.Errorf("%d brokers were fenced", n)
		}
	})
}

func TestAFrozenNodeIsReplacedOnSilence(t *testing.T) {
	forEachVictim(t, func(c *cluster, victim, witness *machine) {
		victim.freeze()
		c.within(2200*time.Millisecond, "new leaders", func() bool { return witness.seesLeadersOtherThan(victim) })
		victim.host.Resume()
		witness.awaitFullISRs()
	})
}

func TestAShortPauseRaisesNoAlarm(t *testing.T) {
	forEachVictim(t, func(c *cluster, victim, _ *machine) {
		c.mustStayCalm(func() {
			victim.freeze()
			time.Sleep(900 * time.Millisecond)
			victim.host.Resume()
		})
	})
}

func TestALeaderThatHearsNobodyIsDeposed(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters)
		nodes[0].mustCreate("t", 3, 3)
		deaf := active(nodes)
		others := without(nodes, deaf)
		for _, other := range others {
			c.network.Cut(other.host, deaf.host)
		}
		c.within(5*time.Second, "new leaders", func() bool { return others[0].seesLeadersOtherThan(deaf) })
		deaf.reconnect()
		others[0].awaitFullISRs()
	})
}

func TestAnIsolatedNodeKnowsItAndComesBack(t *testing.T) {
	forEachVictim(t, func(c *cluster, victim, witness *machine) {
		victim.isolate()
		c.within(2200*time.Millisecond, "new leaders", func() bool { return witness.seesLeadersOtherThan(victim) })
		c.within(4*time.Second, "it knows that it is cut off", func() bool { return !victim.isReady() })
		witness.mustCreate("u", 1, 2)
		victim.reconnect()
		c.within(3*time.Second, "it is ready again", victim.isReady)
		// Readiness does not promise the newest metadata, and the old shows full ISRs too.
		c.within(time.Second, "it has the topic that it missed", func() bool { return victim.topics()["u"] != nil })
		victim.awaitFullISRs()
		victim.mustHaveTopics("t", "u")
	})
}

func TestAStoppingNodeHandsEverythingOver(t *testing.T) {
	forEachVictim(t, func(c *cluster, victim, witness *machine) {
		began := time.Now()
		victim.stop()
		if took := time.Since(began); took > 400*time.Millisecond || !witness.seesLeadersOtherThan(victim) {
			t.Errorf("after %v the partitions are %+v", took, witness.topics())
		}
		if witness.quorum().LeaderID == victim.id {
			t.Error("it still leads the quorum")
		}
		startAll(victim)
		victim.awaitFullISRs()
		c.mustNotHaveLogged("fenced", "without proof", "without having handed over")
	})
}

func TestAWholeClusterStopsAndStartsAgain(t *testing.T) {
	for name, end := range map[string]func(*machine){"SIGTERM": (*machine).stop, "kill": (*machine).kill, "power loss": (*machine).losePower} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				nodes := c.three(combined, threeVoters)
				nodes[1].mustCreate("t", 3, 3)
				began := time.Now()
				each(nodes, end)
				if took := time.Since(began); took > 3500*time.Millisecond {
					t.Errorf("stopping took %v", took)
				}
				startAll(nodes...)
				nodes[2].awaitFullISRs()
				if name == "SIGTERM" {
					c.mustNotHaveLogged("without proof")
				}
			})
		})
	}
}

func TestANodeWithoutItsQuorumWaitsAndStillStops(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters)
		nodes[0].mustCreate("t", 3, 3)
		last := active(nodes)
		each(without(nodes, last), (*machine).kill)
		c.within(4*time.Second, "it says whom it awaits", func() bool { return c.logged("waiting for the metadata quorum").Len() > 0 })
		_, why := last.get("/readyz")
		for _, gone := range without(nodes, last) {
			c.mustMention(why, gone.name+":9093")
		}
		if err := last.create("u", 1, 1); !errors.Is(err, kafka.RequestTimedOut) {
			t.Errorf("a write without a quorum gives %v", err)
		}
		began := time.Now()
		if last.stop(); time.Since(began) > 1500*time.Millisecond {
			t.Errorf("stopping took %v", time.Since(began))
		}
	})
}

func TestBrokersFindTheNextControllerInTime(t *testing.T) {
	for name, fail := range map[string]func(*machine){"SIGTERM": (*machine).stop, "kill": (*machine).kill, "SIGSTOP": (*machine).freeze} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				controllers := c.three(controllerOnly, threeVoters)
				// Kafka's own heartbeat interval would outlast the controllers' session.
				brokers := startAll(c.add(4, brokerOnly, threeVoters), c.add(5, brokerOnly, threeVoters, "broker.heartbeat.interval.ms=3000"))
				fail(active(controllers))
				brokers[0].mustCreate("t", 2, 2)
				time.Sleep(10 * time.Second)
				c.mustNotHaveLogged("fenced")

				brokers[1].kill()
				c.within(500*time.Millisecond, "new leaders", func() bool { return brokers[0].seesLeadersOtherThan(brokers[1]) })
			})
		})
	}
}

func TestBrokenConnectionsFenceNoLiveBroker(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters)
		leader := active(nodes)
		others := append(without(nodes, leader), startAll(c.add(4, brokerOnly, threeVoters))...)
		c.mustStayCalm(func() {
			for i := range 30 {
				c.network.Reset(leader.host, others[i%len(others)].host)
				time.Sleep(time.Duration(400+7*i) * time.Millisecond)
			}
		})
	})
}

// onMetadata sets a fault for one kind of operation on the metadata log.
func (m *machine) onMetadata(kind vfs.Op, fault func() error) {
	m.disk.SetFault(func(op vfs.Op, path string) error {
		if op == kind && strings.HasPrefix(path, metadataDir) {
			return fault()
		}
		return nil
	})
}

func TestSlowSyncsRaiseNoAlarm(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters)
		for _, m := range nodes {
			m.onMetadata(vfs.OpSync, func() error { time.Sleep(4 * time.Second); return nil })
		}
		c.mustStayCalm(func() { each(nodes, func(m *machine) { m.mustCreate(m.name, 1, 3) }) })
	})
}

func TestAnElectionOutlastsSlowSyncs(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters)
		for _, m := range nodes {
			m.onMetadata(vfs.OpSync, func() error { time.Sleep(400 * time.Millisecond); return nil })
		}
		victim := active(nodes)
		victim.kill()
		without(nodes, victim)[0].mustCreate("t", 1, 2)
	})
}

func TestAControllerWithAFullDiskStepsAside(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters)
		full := active(nodes)
		full.onMetadata(vfs.OpWrite, func() error { return syscall.ENOSPC })
		if err := full.create("t", 1, 1); err != nil && !errors.Is(err, kafka.RequestTimedOut) {
			t.Fatal(err)
		}
		full.mustCreate("u", 1, 1)
		leader := active(without(nodes, full))
		full.disk.SetFault(nil)
		c.within(2*time.Second, "it catches up", func() bool {
			return full.metric("tidemark_metadata_committed_index") == leader.metric("tidemark_metadata_committed_index")
		})
		c.mustNotHaveLogged("fenced")
	})
}

func TestAWriteWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	inCluster(t, func(c *cluster) {
		controllers := c.three(controllerOnly, threeVoters)
		broker, leader := startAll(c.add(4, brokerOnly, threeVoters))[0], active(controllers)
		var syncs atomic.Int32
		leader.onMetadata(vfs.OpSync, func() error {
			if syncs.Add(1) == 1 {
				c.network.Reset(leader.host, broker.host)
			}
			return nil
		})
		if err := broker.create("t", 1, 1); !errors.Is(err, kafka.RequestTimedOut) {
			t.Errorf("a write whose answer was lost gives %v", err)
		}
		c.within(time.Second, "the write takes effect", func() bool { return broker.topics()["t"] != nil })

		// A connection that died while idle is no reason to doubt the next write.
		broker.mustCreate("u", 1, 1)
		for i := range 10 {
			c.network.Reset(leader.host, broker.host)
			broker.mustCreate(fmt.Sprint("v", i), 1, 1)
		}
	})
}

func TestALaggardCatchesUpFromASnapshot(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters, "metadata.log.max.record.bytes.between.snapshots=200")
		nodes[2].kill()
		var names []string
		for i := range 10 {
			names = append(names, fmt.Sprint("t", i))
			nodes[0].mustCreate(names[i], 1, 1)
		}
		startAll(nodes[2])
		c.within(time.Second, "a snapshot", func() bool { return c.logged("caught up from a metadata snapshot").Len() > 0 })
		nodes[0].kill()
		nodes[2].mustCreate("u", 1, 1)
		nodes[2].mustHaveTopics(append(names, "u")...)
	})
}

// mustFail waits for the node to ask to be stopped, and stops it as the program would.
func (m *machine) mustFail(mentions ...string) {
	m.t.Helper()
	select {
	case <-m.process.node.Failed():
	case <-time.After(15 * time.Second):
		m.t.Fatalf("%s runs on", m.name)
	}
	m.mustMention(fmt.Sprint(m.process.node.Stop()), mentions...)
	m.process = nil
}

func TestABrokenDiskStopsItsNode(t *testing.T) {
	write := func(m *machine) {
		_, _ = m.requestAt(9092, &kmsg.ProduceRequest{Version: 9, Acks: 1, Topics: []kmsg.ProduceRequestTopic{
			{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: oneRecord()}}},
		}})
	}
	for name, test := range map[string]struct {
		op      vfs.Op
		path    string
		cause   error
		leading bool
		provoke func(leader *machine)
	}{
		"a leader's append":   {vfs.OpWrite, ".log", syscall.EIO, true, write},
		"a follower's append": {vfs.OpWrite, ".log", syscall.EROFS, false, write},
		"a checkpoint":        {vfs.OpOpen, "offset-checkpoint", syscall.EROFS, true, write},
		"a new partition":     {vfs.OpMkdir, "u-0", syscall.EIO, true, func(m *machine) { _ = m.create("u", 1, 3) }},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				nodes := c.three(combined, threeVoters)
				nodes[0].mustCreate("t", 1, 3)
				leader := nodes[nodes[0].topics()["t"][0].Leader-1]
				victim := leader
				if !test.leading {
					victim = without(nodes, leader)[0]
				}
				victim.disk.SetFault(func(op vfs.Op, path string) error {
					if op == test.op && strings.Contains(path, test.path) {
						return test.cause
					}
					return nil
				})
				test.provoke(leader)
				victim.mustFail(test.path, test.cause.Error())

				witness := without(nodes, victim)[0]
				c.within(time.Second, "new leaders", func() bool { return witness.seesLeadersOtherThan(victim) })
				witness.produce("t")
			})
		})
	}
}

func TestALeaderWithAFullDiskHandsOverWhenItIsStopped(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters)
		nodes[0].mustCreate("t", 1, 3)
		full := nodes[nodes[0].topics()["t"][0].Leader-1]
		full.produce("t")
		full.disk.SetFault(func(op vfs.Op, _ string) error { return map[vfs.Op]error{vfs.OpWrite: syscall.ENOSPC}[op] })
		_ = full.process.node.Stop() // there is no room for the proof of a clean stop
		full.process = nil

		witness := without(nodes, full)[0]
		c.within(time.Second, "a new leader", func() bool { return witness.seesLeadersOtherThan(full) })
		witness.produce("t")
	})
}
