package sim

import (
	"time"
)

// flurry injects a few faults in quick succession, each with its own time of repair.
func (n *nemesis) flurry() {
	for range 2 + n.rng.IntN(3) {
		fault := oneOf(n.rng,
			n.crash, n.crash, n.crashMidWrite, n.crashWhileStarting, n.restartCleanly, n.crashWhileStopping, n.stall,
			n.isolate, n.isolate, n.deafenOrMute, n.cutOneLink, n.cutClients, n.resetConnections, n.slowDown)
		// A fault is wasted on a machine that is down.
		victim := oneOf(n.rng, n.machines...)
		n.waitUntil(victim.running)
		fault(victim)
		n.wait(n.aWhile() / 2)
	}
}

func (n *nemesis) crash(m *machine) {
	n.anyDeath(m)
	n.restartAfter(m, n.aWhile())
}

func (n *nemesis) crashMidWrite(m *machine) { n.crashAtChange(m, 1+n.rng.IntN(20), func() {}) }

// crashWhileStarting interrupts recovery, or the truncation that follows it.
func (n *nemesis) crashWhileStarting(m *machine) {
	n.anyDeath(m)
	n.wait(n.aWhile() / 2)
	n.crashAtChange(m, 1+n.rng.IntN(40), m.start)
}

// crashWhileStopping interrupts the syncs that come before the proof of a clean stop.
func (n *nemesis) crashWhileStopping(m *machine) { n.crashAtChange(m, 1+n.rng.IntN(60), m.terminate) }

// crashAtChange provokes the node, and crashes it at its nth change to the disk from then on.
func (n *nemesis) crashAtChange(m *machine, nth int, provoke func()) {
	sprung, release := m.trap(nth)
	defer release()
	provoke()
	select {
	case <-sprung:
	case <-time.After(time.Second):
	}
	n.crash(m)
}

func (n *nemesis) restartCleanly(m *machine) {
	n.faults++
	m.terminate()
	n.restartAfter(m, n.aWhile())
}

func (n *nemesis) stall(m *machine) {
	n.faults++
	n.after(n.aWhile(), m.suspend())
}

func (n *nemesis) planesOf(m *machine) plane {
	if !m.isBroker {
		return controlPlane
	}
	return oneOf(n.rng, bothPlanes, bothPlanes, dataPlane, controlPlane)
}

// isolate leaves the machine its clients, so that a deposed leader goes on taking writes.
func (n *nemesis) isolate(m *machine) {
	side := []*machine{m}
	if len(n.machines) > 3 && n.rng.IntN(2) == 0 {
		side = append(side, oneOf(n.rng, except(n.machines, m)...))
	}
	n.after(n.aWhile(), n.sever(n.around(n.planesOf(m), side...)))
}

func (n *nemesis) deafenOrMute(m *machine) {
	one, planes := []*machine{m}, n.planesOf(m)
	n.after(n.aWhile(), n.sever(oneOf(n.rng, links(one, n.machines, planes), links(n.machines, one, planes))))
}

func (n *nemesis) cutOneLink(m *machine) {
	one := []link{oneOf(n.rng, n.around(bothPlanes, m)...)}
	n.after(n.aWhile(), n.sever(oneOf(n.rng, one, bothWays(one))))
}

func (n *nemesis) toClients(m *machine) (all []link) {
	for _, h := range n.clientHosts {
		all = append(all, link{m.data, h})
	}
	return all
}

// cutClients loses a broker's answers, so that clients send again what it has already done.
func (n *nemesis) cutClients(*machine) {
	answers := n.toClients(oneOf(n.rng, n.brokerNodes()...))
	heal := n.sever(answers)
	n.after(n.aWhile(), func() {
		n.reset(answers)
		heal()
	})
}

func (n *nemesis) resetConnections(m *machine) {
	n.faults++
	n.reset(append(n.around(n.planesOf(m), m), n.toClients(m)...))
}

func (n *nemesis) slowDown(m *machine) {
	n.faults++
	n.after(n.aWhile(), n.slow(n.around(n.planesOf(m), m), n.between(5*time.Millisecond, 300*time.Millisecond)))
}
