package group

import (
	"sync/atomic"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const (
	// memberOverhead covers a member, its places in the group's indexes and a group made just for it.
	memberOverhead = 1 << 10
	// protocolOverhead covers a protocol and its entry in the group's offers.
	protocolOverhead = 128
	// maxProtocols is far more than any client offers.
	maxProtocols = 256

	// nameOverhead covers a topic name's place in a list.
	nameOverhead = 24
	// targetBytes covers a partition in a member's target, and claimBytes one that
	// it holds, with its entry in the group's holders.
	targetBytes, claimBytes = 24, 72

	// Only growth of up to smallGrowthBytes may use the last quarter of the limit,
	// so that a few huge members do not keep ordinary ones out.
	smallGrowthBytes = 16 << 10
)

// Memory bounds what the members of all of a broker's groups hold: their ids,
// metadata and assignments. States that share one may run concurrently, and can
// then pass the limit by one request each.
type Memory struct {
	limit int64
	used  atomic.Int64
}

// NewMemory returns a Memory of limit bytes.
func NewMemory(limit int64) *Memory { return &Memory{limit: limit} }

// Used is the number of bytes that members hold.
func (m *Memory) Used() int64 { return m.used.Load() }

// check never refuses what holds no more than before, so the members that are
// there can rejoin however full the broker is.
func (m *Memory) check(growth int) error {
	room := m.limit
	if growth > smallGrowthBytes {
		room -= m.limit / 4
	}
	if used := m.Used(); growth > 0 && used+int64(growth) > room {
		// Clients retry this code, and there is room again once members have left.
		return kafka.CoordinatorNotAvailable.Errorf(
			"Group members hold %d bytes on this broker, and tidemark.group.members.max.bytes=%d has no room for %d more.", used, m.limit, growth)
	}
	return nil
}

// share is one State's part of a Memory.
type share struct {
	*Memory
	held int
}

func (s *share) add(bytes int) {
	s.held += bytes
	s.used.Add(int64(bytes))
}

// charge brings the count of what m holds up to date.
func (g *group) charge(m *member) {
	bytes := memberOverhead + len(g.id) + len(g.protocolType) + len(m.id) + len(orEmpty(m.instanceID)) +
		len(m.clientID) + len(m.clientHost) + len(m.assignment) + protocolBytes(m.protocols)
	g.memory.add(bytes - m.charged)
	m.charged = bytes
}

func (g *group) refund(m *member) {
	g.memory.add(-m.charged)
	m.charged = 0
}

func protocolBytes(protocols []Protocol) int {
	bytes := cap(protocols) * protocolOverhead
	for _, p := range protocols {
		bytes += len(p.Name) + len(p.Metadata)
	}
	return bytes
}

// growth is how much more the group would hold if it took j. g may be nil.
func (g *group) growth(j *Join) int {
	var known *member
	if g != nil {
		if known = g.byID[j.MemberID]; known == nil && j.InstanceID != nil {
			known = g.byInstance[*j.InstanceID]
		}
	}
	if known != nil {
		return protocolBytes(j.Protocols) - protocolBytes(known.protocols)
	}
	// A member id repeats the client id or the instance id.
	names := len(j.Group) + len(j.ProtocolType) + 2*(len(j.ClientID)+len(orEmpty(j.InstanceID)))
	return memberOverhead + names + protocolBytes(j.Protocols)
}

// chargeConsumer brings the count of what m holds up to date.
func (g *group) chargeConsumer(m *consumer) {
	bytes := consumerBytes(g.id, m.id, &m.Subscription) + len(m.target)*targetBytes + (len(m.Assigned)+len(m.Revoked))*claimBytes
	g.memory.add(bytes - m.charged)
	m.charged = bytes
}

// consumerBytes is what a member of a consumer group holds apart from partitions.
func consumerBytes(groupID, id string, sub *Subscription) int {
	bytes := 2*memberOverhead + len(groupID) + len(id) + len(orEmpty(sub.InstanceID)) + len(orEmpty(sub.RackID)) +
		len(sub.ClientID) + len(sub.ClientHost) + len(sub.Regex) + len(sub.Assignor) + namesBytes(sub.Topics)
	if sub.Classic != nil {
		bytes += protocolBytes(sub.Classic.Protocols)
	}
	return bytes
}

func namesBytes(names []string) int {
	bytes := len(names) * nameOverhead
	for _, name := range names {
		bytes += len(name)
	}
	return bytes
}

func matchesBytes(regex string, matches *Matches) int {
	return protocolOverhead + len(regex) + namesBytes(matches.Topics)
}

// bytes is 0 for nil.
func (r *resolvedRegex) bytes(regex string) int {
	if r == nil {
		return 0
	}
	return matchesBytes(regex, &r.Matches)
}
