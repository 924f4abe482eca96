package kafka

import "unicode/utf16"

// The topics that Kafka keeps for itself.
const (
	OffsetsTopic          = "__consumer_offsets"
	TransactionStateTopic = "__transaction_state"
	ShareStateTopic       = "__share_group_state"
	// MetadataTopic is the name of Kafka's metadata log. No topic may take it.
	MetadataTopic = "__cluster_metadata"
)

// MaxTopicNameLength leaves room for a partition number in a 255-byte file name.
const MaxTopicNameLength = 249

// IsInternalTopic reports whether only a coordinator may write to the topic.
func IsInternalTopic(name string) bool {
	return name == OffsetsTopic || name == TransactionStateTopic || name == ShareStateTopic
}

// CheckTopicName refuses, with InvalidTopic, a name that no topic may have.
func CheckTopicName(name string) error {
	switch {
	case name == "":
		return InvalidTopic.Errorf("A topic name cannot be empty.")
	case name == "." || name == "..":
		return InvalidTopic.Errorf("A topic name cannot be %q.", name)
	case len(name) > MaxTopicNameLength:
		return InvalidTopic.Errorf("A topic name has at most %d characters, and this one has %d.", MaxTopicNameLength, len(name))
	}
	for _, c := range name {
		legal := c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '.' || c == '_' || c == '-'
		if !legal {
			return InvalidTopic.Errorf("Topic name %q holds %q; only ASCII letters, digits, '.', '_' and '-' are legal.", name, c)
		}
	}
	return nil
}

// CoordinatorPartition gives the partition of an internal topic that holds a
// group or a transactional id. It follows Java's string hash, because stored
// data and outside tools depend on the same choice.
func CoordinatorPartition(key string, partitions int) int32 {
	var hash int32
	for _, r := range key {
		if utf16.RuneLen(r) == 2 {
			high, low := utf16.EncodeRune(r)
			hash = 31*hash + high
			r = low
		}
		hash = 31*hash + r
	}
	if hash < 0 {
		// The least integer has no opposite and stays negative; it counts as 0.
		hash = max(-hash, 0)
	}
	return hash % int32(partitions)
}
