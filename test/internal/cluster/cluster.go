// Package cluster runs brokers as real processes for tests and benchmarks, alone
// or in clusters: Tidemark built from this checkout, or Apache Kafka.
//
// Both get the same server.properties, on loopback ports that the kernel picks.
// A node is serving when Start or Restart returns, and on Linux it dies with
// the process that started it.
package cluster

import (
	"errors"
	"os"
	"slices"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// Layout says how a cluster's roles are spread over its nodes.
type Layout int

// The layouts.
const (
	// Combined is nodes 1 to 3, each of them broker and controller.
	Combined Layout = iota
	// Separate is brokers 1 to 3, and controllers 4 to 6.
	Separate
)

func (l Layout) String() string {
	if l == Separate {
		return "separate"
	}
	return "combined"
}

// Cluster is three brokers and three controllers. Its nodes can be failed and restarted one by one.
type Cluster struct {
	// Nodes are in the order of their ids. A combined node is also in both other lists.
	Nodes, Brokers, Controllers []*Node
}

// StartCluster runs a cluster with the same settings on each node, and waits
// until all serve. The caller must Close it.
func StartCluster(kind Kind, layout Layout, settings map[string]string) (*Cluster, error) {
	return StartSecuredCluster(kind, layout, settings, rawclient.Access{})
}

func (c *Cluster) prepare(kind Kind, layout Layout, settings map[string]string) error {
	const perRole = 3
	size := perRole
	if layout == Separate {
		size += perRole
	}
	for i := range size {
		n := &Node{Kind: kind, ID: int32(i + 1), clustered: true}
		c.Nodes = append(c.Nodes, n)
		addresses := []*string{&n.HTTPAddr}
		if i < perRole {
			c.Brokers, addresses = append(c.Brokers, n), append(addresses, &n.Addr)
		}
		if i >= size-perRole {
			c.Controllers, addresses = append(c.Controllers, n), append(addresses, &n.ControllerAddr)
		}
		if err := n.reserve("", addresses...); err != nil {
			return err
		}
	}
	return c.each(func(n *Node) error { return n.configure(c.Controllers, settings) })
}

// Restart runs every node that is stopped, and waits until all serve and each
// broker knows the others. One node alone could not, for want of a quorum.
func (c *Cluster) Restart() error {
	for _, n := range c.Nodes {
		if n.process != nil {
			continue
		}
		if err := n.launch(); err != nil {
			return err
		}
	}
	for _, n := range c.Nodes {
		if err := n.awaitServing(c.Brokers...); err != nil {
			return errors.Join(err, c.Crashed())
		}
	}
	return nil
}

// Node returns the node with an id, or nil.
func (c *Cluster) Node(id int32) *Node {
	if i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.ID == id }); i >= 0 {
		return c.Nodes[i]
	}
	return nil
}

// Addrs returns the address of each broker.
func (c *Cluster) Addrs() []string {
	var addresses []string
	for _, n := range c.Brokers {
		addresses = append(addresses, n.Addr)
	}
	return addresses
}

// Kill sends SIGKILL to all nodes before it waits for any.
func (c *Cluster) Kill() error {
	for _, n := range c.Nodes {
		if n.process != nil {
			// Killing the node reports a failure.
			_ = n.signal(os.Kill)
		}
	}
	return c.each((*Node).Kill)
}

// Crashed returns an error if any node has ended without being told to.
func (c *Cluster) Crashed() error { return c.each((*Node).Crashed) }

// Close kills the nodes, and gives up their ports and folders.
func (c *Cluster) Close() error { return errors.Join(c.Kill(), c.each((*Node).Close)) }

func (c *Cluster) each(do func(*Node) error) (err error) {
	for _, n := range c.Nodes {
		err = errors.Join(err, do(n))
	}
	return err
}
