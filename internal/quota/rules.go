package quota

import (
	"iter"
	"net/netip"

	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// Kind is what a quota limits.
type Kind int8

// The kinds, with their units.
const (
	Produce        Kind = iota // bytes of Produce requests a second
	Fetch                      // bytes of Fetch responses a second
	Request                    // percent of one processor
	ConnectionRate             // new connections from one address a second
	kinds
)

// Key is the kind's name in Kafka's requests.
func (k Kind) Key() string {
	return [...]string{"producer_byte_rate", "consumer_byte_rate", "request_percentage", "connection_creation_rate"}[k]
}

// Client is who sends a request. User is a principal's name, without "User:".
type Client struct{ User, ID string }

// Rules are a cluster's quotas, ready for lookups. They never change.
type Rules struct {
	rates [kinds]map[metadata.QuotaEntity]float64
}

// NewRules passes over keys that it does not know.
func NewRules(quotas iter.Seq2[metadata.QuotaEntity, map[string]float64]) *Rules {
	r := &Rules{}
	for entity, values := range quotas {
		if entity.IP.Kind == metadata.NamedPart {
			entity.IP.Name = plainAddress(entity.IP.Name)
		}
		for kind := range kinds {
			if rate := values[kind.Key()]; rate > 0 {
				if r.rates[kind] == nil {
					r.rates[kind] = map[metadata.QuotaEntity]float64{}
				}
				r.rates[kind][entity] = rate
			}
		}
	}
	return r
}

// plainAddress spells an IP address as a connection's is spelt.
func plainAddress(text string) string {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Unmap().WithZone("").String()
	}
	return text
}

// Limit is the quota that applies to a client. The zero value is none.
type Limit struct {
	rate    float64
	account account
}

// account names who shares a quota: a rule without a client id covers all of a
// user's clients together, and a default gives each name an account of its own.
type account struct {
	kind         Kind
	byUser, byID bool
	Client
}

// IsSet reports whether there is a quota.
func (l Limit) IsSet() bool { return l.rate > 0 }

// ReadBytes is the most that one Fetch should return under the limit.
func (l Limit) ReadBytes() int { return sliceOf(l.rate) }

// Find gives the most specific quota of a kind. The user counts before the
// client id, a name before the default, and the default before no part at all.
func (r *Rules) Find(kind Kind, client Client) Limit {
	rates := r.rates[kind]
	if rates == nil {
		return Limit{}
	}
	for _, user := range partsFor(client.User) {
		for _, id := range partsFor(client.ID) {
			rate, found := rates[metadata.QuotaEntity{User: user, ClientID: id}]
			if !found {
				continue
			}
			shared := account{kind: kind, byUser: user.Kind != metadata.AbsentPart, byID: id.Kind != metadata.AbsentPart}
			if shared.byUser {
				shared.User = client.User
			}
			if shared.byID {
				shared.ID = client.ID
			}
			return Limit{rate: rate, account: shared}
		}
	}
	return Limit{}
}

// ConnectionRate gives the new connections a second that an address may open, or 0 for any number.
func (r *Rules) ConnectionRate(address string) float64 {
	for _, part := range partsFor(address) {
		if rate, found := r.rates[ConnectionRate][metadata.QuotaEntity{IP: part}]; found {
			return rate
		}
	}
	return 0
}

func partsFor(name string) [3]metadata.EntityPart {
	return [...]metadata.EntityPart{{Kind: metadata.NamedPart, Name: name}, {Kind: metadata.DefaultPart}, {}}
}
