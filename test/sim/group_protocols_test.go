package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// consumerProtocol is a member that speaks KIP-848.
type consumerProtocol struct {
	*owner
	id       string
	instance *string
	epoch    int32
	topicID  [16]byte
	assigned []int32
}

func (c *consumerProtocol) heartbeat(epoch int32) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	request := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: mixedGroup, MemberID: c.id, InstanceID: c.instance, MemberEpoch: epoch,
		RebalanceTimeoutMillis: int32(memberTimeout.Milliseconds()), SubscribedTopicNames: []string{ordersTopic},
		Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	if owned := c.current(); len(owned) > 0 {
		request.Topics = append(request.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: c.topicID, Partitions: owned})
	}
	return askCoordinator(c.owner, time.Second, request, func(r *kmsg.ConsumerGroupHeartbeatResponse) int16 { return r.ErrorCode })
}

func (c *consumerProtocol) step() {
	c.keepOnly(c.assigned)
	asked := time.Now()
	switch response, err := c.heartbeat(c.epoch); {
	case err == nil:
		c.epoch, c.assigned = response.MemberEpoch, nil
		for _, topic := range response.Assignment.Topics {
			c.topicID, c.assigned = topic.TopicID, topic.Partitions
		}
		c.gain(asked, c.assigned)
	case !errors.Is(err, errNoCoordinator):
		c.expect(err, kerr.UnknownMemberID, kerr.FencedMemberEpoch, kerr.GroupIDNotFound, kerr.UnreleasedInstanceID, kerr.FencedInstanceID)
		c.epoch, c.assigned = 0, nil
		c.keepOnly(nil)
	}
}

func (c *consumerProtocol) leave() {
	epoch := int32(-1)
	if c.instance != nil && c.rng.IntN(3) == 0 {
		epoch = -2
	}
	_, err := c.heartbeat(epoch)
	c.expect(err, kerr.UnknownMemberID, kerr.GroupIDNotFound, kerr.FencedInstanceID)
}

// classicProtocol is a member that joins and syncs. An eager one gives up
// everything before it joins, and a cooperative one only what it was not assigned.
type classicProtocol struct {
	*owner
	cooperative bool
	id          string
	generation  int32
	assigned    []int32
	// synced is set from a sync until there is a reason to join again.
	synced bool
}

func (c *classicProtocol) step() {
	var err error
	if asked := time.Now(); c.synced && len(c.current()) == len(c.assigned) {
		request := &kmsg.HeartbeatRequest{Version: 4, Group: mixedGroup, MemberID: c.id, Generation: c.generation}
		if _, err = askCoordinator(c.owner, time.Second, request, func(r *kmsg.HeartbeatResponse) int16 { return r.ErrorCode }); err == nil {
			c.gain(asked, nil)
		} else if !errors.Is(err, errNoCoordinator) {
			c.synced = false
		}
	} else {
		err = c.rejoin()
		c.synced = err == nil
	}
	c.expect(err, kerr.RebalanceInProgress, kerr.MemberIDRequired, kerr.UnknownMemberID, kerr.IllegalGeneration)
	if errors.Is(err, kerr.UnknownMemberID) {
		c.id = ""
	}
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) {
		c.keepOnly(nil)
	}
}

func (c *classicProtocol) rejoin() error {
	if !c.cooperative {
		c.assigned = nil
	}
	c.keepOnly(c.assigned)
	subscription := kmsg.ConsumerMemberMetadata{
		Version: 1, Topics: []string{ordersTopic},
		OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: ordersTopic, Partitions: c.current()}},
	}
	timeoutMs := int32(memberTimeout.Milliseconds())
	joined, err := askCoordinator(c.owner, memberTimeout+time.Second, &kmsg.JoinGroupRequest{
		Version: 6, Group: mixedGroup, MemberID: c.id, SessionTimeoutMillis: timeoutMs, RebalanceTimeoutMillis: timeoutMs,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "deal", Metadata: subscription.AppendTo(nil)}},
	}, func(r *kmsg.JoinGroupResponse) int16 { return r.ErrorCode })
	if err == nil || errors.Is(err, kerr.MemberIDRequired) {
		c.id, c.generation = joined.MemberID, joined.Generation
	}
	if err != nil {
		return err
	}
	asked := time.Now()
	synced, err := askCoordinator(c.owner, memberTimeout+time.Second, &kmsg.SyncGroupRequest{
		Version: 4, Group: mixedGroup, MemberID: c.id, Generation: c.generation, GroupAssignment: c.deal(joined.Members),
	}, func(r *kmsg.SyncGroupResponse) int16 { return r.ErrorCode })
	if err != nil {
		return err
	}
	var assignment kmsg.ConsumerMemberAssignment
	c.expect(assignment.ReadFrom(synced.MemberAssignment))
	c.assigned = nil
	for _, topic := range assignment.Topics {
		c.assigned = topic.Partitions
	}
	c.gain(asked, c.assigned)
	return nil
}

// deal is a leader's assignment. It goes round the members, but withholds a partition that another still owns.
func (c *classicProtocol) deal(members []kmsg.JoinGroupResponseMember) (dealt []kmsg.SyncGroupRequestGroupAssignment) {
	owners := map[int32][]int{}
	for i, m := range members {
		var subscription kmsg.ConsumerMemberMetadata
		c.expect(subscription.ReadFrom(m.ProtocolMetadata))
		for _, partition := range subscription.OwnedPartitions[0].Partitions {
			owners[partition] = append(owners[partition], i)
		}
	}
	for i, m := range members {
		share := kmsg.ConsumerMemberAssignmentTopic{Topic: ordersTopic}
		for partition := int32(i); partition < orderPartitions; partition += int32(len(members)) {
			if !slices.ContainsFunc(owners[partition], func(owner int) bool { return owner != i }) {
				share.Partitions = append(share.Partitions, partition)
			}
		}
		assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{share}}
		dealt = append(dealt, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.MemberID, MemberAssignment: assignment.AppendTo(nil)})
	}
	return dealt
}

func (c *classicProtocol) leave() {
	request := &kmsg.LeaveGroupRequest{Version: 2, Group: mixedGroup, MemberID: c.id}
	_, err := askCoordinator(c.owner, time.Second, request, func(r *kmsg.LeaveGroupResponse) int16 { return r.ErrorCode })
	c.expect(err, kerr.UnknownMemberID)
}
