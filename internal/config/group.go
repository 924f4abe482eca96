package config

import (
	"strings"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// SourceGroup marks a value that was set on one group.
const SourceGroup Source = 8

// groupTable holds what can be set on a group, over the brokers' own settings.
var groupTable = newTable(honoured(
	integer("consumer.assignment.interval.ms", "1000").atLeast(0).orElse("group.consumer.assignment.interval.ms").
		means("The least time between two assignments of a consumer group."),
	integer("consumer.heartbeat.interval.ms", "5000").atLeast(1).orElse("group.consumer.heartbeat.interval.ms").
		means("How often a consumer group's members are told to send a heartbeat."),
	integer("consumer.session.timeout.ms", "45000").atLeast(1).orElse("group.consumer.session.timeout.ms").
		means("How long a consumer group's member may be silent before it is removed."),
))

// GroupBounds holds the lowest and highest value of each group setting that has bounds.
type GroupBounds map[string][2]int64

// GroupBounds gives the bounds that the node's file puts on groups' settings.
func (n *Node) GroupBounds() GroupBounds {
	bounds := GroupBounds{}
	for key := range groupTable {
		name := strings.TrimPrefix(key, "consumer.")
		bounds[key] = [2]int64{n.number("group.consumer.min." + name), n.number("group.consumer.max." + name)}
	}
	return bounds
}

// AlterGroup is AlterTopic for a group's settings.
func AlterGroup(stored map[string]string, changes []Change, bounds GroupBounds) (map[string]string, error) {
	return alter(stored, changes, rules{badValue: kafka.InvalidConfig, find: func(key string) (*setting, error) {
		s := groupTable[key]
		if s == nil {
			return nil, kafka.InvalidConfig.Errorf("%s is not one of Tidemark's group settings, which are %s", quote(key), strings.Join(groupTable.keys(), ", "))
		}
		if bound, found := bounds[key]; found {
			s = new(*s).between(float64(bound[0]), float64(bound[1]))
		}
		return s, nil
	}})
}

// DescribeGroup describes, in key order, every setting of a group that has these of its own.
func (n *Node) DescribeGroup(own map[string]string, layers Layers) []Entry {
	var entries []Entry
	for _, key := range groupTable.keys() {
		s := groupTable[key]
		value, synonyms := n.topicValue(s, layers), n.synonyms(brokerTable[s.next], layers)
		if raw, set := own[key]; set {
			value, synonyms = raw, append([]Synonym{{key, &raw, SourceGroup}}, synonyms...)
		}
		entry := s.entry(value, synonyms)
		entry.ReadOnly = false
		entries = append(entries, entry)
	}
	return entries
}
