package sim

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/memnet"
)

const (
	// patience is how long, by the fake clock, anything that must happen may take.
	patience = time.Minute
	// glance is how often a wait looks at its condition.
	glance = 10 * time.Millisecond
)

// cluster is the machines of one run, their network, and what has been seen of
// them. Faults and waits belong to the test's own goroutine.
type cluster struct {
	shape
	*history
	t        *testing.T
	network  *memnet.Network
	machines []*machine
	// cuts counts the faults that hold each link, for they may overlap.
	cuts        map[link]int
	clientHosts []host
	ledger      *ledger

	// ctx ends with the run, which then waits for the tasks.
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
}

func newCluster(t *testing.T, s shape, h *history) *cluster {
	c := &cluster{shape: s, history: h, t: t, network: memnet.New(), cuts: map[link]int{}, ledger: newLedger(h, s)}
	c.ctx, c.cancel = context.WithCancel(t.Context())
	for id := int32(1); int(id) <= s.nodes(); id++ {
		c.machines = append(c.machines, newMachine(c, id))
	}
	for _, l := range links(c.machines, c.machines, bothPlanes) {
		c.delay(l, s.latency)
	}
	return c
}

// found starts every node on a blank disk, and waits until all are ready.
func (c *cluster) found() {
	c.notef("sim", "%v", c.shape)
	for _, m := range c.machines {
		m.start()
	}
	c.awaitWhole()
}

func (c *cluster) close() {
	c.cancel()
	for _, m := range c.machines {
		m.abandon((*memnet.Host).Kill)
	}
	c.tasks.Wait()
	// Clients leave goroutines behind that end with a timer.
	time.Sleep(patience)
}

func (c *cluster) node(id int32) *machine { return c.machines[id-1] }

func (c *cluster) nodesOf(ids []int32) (machines []*machine) {
	for _, id := range ids {
		machines = append(machines, c.node(id))
	}
	return machines
}

func (c *cluster) brokerNodes() []*machine { return c.machines[:c.combined+c.brokers] }

func except(machines []*machine, unwanted ...*machine) []*machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m *machine) bool { return slices.Contains(unwanted, m) })
}

// sleep lets fake time pass, unless a promise is broken: then it ends the test.
func (c *cluster) sleep(d time.Duration) {
	if time.Sleep(d); c.failed() {
		c.t.FailNow()
	}
}

// await ends the test unless the condition comes to hold.
func (c *cluster) await(what string, holds func() bool) {
	for deadline := time.Now().Add(patience); !holds(); c.sleep(glance) {
		if time.Now().After(deadline) {
			c.failf(makesProgress, "waited %v until %s", patience, what)
		}
	}
}

// awaitWhole waits until every node is ready, and sees every replica in sync.
func (c *cluster) awaitWhole() {
	c.await("all nodes are ready and all replicas in sync", c.whole)
}

func (c *cluster) whole() bool {
	return !slices.ContainsFunc(c.machines, func(m *machine) bool { return !m.seesWhole() })
}

// must ends the test on an error in something that has no reason to fail.
func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// pause is sleep for other goroutines. It reports whether ctx still lasts.
func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
