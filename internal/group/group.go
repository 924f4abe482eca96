package group

import (
	"bytes"
	"container/list"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/alarm"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Phase is a group's state, spelled as in the protocol.
type Phase string

// The phases of a classic group. Dead describes a group that does not exist.
const (
	Empty               Phase = "Empty"
	PreparingRebalance  Phase = "PreparingRebalance"
	CompletingRebalance Phase = "CompletingRebalance"
	Stable              Phase = "Stable"
	Dead                Phase = "Dead"
)

// Protocol is one way of assigning that a member offers. The metadata is opaque.
type Protocol struct {
	Name     string
	Metadata []byte
}

// Identity is who a request says it is from.
type Identity struct {
	MemberID string
	// InstanceID is nil unless the member is static.
	InstanceID *string
}

type group struct {
	id     string
	memory *share
	// stored is set once the log has held an offset or a record of this group.
	stored bool
	// hasRecord is set while the log holds the group's classic record. One that only
	// commits offsets has none.
	hasRecord bool
	offsets   map[kafka.TopicPartition]Offset
	// staged holds the offsets of open transactions in the order of their records,
	// one for each producer. No list is empty.
	staged map[kafka.TopicPartition][]stagedOffset

	// consumer is nil in a classic group. In a consumer group, the fields from
	// phase to arrived are those of a classic group that never had members.
	consumer *consumerGroup
	// leftovers are tombstones that are owed for a consumer group that this one superseded.
	leftovers []ConsumerRecord

	phase        Phase
	phaseSince   time.Time
	generation   int32
	protocolType string
	protocol     string
	leader       string

	// members is in order of arrival, which settles ties and successions.
	members    []*member
	byID       map[string]*member
	byInstance map[string]*member
	// offers counts the members that offer each protocol.
	offers map[string]int
	// joining counts the members whose Join is held.
	joining int
	// invited finds the group's entries in State.invitations by member id.
	invited map[string]*list.Element

	cause Cause
	// deadline ends the wait for joins while preparing, and for syncs after that.
	// In an empty group it is when to try again to store it. Zero means none.
	deadline time.Time
	// gatherUntil is set during the first rebalance of an empty group, and is the
	// latest that arrivals can put it off to. arrived notes one since the last look.
	gatherUntil time.Time
	arrived     bool

	// Alarm rings no later than any deadline in the group. A renewed session leaves
	// it alone, so heartbeats and commits never reorder the queue; it rings early,
	// about once a session, and is then set anew.
	alarm.Alarm
}

type member struct {
	id               string
	instanceID       *string
	clientID         string
	clientHost       string
	sessionTimeout   time.Duration
	rebalanceTimeout time.Duration
	// protocols is in order of preference and has no name twice.
	protocols  []Protocol
	assignment []byte
	// charged is what the group's memory counts for the member.
	charged int

	// sessionEnd does not count while a request of the member is held.
	sessionEnd time.Time
	// joinTicket and syncTicket are 0 unless that request is held.
	joinTicket, syncTicket uint64
	// owesSync is set from the start of a generation until the member's Sync.
	owesSync bool
}

func (m *member) held() bool { return m.joinTicket != 0 || m.syncTicket != 0 }

func (m *member) metadata(protocol string) (metadata []byte, offered bool) {
	return metadataFor(m.protocols, protocol)
}

func metadataFor(protocols []Protocol, name string) (metadata []byte, offered bool) {
	for _, p := range protocols {
		if p.Name == name {
			return p.Metadata, true
		}
	}
	return nil, false
}

func sameProtocols(a, b []Protocol) bool {
	return slices.EqualFunc(a, b, func(a, b Protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

func (g *group) enter(phase Phase, now time.Time) {
	g.phase, g.phaseSince = phase, now
}

func (g *group) add(m *member) {
	if g.byID == nil {
		g.byID, g.offers = map[string]*member{}, map[string]int{}
	}
	g.members = append(g.members, m)
	g.byID[m.id] = m
	if m.instanceID != nil {
		if g.byInstance == nil {
			g.byInstance = map[string]*member{}
		}
		g.byInstance[*m.instanceID] = m
	}
	countOffers(g.offers, m.protocols, 1)
	g.charge(m)
}

// remove takes out a member of which no request is held.
func (g *group) remove(m *member) {
	place := slices.Index(g.members, m)
	g.members = slices.Delete(g.members, place, place+1)
	delete(g.byID, m.id)
	if m.instanceID != nil {
		delete(g.byInstance, *m.instanceID)
	}
	countOffers(g.offers, m.protocols, -1)
	g.refund(m)
}

func (g *group) rename(m *member, id string) {
	if g.leader == m.id {
		g.leader = id
	}
	delete(g.byID, m.id)
	m.id = id
	g.byID[id] = m
}

func (g *group) setProtocols(m *member, protocols []Protocol) {
	countOffers(g.offers, m.protocols, -1)
	m.protocols = protocols
	countOffers(g.offers, m.protocols, 1)
	g.charge(m)
}

func countOffers(offers map[string]int, protocols []Protocol, change int) {
	for _, p := range protocols {
		if offers[p.Name] += change; offers[p.Name] == 0 {
			delete(offers, p.Name)
		}
	}
}

// firstCommon gives the first of protocols that every member offers.
func (g *group) firstCommon(protocols []Protocol) (name string, found bool) {
	return firstOffered(g.offers, len(g.members), protocols)
}

func firstOffered(offers map[string]int, members int, protocols []Protocol) (name string, found bool) {
	for _, p := range protocols {
		if offers[p.Name] == members {
			return p.Name, true
		}
	}
	return "", false
}

// vote gives the protocol that most members prefer among those that all offer.
func (g *group) vote() string {
	votes := map[string]int{}
	winner, most := "", 0
	for _, m := range g.members {
		name, _ := g.firstCommon(m.protocols)
		if votes[name]++; votes[name] > most {
			winner, most = name, votes[name]
		}
	}
	return winner
}

func (g *group) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	return longest
}

// identify finds the member that a request is from. g may be nil.
func (g *group) identify(who Identity) (*member, error) {
	if g == nil {
		return nil, kafka.UnknownMemberID
	}
	m := g.byID[who.MemberID]
	if who.InstanceID != nil {
		holder := g.byInstance[*who.InstanceID]
		if holder != nil && holder != m {
			return nil, kafka.FencedInstanceID
		}
		m = holder
	}
	if m == nil {
		return nil, kafka.UnknownMemberID
	}
	return m, nil
}

// identifyCurrent is identify for requests that name a generation.
func (g *group) identifyCurrent(who Identity, generation int32) (*member, error) {
	m, err := g.identify(who)
	if err == nil && generation != g.generation {
		return nil, kafka.IllegalGeneration
	}
	return m, err
}
