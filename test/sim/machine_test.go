package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/memnet"
	"github.com/tidemark-broker/tidemark/internal/node"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// machine is a disk, two network cards, and at most one live process.
type machine struct {
	cluster           *cluster
	id                int32
	name              string
	isBroker, isVoter bool
	config            *config.Node
	data, control     host
	disk              *vfs.Mem
	// capacity is how many bytes the disk holds, or 0 for any number.
	capacity atomic.Int64
	// mayBeFull stays set once there has been a capacity, as complaints can come late.
	mayBeFull atomic.Bool
	// process is the latest one, or nil.
	process *process
}

// process is one run of a node. Goroutines cannot be killed, so a dead one is
// left with a disk that nobody will read and no network, and is told to stop.
type process struct {
	machine *machine
	stop    context.CancelFunc
	// mu makes death and listening exclude each other.
	mu                  sync.Mutex
	ready, dead, exited atomic.Bool
	stopping            bool
	// sight is what the observer last learnt from it, or nil.
	sight atomic.Pointer[sight]
}

func newMachine(c *cluster, id int32) *machine {
	settings, err := config.Load(c.properties(id), nil)
	c.must(err)
	return &machine{
		cluster: c, id: id, name: fmt.Sprint("node", id), isBroker: c.isBroker(id), isVoter: c.isVoter(id),
		config: settings, data: c.host(brokerHost(id)), control: c.host(controllerHost(id)), disk: vfs.NewMem(),
	}
}

func (m *machine) String() string { return m.name }

func (m *machine) eachHost(do func(*memnet.Host)) {
	do(m.data.Host)
	do(m.control.Host)
}

// running is true from start until the process dies or has finished stopping.
func (m *machine) running() bool {
	return m.process != nil && !m.process.dead.Load() && !m.process.exited.Load()
}

func (m *machine) stopping() bool { return m.running() && m.process.stopping }

func (m *machine) ready() bool { return m.running() && !m.process.stopping && m.process.ready.Load() }

// start does not wait for the node to be ready. A running one is left alone.
func (m *machine) start() {
	if m.running() {
		return
	}
	m.cluster.notef("repair", "start %v", m)
	m.eachHost((*memnet.Host).PowerOn)
	ctx, stop := context.WithCancel(context.Background())
	p, disk := &process{machine: m, stop: stop}, m.disk
	m.process = p
	m.cluster.tasks.Go(func() {
		defer p.exited.Store(true)
		if err := p.run(ctx, disk); err != nil && !p.dead.Load() {
			m.cluster.failf(nodesStayWell, "%v exited: %v", m, err)
		}
	})
}

func (p *process) run(ctx context.Context, disk vfs.FS) error {
	m := p.machine
	n, err := node.Start(ctx, node.Options{
		Config: m.config, Disk: watchedDisk{disk, m}, Listen: p.listen, Dial: p.dial,
		Log: zap.New(nodeLog{LevelEnabler: zap.InfoLevel, process: p}), Metrics: prometheus.NewRegistry(),
	})
	if errors.Is(err, context.Canceled) {
		return nil // it was stopped before it was ready
	}
	if err != nil {
		return err
	}
	p.ready.Store(true)
	if m.isBroker {
		m.cluster.tasks.Go(func() { p.observe(ctx) })
	}
	select {
	case <-ctx.Done():
	case <-n.Failed():
	}
	if p.dead.Load() {
		return n.Halt()
	}
	return n.Stop()
}

func (m *machine) hostFor(address string) host {
	if strings.HasSuffix(address, fmt.Sprint(":", controllerPort)) {
		return m.control
	}
	return m.data
}

func (p *process) listen(address string) (net.Listener, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dead.Load() {
		return nil, net.ErrClosed
	}
	return p.machine.hostFor(address).Listen(address)
}

func (p *process) dial(ctx context.Context, address string) (net.Conn, error) {
	if p.dead.Load() {
		return nil, net.ErrClosed
	}
	conn, err := p.machine.hostFor(address).Dial(ctx, address)
	if err == nil && p.dead.Load() {
		_ = conn.Close() // a dial can outlast its process
		return nil, net.ErrClosed
	}
	return conn, err
}

// abandon ends the process at this instant. The network goes first, so that
// nobody hears of a write that the next process will not find.
func (m *machine) abandon(disconnect func(*memnet.Host)) {
	p := m.process
	if p == nil {
		return
	}
	p.mu.Lock()
	p.dead.Store(true)
	p.mu.Unlock()
	m.eachHost(disconnect)
	m.disk = m.disk.Clone()
	p.stop()
}

// kill is kill -9: peers see their connections close, and the page cache lives on.
func (m *machine) kill() {
	m.cluster.notef("fault", "kill %v", m)
	m.abandon((*memnet.Host).Kill)
}

// losePower is silent, and keeps a part of what was not synced. A nil rng keeps none of it.
func (m *machine) losePower(rng *rand.Rand) {
	m.cluster.notef("fault", "cut the power of %v", m)
	m.abandon((*memnet.Host).PowerOff)
	m.disk = m.disk.Crash(rng)
}

// wipe kills the process and replaces its disk.
func (m *machine) wipe() {
	m.cluster.notef("fault", "wipe %v", m)
	m.abandon((*memnet.Host).Kill)
	m.disk = vfs.NewMem()
}

// terminate is SIGTERM. It does not wait for the process to end.
func (m *machine) terminate() {
	m.cluster.notef("fault", "terminate %v", m)
	m.process.stopping = true
	m.process.stop()
}

// stopCleanly is terminate, and waits.
func (m *machine) stopCleanly() {
	m.terminate()
	m.cluster.await(m.name+" has stopped", func() bool { return !m.running() })
}

// suspend is SIGSTOP as others see it. The node's own timers go on.
func (m *machine) suspend() (resume func()) {
	m.cluster.notef("fault", "suspend %v", m)
	m.eachHost((*memnet.Host).Pause)
	return func() {
		m.cluster.notef("repair", "resume %v", m)
		m.eachHost((*memnet.Host).Resume)
	}
}
