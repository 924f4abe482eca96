package controller

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func TestRecoveredImageReusesNothingThatWasLost(t *testing.T) {
	c := newCluster(t, 3).assign(ids{1, 2, 3})
	c.setISR(1, 2)
	survivor := c.image
	c.setISR(1, 2, 3)
	c.restartCleanly(1)
	c.handle(&kmsg.AllocateProducerIDsRequest{BrokerID: 1, BrokerEpoch: c.image.Broker(1).Epoch})
	lost := c.image

	var err error
	if c.image, err = RecoverImage(survivor, metadata.Quorum{ClusterID: "test", ID: kafka.UUID{1}}); err != nil {
		t.Fatal(err)
	}
	c.failOver()
	was, is := subjectIn(lost), c.state()
	if is.LeaderEpoch <= was.LeaderEpoch || is.PartitionEpoch <= was.PartitionEpoch ||
		c.image.Index() <= lost.Index() || c.image.NextProducerID() <= lost.NextProducerID() {
		t.Errorf("recovered %+v at %d, which does not pass %+v at %d, or its producer ids", is, c.image.Index(), was, lost.Index())
	}
	wantSame(t, "the quorum", c.image.Quorum().ID, kafka.UUID{1})
	beat := c.handle(&kmsg.BrokerHeartbeatRequest{BrokerID: 2, BrokerEpoch: lost.Broker(2).Epoch}).(*kmsg.BrokerHeartbeatResponse)
	wantSame(t, "an old process's heartbeat", kafka.ErrorCode(beat.ErrorCode), kafka.StaleBrokerEpoch)

	// The survivor's ISR leaves out the replica with the most records.
	c.restartUncleanly(1, 2, 3)
	c.report(1, 0)
	c.report(2, 0)
	c.pass(20)
	c.report(3, 0, 1)
	wantSame(t, "the leader", c.state().Leader, 3)
}
