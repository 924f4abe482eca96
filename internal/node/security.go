package node

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/auth"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/server"
)

// security is how the node reaches the others, and whom it knows before it has met them.
type security struct {
	// The Dials have done TLS and SASL, as far as the listener asks for them.
	dialBrokers, dialControllers peer.Dial
	// firstUsers are the records of tidemark.scram.users.
	firstUsers []metadata.Record
	// ownUser is the node's SCRAM login to controllers, or nil.
	ownUser func() auth.ScramUser
}

// openSecurity loads every store and JAAS entry, so that a bad one stops the start.
func (n *Node) openSecurity(ctx context.Context, p *parts) (err error) {
	p.api.Secured = map[string]*auth.Listener{}
	for _, l := range slices.Concat(n.Config.Listeners, n.Config.ControllerListeners) {
		if n.Config.Protocol(l.Name) != config.Plaintext {
			isController := slices.Contains(n.Config.ControllerListeners, l)
			if p.api.Secured[l.Name], err = auth.OpenListener(ctx, n.Config.Security(l.Name), p.scramUsers(isController)); err != nil {
				return err
			}
		}
	}
	logins := n.Config.Logins()
	users, err := auth.ParseScramUsers(logins.ScramUsers)
	if err != nil {
		return err
	}
	for _, user := range users {
		p.firstUsers = append(p.firstUsers, controller.ScramRecord(user))
	}
	if p.dialBrokers, _, err = n.dialFor(p, n.Config.InterBrokerListener, "sasl.mechanism.inter.broker.protocol", logins.BrokerMechanism); err != nil {
		return err
	}
	var client *auth.Client
	p.dialControllers, client, err = n.dialFor(p, logins.ControllerListener, "sasl.mechanism.controller.protocol", logins.ControllerMechanism)
	if client != nil {
		p.ownUser = sync.OnceValue(client.ScramUser)
	}
	return err
}

func (n *Node) dialFor(p *parts, listener, mechanismKey, mechanism string) (peer.Dial, *auth.Client, error) {
	if n.Config.Protocol(listener) == config.Plaintext {
		return n.Dial, nil, nil
	}
	client, err := auth.NewNodeClient(n.Config.Security(listener), mechanismKey, n.Config.Mechanism(listener, mechanism), p.api.Secured[listener])
	if err == nil {
		n.keepFresh(client)
		return peer.Secure(n.Dial, client), client, nil
	}
	err = fmt.Errorf("to reach other nodes on listener %s: %w", listener, err)
	if n.Config.IsSole() {
		// It needs no login until another broker joins it.
		return func(context.Context, string) (net.Conn, error) { return nil, err }, nil, nil
	}
	return nil, nil, err
}

// keepFresh spares the links between nodes from waiting for the issuer of tokens, which would look like a death.
func (n *Node) keepFresh(client *auth.Client) {
	ctx, cancel := context.WithCancel(context.Background())
	var renewing sync.WaitGroup
	renewing.Go(func() { client.KeepFresh(ctx) })
	n.onStop(func() error { cancel(); renewing.Wait(); return nil })
}

// scramUsers finds credentials in the metadata. A controller gets that only
// from nodes that can log in to it. So while it is out of touch it also knows
// its own login, and while it is blank the users that a cluster is founded with.
func (p *parts) scramUsers(forControllers bool) auth.ScramUsers {
	return func(user string, mechanism auth.Scram) (auth.Credential, bool) {
		var image *metadata.Image
		if forControllers {
			image = p.api.Voter.Image()
		} else {
			image = p.api.Broker.Image()
		}
		if forControllers && p.ownUser != nil && p.api.Voter.Ready() != nil {
			if own := p.ownUser(); own.Name == user && own.Mechanism == mechanism {
				return own.Credential, true
			}
		}
		if forControllers && image.Index() == 0 {
			image, _ = image.Apply(1, p.firstUsers...) // these records fit any image
		}
		stored, found := image.ScramCredentials().Get(metadata.ScramKey{User: user, Mechanism: int8(mechanism)})
		secret := image.Quorum().ID // random, and never told to a client
		// The decoy is made for known users too, or the time would tell them apart.
		if decoy := mechanism.Decoy(secret[:], user); !found {
			return decoy, false
		}
		return auth.Credential{Salt: stored.Salt, StoredKey: stored.StoredKey, ServerKey: stored.ServerKey, Iterations: stored.Iterations}, true
	}
}

func (p *parts) auditFailedLogin(failed server.FailedLogin) {
	p.api.Audit.Refusal("login failed").Write(zap.String("listener", failed.Listener), zap.Stringer("address", failed.Remote),
		zap.String("mechanism", failed.Mechanism), zap.String("user", failed.User), zap.String("cause", failed.Cause.Error()))
}

func (n *Node) warnOfSecurity(p *parts) {
	for name, listener := range p.api.Secured {
		for _, warning := range listener.Warnings {
			n.Log.Warn("check a setting", zap.String("listener", name), zap.String("detail", warning))
		}
	}
}

// settleSecurity catches up with the metadata, before any client is served.
func (n *Node) settleSecurity(p *parts) {
	var image *metadata.Image
	if n.Config.IsBroker {
		image = p.api.Broker.Image()
		n.useStoredStores(p)
	} else {
		image = p.api.Voter.Image()
	}
	for _, record := range p.firstUsers {
		key := record.(*metadata.ScramCredential).ScramKey
		if _, found := image.ScramCredentials().Get(key); !found {
			n.Log.Warn("tidemark.scram.users names a user that the cluster lacks; it counts only when a cluster is founded, so use kafka-configs",
				zap.String("user", key.User))
		}
	}
}

// useStoredStores moves on to the stores that were set at run time. If they no
// longer load, the node must still come up, or nobody could change the setting.
func (n *Node) useStoredStores(p *parts) {
	for name, listener := range p.api.Secured {
		settings := p.api.Broker.Settings().Security(name).TLS
		if listener.TLS() == nil || settings.HasStoresOf(listener.Settings.TLS) {
			continue
		}
		if renewal, err := listener.Renew(settings); err != nil {
			n.Log.Error("using the stores of the settings file, as those set at run time do not load", zap.String("listener", name), zap.Error(err))
		} else {
			renewal.Install()
		}
	}
}
