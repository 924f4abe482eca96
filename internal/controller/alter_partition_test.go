package controller

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func TestAlterPartitionRefusals(t *testing.T) {
	type attempt struct {
		*cluster
		request *kmsg.AlterPartitionRequest
		change  *isrChange
	}
	for name, test := range map[string]struct {
		spoil func(attempt)
		want  kafka.ErrorCode
	}{
		"an old broker epoch":      {func(a attempt) { a.request.BrokerEpoch-- }, kafka.StaleBrokerEpoch},
		"an unknown broker":        {func(a attempt) { a.request.BrokerID = 9 }, kafka.StaleBrokerEpoch},
		"an unknown topic":         {func(a attempt) { a.request.Topics[0].TopicID[0]++ }, kafka.UnknownTopicID},
		"an unknown partition":     {func(a attempt) { a.change.Partition = 1 }, kafka.UnknownTopicOrPartition},
		"an old leader epoch":      {func(a attempt) { a.change.LeaderEpoch-- }, kafka.FencedLeaderEpoch},
		"a future leader epoch":    {func(a attempt) { a.change.LeaderEpoch++ }, kafka.NotController},
		"an old partition epoch":   {func(a attempt) { a.change.PartitionEpoch-- }, kafka.InvalidUpdateVersion},
		"a future partition epoch": {func(a attempt) { a.change.PartitionEpoch++ }, kafka.NotController},
		"a member twice":           {func(a attempt) { a.change.NewEpochISR[2].BrokerID = 2 }, kafka.InvalidRequest},
		"a member without replica": {func(a attempt) { a.change.NewEpochISR[2].BrokerID = 4 }, kafka.InvalidRequest},
		"no leader":                {func(a attempt) { a.change.NewEpochISR = a.change.NewEpochISR[1:] }, kafka.InvalidRequest},
		"a recovering leader":      {func(a attempt) { a.change.LeaderRecoveryState = 1 }, kafka.InvalidRequest},
		"a fenced member":          {func(a attempt) { a.lose(3) }, kafka.IneligibleReplica},
		"a member shutting down":   {func(a attempt) { a.heartbeat(3, true) }, kafka.IneligibleReplica},
		"a member that restarted":  {func(a attempt) { a.restartWiped(3) }, kafka.IneligibleReplica},
		"a member that is no more": {func(a attempt) { a.must(a.unregister(3)) }, kafka.IneligibleReplica},
		"a sender that is no leader": {
			func(a attempt) { a.request.BrokerID, a.request.BrokerEpoch = 2, a.image.Broker(2).Epoch }, kafka.InvalidRequest,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 4).assign(ids{1, 2, 3})
			c.setISR(1, 2)
			r := proposal(c.image, 1, 2, 3)
			test.spoil(attempt{c, r, &r.Topics[0].Partitions[0]})
			before := c.image
			wantSame(t, "the code", c.propose(r), test.want)
			wantSame(t, "the image", c.image, before)
		})
	}
}

func TestAlterPartitionAnswersWithTheNewState(t *testing.T) {
	for _, version := range []int16{2, 3} {
		c := newCluster(t, 3).assign(ids{1, 2, 3})
		r := proposal(c.image, 1, 3)
		if r.Version = version; version == 2 {
			r.Topics[0].Partitions[0] = isrChange{NewISR: ids{1, 3}}
		}
		got := c.handle(r).(*kmsg.AlterPartitionResponse).Topics[0].Partitions[0]
		wantSame(t, "code, leader, epochs and ISR", fmt.Sprint(got.ErrorCode, got.LeaderID, got.LeaderEpoch, got.PartitionEpoch, got.ISR), "0 1 0 1 [1 3]")
		c.want("1@0 of[1 2 3] isr[1 3]")
	}
}

func TestUnchangedISRShutsOutAnEarlierProposal(t *testing.T) {
	c := newCluster(t, 3).assign(ids{1, 2, 3})
	c.setISR(1, 2)
	delayed := proposal(c.image, 1, 2, 3)
	c.setISR(1, 2)
	wantSame(t, "the delayed proposal", c.propose(delayed), kafka.InvalidUpdateVersion)
	c.want("1@0 of[1 2 3] isr[1 2]")
}

func TestAlterPartitionSeesItsOwnEarlierChange(t *testing.T) {
	c := newCluster(t, 3).assign(ids{1, 2, 3})
	r := proposal(c.image, 1, 2)
	r.Topics = append(r.Topics, proposal(c.image, 1, 3).Topics...)
	second := c.handle(r).(*kmsg.AlterPartitionResponse).Topics[1].Partitions[0]
	wantSame(t, "the second change", kafka.ErrorCode(second.ErrorCode), kafka.InvalidUpdateVersion)
	c.want("1@0 of[1 2 3] isr[1 2]")
}
