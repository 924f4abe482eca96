package group

import (
	"strconv"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const testMemory = 400 << 10

func newHarnessWithLittleMemory(t *testing.T) *harness {
	h := newHarness(t)
	h.memoryLimit = testMemory
	h.restart()
	return h
}

func carrying(bytes int) joinOption {
	return func(j *Join) { j.Protocols = []Protocol{{Name: "range", Metadata: make([]byte, bytes)}} }
}

// fill starts groups of one member each until one is refused, and counts them.
func (h *harness) fill(prefix string, metadataBytes int) (groups int) {
	h.t.Helper()
	for ; groups < testMemory/memberOverhead; groups++ {
		name := prefix + strconv.Itoa(groups)
		if err := h.replies[h.join("", carrying(metadataBytes), func(j *Join) { j.Group = name })].Err; err != nil {
			h.wantError(err, kafka.CoordinatorNotAvailable)
			h.wantEqual(h.Describe(name).Phase, Dead)
			return groups
		}
	}
	h.t.Fatalf("%d groups were all let in", groups)
	return groups
}

func TestLargeMembersLeaveRoomForOrdinaryOnes(t *testing.T) {
	h := newHarnessWithLittleMemory(t)
	h.wantEqual(h.fill("large", 70<<10), 4)
	h.stablePair(nil, nil)
	h.fill("small", 100)
	if used := h.memory.Used(); used > testMemory+memberOverhead {
		t.Fatalf("members hold %d bytes", used)
	}

	h.pass(rebalanceTimeout)
	h.wantEqual(h.memory.Used(), int64(0))
	h.wantEqual(h.fill("later", 70<<10), 4)
}

func TestMembersRejoinAFullBrokerUnlessTheyGrow(t *testing.T) {
	h := newHarnessWithLittleMemory(t)
	leader, follower := h.stablePair(nil, nil)
	h.fill("other", 100)

	h.reply(h.join(follower, carrying(8<<10)), kafka.CoordinatorNotAvailable)
	h.wantGroup(Stable, 2)
	first := h.join(leader)
	h.reply(h.join(follower), nil)
	h.reply(first, nil)
	h.reply(h.sync(leader, 3, map[string][]byte{leader: []byte("follower"), follower: []byte("leader")}), nil)
}

func TestAssignmentsCountTowardsTheLimit(t *testing.T) {
	h := newHarnessWithLittleMemory(t)
	leader := h.reply(h.join(""), nil).MemberID
	h.reply(h.sync(leader, 1, map[string][]byte{leader: make([]byte, testMemory)}), kafka.CoordinatorNotAvailable)

	h.reply(h.join(leader), nil)
	h.reply(h.sync(leader, 2, map[string][]byte{leader: make([]byte, testMemory/2)}), nil)
	h.restart()
	h.wantEqual(h.fill("other", 70<<10), 1)
	h.Close()
	h.wantEqual(h.memory.Used(), int64(0))
}

func TestAHeldSyncKeepsNoAssignments(t *testing.T) {
	h := newHarness(t)
	leader, follower := h.stablePair(nil, nil)
	h.join(leader)
	h.reply(h.join(follower), nil)
	request := &Sync{Group: testGroup, Identity: Identity{MemberID: follower}, Generation: 3, Assignments: map[string][]byte{leader: {1}}}
	h.lastTicket++
	h.Sync(h.now, h.lastTicket, request)
	h.wantHeld(h.lastTicket)
	h.wantEqual(len(request.Assignments), 0)
}

func TestAJoinOffersFewProtocols(t *testing.T) {
	h := newHarness(t)
	j := Join{Group: testGroup, SessionTimeout: sessionTimeout, Protocols: make([]Protocol, maxProtocols+1)}
	h.wantError(j.Check(h.settings), kafka.InvalidRequest)
}
