package sim

import (
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// rounds is how many times a seed at least plays an episode or a flurry.
	rounds = 6
	// maxRounds ends a seed that cannot get its writes and its cleanup in.
	maxRounds = 40
	// recoveryLimit bounds an episode's wait for something that may never come.
	recoveryLimit = 6 * time.Second
)

// nemesis injects the faults of a seed, from the test's goroutine. It makes the
// cluster as unavailable as it likes, but takes no more data than the promise
// allows: until every ISR is whole again, fewer than min.insync.replicas brokers
// lose unsynced data or their disk, and a majority of voters keep theirs.
type nemesis struct {
	*run
	rng    *rand.Rand
	faults int
	// repairs is in order of time.
	repairs []repair
	// bereft holds the brokers that have lost data since the ISRs were last whole.
	bereft []*machine
	// blank holds the wiped voters that have not been ready since.
	blank []*machine
}

type repair struct {
	due time.Time
	do  func()
}

func newNemesis(r *run) *nemesis { return &nemesis{run: r, rng: random(r.seed, "nemesis")} }

// rampage alternates between episodes, which aim at a known hard case, and
// flurries of faults at random, whose repairs may run into the next episode.
func (n *nemesis) rampage() {
	n.wait(n.between(200*time.Millisecond, time.Second))
	episodeFirst := n.rng.IntN(2)
	for round := 0; round < rounds || n.faults < minFaults || (n.writes.Load() < minWrites || n.awaitingCleanup() != nil) && round < maxRounds; round++ {
		if round%2 == episodeFirst {
			n.flurry()
			continue
		}
		if n.rng.IntN(4) > 0 {
			n.waitUntil(n.whole)
			n.wait(n.between(200*time.Millisecond, time.Second))
		}
		oneOf(n.rng, n.episodes()...)()
	}
}

func (n *nemesis) between(least, most time.Duration) time.Duration {
	return between(n.rng, least, most)
}

// aWhile is as often shorter than the cluster's timeouts as longer.
func (n *nemesis) aWhile() time.Duration {
	return n.between(0, oneOf(n.rng, 100*time.Millisecond, time.Second, 4*time.Second))
}

// after schedules a repair.
func (n *nemesis) after(d time.Duration, do func()) {
	n.repairs = append(n.repairs, repair{time.Now().Add(d), do})
	slices.SortStableFunc(n.repairs, func(a, b repair) int { return a.due.Compare(b.due) })
}

// wait lets time pass, and does the repairs that fall due.
func (n *nemesis) wait(d time.Duration) {
	until := time.Now().Add(d)
	for len(n.repairs) > 0 && !n.repairs[0].due.After(until) {
		next := n.repairs[0]
		n.repairs = n.repairs[1:]
		n.sleep(time.Until(next.due))
		next.do()
	}
	n.sleep(time.Until(until))
}

// waitUntil gives up in silence: other faults may stand in the way.
func (n *nemesis) waitUntil(holds func() bool) {
	for deadline := time.Now().Add(recoveryLimit); !holds() && time.Now().Before(deadline); {
		n.wait(glance)
	}
}

func (n *nemesis) repairAll() {
	for deadline := time.Now().Add(patience); len(n.repairs) > 0; n.wait(glance) {
		if time.Now().After(deadline) {
			n.failf(makesProgress, "a node has been stopping for %v", patience)
		}
	}
}

// restartAfter starts the machine after d, or once its process has finished stopping.
func (n *nemesis) restartAfter(m *machine, d time.Duration) {
	n.after(d, func() {
		if m.stopping() {
			n.restartAfter(m, glance)
		} else {
			m.start()
		}
	})
}

// forgive ends the count of losses that the cluster has recovered from.
func (n *nemesis) forgive() {
	if !slices.ContainsFunc(n.bereft, func(m *machine) bool { return !m.seesWhole() }) {
		n.bereft = nil
	}
	n.blank = slices.DeleteFunc(n.blank, (*machine).ready)
}

func (n *nemesis) mayLoseData(m *machine) bool {
	return !m.isBroker || len(except(n.bereft, m))+1 < n.minISR
}

func (n *nemesis) mayLoseVotes(m *machine) bool {
	return !m.isVoter || 2*(len(except(n.blank, m))+1) < n.voters()
}

func (n *nemesis) bereave(m *machine) {
	if m.isBroker {
		n.bereft = append(except(n.bereft, m), m)
	}
}

// The three ways to die. Where the promise forbids one, the next milder takes its place.

func (n *nemesis) wipe(m *machine) {
	if n.forgive(); !n.mayLoseData(m) || !n.mayLoseVotes(m) {
		n.cutPower(m)
		return
	}
	n.faults++
	m.wipe()
	if n.bereave(m); m.isVoter {
		n.blank = append(except(n.blank, m), m)
	}
}

func (n *nemesis) cutPower(m *machine) {
	if n.forgive(); !n.flushes && !n.mayLoseData(m) {
		n.kill(m)
		return
	}
	n.faults++
	// The disk draws as often as it has files, so it gets a stream of its own.
	m.losePower(oneOf(n.rng, nil, rand.New(rand.NewPCG(n.rng.Uint64(), 0))))
	if !n.flushes {
		n.bereave(m)
	}
}

func (n *nemesis) kill(m *machine) {
	n.faults++
	m.kill()
}

func (n *nemesis) anyDeath(m *machine) {
	oneOf(n.rng, n.kill, n.kill, n.cutPower, n.cutPower, n.wipe)(m)
}

// sever is cut, counted as a fault.
func (n *nemesis) sever(held []link) (heal func()) {
	n.faults++
	return n.cut(held)
}
