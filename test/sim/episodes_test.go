package sim

import (
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// episodes are the sequences of faults that lie at the edge of the promise, and
// that chance would seldom put together.
func (n *nemesis) episodes() []func() {
	all := []func(){
		n.doubleFailover, n.doubleFailover, n.doubleFailover, n.lastReplicaStanding, n.lastReplicaStanding,
		n.rivalTails, n.staleProposal, n.blackout, n.rollingRestart,
	}
	if n.flushes {
		all = append(all, n.blackout, n.blackout, n.blackout)
	}
	return all
}

// target picks a partition with traffic, and names its leader, or a replica if it has none.
func (n *nemesis) target(episode string) (kafka.TopicPartition, *machine) {
	tp := oneOf(n.rng, n.partitions...)
	n.notef("sim", "%s, on %v", episode, tp)
	return tp, n.leaderOf(tp)
}

func (n *nemesis) leaderOf(tp kafka.TopicPartition) *machine {
	s := n.state(tp)
	if s.leader == kafka.NoNode {
		return n.node(s.replicas[0])
	}
	return n.node(s.leader)
}

// depose crashes a partition's leader, and waits for another.
func (n *nemesis) depose(tp kafka.TopicPartition, leader *machine) {
	epoch := n.state(tp).epoch
	n.anyDeath(leader)
	n.restartAfter(leader, n.aWhile()/4)
	n.waitUntil(func() bool {
		s := n.state(tp)
		return s.epoch > epoch && s.leader != kafka.NoNode
	})
}

// doubleFailover changes leaders twice with no fetch in between, at a moment when
// followers hold acknowledged records that they do not know to be committed.
func (n *nemesis) doubleFailover() {
	tp, leader := n.target("double failover")
	brokers := n.brokerNodes()
	restore := n.slow(links([]*machine{leader}, brokers, dataPlane), n.between(50*time.Millisecond, 150*time.Millisecond))
	n.wait(n.between(300*time.Millisecond, 600*time.Millisecond))
	heal := n.sever(links(brokers, brokers, dataPlane))
	restore()
	n.wait(n.between(0, 100*time.Millisecond))
	for range oneOf(n.rng, 2, 2, 3) {
		n.depose(tp, n.leaderOf(tp))
		n.wait(n.aWhile() / 8)
	}
	heal()
}

// lastReplicaStanding shrinks an ISR to its leader, one follower at a time, and
// then takes from that leader all that it had not synced.
func (n *nemesis) lastReplicaStanding() {
	tp, leader := n.target("last replica standing")
	followers := except(n.nodesOf(n.state(tp).replicas), leader)
	n.rng.Shuffle(len(followers), func(i, j int) { followers[i], followers[j] = followers[j], followers[i] })
	var heals []func()
	for _, m := range followers {
		heals = append(heals, n.sever(n.around(dataPlane, m)))
		n.waitUntil(func() bool { return !slices.Contains(n.state(tp).isr, m.id) })
		n.wait(n.between(100*time.Millisecond, 500*time.Millisecond))
	}
	oneOf(n.rng, n.cutPower, n.cutPower, n.wipe)(leader)
	n.restartAfter(leader, n.aWhile())
	if n.rng.IntN(2) == 0 {
		// The eligible follower can then prove nothing either, and the logs must decide.
		last := followers[len(followers)-1]
		n.anyDeath(last)
		n.restartAfter(last, n.aWhile())
	}
	for _, heal := range heals {
		n.after(n.aWhile(), heal)
	}
}

// rivalTails lets leader after leader take writes that nobody copies, so that the
// logs part in several epochs, and then crashes whoever is left to sort them out.
func (n *nemesis) rivalTails() {
	tp, _ := n.target("rival tails")
	brokers := n.brokerNodes()
	heal := n.sever(links(brokers, brokers, dataPlane))
	for range 2 + n.rng.IntN(2) {
		n.wait(n.between(200*time.Millisecond, 600*time.Millisecond))
		leader, epoch := n.leaderOf(tp), n.state(tp).epoch
		rejoin := n.sever(n.around(controlPlane, leader))
		n.waitUntil(func() bool { return n.state(tp).epoch > epoch })
		rejoin()
	}
	n.wait(n.between(0, 600*time.Millisecond))
	heal()
	n.wait(n.between(0, oneOf(n.rng, 10*time.Millisecond, 300*time.Millisecond)))
	for _, m := range brokers {
		if n.rng.IntN(3) > 0 {
			n.crash(m)
		}
	}
}

// staleProposal holds up a leader's request to take a follower back into the ISR,
// and delivers it when the follower has fallen behind again or lost its data.
func (n *nemesis) staleProposal() {
	tp, leader := n.target("stale proposal")
	follower := oneOf(n.rng, except(n.nodesOf(n.state(tp).replicas), leader)...)
	release := n.sever(n.around(dataPlane, follower))
	n.waitUntil(func() bool { return !slices.Contains(n.state(tp).isr, follower.id) })
	deliver := n.sever(links([]*machine{leader}, n.machines, controlPlane))
	release()
	n.wait(n.between(50*time.Millisecond, 300*time.Millisecond))
	release = n.sever(n.around(dataPlane, follower))
	if n.rng.IntN(2) == 0 {
		n.anyDeath(follower)
		n.restartAfter(follower, 0)
	}
	n.wait(n.between(100*time.Millisecond, 600*time.Millisecond))
	deliver()
	n.wait(n.between(0, 100*time.Millisecond))
	for range 2 {
		n.depose(tp, n.leaderOf(tp))
	}
	release()
}

// blackout takes every machine down at one instant. As many lose power as may,
// which with flush.messages=1 is all of them.
func (n *nemesis) blackout() {
	n.notef("sim", "blackout")
	for i, index := range n.rng.Perm(len(n.machines)) {
		m := n.machines[index]
		if i == 0 && n.rng.IntN(2) == 0 {
			n.wipe(m)
		} else {
			n.cutPower(m)
		}
		n.restartAfter(m, n.aWhile())
	}
}

func (n *nemesis) rollingRestart() {
	n.notef("sim", "rolling restart")
	for _, m := range n.machines {
		n.faults++
		m.terminate()
		n.restartAfter(m, n.aWhile()/8)
		n.waitUntil(m.ready)
	}
}
