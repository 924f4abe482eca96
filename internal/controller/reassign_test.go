package controller

import (
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func TestReassignmentBegins(t *testing.T) {
	for name, test := range map[string]struct {
		isr, target ids
		want        string
	}{
		"the same":                       {ids{1, 2, 3}, ids{1, 2, 3}, "1@0 of[1 2 3] isr[1 2 3]"},
		"another order":                  {ids{1, 2, 3}, ids{3, 2, 1}, "1@0 of[3 2 1] isr[1 2 3]"},
		"a move":                         {ids{1, 2, 3}, ids{4, 2, 3}, "1@0 of[4 2 3 1] isr[1 2 3] adding[4] removing[1]"},
		"without a follower":             {ids{1, 2, 3}, ids{1, 2}, "1@1 of[1 2] isr[1 2]"},
		"without the leader":             {ids{1, 2, 3}, ids{3}, "3@1 of[3] isr[3]"},
		"down to one that lags":          {ids{1, 2}, ids{3}, "1@0 of[3 1 2] isr[1 2] removing[1 2]"},
		"down to two, of which one lags": {ids{1, 2}, ids{1, 3}, "1@0 of[1 3 2] isr[1 2] removing[2]"},
		"down to the last in sync":       {ids{1}, ids{1}, "1@1 of[1] isr[1]"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 4).assign(ids{1, 2, 3})
			c.setISR(test.isr...)
			wantSame(t, "the code", c.reassign(test.target...), kafka.None)
			c.want(test.want)
		})
	}
}

func TestMoveCompletesWhenEveryNewReplicaIsInSync(t *testing.T) {
	c := newCluster(t, 4).assign(ids{1, 2})
	c.must(c.reassign(3, 4))
	c.setISR(1, 2, 4)
	c.want("1@0 of[3 4 1 2] isr[1 2 4] adding[3 4] removing[1 2]")
	wantSame(t, "the last change", c.propose(proposal(c.image, 1, 2, 4, 3)), kafka.NewLeaderElected)
	c.want("3@1 of[3 4] isr[4 3]")
	wantSame(t, "events", c.count(ReassignmentCompleted), 1)
}

func TestMoveWaitsUntilThoseThatStayMakeTheMinimum(t *testing.T) {
	c := newCluster(t, 4).assign(ids{1, 2, 3})
	c.setISR(1)
	c.must(c.reassign(4, 2, 3))
	c.setISR(1, 4)
	c.want("1@0 of[4 2 3 1] isr[1 4] adding[4] removing[1]")
	wantSame(t, "the last change", c.propose(proposal(c.image, 1, 4, 2)), kafka.NewLeaderElected)
	c.want("4@1 of[4 2 3] isr[4 2]")
}

func TestRaisedFactorRaisesTheMinimumOnlyAtTheEnd(t *testing.T) {
	c := newCluster(t, 3).assign(ids{1})
	c.must(c.reassign(1, 2, 3))
	c.setISR(1, 2)
	c.setISR(1)
	wantSame(t, "the minimum on the way", c.image.MinISR(c.image.Topic(subject), 0), 1)
	c.want("1@0 of[1 2 3] isr[1] adding[2 3]") // the leader commits alone, so 2 is not eligible
	c.setISR(1, 2, 3)
	wantSame(t, "the minimum at the end", c.image.MinISR(c.image.Topic(subject), 0), 2)
	c.want("1@1 of[1 2 3] isr[1 2 3]")
}

func TestReassignmentKeepsTheFactorIfAsked(t *testing.T) {
	c := newCluster(t, 4).assign(ids{1, 2})
	wantSame(t, "more", c.reassignAs(1, ids{1, 2, 3}), kafka.InvalidReplicationFactor)
	wantSame(t, "fewer", c.reassignAs(1, ids{1}), kafka.InvalidReplicationFactor)
	wantSame(t, "as many", c.reassignAs(1, ids{1, 3}), kafka.None)
	wantSame(t, "as many as the target under way", c.reassignAs(1, ids{1, 4}), kafka.None)
	c.want("1@1 of[1 4 2] isr[1 2] adding[4] removing[2]")
}

func TestCancelReassignment(t *testing.T) {
	for name, test := range map[string]struct {
		events func(*cluster)
		code   kafka.ErrorCode
		want   string
	}{
		"at once":              {func(*cluster) {}, kafka.None, "1@1 of[1 2] isr[1 2]"},
		"twice":                {func(c *cluster) { c.must(c.reassign()) }, kafka.NoReassignmentInProgress, "1@1 of[1 2] isr[1 2]"},
		"half way":             {func(c *cluster) { c.setISR(1, 2, 3) }, kafka.None, "1@1 of[1 2] isr[1 2]"},
		"with a new leader":    {func(c *cluster) { c.setISR(1, 2, 3); c.must(c.elect(preferredElection)) }, kafka.None, "1@2 of[1 2] isr[1 2]"},
		"below the minimum":    {func(c *cluster) { c.setISR(1) }, kafka.None, "1@1 of[1 2] isr[1] elr[2]"},
		"after another target": {func(c *cluster) { c.setISR(1, 2, 3); c.must(c.reassign(2, 5)) }, kafka.None, "1@2 of[2 1] isr[1 2]"},
		"when records rest on a new replica": {
			func(c *cluster) { c.setISR(1, 3) }, kafka.InvalidReplicaAssignment, "1@0 of[3 4 1 2] isr[1 3] adding[3 4] removing[1 2]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 5).assign(ids{1, 2})
			c.must(c.reassign(3, 4))
			test.events(c)
			wantSame(t, "the code", c.reassign(), test.code)
			c.want(test.want)
		})
	}
}

func TestNewTargetKeepsAReplicaThatRecordsRestOn(t *testing.T) {
	c := newCluster(t, 4).assign(ids{1, 2})
	c.must(c.reassign(3, 4))
	c.setISR(1, 3)
	c.must(c.reassign(1, 2))
	c.want("1@1 of[1 2 3] isr[1 3] adding[3] removing[3]")
	c.setISR(1, 3, 2)
	c.want("1@2 of[1 2] isr[1 2]")
}

func TestCancelThatLosesRecordsIsFlagged(t *testing.T) {
	c := newCluster(t, 3).assign(ids{1}, metadata.UncleanElectionsKey+"=true")
	c.must(c.reassign(2, 3))
	c.setISR(1, 2)
	c.restartCleanly(1)
	wantSame(t, "the code", c.reassign(), kafka.None)
	c.want("1@2 of[1] isr[1]")
	wantSame(t, "unclean elections", c.count(UncleanElection), 1)
}
