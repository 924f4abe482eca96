package controller

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func TestRegistrationRefusals(t *testing.T) {
	type request = kmsg.BrokerRegistrationRequest
	for want, spoil := range map[kafka.ErrorCode]func(*request){
		kafka.InconsistentClusterID:       func(r *request) { r.ClusterID = "other" },
		kafka.InvalidRegistration:         func(r *request) { r.BrokerID = -1 },
		kafka.UnsupportedVersion:          func(r *request) { r.Features = nil },
		kafka.DuplicateBrokerRegistration: func(r *request) { r.LogDirs = [][16]byte{{1}} },
	} {
		c := newCluster(t, 1)
		before, r := c.image, c.registration(1)
		spoil(r)
		wantSame(t, "the code", c.register(r), want)
		wantSame(t, "the image", c.image, before)
	}
}

func TestRepeatedRegistrationChangesNothing(t *testing.T) {
	c := newCluster(t, 0)
	r := c.registration(1)
	c.join(r)
	before := c.image
	wantSame(t, "the epoch", c.handle(r).(*kmsg.BrokerRegistrationResponse).BrokerEpoch, before.Broker(1).Epoch)
	wantSame(t, "the image", c.image, before)
}

func TestBrokerStaysFencedUntilItHasItsRegistration(t *testing.T) {
	c := newCluster(t, 0)
	c.must(c.register(c.registration(1)))
	epoch := c.image.Broker(1).Epoch
	c.handle(&kmsg.BrokerHeartbeatRequest{BrokerID: 1, BrokerEpoch: epoch, CurrentMetadataOffset: epoch - 1})
	wantSame(t, "fenced while behind", c.image.Broker(1).Fenced, true)
	wantSame(t, "fenced once caught up", c.heartbeat(1, false).IsFenced, false)
}

func TestSessions(t *testing.T) {
	for name, test := range map[string]struct {
		before func(*cluster)
		lasts  int
	}{
		"silence":                      {func(*cluster) {}, 8},
		"suspicion":                    {func(c *cluster) { c.controller.Suspect(1) }, 2},
		"a heartbeat after suspicion":  {func(c *cluster) { c.controller.Suspect(1); c.beat(1) }, 8},
		"suspicion adds no time":       {func(c *cluster) { c.pass(7, 1); c.controller.Suspect(1) }, 1},
		"a new controller starts over": {func(c *cluster) { c.pass(7, 1); c.failOver() }, 8},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 2)
			test.before(c)
			wantSame(t, "calm ticks", c.controller.CalmTicks(), max(0, test.lasts-2))
			c.pass(test.lasts, 1)
			wantSame(t, "fenced in the last tick", c.image.Broker(1).Fenced, false)
			c.pass(1, 1)
			wantSame(t, "fenced after it", c.image.Broker(1).Fenced, true)
			wantSame(t, "events", c.count(BrokerFenced), 1)
		})
	}
}

func TestRestartOfTheLastEligibleReplica(t *testing.T) {
	const distrusted, wiped = "-1@1 of[1 2] last[1]", "-1@1 of[1 2] last[1] wiped[1]"
	type request = kmsg.BrokerRegistrationRequest
	for name, test := range map[string]struct {
		change func(*request)
		want   string
	}{
		"clean":                     {func(*request) {}, "1@2 of[1 2] isr[1]"},
		"with a directory more":     {func(r *request) { r.LogDirs = append(r.LogDirs, [16]byte{1}) }, "1@2 of[1 2] isr[1]"},
		"unclean":                   {func(r *request) { r.PreviousBrokerEpoch = kafka.NoEpoch }, distrusted},
		"from an older copy":        {func(r *request) { r.PreviousBrokerEpoch-- }, distrusted},
		"with a directory less":     {func(r *request) { r.LogDirs = r.LogDirs[:1] }, wiped},
		"with a directory replaced": {func(r *request) { r.LogDirs[0] = [16]byte{1} }, wiped},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 2, minISROf(1)).assign(ids{1, 2})
			c.setISR(1)
			r := c.registration(1)
			r.PreviousBrokerEpoch = c.image.Broker(1).Epoch
			test.change(r)
			c.join(r)
			c.want(test.want)
		})
	}
}

func TestControlledShutdown(t *testing.T) {
	c := newCluster(t, 3).assign(ids{1, 2, 3})
	wantSame(t, "may stop at once", c.heartbeat(1, true).ShouldShutdown, false)
	c.want("2@1 of[1 2 3] isr[2 3]")
	c.beat(2)
	wantSame(t, "may stop while one broker has not heard", c.heartbeat(1, true).ShouldShutdown, false)
	c.failOver()
	wantSame(t, "may stop under a new controller", c.heartbeat(1, true).ShouldShutdown, false)
	c.beat(2, 3)
	wantSame(t, "may stop once all have heard", c.heartbeat(1, true).ShouldShutdown, true)
	wantSame(t, "fenced after a late heartbeat", c.heartbeat(1, false).IsFenced, true)
	wantSame(t, "alarms", c.count(BrokerFenced), 0)

	c.restartCleanly(1)
	wantSame(t, "active after a restart", c.image.Broker(1).Active(), true)
}

func TestShuttingDownLeaderKeepsWhatCannotMove(t *testing.T) {
	begin := func() *cluster {
		c := newCluster(t, 2, minISROf(1)).assign(ids{1, 2})
		c.setISR(1)
		c.heartbeat(1, true)
		c.want("1@0 of[1 2] isr[1]")
		return c
	}
	c := begin()
	c.beat(2)
	wantSame(t, "may stop", c.heartbeat(1, true).ShouldShutdown, true)
	c.want("-1@1 of[1 2] elr[1]")

	c = begin()
	c.beat(2)
	wantSame(t, "bringing in a successor", c.propose(proposal(c.image, 1, 2)), kafka.NewLeaderElected)
	c.want("2@1 of[1 2] isr[2]")
	wantSame(t, "may stop before the successor has heard", c.heartbeat(1, true).ShouldShutdown, false)
}

func TestSoleBrokerMayStopAtOnce(t *testing.T) {
	c := newCluster(t, 1).assign(ids{1})
	wantSame(t, "may stop", c.heartbeat(1, true).ShouldShutdown, true)
	c.restartCleanly(1)
	c.want("1@2 of[1] isr[1]")
}

func TestUnregisterBroker(t *testing.T) {
	c := newCluster(t, 2).assign(ids{1, 2})
	epoch := c.image.Broker(1).Epoch
	wantSame(t, "the first time", c.unregister(1), kafka.None)
	wantSame(t, "the second time", c.unregister(1), kafka.BrokerIDNotRegistered)
	c.want("2@1 of[1 2] isr[2] last[1] wiped[1]")
	response := c.handle(&kmsg.BrokerHeartbeatRequest{BrokerID: 1, BrokerEpoch: epoch}).(*kmsg.BrokerHeartbeatResponse)
	wantSame(t, "its heartbeat", kafka.ErrorCode(response.ErrorCode), kafka.BrokerIDNotRegistered)

	c.join(c.registration(1))
	c.setISR(2, 1)
	c.want("2@1 of[1 2] isr[2 1]")
}

func TestSetQuorum(t *testing.T) {
	c, voter := newCluster(t, 0), metadata.Voter{NodeID: 4, RaftID: 9}
	c.commit(c.controller.SetQuorum(metadata.Quorum{ClusterID: "test", Voters: []metadata.Voter{voter}}))
	wantSame(t, "the voter", c.image.Quorum().Voters[0], voter)
}
