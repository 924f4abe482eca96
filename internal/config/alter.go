package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Operation is what a Change does to its key, numbered as on the wire.
type Operation int8

// The operations. Append and Subtract take a list of items.
const (
	Set Operation = iota
	Delete
	Append
	Subtract
)

// Change is one operation that a client asks for.
type Change struct {
	Key       string
	Operation Operation
	Value     *string
}

// AlterTopic gives a topic's own settings after changes, which it checks. What
// it keeps of stored is not checked, so no old value can block a new one.
func AlterTopic(stored map[string]string, changes []Change) (map[string]string, error) {
	return alter(stored, changes, rules{
		find: findTopicSetting, badValue: kafka.InvalidConfig,
		shortestLag: "min.compaction.lag.ms", longestLag: "max.compaction.lag.ms",
	})
}

// AlterBroker is AlterTopic for one broker's dynamic settings, or the cluster's.
func AlterBroker(stored map[string]string, changes []Change) (map[string]string, error) {
	next, err := alter(stored, changes, rules{
		find: findDynamicSetting, badValue: kafka.InvalidRequest,
		shortestLag: "log.cleaner.min.compaction.lag.ms", longestLag: "log.cleaner.max.compaction.lag.ms",
	})
	if err != nil {
		return nil, err
	}
	return next, checkAddressLimit(stored, next)
}

// rules are where topics and brokers differ.
type rules struct {
	// find gives the row of a key that may be set.
	find                    func(key string) (*setting, error)
	badValue                kafka.ErrorCode
	shortestLag, longestLag string
}

func findTopicSetting(key string) (*setting, error) {
	if s := topicTable[key]; s != nil {
		return s, nil
	}
	return nil, kafka.InvalidConfig.Errorf("%s is not a topic setting; the nearest is %s", quote(key), nearestTopicKey(key))
}

// findDynamicSetting refuses an unknown key, which Kafka stores for its plug-ins.
func findDynamicSetting(key string) (*setting, error) {
	s := brokerSetting(key)
	if s == nil {
		nearest, _ := nearestBrokerKey(key)
		return nil, kafka.InvalidRequest.Errorf("%s is not a broker setting; the nearest is %s", quote(key), nearest)
	}
	if reason := s.whyFixed(); reason != "" {
		return nil, kafka.InvalidRequest.Errorf("%s cannot change at run time: %s", key, reason)
	}
	return s, nil
}

func alter(stored map[string]string, changes []Change, r rules) (map[string]string, error) {
	if err := checkChanges(changes); err != nil {
		return nil, err
	}
	next := make(map[string]string, len(stored))
	maps.Copy(next, stored)
	for _, change := range changes {
		if change.Operation == Delete {
			delete(next, change.Key)
			continue
		}
		s, err := r.find(change.Key)
		if err != nil {
			return nil, err
		}
		raw := *change.Value
		if change.Operation != Set {
			if raw, err = s.editList(stored, change); err != nil {
				return nil, err
			}
		}
		if next[s.key], err = s.accept(raw); err != nil {
			return nil, r.badValue.Errorf("%s=%s: %v", s.key, quote(raw), err)
		}
	}

	shortest, longest := next[r.shortestLag], next[r.longestLag]
	isNew := shortest != stored[r.shortestLag] || longest != stored[r.longestLag]
	if isNew && shortest != "" && longest != "" && wholeNumber(shortest) > wholeNumber(longest) {
		return nil, r.badValue.Errorf("%s=%s: lower it to %s, which is %s", r.shortestLag, shortest, r.longestLag, longest)
	}
	return next, nil
}

// checkChanges refuses what is wrong whatever the keys mean.
func checkChanges(changes []Change) error {
	seen := make(map[string]bool, len(changes))
	for _, change := range changes {
		switch {
		case seen[change.Key]:
			return kafka.InvalidRequest.Errorf("%s is named more than once", quote(change.Key))
		case change.Operation < Set || change.Operation > Subtract:
			return kafka.InvalidRequest.Errorf("operation %d on %s is unknown", change.Operation, quote(change.Key))
		case change.Value == nil && change.Operation != Delete:
			return kafka.InvalidRequest.Errorf("%s is null: give it a value, or delete it", quote(change.Key))
		}
		seen[change.Key] = true
	}
	return nil
}

// editList appends or subtracts. As in Kafka, an unset list starts from its
// built-in default and not from what it inherits, which may differ by broker.
func (s *setting) editList(stored map[string]string, change Change) (string, error) {
	if s.kind != TypeList {
		return "", kafka.InvalidConfig.Errorf("%s is not a list, so it can only be set or deleted", s.key)
	}
	if len(*change.Value) > maxValueBytes {
		return "", kafka.InvalidConfig.Errorf("%s: shorten the items to %d bytes", s.key, maxValueBytes)
	}
	current, set := stored[s.key]
	if !set && s.fallback != none {
		current = s.fallback
	}
	named := splitList(*change.Value)
	if change.Operation == Append {
		return strings.Join(splitList(strings.Join(append(splitList(current), named...), ",")), ","), nil
	}
	slices.Sort(named)
	return strings.Join(slices.DeleteFunc(splitList(current), func(item string) bool {
		_, found := slices.BinarySearch(named, item)
		return found
	}), ","), nil
}
