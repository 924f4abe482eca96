package conformance

import (
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The newest versions of the consumer protocol's requests.
const (
	consumerHeartbeatVersion = 1
	consumerDescribeVersion  = 1
)

// The error codes of the consumer protocol.
const (
	fencedMemberEpoch        code = 110
	unreleasedInstanceID     code = 111
	unsupportedAssignor      code = 112
	staleMemberEpoch         code = 113
	invalidRegularExpression code = 128
)

const groupReconciling = "Reconciling"

// share is partitions by topic id, each list in order.
type share map[[16]byte][]int32

func shareOf(source topic, partitions ...int32) share { return share{source.id: partitions} }

func (s share) size() (partitions int) {
	for _, ofTopic := range s {
		partitions += len(ofTopic)
	}
	return partitions
}

// consumerMember is a client of the consumer protocol. Its fields go into its requests.
type consumerMember struct {
	testGroup
	memberID                  string
	epoch                     int32
	instance, regex, assignor *string
	topics                    []string
	rebalanceTimeoutMs        int32
	owned                     share
}

// eagerly makes the broker compute the group's assignments without a pause between them.
func (g testGroup) eagerly() testGroup {
	g.t.Helper()
	g.setGroupSetting("consumer.assignment.interval.ms", "0")
	return g
}

func (g testGroup) setGroupSetting(key, value string) {
	g.t.Helper()
	wantCode(g.t, "set "+key, only(g.t, call(g.client, 1, &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: g.id,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
		}},
	}).Resources).ErrorCode, none)
}

func (g testGroup) newConsumer(sources ...topic) *consumerMember {
	m := &consumerMember{testGroup: g, memberID: rand.Text(), topics: []string{}, rebalanceTimeoutMs: 120_000}
	for _, source := range sources {
		m.topics = append(m.topics, source.name)
	}
	if target.borrowed && g.addr == target.addr {
		g.t.Cleanup(func() { m.beatAt(-1) })
	}
	return m
}

func (m *consumerMember) asStatic(instance string) *consumerMember {
	m.instance = &instance
	return m
}

// fullRequest says everything, as a client does when it joins or has missed an answer.
func (m *consumerMember) fullRequest() *kmsg.ConsumerGroupHeartbeatRequest {
	r := m.bareRequest()
	r.RebalanceTimeoutMillis, r.SubscribedTopicNames = m.rebalanceTimeoutMs, m.topics
	r.SubscribedTopicRegex, r.ServerAssignor = m.regex, m.assignor
	r.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	for id, partitions := range m.owned {
		r.Topics = append(r.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: id, Partitions: partitions})
	}
	return r
}

// bareRequest says that nothing has changed.
func (m *consumerMember) bareRequest() *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{Group: m.id, MemberID: m.memberID, MemberEpoch: m.epoch, InstanceID: m.instance, RebalanceTimeoutMillis: -1}
}

func (m *consumerMember) ask(r *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	m.t.Helper()
	return call(m.client, consumerHeartbeatVersion, r)
}

// beatAt sends a full heartbeat with an epoch, and learns nothing from the answer.
func (m *consumerMember) beatAt(epoch int32) *kmsg.ConsumerGroupHeartbeatResponse {
	m.t.Helper()
	r := m.fullRequest()
	r.MemberEpoch = epoch
	return m.ask(r)
}

// beat sends a full heartbeat that must succeed, and does as the answer says.
func (m *consumerMember) beat() *consumerMember {
	m.t.Helper()
	answer := m.beatAt(m.epoch)
	wantCode(m.t, "heartbeat", answer.ErrorCode, none)
	m.epoch, m.owned = answer.MemberEpoch, shareIn(answer)
	return m
}

func shareIn(answer *kmsg.ConsumerGroupHeartbeatResponse) share {
	if answer.Assignment == nil {
		return nil
	}
	s := share{}
	for _, assigned := range answer.Assignment.Topics {
		s[assigned.TopicID] = slices.Sorted(slices.Values(assigned.Partitions))
	}
	return s
}

// beatUntil heartbeats until the member is told to own that many partitions. If
// that means giving some up, it has yet to confirm it.
func (m *consumerMember) beatUntil(partitions int) *consumerMember {
	m.t.Helper()
	eventually(m.t, fmt.Sprintf("an assignment of %d partitions", partitions), func() error {
		if m.beat().owned.size() != partitions {
			return fmt.Errorf("the member has %v", m.owned)
		}
		return nil
	})
	return m
}

func (m *consumerMember) wantOwned(want share) {
	m.t.Helper()
	wantEqual(m.t, "the member's partitions", m.owned, want)
}

// stabilize heartbeats until the group is stable and its members own that many partitions in all.
func (g testGroup) stabilize(partitions int, members ...*consumerMember) {
	g.t.Helper()
	eventually(g.t, "a stable group", func() error {
		var owned int
		for _, m := range members {
			owned += m.beat().owned.size()
		}
		if state := g.describeConsumers().State; state != groupStable || owned != partitions {
			return fmt.Errorf("it is %s, and its members own %d partitions", state, owned)
		}
		return nil
	})
}

func (g testGroup) describeConsumers() kmsg.ConsumerGroupDescribeResponseGroup {
	g.t.Helper()
	return only(g.t, call(g.client, consumerDescribeVersion, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{g.id}}).Groups)
}

// committer commits as the member would at an epoch.
func (m *consumerMember) committer(epoch int32) *groupMember {
	return &groupMember{client: m.client, group: m.id, id: m.memberID, instance: m.instance, generation: epoch}
}

// commitTo returns the verdict on an offset for one partition.
func (m *groupMember) commitTo(to topic, partition int32) (errorCode int16) {
	m.t.Helper()
	committed := commitTopic(to, 1)
	committed.Partitions[0].Partition = partition
	return int16(only(m.t, m.commitAt(offsetCommitVersion, committed)))
}

// owning makes a classic member's metadata that of a cooperative consumer of one topic.
func (m *groupMember) owning(source topic, partitions ...int32) *groupMember {
	subscription := kmsg.ConsumerMemberMetadata{
		Version: 1, Topics: []string{source.name},
		OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: source.name, Partitions: partitions}},
	}
	m.protocols = []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}}
	return m
}

// leadAlone makes a classic member the only one of its group, with an assignment.
func (m *groupMember) leadAlone(source topic, userData []byte, partitions ...int32) *groupMember {
	m.t.Helper()
	m.owning(source).join()
	assignment := kmsg.ConsumerMemberAssignment{UserData: userData, Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: source.name, Partitions: partitions}}}
	r := m.syncRequest()
	r.GroupAssignment = []kmsg.SyncGroupRequestGroupAssignment{{MemberID: m.id, MemberAssignment: assignment.AppendTo(nil)}}
	wantCode(m.t, "sync", call(m.client, syncGroupVersion, r).ErrorCode, none)
	return m
}

// rejoinUntil takes a classic member of a consumer group through joins, owning
// what it does, until it is assigned that many partitions of its one topic.
func (m *groupMember) rejoinUntil(count int) (partitions []int32) {
	m.t.Helper()
	eventually(m.t, fmt.Sprintf("an assignment of %d partitions", count), func() error {
		m.join()
		synced := m.beginSync().await()
		if code(synced.ErrorCode) != none {
			return fmt.Errorf("SyncGroup says %s", code(synced.ErrorCode))
		}
		var assignment kmsg.ConsumerMemberAssignment
		if err := assignment.ReadFrom(synced.MemberAssignment); err != nil {
			m.t.Fatal(err)
		}
		partitions = nil
		for _, assigned := range assignment.Topics {
			partitions = append(partitions, assigned.Partitions...)
		}
		if slices.Sort(partitions); len(partitions) != count {
			return fmt.Errorf("the member has %v", partitions)
		}
		return nil
	})
	return partitions
}
