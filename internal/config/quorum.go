package config

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// checkSoleNode refuses settings that describe a cluster of several nodes.
// Each would otherwise found a cluster of its own, and split the data.
func (n *Node) checkSoleNode() error {
	if len(n.items("process.roles")) != 2 {
		return n.refuse("process.roles", "this version of Tidemark runs as one node with both roles; set it to broker,controller")
	}
	if err := n.checkVoters(); err != nil {
		return err
	}
	return n.checkBootstrapServers()
}

func (n *Node) checkVoters() error {
	const key = "controller.quorum.voters"
	voters := n.items(key)
	if len(voters) > 1 {
		return n.refuse(key, "this version of Tidemark runs as one node; list only this one, or remove the setting")
	}
	for _, voter := range voters {
		digits, address, _ := strings.Cut(voter, "@")
		id, err := strconv.ParseInt(digits, 10, 32)
		if _, _, ok := parseAddress(address); err != nil || !ok {
			return n.refuse(key, "write a voter as id@host:port")
		}
		if int32(id) != n.ID {
			return n.refuse(key, "the only voter must be this node, whose node.id is %d; make the ids agree", n.ID)
		}
	}
	return nil
}

func (n *Node) checkBootstrapServers() error {
	const key = "controller.quorum.bootstrap.servers"
	servers := n.items(key)
	if len(servers) > 1 {
		return n.refuse(key, "this version of Tidemark runs as one node; list only this one, or remove the setting")
	}
	for _, server := range servers {
		host, _, ok := parseAddress(server)
		if !ok {
			return n.refuse(key, "write a server as host:port")
		}
		// Only a name lookup could prove that it is another machine.
		if !n.isOwnHost(host) {
			n.warn("%s is taken to mean this node, which forms a cluster of its own and joins no other", n.cite(key))
		}
	}
	return nil
}

func (n *Node) isOwnHost(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback() ||
		slices.ContainsFunc(slices.Concat(n.Listeners, n.ControllerListeners, n.Advertised),
			func(l Listener) bool { return strings.EqualFold(l.Host, host) })
}
