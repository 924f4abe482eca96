package config

import (
	"maps"
	"slices"
)

// Type is a setting's type, numbered as on the wire.
type Type int8

// The types of settings.
const (
	TypeUnknown Type = iota
	TypeBoolean
	TypeString
	TypeInt
	TypeShort
	TypeLong
	TypeDouble
	TypeList
	TypeClass
	TypePassword
)

// bits gives the width of an integer type, and 0 for any other.
func (t Type) bits() int {
	switch t {
	case TypeShort:
		return 16
	case TypeInt:
		return 32
	case TypeLong:
		return 64
	default:
		return 0
	}
}

// Source is the layer that a value comes from, numbered as on the wire.
type Source int8

// The layers, strongest first.
const (
	SourceTopic   Source = iota + 1 // Layers.Topic
	SourceBroker                    // Layers.Broker
	SourceCluster                   // Layers.Cluster
	SourceFile                      // the node's file and overrides
	SourceDefault
)

// Entry describes one setting to a client.
type Entry struct {
	Key           string
	Value         *string // nil when there is none, or it is sensitive
	Source        Source
	Type          Type
	ReadOnly      bool
	Sensitive     bool
	Honoured      bool // Tidemark acts on it
	Documentation string
	Synonyms      []Synonym // strongest first
}

// Synonym is the value that one layer holds, under that layer's own key.
type Synonym struct {
	Key    string
	Value  *string
	Source Source
}

// DescribeTopic describes, in key order, every setting of the topic whose own
// settings are layers.Topic.
func (n *Node) DescribeTopic(layers Layers) []Entry {
	entries := make([]Entry, 0, len(topicTable))
	for _, key := range topicTable.keys() {
		s := topicTable[key]
		_, set := layers.Topic[key]
		if s.isInternal && !set {
			continue
		}
		value := n.topicValue(s, layers)
		synonyms := n.synonyms(brokerTable[s.next], layers)
		if set {
			synonyms = slices.Insert(synonyms, 0, Synonym{key, s.shown(value), SourceTopic})
		}
		entry := s.entry(value, synonyms)
		entry.ReadOnly = false
		entries = append(entries, entry)
	}
	return entries
}

// DescribeBroker describes, in key order, every setting of this broker, and the
// keys outside the table that it was given.
func (n *Node) DescribeBroker(layers Layers) []Entry {
	keys := slices.Collect(maps.Keys(brokerTable))
	for _, more := range []map[string]string{layers.Broker, layers.Cluster} {
		keys = slices.AppendSeq(keys, maps.Keys(more))
	}
	for key := range n.given {
		if looksLikeKey(key) || brokerSetting(key) != nil {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)

	entries := make([]Entry, 0, len(keys))
	for _, key := range slices.Compact(keys) {
		s := describedSetting(key)
		synonyms := n.synonyms(s, layers)
		value := none
		if len(synonyms) > 0 && synonyms[0].Value != nil {
			value = s.tidy(*synonyms[0].Value)
		}
		if entry := s.entry(value, synonyms); !s.isInternal || entry.Source != SourceDefault {
			entries = append(entries, entry)
		}
	}
	return entries
}

// DescribeClusterDefaults describes, in key order, the settings that are set
// for every broker, and no others.
func DescribeClusterDefaults(cluster map[string]string) []Entry {
	entries := make([]Entry, 0, len(cluster))
	for _, key := range slices.Sorted(maps.Keys(cluster)) {
		s, raw := describedSetting(key), cluster[key]
		entries = append(entries, s.entry(s.tidy(raw), []Synonym{{key, s.shown(raw), SourceCluster}}))
	}
	return entries
}

// describedSetting is brokerSetting with a stand-in for an unknown key.
func describedSetting(key string) *setting {
	if s := brokerSetting(key); s != nil {
		return s
	}
	return define(key, TypeUnknown, none)
}

// synonyms lists a broker setting's values, from the first under its own key.
// So, as in Kafka, a value that only a stand-in in another unit supplies has no
// synonyms and counts as a default.
func (n *Node) synonyms(s *setting, layers Layers) []Synonym {
	var synonyms []Synonym
	for c := range n.candidates(s, layers) {
		if c.setting == s || len(synonyms) > 0 {
			synonyms = append(synonyms, Synonym{c.setting.key, c.setting.shown(c.raw), c.source})
		}
	}
	return synonyms
}

func (s *setting) entry(value string, synonyms []Synonym) Entry {
	source := SourceDefault
	if len(synonyms) > 0 {
		source = synonyms[0].Source
	}
	return Entry{
		Key:           s.key,
		Value:         s.shown(value),
		Source:        source,
		Type:          s.kind,
		ReadOnly:      s.whyFixed() != "",
		Sensitive:     s.isSensitive(),
		Honoured:      s.status == statusHonoured && s.kind != TypeUnknown,
		Documentation: s.documentation(),
		Synonyms:      synonyms,
	}
}

// tidy gives a value's normal form, if it has one.
func (s *setting) tidy(raw string) string {
	if value, ok := s.normalize(raw); ok {
		return value
	}
	return raw
}

// isSensitive includes unknown keys, any of which may be a misspelt password.
func (s *setting) isSensitive() bool { return s.kind == TypePassword || s.kind == TypeUnknown }

func (s *setting) shown(value string) *string {
	if value == none || s.isSensitive() {
		return nil
	}
	return &value
}
