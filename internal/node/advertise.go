package node

import (
	"net"
	"net/netip"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/server"
)

// Container describes the network of the container that a node runs in.
type Container struct {
	// Gateways are where connections through a published port come from.
	Gateways []netip.Addr
}

// hostChooser picks, for each client, a host by which it can reach brokers
// that share this process.
type hostChooser struct {
	// everywhere has the listeners whose host is ours to choose, and tells
	// whether each is bound to every interface.
	everywhere map[string]bool
	// sharedProcess means that no broker runs elsewhere, however many there are.
	sharedProcess bool
	container     *Container
}

func (n *Node) newHostChooser() hostChooser {
	h := hostChooser{everywhere: map[string]bool{}, sharedProcess: n.AllBrokersInProcess, container: n.Container}
	if !n.AllBrokersInProcess && !n.Config.IsSole() {
		return h
	}
	for _, l := range n.Config.Advertised {
		// A certificate is for the machine's name, and seldom for its addresses.
		if !n.Config.IsAdvertised(l.Name) && !n.Config.Protocol(l.Name).HasTLS() {
			h.everywhere[l.Name] = l.Host == ""
		}
	}
	return h
}

// hostFor returns "" where the hosts that the brokers registered must stand.
func (h hostChooser) hostFor(client *server.Client, brokers int) string {
	everywhere, ours := h.everywhere[client.Listener]
	if !ours || brokers > 1 && !h.sharedProcess {
		return ""
	}
	local, remote := ipOf(client.Local), ipOf(client.Remote)
	switch {
	case h.container != nil && slices.Contains(h.container.Gateways, remote):
		return "localhost"
	case !everywhere || !local.IsValid():
		return ""
	case h.container != nil && local == remote && !local.IsLoopback():
		// Rootless engines forward a published port from within the container.
		return "localhost"
	case local.Is6() && local.IsLinkLocalUnicast():
		return "" // it means nothing without the client's own zone
	}
	return local.String()
}

// describe says, for the log, where a listener's clients are sent.
func (h hostChooser) describe(e metadata.Endpoint) string {
	if h.everywhere[e.Listener] {
		return "the address that each client came by"
	}
	return e.Address()
}

func ipOf(address net.Addr) netip.Addr {
	tcp, _ := address.(*net.TCPAddr)
	return tcp.AddrPort().Addr().Unmap().WithZone("")
}
