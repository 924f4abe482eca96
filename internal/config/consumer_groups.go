package config

import (
	"slices"
	"strings"
	"time"
)

// ConsumerGroups are the rules for groups of the consumer protocol that hold for all of them.
type ConsumerGroups struct {
	MaxMembers           int           // group.consumer.max.size
	Assignors            []string      // group.consumer.assignors, by their short names; at least one
	RegexRefreshInterval time.Duration // group.consumer.regex.refresh.interval.ms
	Upgrade, Downgrade   bool          // group.consumer.migration.policy
}

// GroupTiming holds the settings that each consumer group may have its own values for.
type GroupTiming struct {
	SessionTimeout     time.Duration // consumer.session.timeout.ms
	HeartbeatInterval  time.Duration // consumer.heartbeat.interval.ms
	AssignmentInterval time.Duration // consumer.assignment.interval.ms
}

func consumerGroupSettings() []*setting {
	return slices.Concat(
		honoured(
			list("group.coordinator.rebalance.protocols", "classic,consumer,streams").oneOf("consumer", "classic", "share", "streams").
				means("Without consumer in the list, the consumer protocol is refused. Classic groups are always served, and the others never."),
			integer("group.consumer.session.timeout.ms", "45000").atLeast(1).
				means("How long a consumer group's member may be silent before it is removed."),
			integer("group.consumer.min.session.timeout.ms", "45000").atLeast(1).
				means("The least consumer.session.timeout.ms that a group may have."),
			integer("group.consumer.max.session.timeout.ms", "60000").atLeast(1).
				means("The greatest consumer.session.timeout.ms that a group may have."),
			integer("group.consumer.heartbeat.interval.ms", "5000").atLeast(1).
				means("How often a consumer group's members are told to send a heartbeat."),
			integer("group.consumer.min.heartbeat.interval.ms", "5000").atLeast(1).
				means("The least consumer.heartbeat.interval.ms that a group may have."),
			integer("group.consumer.max.heartbeat.interval.ms", "15000").atLeast(1).
				means("The greatest consumer.heartbeat.interval.ms that a group may have."),
			integer("group.consumer.assignment.interval.ms", "1000").atLeast(0).dynamic().
				means("The least time between two assignments of a consumer group."),
			integer("group.consumer.min.assignment.interval.ms", "0").atLeast(0).
				means("The least consumer.assignment.interval.ms that a group may have."),
			integer("group.consumer.max.assignment.interval.ms", "15000").atLeast(0).
				means("The greatest consumer.assignment.interval.ms that a group may have."),
			list("group.consumer.assignors", "uniform,range").
				means("The assignors that a consumer group's members may ask for. The first is the default."),
			integer("group.consumer.max.size", maxInt).atLeast(1).
				means("The most members in a consumer group."),
			text("group.consumer.migration.policy", "bidirectional").oneOf("disabled", "downgrade", "upgrade", "bidirectional").anyCase().
				means("Whether a group with members may change from classic to consumer (upgrade), and back (downgrade)."),
			integer("group.consumer.regex.refresh.interval.ms", "600000").atLeast(10000).internal().
				means("How soon a regular expression's topics follow a change of ACLs. They follow created and deleted topics at the next heartbeat."),
		),
		noEffect(boolean("group.consumer.assignor.offload.enable", "true").internal()),
	)
}

func (n *Node) readConsumerGroups() {
	policy := strings.ToLower(n.text("group.consumer.migration.policy"))
	assignors, _ := n.assignors()
	n.ConsumerProtocol = slices.Contains(n.items("group.coordinator.rebalance.protocols"), "consumer")
	n.ConsumerGroups = ConsumerGroups{
		MaxMembers: int(n.number("group.consumer.max.size")), Assignors: assignors,
		RegexRefreshInterval: n.duration("group.consumer.regex.refresh.interval.ms"),
		Upgrade:              policy == "upgrade" || policy == "bidirectional",
		Downgrade:            policy == "downgrade" || policy == "bidirectional",
	}
}

// assignors gives those of the setting that Tidemark has, or all that it has if
// that leaves none, and the entries that name no such assignor.
func (n *Node) assignors() (names, unknown []string) {
	const javaPackage = "org.apache.kafka.coordinator.group.assignor."
	for _, item := range n.items("group.consumer.assignors") {
		switch item {
		case "uniform", javaPackage + "UniformAssignor":
			names = append(names, "uniform")
		case "range", javaPackage + "RangeAssignor":
			names = append(names, "range")
		default:
			unknown = append(unknown, item)
		}
	}
	if len(names) == 0 {
		names = []string{"uniform", "range"}
	}
	return names, unknown
}

func (n *Node) reviewConsumerGroups() {
	if names, unknown := n.assignors(); len(unknown) > 0 {
		n.warn("%s names %s, and Tidemark runs no Java classes; consumer groups can use only %s",
			n.cite("group.consumer.assignors"), quote(unknown[0]), strings.Join(names, " and "))
	}
	if timing := n.GroupTiming(nil, Layers{}); timing.HeartbeatInterval >= timing.SessionTimeout {
		n.warn("%s is not below %s, so consumers will lose their partitions between heartbeats",
			n.cite("group.consumer.heartbeat.interval.ms"), n.cite("group.consumer.session.timeout.ms"))
	}
}

// GroupTiming gives the timing of a consumer group that has these settings of its
// own. They are kept within this node's bounds, which may be tighter than they were.
func (n *Node) GroupTiming(own map[string]string, layers Layers) GroupTiming {
	layers.Topic = own
	resolve := func(key string) time.Duration {
		value := wholeNumber(n.topicValue(groupTable[key], layers))
		if _, set := own[key]; set {
			bounds := n.GroupBounds()[key]
			value = min(max(value, bounds[0]), bounds[1])
		}
		return time.Duration(value) * time.Millisecond
	}
	return GroupTiming{
		SessionTimeout:     resolve("consumer.session.timeout.ms"),
		HeartbeatInterval:  resolve("consumer.heartbeat.interval.ms"),
		AssignmentInterval: resolve("consumer.assignment.interval.ms"),
	}
}
