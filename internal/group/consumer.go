package group

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/tidemark-broker/tidemark/internal/assignor"
)

// The phases that only a consumer group has. It can also be Empty or Stable.
const (
	// Assigning means that the target is older than the group's epoch.
	Assigning Phase = "Assigning"
	// Reconciling means that a member has yet to reach its target.
	Reconciling Phase = "Reconciling"
)

// ConsumerSettings are the broker's rules for consumer groups.
type ConsumerSettings struct {
	MaxMembers int
	// Assignors are the names that members may ask for. The first is the default.
	Assignors []string
	// RegexRefreshInterval is how soon a change in what a member may describe is noticed.
	RegexRefreshInterval time.Duration
	// Upgrade and Downgrade let a group that has members change from classic, and to it.
	Upgrade, Downgrade bool
}

// Timing is what each consumer group may set for itself.
type Timing struct {
	SessionTimeout    time.Duration
	HeartbeatInterval time.Duration
	// AssignmentInterval is the least time between two targets.
	AssignmentInterval time.Duration
}

// consumerGroup is what a group of KIP-848 has besides its offsets. The broker
// computes a target for each member, and each moves towards its own as it heartbeats.
type consumerGroup struct {
	CurrentEpoch
	target  TargetEpoch
	members map[string]*consumer
	// regexes holds what each regular expression in use matched.
	regexes map[string]*resolvedRegex
	// hasTopicsRecord is set while the log holds a record that Kafka 4.0 wrote.
	hasTopicsRecord bool
	// superseded is set during replay, by a classic record that came after these.
	superseded bool

	byInstance map[string]*consumer
	// holders counts the members that hold each partition, assigned or being
	// revoked. It is never above one, except halfway through a replay and when a
	// classic group came with overlapping claims.
	holders map[assignor.Partition]int32
	// classicMembers counts those that speak the classic protocol, and offers
	// those of them that offer each of its protocols.
	classicMembers int
	offers         map[string]int

	// topicsSeen is the version of the topics at which TopicsHash was last found true.
	topicsSeen seenVersion
	// cause and causedAt tell why and since when the target is behind.
	cause    Cause
	causedAt time.Time
}

// seenVersion is a Topics.Version. Its zero value equals none that was seen.
type seenVersion struct {
	seen    bool
	version uint64
}

// consumer is a member of a consumerGroup. What its records store is replaced as
// a whole and never changed, so replies may share it.
type consumer struct {
	id string
	Subscription
	Holding
	target []assignor.Partition
	// interest is equal for members that subscribe to the same.
	interest [sha256.Size]byte
	// records has a bit for each type of record that the log holds of the member.
	records uint16
	charged int

	sessionEnd time.Time
	// deadline is when the member must have taken the next step of a rebalance:
	// revoked, or for a classic member joined or synced. Zero means none.
	deadline time.Time
}

func (g *group) hasConsumers() bool {
	return g != nil && g.consumer != nil && len(g.consumer.members) > 0
}

// isEmpty reports whether the group has no members, whatever its type.
func (g *group) isEmpty() bool { return g.phase == Empty && !g.hasConsumers() }

func (c *consumerGroup) isAssigning() bool { return c.target.Epoch < c.Epoch }

func (c *consumerGroup) phase() Phase {
	switch {
	case len(c.members) == 0:
		return Empty
	case c.isAssigning():
		return Assigning
	}
	for _, m := range c.members {
		if !c.isSettled(m) {
			return Reconciling
		}
	}
	return Stable
}

func (c *consumerGroup) isSettled(m *consumer) bool {
	return m.State == Settled && m.Epoch == c.target.Epoch
}

// ordered gives the static members by instance id, then the others by member id.
// A static member thus keeps its place, and its range, when it is replaced.
func (c *consumerGroup) ordered() []*consumer {
	return slices.SortedFunc(maps.Values(c.members), func(a, b *consumer) int {
		switch {
		case a.InstanceID != nil && b.InstanceID != nil:
			return strings.Compare(*a.InstanceID, *b.InstanceID)
		case a.InstanceID != nil:
			return -1
		case b.InstanceID != nil:
			return 1
		}
		return strings.Compare(a.id, b.id)
	})
}

func (sub *Subscription) digest() [sha256.Size]byte {
	return sha256.Sum256(appendStrings(kbin.AppendCompactString(nil, sub.Regex), sub.Topics))
}

// topicLists gives the sorted names that m subscribes to, and those that its regular expression matched.
func (c *consumerGroup) topicLists(m *consumer) [2][]string {
	if resolved := c.regexes[m.Regex]; resolved != nil {
		return [2][]string{m.Topics, resolved.Topics}
	}
	return [2][]string{m.Topics}
}

func (c *consumerGroup) subscribes(m *consumer, topic string) bool {
	for _, names := range c.topicLists(m) {
		if _, found := slices.BinarySearch(names, topic); found {
			return true
		}
	}
	return false
}

// subscribedTopics gives the names that any member subscribes to.
func (c *consumerGroup) subscribedTopics() map[string]bool {
	topics, done := map[string]bool{}, map[[sha256.Size]byte]bool{}
	for _, m := range c.members {
		if done[m.interest] {
			continue
		}
		done[m.interest] = true
		for _, names := range c.topicLists(m) {
			for _, name := range names {
				topics[name] = true
			}
		}
	}
	return topics
}

// held gives all that m may be using.
func (m *consumer) held() []Claim { return sortedClaims(slices.Concat(m.Assigned, m.Revoked)) }

func (m *consumer) rebalanceTimeout() time.Duration {
	return time.Duration(m.RebalanceTimeoutMs) * time.Millisecond
}
