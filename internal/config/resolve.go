package config

import (
	"iter"
	"strconv"
)

// Layers are the settings that live in the cluster's metadata. Each lies over
// the next, and all over the node's file and the defaults. Any may be nil.
type Layers struct {
	Topic   map[string]string // set on one topic, by topic keys
	Broker  map[string]string // set for this broker, by broker keys
	Cluster map[string]string // set for every broker, by broker keys
}

// candidate is a value that one layer holds for a broker setting.
type candidate struct {
	setting *setting
	raw     string
	source  Source
}

// candidates yields the values for a broker setting and its stand-ins in other
// units, the strongest first.
func (n *Node) candidates(first *setting, layers Layers) iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		for _, source := range [...]Source{SourceBroker, SourceCluster, SourceFile, SourceDefault} {
			for s := first; s != nil; s = brokerTable[s.next] {
				if raw, ok := n.layerValue(s, source, layers); ok && !yield(candidate{s, raw, source}) {
					return
				}
			}
		}
	}
}

func (n *Node) layerValue(s *setting, source Source, layers Layers) (raw string, ok bool) {
	switch source {
	case SourceBroker:
		raw, ok = layers.Broker[s.key]
	case SourceCluster:
		raw, ok = layers.Cluster[s.key]
	case SourceFile:
		var p property
		p, ok = n.given[s.key]
		raw = p.value
	default:
		if raw, ok = n.defaults[s.key]; !ok {
			raw, ok = s.fallback, s.fallback != none
		}
	}
	return raw, ok
}

// topicValue gives the value in force for a topic setting, in normal form, or
// none. A stored value that does not parse uncovers the layer below it.
func (n *Node) topicValue(s *setting, layers Layers) string {
	if raw, set := layers.Topic[s.key]; set {
		if value, ok := s.normalize(raw); ok {
			return value
		}
	}
	for c := range n.candidates(brokerTable[s.next], layers) {
		value, ok := c.setting.normalize(c.raw)
		if !ok {
			continue
		}
		if unit := c.setting.unitMs; unit != 0 {
			// Every negative time means "no limit", which a topic spells -1.
			return strconv.FormatInt(max(wholeNumber(value)*unit, -1), 10)
		}
		return value
	}
	return s.fallback
}
