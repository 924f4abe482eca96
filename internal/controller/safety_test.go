package controller

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

var safetySeeds = flag.Int("seeds", 600, "how many histories TestNoCommittedRecordIsLostUnflagged tries")

const (
	modelBrokers = 4
	modelSteps   = 1000
)

// world is a real controller among model replicas, with a network that delays,
// repeats and drops their requests.
type world struct {
	*cluster
	dice     *rand.Rand
	replicas map[int32]*modelReplica
	inFlight []kmsg.Request
	// gentle worlds have crashes and reassignments, but no disk loses anything
	// and no operator takes a risk. They must lose nothing, flagged or not.
	gentle bool

	committed []modelRecord
	// truthSince is the leader epoch of the last election that lost records. Older leaders count for nothing.
	truthSince int32
	// previous is the partition before the last entry, and began the index at which its leader epoch did.
	previous metadata.Partition
	began    uint64
	history  []string
}

// Every member of the ISR and the ELR, and so whoever is elected from them, has
// every committed record after every step of every history.
func TestNoCommittedRecordIsLostUnflagged(t *testing.T) {
	seen, records := make(map[EventKind]int), 0
	for seed := range *safetySeeds {
		w := newWorld(t, uint64(seed))
		for range modelSteps {
			w.step()
			w.check()
		}
		records += len(w.committed)
		for _, event := range w.events {
			seen[event.Kind]++
		}
	}
	t.Logf("%d committed records; events: %v", records, seen)
	for _, kind := range []EventKind{BrokerFenced, BrokerStopped, BrokerUnregistered, UncleanElection, LongestLogElection, ReassignmentCompleted} {
		if seen[kind] == 0 || records < *safetySeeds {
			t.Errorf("the histories are too tame: %d of %s, and %d records", seen[kind], kind, records)
		}
	}
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{dice: rand.New(rand.NewPCG(seed, 0)), replicas: make(map[int32]*modelReplica), gentle: seed%2 == 0}
	w.cluster = newCluster(t, modelBrokers, minISROf(1+w.dice.IntN(3)), func(s *Settings) {
		s.SessionTicks, s.RecoveryWaitTicks, s.PreferredCheckTicks, s.UncleanElections = 2, 2, 7, seed%10 == 1
	}).assign(w.someBrokers())
	for id := range int32(modelBrokers) {
		w.replicas[id+1] = &modelReplica{id: id + 1, next: w.registration(id + 1)}
		w.replicas[id+1].see(w.image)
	}
	w.previous, w.began, w.onEntry = w.state(), w.image.Index(), w.judgeEntry
	w.note("seed %d, min.insync.replicas %d: %s", seed, w.settings.MinInsyncReplicas, describe(w.previous))
	return w
}

func (w *world) someBrokers() (brokers ids) {
	for _, i := range w.dice.Perm(modelBrokers)[:1+w.dice.IntN(modelBrokers)] {
		brokers = append(brokers, int32(i+1))
	}
	return brokers
}

func (w *world) note(format string, args ...any) {
	w.history = append(w.history, fmt.Sprintf(format, args...))
}

func (w *world) fail(format string, args ...any) {
	for id := range int32(modelBrokers) {
		w.note("log of %d: %v", id+1, w.replicas[id+1].log)
	}
	w.t.Fatalf("%s\ncommitted: %v\n%s", strings.Join(w.history, "\n"), w.committed, fmt.Sprintf(format, args...))
}

func (w *world) anyReplica() *modelReplica { return w.replicas[1+w.dice.Int32N(modelBrokers)] }

func (w *world) step() {
	switch r, roll := w.anyReplica(), w.dice.IntN(100); {
	case roll < 12:
		w.deliver()
	case roll < 15:
		w.operate(r.id)
	case r.view == nil:
		if roll < 40 {
			w.start(r)
		}
	case roll < 18:
		w.stop(r)
	case roll < 40:
		r.see(w.image)
	case roll < 50:
		w.handle(&kmsg.BrokerHeartbeatRequest{
			BrokerID: r.id, BrokerEpoch: r.brokerEpoch(), CurrentMetadataOffset: int64(r.view.Index()), WantShutdown: w.dice.IntN(50) == 0,
		})
	default:
		w.replicate(r)
	}
}

func (w *world) replicate(r *modelReplica) {
	switch p := subjectIn(r.view); {
	case !slices.Contains(p.Replicas, r.id):
	case p.Leader == kafka.NoNode:
		w.send(logReport(r.view, r.id, r.epochs()...))
	case r.lead == nil:
		r.fetch(w.replicas[p.Leader], 1+w.dice.IntN(20))
	case w.dice.IntN(2) == 0:
		r.log = append(slices.Clip(r.log), modelRecord{r.lead.epoch, w.dice.Int()})
	default:
		if follower := w.anyReplica().id; !slices.Contains(p.ISR, follower) || w.dice.IntN(4) == 0 {
			w.send(r.propose(follower))
		}
	}
}

func (w *world) send(request kmsg.Request) {
	if w.dice.IntN(2) == 0 {
		w.handle(request)
	}
	w.inFlight = append(w.inFlight[max(len(w.inFlight)-3, 0):], request)
}

func (w *world) deliver() {
	if len(w.inFlight) > 0 {
		w.handle(w.inFlight[w.dice.IntN(len(w.inFlight))])
	}
}

// operate is what befalls the controller: time, operators and its own failure.
// Operators ask blindly, so many are refused.
func (w *world) operate(broker int32) {
	switch roll := w.dice.IntN(20); {
	case roll < 7:
		w.lose(broker)
	case roll < 12:
		_ = w.reassign(w.someBrokers()...)
	case roll < 15:
		_ = w.reassign()
	case roll < 16:
		_ = w.elect(preferredElection)
	case roll < 17 || w.gentle:
		w.failOver()
	case roll < 18 && w.dice.IntN(2) == 0:
		setting := fmt.Sprint("min.insync.replicas=", 1+w.dice.IntN(3))
		w.note("the topic has %s", setting)
		w.must(w.alter(edit(onTopic, subject, setting)))
	case roll < 18:
		w.settings.MinInsyncReplicas = 1 + w.dice.IntN(3)
		w.note("min.insync.replicas is %d", w.settings.MinInsyncReplicas)
		w.failOver()
	case roll < 19:
		_ = w.elect(uncleanElection)
	default:
		_ = w.unregister(broker)
	}
}

func (w *world) stop(r *modelReplica) {
	kept, how := len(r.log), w.dice.IntN(5)
	if w.gentle {
		how %= 2
	}
	switch how {
	case 0: // cleanly
		r.next.PreviousBrokerEpoch = r.brokerEpoch()
	case 1: // killed
	case 2: // without power
		kept = w.dice.IntN(kept + 1)
	case 3: // cleanly, and then one directory is replaced
		kept, r.next.PreviousBrokerEpoch, r.next.LogDirs[1] = 0, r.brokerEpoch(), w.newID()
	default: // for good
		kept, r.next.LogDirs = 0, [][16]byte{w.newID(), w.newID()}
	}
	w.note("%d stops in way %d, and keeps %d of %d records", r.id, how, kept, len(r.log))
	r.log, r.lostUnseen, r.view, r.lead = r.log[:kept], kept < len(r.log), nil, nil
}

func (w *world) start(r *modelReplica) {
	r.next.IncarnationID = w.newID()
	if w.register(r.next) == kafka.None {
		w.note("%d has registered", r.id)
		r.next.PreviousBrokerEpoch, r.lostUnseen = kafka.NoEpoch, false
		r.see(w.image)
	}
}

func (w *world) complete(id int32) bool {
	return sharedPrefix(w.replicas[id].log, w.committed) == len(w.committed)
}

// judgeEntry lets a flagged election lose records, where nothing better was to be had.
func (w *world) judgeEntry(events []Event) {
	before, p := w.previous, w.state()
	if w.previous = p; !p.Equal(before) {
		w.note("-> %s %v", describe(p), events)
	}
	if p.LeaderEpoch != before.LeaderEpoch {
		w.began = w.image.Index()
	}
	flagged := func(kind EventKind) bool {
		return slices.ContainsFunc(events, func(e Event) bool { return e.Kind == kind })
	}
	soleSurvivor := len(p.Replicas) == 1 && slices.Contains(before.LastKnownELR, p.Leader)
	if w.gentle || !flagged(UncleanElection) && !flagged(LongestLogElection) && !soleSurvivor {
		return
	}
	if flagged(LongestLogElection) && !w.complete(p.Leader) && !w.replicas[p.Leader].lostUnseen {
		if better := slices.IndexFunc(without(before.LastKnownELR, union(before.Wiped, p.Wiped)...), w.complete); better >= 0 && w.truthSince == 0 {
			w.fail("%d was elected over a last eligible replica with every committed record", p.Leader)
		}
	}
	w.committed, w.truthSince = w.committed[:sharedPrefix(w.committed, w.replicas[p.Leader].log)], p.LeaderEpoch
}

func (w *world) check() {
	for id := range int32(modelBrokers) {
		if r := w.replicas[id+1]; r.lead != nil && r.lead.epoch >= w.truthSince {
			records := r.committed()
			if sharedPrefix(records, w.committed) < min(len(records), len(w.committed)) {
				w.fail("%d committed other records in the place of committed ones", r.id)
			}
			if len(records) > len(w.committed) {
				w.committed = records
				w.note("%d commits up to %d in epoch %d", r.id, len(records), r.lead.epoch)
			}
		}
	}
	p := w.state()
	for _, id := range union(p.ISR, p.ELR) {
		if !w.complete(id) && !w.replicas[id].lostUnseen {
			w.fail("%d is eligible and lacks a committed record", id)
		}
	}
	holders := len(slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return !w.complete(id) }))
	if w.gentle && holders < p.MinISR(w.settings.MinInsyncReplicas) {
		w.fail("committed records rest on %d replicas", holders)
	}
	w.checkShape(p)
}

func (w *world) checkShape(p metadata.Partition) {
	listed := slices.Concat(p.ISR, p.ELR, p.LastKnownELR)
	switch leader := w.image.Broker(p.Leader); {
	case len(intersection(p.Replicas, listed)) != len(listed) || !subset(p.Wiped, p.LastKnownELR) || !subset(union(p.Adding, p.Removing), p.Replicas):
		w.fail("the lists overlap, or name a stranger")
	case p.Leader == kafka.NoNode:
		if len(p.ISR)+len(activeOf(w.image, p.ELR)) > 0 {
			w.fail("a replica could lead and none does")
		}
	case !slices.Contains(p.ISR, p.Leader) || leader.Fenced:
		w.fail("the leader is fenced or out of sync")
	case leader.Epoch >= int64(w.began):
		w.fail("the leader's epoch began before its registration")
	}
}
