// Package assignor shares out the partitions of a consumer group's topics among
// its members.
//
// An Assignor is a pure function. It gives each partition of a subscribed topic
// to exactly one member that subscribes to the topic, and the same Group always
// gets the same answer.
package assignor

import (
	"bytes"
	"cmp"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Partition names a partition by its topic's id.
type Partition struct {
	Topic kafka.UUID
	Index int32
}

// Compare orders partitions by topic, then by index.
func (p Partition) Compare(other Partition) int {
	if p.Topic != other.Topic {
		return bytes.Compare(p.Topic[:], other.Topic[:])
	}
	return cmp.Compare(p.Index, other.Index)
}

// Topic is a topic to share out.
type Topic struct {
	ID         kafka.UUID
	Partitions int
}

// Member is one that wants partitions.
type Member struct {
	// Subscription is an index into Group.Subscriptions.
	Subscription int
	// Current is what the member got last time. It may name partitions that are
	// gone, that the member does not want, or that another member has too.
	Current []Partition
}

// Group is what an Assignor goes by.
type Group struct {
	// Topics is in ascending order of id.
	Topics []Topic
	// Subscriptions are the sets of topics that members want, as ascending indexes
	// into Topics. Members that want the same should share one, which is faster.
	Subscriptions [][]int
	// Members is in an order that changes as little as it can from one time to the next.
	Members []Member
}

// Assignor gives the partitions of each member, in ascending order.
type Assignor func(Group) [][]Partition

// Named finds an assignor by the name that clients know, or gives nil.
func Named(name string) Assignor {
	switch name {
	case "uniform":
		return Uniform
	case "range":
		return Range
	}
	return nil
}

// subscribers counts the members that want each topic.
func (g *Group) subscribers() []int {
	members := make([]int, len(g.Subscriptions))
	for _, m := range g.Members {
		members[m.Subscription]++
	}
	counts := make([]int, len(g.Topics))
	for subscription, topics := range g.Subscriptions {
		for _, topic := range topics {
			counts[topic] += members[subscription]
		}
	}
	return counts
}
