package compat

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// A fault is one way for a node to fail, and the way back.
type fault struct {
	name          string
	inflict, heal func(*cluster.Node) error
}

var (
	kill  = fault{"kill", (*cluster.Node).Kill, (*cluster.Node).Restart}
	pause = fault{"pause", (*cluster.Node).Pause, (*cluster.Node).Resume}
	wipe  = fault{"wipe", (*cluster.Node).Wipe, (*cluster.Node).Restart}
	stop  = fault{"stop", (*cluster.Node).Stop, (*cluster.Node).Restart}
)

// Every node is killed and stopped in turn, so the group's coordinator and the active controller are among them.
func TestClusterLosesNothingToFaults(t *testing.T) {
	rounds := 1
	if *long {
		rounds = 3
	}
	for _, layout := range []cluster.Layout{cluster.Combined, cluster.Separate} {
		t.Run(layout.String(), func(t *testing.T) {
			t.Parallel()
			f := startFleet(t, layout, nil)
			o := ordeal{fleet: f, traffic: startTraffic(f), member: joinGroup(f, "settled")}
			for range rounds {
				o.inflict(kill, f.Nodes)
				o.inflict(pause, o.sample())
				o.inflict(wipe, o.sample())
				o.killAll()
				o.inflict(stop, f.Nodes)
			}
			o.traffic.finish()
			f.awaitFullISRs()
			f.awaitIdenticalLogs()
		})
	}
}

// An ordeal is a cluster under load that suffers one fault after another.
type ordeal struct {
	*fleet
	traffic *traffic
	member  *participant
	topics  int
}

// sample returns the nodes for the slower faults: all in the long form, and otherwise the active
// controller and, unless that is one, a broker.
func (o *ordeal) sample() []*cluster.Node {
	if *long {
		return o.Nodes
	}
	active := o.Node(o.quorum().LeaderID)
	if active.Addr != "" {
		return []*cluster.Node{active}
	}
	return []*cluster.Node{active, o.Brokers[0]}
}

// inflict fails each node in turn. The cluster must work without it, and be whole again after it.
func (o *ordeal) inflict(f fault, nodes []*cluster.Node) {
	o.t.Helper()
	for _, node := range nodes {
		began, what := time.Now(), fmt.Sprintf("%s of %s", f.name, node)
		o.t.Log(what)
		must(o.t, what, f.inflict(node))
		o.expectService()
		served := time.Since(began)
		must(o.t, "after the "+what, f.heal(node))
		o.awaitFullISRs()
		o.traffic.awaitProgress()
		o.t.Logf("  served after %v, whole after %v", served.Round(time.Millisecond), time.Since(began).Round(time.Millisecond))
	}
}

func (o *ordeal) killAll() {
	o.t.Helper()
	o.t.Log("kill of all nodes")
	must(o.t, "killing all nodes", o.Kill())
	must(o.t, "restarting all nodes", o.Restart())
	o.expectService()
	o.awaitFullISRs()
}

// expectService demands writes, reads and commits, and a new topic as proof of a working quorum.
func (o *ordeal) expectService() {
	o.t.Helper()
	o.traffic.awaitProgress()
	o.member.expectNoRebalance()

	o.topics++
	admin := kadm.NewClient(o.traffic.producer)
	admin.SetTimeoutMillis(1000)
	o.eventually("a new topic", func() error {
		_, err := admin.CreateTopic(bounded(o.t), 1, 2, nil, fmt.Sprint("fault-", o.topics))
		if errors.Is(err, kerr.TopicAlreadyExists) {
			return nil // from an attempt whose answer was lost
		}
		return err
	})
}
