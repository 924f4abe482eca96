//go:build clients

package compat

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const rebalancingGroup = "rebalancing"

// beat sends a heartbeat for a member of rebalancingGroup.
func (k *predecessor) beat(member string, epoch int32, owned []kmsg.ConsumerGroupHeartbeatRequestTopic) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	response, err := ask[*kmsg.ConsumerGroupHeartbeatResponse](k.Node, &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: rebalancingGroup, MemberID: member, MemberEpoch: epoch, RebalanceTimeoutMillis: 600_000,
		SubscribedTopicNames: []string{"rebalanced"}, Topics: owned,
	})
	if err != nil {
		return nil, err
	}
	return response, kerr.ErrorForCode(response.ErrorCode)
}

// beatUntil heartbeats from an epoch on until the member is assigned so many
// partitions, and gives its epoch. A nil owned confirms no revocation.
func (k *predecessor) beatUntil(member string, epoch int32, owned []kmsg.ConsumerGroupHeartbeatRequestTopic, partitions int) int32 {
	k.t.Helper()
	eventually(k.t, fmt.Sprint(partitions, " partitions for ", member), func() error {
		response, err := k.beat(member, epoch, owned)
		if err != nil {
			return err
		}
		if epoch = response.MemberEpoch; response.Assignment == nil {
			return fmt.Errorf("there is no assignment in epoch %d", epoch)
		}
		var got int
		for _, topic := range response.Assignment.Topics {
			got += len(topic.Partitions)
		}
		if got != partitions {
			return fmt.Errorf("it has %d", got)
		}
		return nil
	})
	return epoch
}

// beginRebalance leaves a consumer group in which one member waits for a partition that the other has yet to give up.
func (k *predecessor) beginRebalance() {
	k.create("rebalanced", 2, nil)
	nothing := []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	epoch := k.beatUntil("giver", 0, nothing, 2)
	takers := k.beatUntil("taker", 0, nothing, 0)
	k.beatUntil("giver", epoch, nil, 1)
	// This brings the taker to the epoch of the target that the giver has just been told of.
	k.beatUntil("taker", takers, nothing, 0)
}

func (k *predecessor) describeRebalance() (described kmsg.ConsumerGroupDescribeResponseGroup) {
	k.t.Helper()
	eventually(k.t, "a description of "+rebalancingGroup, func() error {
		response, err := ask[*kmsg.ConsumerGroupDescribeResponse](k.Node, &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{rebalancingGroup}})
		if err != nil {
			return err
		}
		described = response.Groups[0]
		return kerr.ErrorForCode(described.ErrorCode)
	})
	slices.SortFunc(described.Members, func(a, b kmsg.ConsumerGroupDescribeResponseGroupMember) int {
		return strings.Compare(a.MemberID, b.MemberID)
	})
	return described
}

func (k *predecessor) rebalanceAsText() string {
	described := k.describeRebalance()
	for i := range described.Members {
		// Kafka 4.0 leaves out what is being revoked, and 4.4 does not. finishRebalance checks these.
		described.Members[i].Assignment = kmsg.Assignment{}
	}
	text, err := json.MarshalIndent(described, "", " ")
	must(k.t, "writing out a group", err)
	return string(text)
}

// finishRebalance goes on from where beginRebalance stopped, with the members' epochs of then.
func (k *predecessor) finishRebalance() {
	k.t.Helper()
	members, nothing := k.describeRebalance().Members, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	epoch := members[1].MemberEpoch
	// A directory that goes back to Kafka and is taken over again has the group past this step.
	if giverIsBehind := members[0].MemberEpoch < epoch; giverIsBehind {
		epoch = k.beatUntil("taker", epoch, nothing, 0)
	}
	k.beatUntil("giver", members[0].MemberEpoch, nothing, 1)
	k.beatUntil("taker", epoch, nothing, 1)
}
