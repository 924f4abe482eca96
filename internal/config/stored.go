package config

import "fmt"

// Stored says what becomes of a dynamic broker setting in Kafka's metadata.
type Stored struct {
	Keep  bool
	Value string // in normal form
	// Notice is one line, if the setting will not do what it did.
	Notice string
}

// AcceptStored checks a dynamic broker setting that Kafka had stored. Kafka
// stores any key, so an unknown one is no error.
func AcceptStored(key, raw string) (Stored, error) {
	s := brokerSetting(key)
	if s == nil {
		return Stored{Notice: fmt.Sprintf("the dynamic broker setting %s is unknown, and is left behind", quote(key))}, nil
	}
	value, err := s.accept(raw)
	if err != nil {
		return Stored{}, fmt.Errorf("%s: %w", key, err)
	}
	if reason := s.whyFixed(); reason != "" {
		return Stored{Notice: fmt.Sprintf("the dynamic broker setting %s is left behind: %s", key, reason)}, nil
	}
	stored := Stored{Keep: true, Value: value}
	if s.status == statusNotBuilt {
		stored.Notice = fmt.Sprintf("the dynamic broker setting %s is stored but not acted on, as Tidemark lacks %s", key, s.feature)
	}
	return stored, nil
}
