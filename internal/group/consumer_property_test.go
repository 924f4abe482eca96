package group

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

const sharedPartitions = 6

// actor is an honest client of either protocol that reads "orders", one small step at a time.
type actor struct {
	h                    *harness
	classic, cooperative bool
	id                   string
	epoch                int32
	// using is what it reads, and told what it was last told to.
	using, told []int32
	// joinTicket and syncTicket are those of the classic request that it waits for.
	joinTicket, syncTicket uint64
	mustJoin               bool
}

func (a *actor) reset() {
	*a = actor{h: a.h, classic: a.classic, cooperative: a.cooperative, id: a.id, mustJoin: true}
}

func (a *actor) revoke() {
	a.using = slices.DeleteFunc(a.using, func(p int32) bool { return !slices.Contains(a.told, p) })
}

func (a *actor) take(assigned []int32) {
	a.told = assigned
	a.using = slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.using, assigned))))
}

func (a *actor) step(answerIsLost bool) {
	if a.classic {
		a.stepClassic()
		return
	}
	r := a.h.newReader(a.id, "orders")
	r.owned = a.h.orders(a.using...)
	switch reply, err := r.send(a.epoch); {
	case answerIsLost, errors.Is(err, kafka.CoordinatorNotAvailable):
	case err != nil:
		a.reset()
	default:
		a.epoch = reply.Epoch
		a.take(Indexes(reply.Assigned))
	}
}

func (a *actor) stepClassic() {
	reply, answered := a.h.replies[max(a.joinTicket, a.syncTicket)]
	switch {
	case a.joinTicket+a.syncTicket != 0 && !answered:
	case answered && reply.Err != nil:
		a.refused(reply.Err)
	case a.joinTicket != 0:
		a.id, a.epoch, a.joinTicket = reply.MemberID, reply.Generation, 0
		a.syncTicket = a.h.sync(a.id, a.epoch, a.assign(reply.Members))
	case a.syncTicket != 0:
		a.take(a.h.ordersIn(reply.Assignment))
		a.syncTicket, a.mustJoin = 0, len(a.using) > len(a.told)
	case a.mustJoin:
		if a.revoke(); !a.cooperative {
			a.using = nil
		}
		a.joinTicket = a.h.join(a.id, owning(a.using...))
	default:
		if err := a.h.heartbeat(a.id, a.epoch); err != nil {
			a.refused(err)
		}
	}
}

func (a *actor) refused(err error) {
	a.joinTicket, a.syncTicket, a.mustJoin = 0, 0, true
	if errors.Is(err, kafka.UnknownMemberID) {
		a.id = ""
	}
	if errors.Is(err, kafka.UnknownMemberID) || errors.Is(err, kafka.IllegalGeneration) {
		a.reset()
	}
}

// assign deals the partitions round, but withholds those that another member still owns.
func (a *actor) assign(members []Member) map[string][]byte {
	owners, assignments := map[int32]int{}, map[string][]byte{}
	for i, m := range members {
		e, _ := a.h.readEmbedded([]Protocol{{Metadata: m.Metadata}})
		for _, p := range e.owned {
			owners[p.Index] = i
		}
	}
	for i, m := range members {
		var share []int32
		for p := int32(i); p < sharedPartitions; p += int32(len(members)) {
			if owner, owned := owners[p]; !owned || owner == i {
				share = append(share, p)
			}
		}
		assignments[m.MemberID] = ordersAssignment(share...)
	}
	return assignments
}

func (a *actor) leave() {
	if a.classic {
		_ = a.h.leave(Identity{MemberID: a.id})
		a.id = ""
	} else {
		_, _ = a.h.newReader(a.id).send(leaveEpoch)
	}
	a.reset()
}

func (a *actor) isMember() bool {
	g := a.h.groups[testGroup]
	return g != nil && (g.byID[a.id] != nil || g.consumer != nil && g.consumer.members[a.id] != nil)
}

// usedOnce counts the partitions in use, none of which two members may use.
func usedOnce(t *rapid.T, actors []*actor) int {
	users := map[int32]string{}
	for _, a := range actors {
		if !a.isMember() {
			// One that was removed has no say in what becomes of its partitions.
			a.using = nil
		}
		for _, p := range a.using {
			if other, used := users[p]; used {
				t.Fatalf("%s and %s both use partition %d", other, a.id, p)
			}
			users[p] = a.id
		}
	}
	return len(users)
}

// storedConsumers gives all that the records of the test's consumer group say.
func storedConsumers(s *State) any {
	g := s.groups[testGroup]
	if g == nil || g.consumer == nil {
		return nil
	}
	c := g.consumer
	all := []any{c.CurrentEpoch, c.target, c.holders, c.offers, c.classicMembers, s.memory.held}
	for _, m := range c.ordered() {
		all = append(all, m.id, m.Subscription, m.Holding, m.target)
	}
	return all
}

func TestMixedGroupsNeverShareAPartitionAndReplayAsTheyAre(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHarness(t)
		h.createTopic("orders", sharedPartitions)
		h.timing.AssignmentInterval = rapid.SampledFrom([]time.Duration{0, time.Second}).Draw(t, "interval")
		actors := []*actor{{id: "a"}, {id: "b"}, {classic: true}, {classic: true, cooperative: true}, {classic: true, cooperative: true}}
		for _, a := range actors {
			a.h = h
			a.reset()
		}
		for range 300 {
			disturb(t, h, actors)
			usedOnce(t, actors)
		}
		for i, log := range [][]record.Record{h.log, compact(t, h.log)} {
			if diff := cmp.Diff(storedConsumers(h.State), storedConsumers(h.replayedFrom(log)), cmpopts.EquateEmpty()); diff != "" {
				t.Fatalf("replay %d differs (-live +replayed):\n%s", i, diff)
			}
		}

		h.refusal = nil
		stayers := actors[rapid.IntRange(0, 2).Draw(t, "leavers"):]
		for range 3 * rebalanceTimeout / time.Second {
			for _, a := range stayers {
				a.step(false)
				a.revoke()
			}
			h.pass(time.Second)
		}
		if used, phase := usedOnce(t, actors), h.Summaries()[0].Phase; used != sharedPartitions || phase != Stable {
			t.Fatalf("in the end %d partitions are in use, and the group is %s", used, phase)
		}
	})
}

func disturb(t *rapid.T, h *harness, actors []*actor) {
	// Rapid favours the ends of a range, and the remainder evens that out.
	switch a, dice := actors[rapid.IntRange(0, len(actors)-1).Draw(t, "actor")], rapid.Uint32().Draw(t, "dice")*2654435761>>16%100; {
	case dice < 65:
		a.step(false)
	case dice < 70:
		a.step(true)
	case dice < 82:
		a.revoke()
	case dice < 89:
		a.leave()
	case dice < 94:
		h.pass(2 * time.Second)
	case dice < 95:
		h.refuseWrites()
	case dice < 99:
		h.refusal = nil
	default:
		h.restart()
		for _, a := range actors {
			if _, answered := h.replies[max(a.joinTicket, a.syncTicket)]; a.joinTicket+a.syncTicket != 0 && !answered {
				a.refused(kafka.NotCoordinator)
			}
		}
	}
}
