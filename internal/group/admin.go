package group

import (
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Type tells the kinds of group apart, spelled as in the protocol.
type Type string

// The types of group. One that only holds offsets is classic.
const (
	ClassicType  Type = "classic"
	ConsumerType Type = "consumer"
)

// Summary is a group as listed.
type Summary struct {
	ID           string
	Type         Type
	Phase        Phase
	ProtocolType string
}

// Description is a group in full. Protocol and the members' metadata are empty
// unless it is stable.
type Description struct {
	Summary
	Protocol string
	Members  []Member
}

// Member describes a member. Its byte slices are never changed.
type Member struct {
	Identity
	ClientID, ClientHost string
	Metadata, Assignment []byte
}

// Summaries gives every group, in no particular order.
func (s *State) Summaries() []Summary {
	list := make([]Summary, 0, len(s.groups))
	for _, g := range s.groups {
		list = append(list, g.summary())
	}
	return list
}

func (g *group) summary() Summary {
	if g.consumer != nil {
		return Summary{ID: g.id, Type: ConsumerType, Phase: g.consumer.phase(), ProtocolType: consumerProtocolType}
	}
	return Summary{ID: g.id, Type: ClassicType, Phase: g.phase, ProtocolType: g.protocolType}
}

// Describe gives a classic group, or Dead if there is none with that id.
func (s *State) Describe(groupID string) Description {
	g := s.groups[groupID]
	if g == nil || g.consumer != nil {
		return Description{Summary: Summary{ID: groupID, Phase: Dead}}
	}
	description := Description{Summary: g.summary(), Members: g.describeMembers(g.phase == Stable)}
	if g.phase == Stable {
		description.Protocol = g.protocol
	}
	return description
}

func (g *group) describeMembers(withMetadata bool) []Member {
	members := make([]Member, len(g.members))
	for i, m := range g.members {
		members[i] = Member{Identity: Identity{m.id, m.instanceID}, ClientID: m.clientID, ClientHost: m.clientHost, Assignment: m.assignment}
		if withMetadata {
			members[i].Metadata, _ = m.metadata(g.protocol)
		}
	}
	return members
}

// Delete removes an empty group and its offsets. A large group takes several
// batches, so after an error some of its offsets may be gone.
func (s *State) Delete(now time.Time, groupID string) error {
	g := s.groups[groupID]
	switch {
	case g == nil:
		return kafka.GroupIDNotFound
	case !g.isEmpty():
		return kafka.NonEmptyGroup
	}
	doomed := make([]offsetKey, 0, len(g.offsets))
	for _, partition := range g.partitions() {
		doomed = append(doomed, offsetKey{g, partition})
	}
	if err := s.storeTombstones(now, doomed); err != nil {
		return err
	}
	return s.storeGroupTombstones(now, []*group{g})
}
