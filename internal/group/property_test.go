package group

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// walk drives a harness with arbitrary requests.
type walk struct {
	*harness
	// settled is the group when it was last seen stable or empty.
	settled storedGroup
	// abandoned is the last ticket that a restart may have left unanswered.
	abandoned uint64
}

// storedGroup is what a group's record promises to bring back.
type storedGroup struct {
	Description Description
	Generation  int32
	Leader      string
}

func storedPartOf(s *State) storedGroup {
	g := s.groups[testGroup]
	if g == nil {
		// Without a record, a group is the same as a new one.
		g = &group{id: testGroup, phase: Empty}
		s = &State{groups: map[string]*group{testGroup: g}}
	}
	return storedGroup{Description: s.Describe(testGroup), Generation: g.generation, Leader: g.leader}
}

// someone is usually a member, or one who was invited.
func (w *walk) someone(t *rapid.T) (who Identity, generation int32) {
	known := []Identity{{}}
	if g := w.groups[testGroup]; g != nil {
		generation = g.generation
		for _, m := range g.members {
			known = append(known, Identity{m.id, m.instanceID}, Identity{m.id, m.instanceID})
		}
		for _, id := range slices.Sorted(maps.Keys(g.invited)) {
			known = append(known, Identity{MemberID: id})
		}
	}
	return rapid.SampledFrom(known).Draw(t, "who"), generation
}

func (w *walk) joinAs(t *rapid.T, who Identity) {
	protocols := rapid.SampledFrom([][]string{{"range"}, {"range", "sticky"}, {"sticky", "range"}, {"sticky"}}).Draw(t, "protocols")
	w.join(who.MemberID, offering(protocols...), func(j *Join) {
		j.InstanceID, j.CanTakeIDFirst = who.InstanceID, rapid.Bool().Draw(t, "new client")
		j.RebalanceTimeout = rapid.SampledFrom([]time.Duration{0, time.Second, rebalanceTimeout}).Draw(t, "timeout")
	})
}

func (w *walk) syncAs(t *rapid.T, memberID string, generation int32) {
	assignments := map[string][]byte{}
	for _, m := range w.Describe(testGroup).Members {
		assignments[m.MemberID] = rapid.SliceOfN(rapid.Byte(), 0, 2).Draw(t, "assignment")
	}
	w.sync(memberID, generation, assignments)
}

func (w *walk) somePartition(t *rapid.T) PartitionOffset {
	return offsetAt(rapid.SampledFrom([]string{"orders", "refunds"}).Draw(t, "topic"), rapid.Int32Range(0, 3).Draw(t, "partition"), rapid.Int64().Draw(t, "offset"))
}

func (w *walk) actions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"": w.check,
		"arrive": func(t *rapid.T) {
			w.joinAs(t, Identity{InstanceID: rapid.SampledFrom([]*string{nil, new("a"), new("b")}).Draw(t, "instance")})
		},
		"rejoin": func(t *rapid.T) { who, _ := w.someone(t); w.joinAs(t, who) },
		"sync":   func(t *rapid.T) { who, generation := w.someone(t); w.syncAs(t, who.MemberID, generation) },
		"leave":  func(t *rapid.T) { who, _ := w.someone(t); _ = w.leave(who) },
		"beat":   func(t *rapid.T) { who, generation := w.someone(t); _ = w.heartbeat(who.MemberID, generation) },
		"assign": func(t *rapid.T) {
			if g := w.groups[testGroup]; g != nil {
				w.syncAs(t, g.leader, g.generation)
			}
		},
		"commit": func(t *rapid.T) {
			who, generation := w.someone(t)
			if who.MemberID == "" {
				generation = -1
			}
			_ = w.commit(who.MemberID, generation, w.somePartition(t), w.somePartition(t))
		},
		"delete offset": func(t *rapid.T) { _ = w.DeleteOffsets(w.now, testGroup, []PartitionOffset{w.somePartition(t)}) },
		"delete group":  func(*rapid.T) { _ = w.Delete(w.now, testGroup) },
		"replace topic": func(*rapid.T) { w.createTopic("orders", 3); w.TopicsDeleted(w.now, []string{"orders"}) },
		"wait": func(t *rapid.T) {
			w.pass(rapid.SampledFrom([]time.Duration{1, time.Second, 6 * time.Second}).Draw(t, "pause"))
		},
		"restart": func(*rapid.T) { w.abandoned = w.lastTicket; w.restart() },
	}
}

func (w *walk) check(t *rapid.T) {
	live, replayed := w.groups[testGroup], w.replayed()
	if current := storedPartOf(w.State); live == nil || live.phase == Empty || live.phase == Stable {
		w.settled = current
	}
	w.wantEqual(storedPartOf(replayed), w.settled)
	if live == nil {
		w.wantEqual(replayed.Len(), 0)
		live = &group{}
	}
	var replayedOffsets map[kafka.TopicPartition]Offset
	if g := replayed.groups[testGroup]; g != nil {
		replayedOffsets = g.offsets
	}
	w.wantEqual(replayedOffsets, live.offsets)

	counted := w.memory.Used()
	held, joining, charged := map[uint64]bool{}, 0, 0
	for _, m := range live.members {
		live.charge(m)
		charged += m.charged
		held[m.joinTicket], held[m.syncTicket] = true, true
		if m.joinTicket != 0 {
			joining++
		}
	}
	w.wantEqual(live.joining, joining)
	w.wantEqual(counted, int64(charged))
	for ticket := w.abandoned + 1; ticket <= w.lastTicket; ticket++ {
		if _, answered := w.replies[ticket]; answered == held[ticket] {
			t.Fatalf("ticket %d: answered and held are both %v", ticket, answered)
		}
	}
	if earliest := live.earliestDeadline(); !earliest.IsZero() && !reached(w.NextDeadline(), earliest) {
		t.Fatalf("the next deadline is %v, after the group's %v", w.NextDeadline(), earliest)
	}
}

func TestReplayGivesTheLiveStateAndEveryWaitEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &walk{harness: newHarness(t, func(s *Settings) {
			s.InitialRebalanceDelay = rapid.SampledFrom([]time.Duration{0, time.Second}).Draw(t, "delay")
			s.MaxMembers = rapid.SampledFrom([]int{100, 2}).Draw(t, "size")
		})}
		t.Repeat(w.actions())

		w.pass(time.Hour)
		w.check(t)
		w.wantEqual([]any{len(w.Describe(testGroup).Members), w.NextDeadline(), w.invitationBytes}, []any{0, time.Time{}, 0})
	})
}
