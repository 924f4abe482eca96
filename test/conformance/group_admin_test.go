package conformance

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// manyRepeats is how often a test names one thing to see that the answer stays small.
const manyRepeats = 2000

// wantRepeatsBounded checks how many answers something got that was named manyRepeats times.
func wantRepeatsBounded(t *testing.T, got int) {
	t.Helper()
	wantEqual(t, "the number of answers", got, differs(t, difference[int]{
		kafka: manyRepeats, tidemark: 9, because: "What a request names many times is answered only a few times, so that a small request cannot cost much memory.",
	}))
}

func TestFindCoordinatorAtEachVersion(t *testing.T) {
	eachGroupVersion(t, 0, findCoordinatorVersion, func(t *testing.T, g testGroup, version int16) {
		broker := g.broker()
		for _, id := range []string{g.id, ""} {
			found := g.findCoordinator(version, id)
			found.ErrorMessage = nil
			wantEqual(t, "the coordinator", found, kmsg.FindCoordinatorResponseCoordinator{Key: id, NodeID: broker.NodeID, Host: broker.Host, Port: broker.Port})
		}
		g.wantState(groupDead)
	})
}

func TestFindCoordinatorAnswersEachKey(t *testing.T) {
	g := groupTest(t)
	answered := func(keys ...string) (got []string) {
		for _, found := range call(g.client, findCoordinatorVersion, &kmsg.FindCoordinatorRequest{CoordinatorKeys: keys}).Coordinators {
			wantCode(t, "find "+found.Key, found.ErrorCode, none)
			got = append(got, found.Key)
		}
		return got
	}
	wantEqual(t, "no keys", answered(), nil)
	wantEqual(t, "a repeated key", answered("b", "a", "b"), []string{"b", "a", "b"})
	wantRepeatsBounded(t, len(answered(slices.Repeat([]string{"a"}, manyRepeats)...)))
}

func TestFindCoordinatorRefusesAnUnknownKeyType(t *testing.T) {
	c := groupTest(t).client
	r := &kmsg.FindCoordinatorRequest{CoordinatorType: 9, CoordinatorKey: "a", CoordinatorKeys: []string{"a"}}
	single, batched := call(c, 3, r), only(t, call(c, findCoordinatorVersion, r).Coordinators)
	wantCode(t, "v3", single.ErrorCode, invalidRequest)
	wantCode(t, "the newest version", batched.ErrorCode, invalidRequest)
	wantEqual(t, "the nodes and ports", []int32{single.NodeID, single.Port, batched.NodeID, batched.Port}, []int32{-1, -1, -1, -1})
}

func TestDescribeGroupsAtEachVersion(t *testing.T) {
	eachGroupVersion(t, 0, describeGroupsVersion, func(t *testing.T, g testGroup, version int16) {
		describe := func() kmsg.DescribeGroupsResponseGroup {
			return only(t, call(g.client, version, &kmsg.DescribeGroupsRequest{Groups: []string{g.id}}).Groups)
		}
		missing := describe()
		wantEqual(t, "a missing group has a message", missing.ErrorMessage != nil, version >= 6)
		missing.ErrorMessage = nil
		wantEqual(t, "a missing group", missing, kmsg.DescribeGroupsResponseGroup{
			Group: g.id, State: groupDead, ErrorCode: int16(since(6, version, groupIDNotFound, none)), AuthorizedOperations: math.MinInt32,
		})

		m := g.newStaticMember("worker")
		g.settle(m)
		wantEqual(t, "a stable group", describe(), kmsg.DescribeGroupsResponseGroup{
			Group: g.id, State: groupStable, ProtocolType: "consumer", Protocol: "range", AuthorizedOperations: math.MinInt32,
			Members: []kmsg.DescribeGroupsResponseGroupMember{{
				MemberID: m.id, InstanceID: since(4, version, m.instance, nil), ClientID: "rawclient", ClientHost: "/127.0.0.1",
				ProtocolMetadata: []byte("for range"), MemberAssignment: m.share(),
			}},
		})
	})
}

func TestDescribeGroupsShowsProtocolsOnlyWhileStable(t *testing.T) {
	g := groupTest(t)
	leader, follower := g.stablePair()
	wantBare := func(state string, assignment []byte) {
		t.Helper()
		described := g.describe()
		wantEqual(t, "the state, type and protocol", []string{described.State, described.ProtocolType, described.Protocol}, []string{state, "consumer", ""})
		for _, m := range described.Members {
			if m.MemberID == leader.id {
				wantEqual(t, state+": metadata and assignment", [][]byte{m.ProtocolMetadata, m.MemberAssignment}, [][]byte{{}, assignment})
			}
		}
	}
	// The last assignment shows through one rebalance, but not if that is abandoned.
	follower.leave()
	wantBare(groupPreparing, leader.share())
	leader.join()
	wantBare(groupCompleting, leader.share())
	newcomer := g.newMember()
	newcomer.beginJoin()
	g.awaitState(groupPreparing, leader, newcomer)
	wantBare(groupPreparing, []byte{})
	g.remove(kmsg.LeaveGroupRequestMember{MemberID: leader.id}, kmsg.LeaveGroupRequestMember{MemberID: newcomer.id})
	wantBare(groupEmpty, nil)
}

func TestDescribeGroupsGivesAuthorizedOperationsOnRequest(t *testing.T) {
	g := groupTest(t)
	const all = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
	operations := func(version int16) int32 {
		r := &kmsg.DescribeGroupsRequest{Groups: []string{g.id}, IncludeAuthorizedOperations: true}
		return only(t, call(g.client, version, r).Groups).AuthorizedOperations
	}
	wantEqual(t, "a missing group at v5 and v6", []int32{operations(5), operations(6)}, []int32{all, math.MinInt32})
	g.store(g.createTopic(1), 1)
	wantEqual(t, "a group at v3 and v6", []int32{operations(3), operations(6)}, []int32{all, all})
}

func TestDescribeGroupsAnswersEachName(t *testing.T) {
	g := groupTest(t)
	g.store(g.createTopic(1), 1)
	missing := g.newGroup()
	states := func(ids ...string) (got []string) {
		for _, described := range call(g.client, describeGroupsVersion, &kmsg.DescribeGroupsRequest{Groups: ids}).Groups {
			got = append(got, described.State)
		}
		slices.Sort(got)
		return got
	}
	wantEqual(t, "no names", states(), nil)
	wantEqual(t, "a repeated name", states(g.id, missing.id, g.id), []string{groupDead, groupEmpty, groupEmpty})
	wantRepeatsBounded(t, len(states(slices.Repeat([]string{g.id}, manyRepeats)...)))
}

// listing returns what ListGroups says of the group: one entry or none.
func (g testGroup) listing(version int16, states, types []string) (entries []kmsg.ListGroupsResponseGroup) {
	g.t.Helper()
	eventually(g.t, "a list of groups", func() error {
		listed := call(g.client, version, &kmsg.ListGroupsRequest{StatesFilter: states, TypesFilter: types})
		if code(listed.ErrorCode) == coordinatorLoadInProgress {
			return fmt.Errorf("got %s", code(listed.ErrorCode))
		}
		wantCode(g.t, "list groups", listed.ErrorCode, none)
		entries = slices.DeleteFunc(listed.Groups, func(entry kmsg.ListGroupsResponseGroup) bool { return entry.Group != g.id })
		return nil
	})
	return entries
}

func TestListGroupsAtEachVersion(t *testing.T) {
	eachGroupVersion(t, 0, listGroupsVersion, func(t *testing.T, g testGroup, version int16) {
		want := func(state, protocolType string) {
			t.Helper()
			wantEqual(t, "the entry", only(t, g.listing(version, nil, nil)), kmsg.ListGroupsResponseGroup{
				Group: g.id, ProtocolType: protocolType, GroupState: since(4, version, state, ""), GroupType: since(5, version, "classic", ""),
			})
		}
		g.store(g.createTopic(1), 1)
		want(groupEmpty, "")
		g.settle(g.newMember())
		want(groupStable, "consumer")
	})
}

func TestListGroupsFilters(t *testing.T) {
	g := groupTest(t)
	g.settle(g.newMember())
	for _, c := range []struct {
		states, types []string
		want          int
	}{
		{states: []string{groupStable}, want: 1},
		{states: []string{groupEmpty, groupStable, groupStable}, want: 1},
		{states: []string{" sTABLE "}, want: 1},
		{states: []string{groupEmpty, groupPreparing, groupCompleting, groupDead}},
		{states: []string{"unheard of"}},
		{states: []string{""}},
		{types: []string{"classic"}, want: 1},
		{types: []string{"consumer", "CLASSIC"}, want: 1},
		{types: []string{" classic "}},
		{types: []string{"consumer"}},
		{types: []string{"unheard of"}},
		{types: []string{""}},
		{states: []string{groupStable}, types: []string{"consumer"}},
		{states: []string{groupEmpty}, types: []string{"classic"}},
	} {
		wantEqual(t, fmt.Sprintf("entries for states %q and types %q", c.states, c.types), len(g.listing(listGroupsVersion, c.states, c.types)), c.want)
	}
}

func TestGroupIsNotCreatedByLookingAtIt(t *testing.T) {
	g := groupTest(t)
	orders := g.createTopic(1)
	g.describe()
	g.fetchOffsets(offsetFetchVersion, offsetsOf(orders, 0))
	g.deleteOffsets(orders, 0)
	g.wantState(groupDead)
	wantEqual(t, "entries in the list", len(g.listing(listGroupsVersion, nil, nil)), 0)
}

func TestDeleteGroupsAtEachVersion(t *testing.T) {
	eachGroupVersion(t, 0, deleteGroupsVersion, func(t *testing.T, live testGroup, version int16) {
		idle, missing := live.newGroup(), live.newGroup()
		live.newMember().join()
		idle.store(live.createTopic(1), 1)
		r := &kmsg.DeleteGroupsRequest{Groups: []string{idle.id, live.id, missing.id, idle.id}}
		got := map[string][]code{}
		for _, deleted := range call(live.client, version, r).Groups {
			got[deleted.Group] = append(got[deleted.Group], code(deleted.ErrorCode))
		}
		wantEqual(t, "the outcomes", got, map[string][]code{idle.id: {none}, live.id: {nonEmptyGroup}, missing.id: {groupIDNotFound}})
		idle.wantState(groupDead)
		idle.wantOffsets()
		wantEqual(t, "answers for no groups", len(call(live.client, version, &kmsg.DeleteGroupsRequest{}).Groups), 0)
	})
}

func TestDeleteGroupsLetsTheNameStartOver(t *testing.T) {
	g := groupTest(t)
	m := g.newMember()
	g.settle(m)
	wantCode(t, "commit", m.commit(g.createTopic(1), 5), none)
	wantCode(t, "delete with a member", g.delete(), nonEmptyGroup)
	g.wantOffsets(5)
	m.leave()
	invited := g.newMember()
	invited.takeID()
	wantCode(t, "delete", g.delete(), none)
	wantCode(t, "delete again", g.delete(), groupIDNotFound)
	wantCode(t, "join under an id from before", invited.tryJoin().ErrorCode, unknownMemberID)
	wantEqual(t, "the generation", g.newMember().join().Generation, 1)
	g.wantOffsets()
}
