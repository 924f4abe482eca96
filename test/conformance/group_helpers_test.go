package conformance

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The newest version of each group request.
const (
	findCoordinatorVersion = 6
	joinGroupVersion       = 9
	syncGroupVersion       = 5
	heartbeatVersion       = 4
	leaveGroupVersion      = 5
	offsetCommitVersion    = 10
	offsetFetchVersion     = 10
	listGroupsVersion      = 5
	describeGroupsVersion  = 6
	deleteGroupsVersion    = 3
)

// The error codes of the group requests.
const (
	offsetMetadataTooLarge    code = 12
	coordinatorNotAvailable   code = 15
	notCoordinator            code = 16
	illegalGeneration         code = 22
	inconsistentGroupProtocol code = 23
	invalidGroupID            code = 24
	unknownMemberID           code = 25
	invalidSessionTimeout     code = 26
	rebalanceInProgress       code = 27
	invalidCommitOffsetSize   code = 28
	nonEmptyGroup             code = 68
	groupIDNotFound           code = 69
	memberIDRequired          code = 79
	groupMaxSizeReached       code = 81
	fencedInstanceID          code = 82
	groupSubscribedToTopic    code = 86
)

// The states of a group.
const (
	groupEmpty      = "Empty"
	groupPreparing  = "PreparingRebalance"
	groupCompleting = "CompletingRebalance"
	groupStable     = "Stable"
	groupDead       = "Dead"
)

// testGroup is a group id, and a connection to its coordinator that no held request blocks.
type testGroup struct {
	*client
	id string
}

// groupTest makes a test parallel, and gives it a new group id on the shared broker.
func groupTest(t *testing.T) testGroup {
	t.Helper()
	t.Parallel()
	return connect(t).newGroup()
}

// eachGroupVersion runs a parallel subtest, with a new group id, for each version from first to last.
func eachGroupVersion(t *testing.T, first, last int16, test func(t *testing.T, g testGroup, version int16)) {
	t.Helper()
	t.Parallel()
	for version := first; version <= last; version++ {
		t.Run(fmt.Sprintf("v%d", version), func(t *testing.T) { test(t, groupTest(t), version) })
	}
}

// groupsSideBySide runs subtests that mostly wait all at once, whatever -parallel
// allows, each with a new group id on the broker at addr.
func groupsSideBySide(t *testing.T, addr string, tests map[string]func(*testing.T, testGroup)) {
	t.Helper()
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, connectTo(t, addr).newGroup()) }) })
	}
	running.Wait()
}

func (c *client) newGroup() testGroup {
	c.t.Helper()
	return c.namedGroup(uniqueName())
}

// namedGroup waits until the broker coordinates a group id. It does not create the group.
func (c *client) namedGroup(id string) testGroup {
	c.t.Helper()
	g := testGroup{client: c, id: id}
	eventually(c.t, "the group's coordinator", func() error {
		if got := c.findCoordinator(findCoordinatorVersion, id).ErrorCode; code(got) != none {
			return fmt.Errorf("FindCoordinator says %s", code(got))
		}
		if got := only(c.t, call(c, 5, &kmsg.DescribeGroupsRequest{Groups: []string{id}}).Groups).ErrorCode; code(got) != none {
			return fmt.Errorf("DescribeGroups says %s", code(got))
		}
		return nil
	})
	if target.borrowed && c.addr == target.addr {
		c.t.Cleanup(func() {
			g := testGroup{client: c.another(), id: id}
			for _, m := range g.describe().Members {
				g.remove(kmsg.LeaveGroupRequestMember{MemberID: m.MemberID})
			}
			g.delete()
		})
	}
	return g
}

// findCoordinator gives the answer of any version in the form of the newest.
func (c *client) findCoordinator(version int16, group string) kmsg.FindCoordinatorResponseCoordinator {
	c.t.Helper()
	r := call(c, version, &kmsg.FindCoordinatorRequest{CoordinatorKey: group, CoordinatorKeys: []string{group}})
	if version >= 4 {
		return only(c.t, r.Coordinators)
	}
	return kmsg.FindCoordinatorResponseCoordinator{
		Key: group, NodeID: r.NodeID, Host: r.Host, Port: r.Port, ErrorCode: r.ErrorCode, ErrorMessage: r.ErrorMessage,
	}
}

func (g testGroup) describe() kmsg.DescribeGroupsResponseGroup {
	g.t.Helper()
	return only(g.t, call(g.client, describeGroupsVersion, &kmsg.DescribeGroupsRequest{Groups: []string{g.id}}).Groups)
}

// checkState compares the group's state and, in any order, its members.
func (g testGroup) checkState(state string, members []*groupMember) error {
	g.t.Helper()
	described := g.describe()
	var got, want []string
	for _, m := range described.Members {
		got = append(got, m.MemberID)
	}
	for _, m := range members {
		want = append(want, m.id)
	}
	slices.Sort(got)
	slices.Sort(want)
	if described.State != state || !slices.Equal(got, want) {
		return fmt.Errorf("the group is %s with members %q, want %s with %q", described.State, got, state, want)
	}
	return nil
}

func (g testGroup) wantState(state string, members ...*groupMember) {
	g.t.Helper()
	if err := g.checkState(state, members); err != nil {
		g.t.Fatal(err)
	}
}

func (g testGroup) awaitState(state string, members ...*groupMember) {
	g.t.Helper()
	eventually(g.t, "the group's state", func() error { return g.checkState(state, members) })
}

func (g testGroup) remove(members ...kmsg.LeaveGroupRequestMember) *kmsg.LeaveGroupResponse {
	g.t.Helper()
	return call(g.client, leaveGroupVersion, &kmsg.LeaveGroupRequest{Group: g.id, Members: members})
}

func (g testGroup) delete() (errorCode int16) {
	g.t.Helper()
	return only(g.t, call(g.client, deleteGroupsVersion, &kmsg.DeleteGroupsRequest{Groups: []string{g.id}}).Groups).ErrorCode
}

// groupMember is a client of a group, on a connection of its own. Its fields go into its requests.
type groupMember struct {
	*client
	group, id                        string
	instance                         *string
	generation                       int32
	sessionTimeout, rebalanceTimeout time.Duration
	protocolType                     string
	protocols                        []kmsg.JoinGroupRequestProtocol
	// protocol is the one that the group chose.
	protocol string
}

// newMember returns a dynamic member that has yet to join, and that no test will see time out.
func (g testGroup) newMember() *groupMember {
	g.t.Helper()
	return &groupMember{
		client: g.another(), group: g.id, generation: -1,
		sessionTimeout: 2 * time.Minute, rebalanceTimeout: 2 * time.Minute,
		protocolType: "consumer", protocols: groupProtocols("range"), protocol: "range",
	}
}

func (g testGroup) newStaticMember(instance string) *groupMember {
	g.t.Helper()
	m := g.newMember()
	m.instance = &instance
	return m
}

// groupProtocols offers protocols whose metadata is in no known format.
func groupProtocols(names ...string) []kmsg.JoinGroupRequestProtocol {
	protocols := make([]kmsg.JoinGroupRequestProtocol, len(names))
	for i, name := range names {
		protocols[i] = kmsg.JoinGroupRequestProtocol{Name: name, Metadata: []byte("for " + name)}
	}
	return protocols
}

// subscribe makes the member's metadata that of a consumer.
func (m *groupMember) subscribe(topics ...string) *groupMember {
	m.protocols = []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: (&kmsg.ConsumerMemberMetadata{Topics: topics}).AppendTo(nil)}}
	return m
}

// twin returns a copy of the member on another connection.
func (m *groupMember) twin() *groupMember {
	m.t.Helper()
	twin := *m
	twin.client = m.another()
	return &twin
}

func (m *groupMember) joinRequest() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, ProtocolType: m.protocolType, Protocols: m.protocols,
		SessionTimeoutMillis: int32(m.sessionTimeout.Milliseconds()), RebalanceTimeoutMillis: int32(m.rebalanceTimeout.Milliseconds()),
	}
}

// tryJoin sends one JoinGroup, and learns nothing from the answer.
func (m *groupMember) tryJoin() *kmsg.JoinGroupResponse {
	m.t.Helper()
	return call(m.client, joinGroupVersion, m.joinRequest())
}

func (m *groupMember) takeID() {
	m.t.Helper()
	invited := m.tryJoin()
	wantCode(m.t, "join without an id", invited.ErrorCode, memberIDRequired)
	m.id = invited.MemberID
}

// beginJoin sends a JoinGroup that may be held, after getting an id if the member needs one.
func (m *groupMember) beginJoin() pending[*kmsg.JoinGroupResponse] {
	m.t.Helper()
	if m.id == "" && m.instance == nil {
		m.takeID()
	}
	return send(m.client, joinGroupVersion, m.joinRequest())
}

// endJoin awaits a JoinGroup that must succeed, and takes on what it says.
func (m *groupMember) endJoin(join pending[*kmsg.JoinGroupResponse]) *kmsg.JoinGroupResponse {
	m.t.Helper()
	joined := join.await()
	wantCode(m.t, "join", joined.ErrorCode, none)
	m.id, m.generation, m.protocol = joined.MemberID, joined.Generation, *joined.Protocol
	return joined
}

func (m *groupMember) join() *kmsg.JoinGroupResponse {
	m.t.Helper()
	return m.endJoin(m.beginJoin())
}

// share is the assignment that syncRequest gives the member.
func (m *groupMember) share() []byte { return []byte("share of " + m.id) }

func (m *groupMember) syncRequest(assignees ...*groupMember) *kmsg.SyncGroupRequest {
	r := &kmsg.SyncGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation,
		ProtocolType: new(m.protocolType), Protocol: new(m.protocol),
	}
	for _, assignee := range assignees {
		r.GroupAssignment = append(r.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: assignee.id, MemberAssignment: assignee.share()})
	}
	return r
}

func (m *groupMember) beginSync(assignees ...*groupMember) pending[*kmsg.SyncGroupResponse] {
	m.t.Helper()
	return send(m.client, syncGroupVersion, m.syncRequest(assignees...))
}

// sync returns the member's assignment.
func (m *groupMember) sync(assignees ...*groupMember) []byte {
	m.t.Helper()
	synced := m.beginSync(assignees...).await()
	wantCode(m.t, "sync", synced.ErrorCode, none)
	return synced.MemberAssignment
}

func (m *groupMember) heartbeat() (errorCode int16) {
	m.t.Helper()
	return call(m.client, heartbeatVersion, m.heartbeatRequest()).ErrorCode
}

func (m *groupMember) heartbeatRequest() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation}
}

// heartbeatUntil heartbeats until the answer is want.
func (m *groupMember) heartbeatUntil(want code) {
	m.t.Helper()
	eventually(m.t, "a heartbeat's "+want.String(), func() error {
		if got := code(m.heartbeat()); got != want {
			return fmt.Errorf("got %s", got)
		}
		return nil
	})
}

func (m *groupMember) leave() {
	m.t.Helper()
	left := testGroup{client: m.client, id: m.group}.remove(kmsg.LeaveGroupRequestMember{MemberID: m.id, InstanceID: m.instance})
	wantCode(m.t, "leave", left.ErrorCode, none)
	wantCode(m.t, "the member's leave", only(m.t, left.Members).ErrorCode, none)
}

// gather brings members into a group that has none, in one generation for each,
// and leaves it waiting for the assignment of the first, who leads. It returns
// the leader's last answer.
func (g testGroup) gather(members ...*groupMember) *kmsg.JoinGroupResponse {
	g.t.Helper()
	leader := members[0]
	joined := leader.join()
	for count := 2; count <= len(members); count++ {
		joins := make([]pending[*kmsg.JoinGroupResponse], count)
		joins[count-1] = members[count-1].beginJoin()
		leader.heartbeatUntil(rebalanceInProgress)
		for i, m := range members[:count-1] {
			joins[i] = m.beginJoin()
		}
		for i := count - 1; i >= 0; i-- {
			joined = members[i].endJoin(joins[i])
		}
	}
	return joined
}

// settle is gather, after which every member syncs and has its share.
func (g testGroup) settle(members ...*groupMember) {
	g.t.Helper()
	g.gather(members...)
	for _, m := range members {
		wantEqual(g.t, "the assignment", m.sync(members...), m.share())
	}
}

// stablePair returns the two dynamic members of a stable group in generation 2.
func (g testGroup) stablePair() (leader, follower *groupMember) {
	g.t.Helper()
	leader, follower = g.newMember(), g.newMember()
	g.settle(leader, follower)
	return leader, follower
}
