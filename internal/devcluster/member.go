package devcluster

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/memnet"
	"github.com/tidemark-broker/tidemark/internal/node"
	"github.com/tidemark-broker/tidemark/internal/server"
)

// member is one node of the cluster, through all its restarts. It is started
// and ended only in the cluster's turn.
type member struct {
	cluster *Cluster
	id      int
	name    string
	host    *memnet.Host
	port    port
	// current is nil while the node is down.
	current atomic.Pointer[run]

	isolation, hold gate
	latency         latency
}

// run is what a process would be: a node from one start to its end.
type run struct {
	*member
	node    *node.Node
	disk    disk
	sockets sockets
	// started and muted decide what the node's log leaves out.
	started, muted atomic.Bool
	ended          chan struct{}
	watcher        sync.WaitGroup
}

func nameOf(id int) string {
	if id == controllerID {
		return "controller"
	}
	return "broker" + strconv.Itoa(id) // with a dash it would pass for a partition's directory
}

func (c *Cluster) newMember(id int) *member {
	m := &member{cluster: c, id: id, name: nameOf(id)}
	m.host = c.network.Host(m.internalHost())
	if c.options.Port != 0 && id != controllerID {
		m.port.number.Store(int32(c.options.Port + id - 1))
	}
	return m
}

func (m *member) dir() string { return filepath.Join(m.cluster.dir, m.name) }

// internalHost is in a domain that no real host has.
func (m *member) internalHost() string { return m.name + ".invalid" }

func (m *member) internalAddress() string { return net.JoinHostPort(m.internalHost(), internalPort) }

// address is where clients on this machine reach the broker.
func (m *member) address() string {
	host := m.cluster.options.Host
	if ip, _ := netip.ParseAddr(host); host == "" || ip.IsUnspecified() {
		host = "localhost"
	}
	return net.JoinHostPort(host, m.port.String())
}

// isUp reports whether the node runs and can be reached.
func (m *member) isUp() bool {
	r := m.current.Load()
	return r != nil && !r.hasFailed() && !m.isolation.isShut()
}

func (m *member) start(ctx context.Context) error {
	settings, err := m.loadSettings()
	if err != nil {
		return err
	}
	settings.Warnings, settings.Notices = nil, nil // the cluster has logged them once for all
	options := &m.cluster.options
	r := &run{member: m, disk: disk{temporary: options.Dir == ""}, ended: make(chan struct{})}
	log := r.logger()
	r.node, err = node.Start(ctx, node.Options{
		Config: settings, Disk: &r.disk, Listen: r.listen, Dial: r.dial, Log: log, Metrics: prometheus.NewRegistry(),
		MaxOpenFiles: options.MaxOpenFiles / options.Brokers, MaxConnections: options.MaxConnections / options.Brokers,
		Container: options.Container, AllBrokersInProcess: true,
		Intercept: func(next server.Handler) server.Handler { return &interceptor{next, m} },
	})
	if err != nil {
		return fmt.Errorf("%s: %w", m.name, err)
	}
	r.started.Store(true)
	r.watcher.Go(func() {
		select {
		case <-r.node.Failed():
			r.sever()
			log.Error("the node has failed", zap.Error(r.node.Stop()))
		case <-r.ended:
		}
	})
	m.current.Store(r)
	return nil
}

func (r *run) hasFailed() bool {
	select {
	case <-r.node.Failed():
		return true
	default:
		return false
	}
}

// stop is SIGTERM: the broker hands over its partitions, if it can reach anyone.
func (m *member) stop() error {
	if m.isolation.isShut() {
		return m.halt()
	}
	return m.end(func(r *run) error { return r.node.Stop() })
}

// halt hands nothing over, but leaves the files in order.
func (m *member) halt() error {
	return m.end(func(r *run) error {
		r.sever()
		return r.node.Halt()
	})
}

// crash is kill -9. Goroutines cannot be killed, so the node loses its network
// and its disk, and is then stopped where nobody can see it.
func (m *member) crash() {
	_ = m.end(func(r *run) error { // it can only complain of that loss
		r.muted.Store(true)
		r.sever()
		r.disk.frozen.Store(true)
		return r.node.Halt()
	})
}

func (m *member) end(how func(*run) error) error {
	r := m.current.Swap(nil)
	if r == nil {
		return nil
	}
	err := how(r)
	close(r.ended)
	r.watcher.Wait()
	if err != nil {
		return fmt.Errorf("%s: %w", m.name, err)
	}
	return nil
}
