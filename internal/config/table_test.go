package config

import (
	"reflect"
	"slices"
	"strconv"
	"testing"
)

func TestRowsAreSound(t *testing.T) {
	for _, table := range []table{brokerTable, topicTable} {
		for key, s := range table {
			if s.fallback != none {
				if value, err := s.accept(s.fallback); err != nil || value != s.fallback {
					t.Errorf("%s: the default %q gives %q, %v", key, s.fallback, value, err)
				}
			}
			if s.next != "" && brokerTable[s.next] == nil {
				t.Errorf("%s falls back on the unknown %s", key, s.next)
			}
			if s.status == statusHonoured && s.doc == "" {
				t.Errorf("%s is honoured but not explained", key)
			}
		}
	}
}

// otherValue gives a valid value that is not the default.
func otherValue(s *setting) string {
	special := map[string]string{
		"listeners":                        "PLAINTEXT://:1",
		"advertised.listeners":             "PLAINTEXT://a:1",
		"tidemark.http.address":            ":1",
		"max.connections.per.ip.overrides": "a:1",
		"inter.broker.listener.name":       "B",

		"ssl.endpoint.identification.algorithm": " ",

		"group.consumer.assignors":              "range",
		"group.coordinator.rebalance.protocols": "classic",
	}
	switch {
	case special[s.key] != "":
		return special[s.key]
	case s.kind == TypeBoolean:
		return strconv.FormatBool(s.fallback != "true")
	case s.choices != nil:
		return s.choices[slices.IndexFunc(s.choices, func(choice string) bool { return choice != s.fallback })]
	}
	for _, value := range []string{"7", "2", "3", "0.25", "100", "2000", "70000", "9999999"} {
		if _, ok := s.normalize(value); ok && value != s.fallback {
			return value
		}
	}
	return "*"
}

// A setting is honoured exactly if it changes what the rest of the program
// sees, or stops the start. cleanup.policy is honoured in part.
func TestStatusTellsTheTruth(t *testing.T) {
	const file = "listeners=PLAINTEXT://:1,B://:2\nlistener.security.protocol.map=PLAINTEXT:PLAINTEXT,B:PLAINTEXT"
	visible := func(n *Node) any {
		fields := *n
		fields.given, fields.defaults, fields.Warnings, fields.Notices = nil, nil, nil, nil
		console, refusal := n.Console()
		return []any{fields, console, refusal, n.Security("B"), n.Logins(), n.Mechanism("B", "PLAIN"), n.ResolveTopic(Layers{}), n.Authorization(), n.GroupTiming(nil, Layers{}), n.GroupBounds()}
	}
	base := load(t, file)

	for key, s := range brokerTable {
		value := otherValue(s)
		if key == "controller.listener.names" {
			value = "B"
		}
		if key == "sasl.jaas.config" {
			key = "listener.name.b.plain." + key
		}
		n, err := Load([]byte(file), []string{key + "=" + value})
		acts := err != nil || !reflect.DeepEqual(visible(n), visible(base))
		switch {
		case s.status == statusUnsupported && err == nil:
			t.Errorf("%s=%s is unsupported, yet starts", key, value)
		case s.status == statusHonoured && !acts:
			t.Errorf("%s=%s is honoured, yet changes nothing", key, value)
		case s.status != statusNoEffect && s.status != statusNotBuilt:
		case acts && key != "log.cleanup.policy":
			t.Errorf("%s=%s is not honoured, yet acts (%v)", key, value, err)
		case len(n.Notices) != 1:
			t.Errorf("%s is ignored in silence", key)
		}
	}

	for key, s := range topicTable {
		acts := base.ResolveTopic(Layers{Topic: map[string]string{key: otherValue(s)}}) != base.ResolveTopic(Layers{})
		if acts != (s.status == statusHonoured || key == "cleanup.policy") {
			t.Errorf("topic setting %s: acts is %v, against its status", key, acts)
		}
	}
}
