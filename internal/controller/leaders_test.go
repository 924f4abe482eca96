package controller

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func TestElections(t *testing.T) {
	for name, test := range map[string]struct {
		events func(*cluster)
		want   string
	}{
		"a follower is lost":   {func(c *cluster) { c.lose(2) }, "1@0 of[1 2 3] isr[1 3]"},
		"the leader is lost":   {func(c *cluster) { c.lose(1) }, "2@1 of[1 2 3] isr[2 3]"},
		"the leader restarts":  {func(c *cluster) { c.restartCleanly(1) }, "2@1 of[1 2 3] isr[2 3]"},
		"two are lost at once": {func(c *cluster) { c.pass(9, 1, 2) }, "3@1 of[1 2 3] isr[3] elr[1 2]"},
		"all are lost in turn": {func(c *cluster) { c.lose(3, 2, 1) }, "-1@1 of[1 2 3] elr[2 1]"},
		"one that fell behind returns": {
			func(c *cluster) { c.lose(3, 2, 1); c.beat(3) }, "-1@1 of[1 2 3] elr[2 1]",
		},
		"an eligible one returns": {
			func(c *cluster) { c.lose(3, 2, 1); c.restartCleanly(2) }, "2@2 of[1 2 3] isr[2] elr[1]",
		},
		"an eligible one returns uncleanly": {
			func(c *cluster) { c.lose(3, 2, 1); c.restartUncleanly(2); c.report(2, 0) }, "-1@1 of[1 2 3] elr[1] last[2]",
		},
		"the last in sync restarts uncleanly": {
			func(c *cluster) { c.setISR(1, 3); c.setISR(1); c.restartUncleanly(1) }, "3@1 of[1 2 3] isr[3] last[1]",
		},
		"the ISR regains its minimum": {
			func(c *cluster) { c.setISR(1); c.restartWiped(2); c.setISR(1, 3) }, "1@0 of[1 2 3] isr[1 3]",
		},
		"the minimum falls to the ISR": {
			func(c *cluster) { c.setISR(1); c.settings.MinInsyncReplicas = 1; c.failOver() }, "1@0 of[1 2 3] isr[1]",
		},
		"the minimum rises": {
			func(c *cluster) { c.setISR(1); c.settings.MinInsyncReplicas = 3; c.failOver() }, "1@1 of[1 2 3] isr[1] last[2 3]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3).assign(ids{1, 2, 3})
			test.events(c)
			c.want(test.want)
			wantSame(t, "risky elections", c.count(UncleanElection)+c.count(LongestLogElection), 0)
		})
	}
}

func TestSoleReplicaLeadsAgainInANewEpoch(t *testing.T) {
	c := newCluster(t, 1).assign(ids{1})
	c.restartWiped(1)
	c.want("1@2 of[1] isr[1]")
	wantSame(t, "unclean restarts", c.count(UncleanRestart), 1)
}

// afterPowerLoss has brokers 1 and 2 as the last eligible replicas, both back
// without proof, and broker 3 still down.
func afterPowerLoss(t *testing.T) *cluster {
	c := newCluster(t, 3).assign(ids{1, 2, 3})
	c.lose(3, 2, 1)
	c.restartUncleanly(1, 2)
	c.want("-1@1 of[1 2 3] last[1 2]")
	return c
}

func TestLongestLogWins(t *testing.T) {
	for name, test := range map[string]struct {
		logs   [3]ids // the epoch of each record
		leader int32
	}{
		"the furthest end":                     {[3]ids{{0}, {0, 0}, {0}}, 2},
		"the highest epoch":                    {[3]ids{{0, 0, 0}, {0, 1}, {0}}, 2},
		"the preferred among equals":           {[3]ids{{0}, {0}, {0}}, 1},
		"another, if the eligible lost a tail": {[3]ids{{0}, {}, {0, 0, 1}}, 3},
		"not a deposed leader's short tail":    {[3]ids{{0}, {0, 0, 0}, {0, 1}}, 2},
		"not a deposed leader's long tail":     {[3]ids{{0}, {0, 0, 0}, {0, 1, 1, 1, 2}}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			c := afterPowerLoss(t)
			c.beat(3)
			for i, log := range test.logs {
				wantSame(t, "the leader before all have reported", c.state().Leader, kafka.NoNode)
				c.report(int32(i+1), log...)
			}
			wantSame(t, "the event", c.events[len(c.events)-1], Event{LongestLogElection, test.leader, kafka.TopicPartition{Topic: subject}})
			wantSame(t, "the leader", c.state().Leader, test.leader)
			wantSame(t, "reports kept", len(c.controller.recoveries), 0)
		})
	}
}

func TestLongestLogWaitsOnlySoLongForOthers(t *testing.T) {
	c := afterPowerLoss(t)
	c.report(1, 0)
	c.pass(20)
	c.report(2, 0, 0)
	c.pass(c.settings.RecoveryWaitTicks - 1)
	c.report(2, 0, 0)
	c.want("-1@1 of[1 2 3] last[1 2]")
	c.pass(1)
	c.want("2@2 of[1 2 3] isr[2] last[1]")
}

func TestLongestLogKeepsWaiting(t *testing.T) {
	for name, events := range map[string]func(*cluster){
		"for an eligible replica":     func(*cluster) {},
		"for all after a wipe":        func(c *cluster) { c.restartWiped(2); c.report(2) },
		"for a process's own report":  func(c *cluster) { c.report(2, 0); c.restartUncleanly(2) },
		"for a reporter that is lost": func(c *cluster) { c.report(2, 0); c.controller.Suspect(2); c.pass(3, 2) },
		"for a report on this epoch": func(c *cluster) {
			r := logReport(c.image, 2, 0)
			r.Logs[0].LeaderEpoch--
			c.handle(r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := afterPowerLoss(t)
			c.report(1, 0)
			events(c)
			c.pass(20)
			wantSame(t, "the leader", c.state().Leader, kafka.NoNode)
		})
	}
}

func TestOperatorEndsTheWaitForAReplica(t *testing.T) {
	begin := func() *cluster {
		c := afterPowerLoss(t)
		c.restartWiped(1)
		c.report(1)
		c.report(2, 0)
		return c
	}
	c := begin()
	wantSame(t, "an unclean election", c.elect(uncleanElection), kafka.None)
	c.want("2@2 of[1 2 3] isr[2]")
	wantSame(t, "events", c.count(UncleanElection), 1)

	c = begin()
	c.must(c.unregister(3))
	c.want("2@2 of[1 2 3] isr[2] last[1] wiped[1]")
}

func TestUncleanElectionsFollowTheSetting(t *testing.T) {
	const elected, waiting = "3@1 of[1 2 3] isr[3]", "-1@1 of[1 2 3] elr[2 1]"
	for name, test := range map[string]struct {
		file           bool
		cluster, topic string
		want           string
	}{
		"by default":            {want: waiting},
		"file":                  {file: true, want: elected},
		"cluster":               {cluster: "true", want: elected},
		"topic":                 {topic: "TRUE", want: elected},
		"cluster over the file": {file: true, cluster: "false", want: waiting},
		"topic over the rest":   {file: true, cluster: "true", topic: "false", want: waiting},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3, func(s *Settings) { s.UncleanElections = test.file })
			if test.cluster != "" {
				d := newDraft(c.image)
				d.setConfigs(&metadata.SetConfig{Scope: metadata.ClusterScope, Key: metadata.UncleanElectionsKey, Value: test.cluster})
				c.commit(c.controller.adopt(d))
			}
			var configs []string
			if test.topic != "" {
				configs = append(configs, metadata.UncleanElectionsKey+"="+test.topic)
			}
			c.assign(ids{1, 2, 3}, configs...).setISR(1, 2)
			c.lose(2, 1)
			c.want(test.want)
			wantSame(t, "flagged", c.count(UncleanElection) == 1, test.want == elected)
		})
	}
}

func TestElectLeaders(t *testing.T) {
	c := newCluster(t, 2).assign(ids{1, 2})
	wantSame(t, "preferred, which leads", c.elect(preferredElection), kafka.ElectionNotNeeded)
	c.restartCleanly(1)
	wantSame(t, "unclean, with a leader", c.elect(uncleanElection), kafka.ElectionNotNeeded)
	wantSame(t, "preferred, out of sync", c.elect(preferredElection), kafka.PreferredLeaderNotAvailable)
	c.setISR(2, 1)

	all := c.handle(&kmsg.ElectLeadersRequest{}).(*kmsg.ElectLeadersResponse)
	wantSame(t, "preferred, for all", all.Topics[0].Partitions[0].ErrorCode, 0)
	c.want("1@2 of[1 2] isr[2 1]")
	c.lose(1, 2)
	wantSame(t, "unclean, with nobody live", c.elect(uncleanElection), kafka.EligibleLeadersNotAvailable)
}

func TestPreferredLeadersReturn(t *testing.T) {
	for every, want := range map[int]string{0: "2@1 of[1 2] isr[2 1]", 10: "1@2 of[1 2] isr[2 1]"} {
		c := newCluster(t, 2, func(s *Settings) { s.PreferredCheckTicks = every }).assign(ids{1, 2})
		c.restartCleanly(1)
		c.pass(10)
		c.setISR(2, 1)
		c.pass(9)
		wantSame(t, "the leader between checks", c.state().Leader, 2)
		c.pass(1)
		c.want(want)
	}
}
