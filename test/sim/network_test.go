package sim

import (
	"strings"
	"time"

	"github.com/tidemark-broker/tidemark/internal/memnet"
)

// plane is one of a machine's two networks. With two, replication can be held
// back while heartbeats and Raft go on, and the other way round.
type plane int

const (
	// dataPlane carries clients' requests and replica fetches.
	dataPlane plane = 1 << iota
	// controlPlane carries all that goes to a controller listener.
	controlPlane
	bothPlanes = dataPlane | controlPlane
)

type host struct {
	*memnet.Host
	name string
}

func (c *cluster) host(name string) host { return host{c.network.Host(name), name} }

// link is one direction between two hosts.
type link struct{ from, to host }

func (l link) reversed() link { return link{l.to, l.from} }

// links lists the ways from some machines to others.
func links(from, to []*machine, planes plane) (all []link) {
	for _, a := range from {
		for _, b := range except(to, a) {
			if planes&dataPlane != 0 && a.isBroker && b.isBroker {
				all = append(all, link{a.data, b.data})
			}
			if planes&controlPlane != 0 && (a.isVoter || b.isVoter) {
				all = append(all, link{a.control, b.control})
			}
		}
	}
	return all
}

func bothWays(oneWay []link) []link {
	all := oneWay
	for _, l := range oneWay {
		all = append(all, l.reversed())
	}
	return all
}

// around lists the links between some machines and all the others.
func (c *cluster) around(planes plane, machines ...*machine) []link {
	return bothWays(links(machines, except(c.machines, machines...), planes))
}

// cut holds back what is sent over the links, until heal is called.
func (c *cluster) cut(held []link) (heal func()) {
	c.notef("fault", "cut %s", describeLinks(held))
	for _, l := range held {
		c.cuts[l]++
		c.network.Cut(l.from.Host, l.to.Host)
	}
	return func() {
		c.notef("repair", "heal %s", describeLinks(held))
		for _, l := range held {
			if c.cuts[l]--; c.cuts[l] == 0 {
				c.network.Heal(l.from.Host, l.to.Host)
			}
		}
	}
}

// holdBack keeps machines from copying and from being copied. They stay in the cluster.
func (c *cluster) holdBack(machines ...*machine) (release func()) {
	return c.cut(c.around(dataPlane, machines...))
}

// slow delays what is sent over the links, until restore is called.
func (c *cluster) slow(slowed []link, delay time.Duration) (restore func()) {
	c.notef("fault", "delay by %v %s", delay, describeLinks(slowed))
	for _, l := range slowed {
		c.delay(l, delay)
	}
	return func() {
		c.notef("repair", "end the delay of %s", describeLinks(slowed))
		for _, l := range slowed {
			c.delay(l, c.latency)
		}
	}
}

func (c *cluster) delay(l link, delay time.Duration) { c.network.Delay(l.from.Host, l.to.Host, delay) }

func (c *cluster) reset(broken []link) {
	c.notef("fault", "reset %s", describeLinks(broken))
	for _, l := range broken {
		c.network.Reset(l.from.Host, l.to.Host)
	}
}

// describeLinks writes a>b for one direction, and a<>b for both.
func describeLinks(all []link) string {
	pending := map[link]bool{}
	for _, l := range all {
		pending[l] = true
	}
	var words []string
	for _, l := range all {
		if !pending[l] {
			continue
		}
		arrow := ">"
		if pending[l.reversed()] {
			arrow = "<>"
		}
		words = append(words, l.from.name+arrow+l.to.name)
		pending[l], pending[l.reversed()] = false, false
	}
	return strings.Join(words, " ")
}
