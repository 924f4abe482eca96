package api

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/insight"
	"github.com/tidemark-broker/tidemark/internal/quota"
	"github.com/tidemark-broker/tidemark/internal/server"
)

// lookupTimeout bounds finding the addresses of all the hosts with an override.
const lookupTimeout = 2 * time.Second

// gate implements server.Gate with a broker's live settings.
type gate struct {
	*API
	connections quota.Connections

	mu sync.Mutex
	// overrides holds, by address, what the setting said when it was overridesText.
	overrides     map[string]int
	overridesText string
}

// NewGate returns the limits on a node's client listeners. room is how many
// connections the process has descriptors for, whatever the settings allow; 0 is any number.
func (a *API) NewGate(room int) server.Gate {
	return &gate{API: a, connections: quota.Connections{Room: room}}
}

func (g *gate) Enter(client *server.Client) error {
	limits := &g.Broker.Settings().Limits
	caps := quota.Caps{
		Broker:   quota.Cap(limits.Connections),
		Listener: quota.Cap(limits.ByListener[client.Listener]),
		Address:  quota.Cap{Open: limits.PerAddress, PerSecond: quota.NoLimit},
	}
	if len(g.Config.Listeners) > 1 && client.Listener == g.Config.InterBrokerListener {
		// As in Kafka, this leaves an operator a way in to a full broker.
		caps.Broker = quota.Cap{Open: quota.NoLimit, PerSecond: quota.NoLimit}
	}
	if count, found := g.overridesIn(limits.AddressOverrides)[client.Host]; found {
		caps.Address.Open = count
	}
	if rules := g.Broker.Quotas(); rules != nil {
		if rate := rules.ConnectionRate(client.Host); rate > 0 {
			caps.Address.PerSecond = int(min(rate, quota.NoLimit))
		}
	}
	return g.connections.Enter(client.Listener, client.Host, caps, time.Now())
}

func (g *gate) Leave(client *server.Client) { g.connections.Leave(client.Listener, client.Host) }

// overridesIn looks hosts up once for each value of the setting.
func (g *gate) overridesIn(text string) map[string]int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if text == g.overridesText {
		return g.overrides
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	g.overrides, g.overridesText = map[string]int{}, text
	counts, _ := config.ParseAddressOverrides(text) // a setting is checked before it is in force
	for host, count := range counts {
		addresses, err := addressesOf(ctx, host)
		if err != nil {
			g.Refusals.Warn("ignoring a host in max.connections.per.ip.overrides that has no address", zap.String("host", host), zap.Error(err))
		}
		for _, address := range addresses {
			g.overrides[address.Unmap().WithZone("").String()] = count
		}
	}
	return g.overrides
}

func addressesOf(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

func (g *gate) SharedWithNodes(listener string) bool {
	return listener == g.Config.InterBrokerListener && len(g.Broker.Image().Brokers()) > 1
}

func (g *gate) Identify(raw *server.Request) server.Sender {
	fromNode := isOnlyForNodes(raw)
	switch kmsg.Key(raw.Key) {
	case kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate:
		return server.UnknownSender
	case kmsg.Fetch:
		request, err := decode[*kmsg.FetchRequest](raw)
		fromNode = err == nil && request.ReplicaState.ID >= 0 && request.ReplicaState.Epoch >= 0
	case kmsg.ListOffsets:
		request, err := decode[*kmsg.ListOffsetsRequest](raw)
		fromNode = err == nil && request.ReplicaID >= 0
	case kmsg.OffsetForLeaderEpoch:
		request, err := decode[*kmsg.OffsetForLeaderEpochRequest](raw)
		fromNode = err == nil && request.Version >= 3 && request.ReplicaID >= 0
	default:
	}
	if fromNode && g.accessOf(call{client: raw.Client}).May(acl.ClusterAction, acl.Cluster()) {
		return server.NodeSender
	}
	return server.ClientSender
}

// isOnlyForNodes reports whether a request is of a kind that brokers send each other, and clients do not.
func isOnlyForNodes(raw *server.Request) bool {
	const firstAddPartitionsOfBrokers = 4
	key := kmsg.Key(raw.Key)
	isPrivate := key > kmsg.MaxKey && !slices.Contains(insight.Keys(), raw.Key)
	return isPrivate || key == kmsg.WriteTxnMarkers || key == kmsg.AddPartitionsToTxn && raw.Version >= firstAddPartitionsOfBrokers
}
