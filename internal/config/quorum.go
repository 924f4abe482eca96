package config

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const (
	votersKey    = "controller.quorum.voters"
	bootstrapKey = "controller.quorum.bootstrap.servers"

	// minElectionTimeout holds a few of Raft's heartbeats.
	minElectionTimeout = 400 * time.Millisecond
)

// Voter is one of the controllers.
type Voter struct {
	// ID is kafka.NoNode if the settings give only the address.
	ID      int32
	Address string
}

// String spells as much of id@host:port as is known.
func (v Voter) String() string {
	if v.ID == kafka.NoNode {
		return v.Address
	}
	return strings.TrimSuffix(strconv.Itoa(int(v.ID))+"@"+v.Address, "@")
}

// HostPort splits the address.
func (v Voter) HostPort() (host string, port int) {
	host, port, _ = parseAddress(v.Address)
	return host, port
}

// IsSole reports whether the node is a whole cluster: a broker and the only controller.
func (n *Node) IsSole() bool { return n.IsBroker && n.IsController && len(n.Voters) <= 1 }

// VotersKey names the setting that Voters came from.
func (n *Node) VotersKey() string {
	if len(n.items(votersKey)) == 0 && len(n.items(bootstrapKey)) > 0 {
		return bootstrapKey
	}
	return votersKey
}

// UsesBootstrapServers reports whether Voters is only where to look for the controllers.
func (n *Node) UsesBootstrapServers() bool { return n.VotersKey() == bootstrapKey }

// readQuorum settles the node's roles and who its controllers are.
func (n *Node) readQuorum() error {
	roles := n.items("process.roles")
	n.IsBroker, n.IsController = slices.Contains(roles, "broker"), slices.Contains(roles, "controller")
	if len(roles) == 0 {
		return n.refuse("process.roles", "set it to broker, controller or broker,controller")
	}
	if err := n.readVoters(); err != nil {
		return err
	}
	listed := slices.ContainsFunc(n.Voters, func(v Voter) bool { return v.ID == n.ID })
	switch {
	case !n.IsController && len(n.Voters) == 0:
		return n.refuse("process.roles", "a broker needs controllers; list them in %s, or set it to broker,controller", votersKey)
	case !n.IsController && listed:
		return n.refuse(votersKey, "node.id is %d, and this node is no controller; give it an id of its own", n.ID)
	case n.IsController && !listed && len(n.items(votersKey)) > 0:
		return n.refuse(votersKey, "this node is a controller and its node.id is %d; list it, or make the ids agree", n.ID)
	}
	if !n.IsSole() {
		// Only a sole node departs from Kafka's replication of the internal topics.
		for key, s := range brokerTable {
			if s.kafkaFallback != "" && (strings.HasSuffix(key, ".replication.factor") || strings.HasSuffix(key, ".min.isr")) {
				n.defaults[key] = s.kafkaFallback
			}
		}
	}
	n.ElectionTimeout = max(n.duration("controller.quorum.election.timeout.ms"), minElectionTimeout)
	n.ControlledShutdown = n.flag("controlled.shutdown.enable")
	n.UncleanElections = n.flag("unclean.leader.election.enable")
	if n.flag("auto.leader.rebalance.enable") {
		const centurySeconds = 100 * 365 * 24 * 60 * 60
		n.PreferredLeaderInterval = time.Duration(min(n.number("leader.imbalance.check.interval.seconds"), centurySeconds)) * time.Second
	}
	return nil
}

func (n *Node) readVoters() error {
	key := n.VotersKey()
	items := n.items(key)
	for _, item := range items {
		voter, form := Voter{ID: kafka.NoNode, Address: item}, "host:port"
		if key == votersKey {
			digits, address, _ := strings.Cut(item, "@")
			id, err := strconv.ParseUint(digits, 10, 31)
			if voter, form = (Voter{int32(id), address}), "id@host:port"; err != nil {
				voter.Address = ""
			}
		}
		host, port, ok := parseAddress(voter.Address)
		dialled := len(items) > 1 || !n.IsController
		if !ok || dialled && port == 0 {
			return n.refuse(key, "write %s as %s", quote(item), form)
		}
		voter.Address = net.JoinHostPort(host, strconv.Itoa(port))
		for _, earlier := range n.Voters {
			if earlier.Address == voter.Address || earlier.ID == voter.ID && key == votersKey {
				return n.refuse(key, "%s and %s cannot be two controllers; give each its own id and address", earlier, voter)
			}
		}
		n.Voters = append(n.Voters, voter)
	}
	slices.SortStableFunc(n.Voters, func(a, b Voter) int { return cmp.Compare(a.ID, b.ID) })
	return nil
}

// checkRoleListeners makes sure that the node listens for what its roles serve, and for nothing else.
func (n *Node) checkRoleListeners() error {
	switch {
	case n.IsBroker && len(n.Listeners) == 0:
		return n.refuse("listeners", "add a listener for clients, one that controller.listener.names does not name")
	case n.IsController && !n.IsSole() && len(n.ControllerListeners) == 0:
		return n.refuse("listeners", "other nodes cannot reach this controller; add a listener, and name it in controller.listener.names")
	case !n.IsBroker && len(n.Listeners) > 0:
		return n.refuse("listeners", "%s is for clients, and this node is no broker; remove it, or add broker to process.roles", n.Listeners[0].Name)
	case !n.IsController && len(n.ControllerListeners) > 0:
		return n.refuse("listeners", "%s is for controllers, and this node is none; remove it, or add controller to process.roles", n.ControllerListeners[0].Name)
	}
	return nil
}

// MayJoinLoneServer reports whether a controller's one bootstrap server may be
// another node. Only asking who is there can tell.
func (n *Node) MayJoinLoneServer() bool {
	if !n.IsController || len(n.Voters) != 1 || !n.UsesBootstrapServers() || len(n.ControllerListeners) == 0 {
		return false
	}
	host, port, _ := parseAddress(n.Voters[0].Address)
	return port != 0 && (!n.isOwnHost(host) || !n.mayBeOwnPort(port))
}

// AdvertisedController gives the controller listener as other nodes reach it,
// if there is one. The host is empty if no setting names it.
func (n *Node) AdvertisedController() (Listener, bool) {
	if len(n.ControllerListeners) == 0 {
		return Listener{}, false
	}
	own := n.ControllerListeners[0]
	advertised, _ := n.parseListeners("advertised.listeners") // a malformed list names nothing
	if i := indexOfListener(advertised, own.Name); i >= 0 && !advertised[i].isWildcard() {
		return advertised[i], true
	}
	if own.isWildcard() {
		if own.Host = ""; len(n.Voters) == 1 && !n.MayJoinLoneServer() {
			own.Host, _, _ = parseAddress(n.Voters[0].Address)
		}
	}
	return own, true
}

func (n *Node) mayBeOwnPort(port int) bool {
	return slices.ContainsFunc(n.ControllerListeners, func(l Listener) bool { return l.Port == port || l.Port == 0 })
}

func (n *Node) isOwnHost(host string) bool {
	ip, err := netip.ParseAddr(host)
	advertised, _ := n.parseListeners("advertised.listeners") // a malformed list names nothing
	return host == "" || host == "localhost" || err == nil && ip.IsLoopback() ||
		slices.ContainsFunc(slices.Concat(n.Listeners, n.ControllerListeners, advertised),
			func(l Listener) bool { return strings.EqualFold(l.Host, host) })
}

// checkLoneServer warns of a node that may be meant to join another, which could not reach it.
func (n *Node) checkLoneServer() error {
	if n.IsController && len(n.Voters) == 1 && n.UsesBootstrapServers() && len(n.ControllerListeners) == 0 {
		if host, _ := n.Voters[0].HostPort(); !n.isOwnHost(host) {
			n.warn("%s is taken to mean this node, which forms a cluster of its own; to join others, give it a controller listener", n.cite(bootstrapKey))
		}
	}
	return nil
}
