package config

import (
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/manualtest"
)

var update = flag.Bool("update", false, "rewrite the generated parts of docs/configuration.md")

func TestReferenceIsCurrent(t *testing.T) {
	manualtest.CheckGenerated(t, "../../docs/configuration.md", *update, map[string]string{
		"differences":    differencesTable(),
		"without a file": withoutFileTable(),
		"honoured":       honouredTable(),
		"topic":          topicReference(),
		"unsupported":    byFeature(statusUnsupported),
		"not built":      byFeature(statusNotBuilt),
		"no effect":      strings.Join(keysByFeature(statusNoEffect)[""], ", ") + "\n",
	})
}

func code(value string) string {
	switch value {
	case none, "":
		return "none"
	case "required":
		return value
	case maxLong, maxInt:
		return "no limit"
	}
	// A space after each comma lets a long list wrap.
	return "`" + strings.ReplaceAll(value, ",", ", ") + "`"
}

func differencesTable() string {
	out := manualtest.Heading("Key", "Tidemark", "Kafka")
	for _, key := range brokerTable.keys() {
		if s := brokerTable[key]; s.kafkaFallback != "" {
			out += manualtest.Row(code(key), code(s.fallback), code(s.kafkaFallback))
		}
	}
	return out
}

func withoutFileTable() string {
	out := manualtest.Heading("Key", "With no file", "With a file")
	defaults := defaultsWithoutFile()
	for _, key := range slices.Sorted(maps.Keys(defaults)) {
		out += manualtest.Row(code(key), code(defaults[key]), code(brokerTable[key].fallback))
	}
	return out
}

func allowed(s *setting) string {
	switch {
	case s.kind.bits() > 0 || s.kind == TypeDouble:
		return strings.TrimPrefix(s.wanted(), "a ")
	case s.kind == TypeList && s.choices == nil:
		return "list"
	case s.kind == TypeString && s.choices == nil:
		return "text"
	}
	return s.wanted()
}

func honouredTable() string {
	out := manualtest.Heading("Key", "Default", "Values", "Live", "Meaning")
	for _, key := range brokerTable.keys() {
		if s := brokerTable[key]; s.status == statusHonoured {
			var live string
			if s.whyFixed() == "" {
				live = "yes"
			}
			out += manualtest.Row(code(key), code(s.fallback), allowed(s), live, s.doc)
		}
	}
	return out
}

func topicReference() string {
	out := manualtest.Heading("Key", "Broker key", "Default", "Values", "Meaning")
	for _, key := range topicTable.keys() {
		s := topicTable[key]
		out += manualtest.Row(code(key), code(s.next), code(new(Node).topicValue(s, Layers{})), allowed(s), s.documentation())
	}
	return out
}

func keysByFeature(status status) map[string][]string {
	keys := map[string][]string{}
	for _, key := range brokerTable.keys() {
		if s := brokerTable[key]; s.status == status {
			keys[s.feature] = append(keys[s.feature], code(key))
		}
	}
	return keys
}

func byFeature(status status) string {
	out := manualtest.Heading("Feature", "Broker keys")
	keys := keysByFeature(status)
	for _, feature := range slices.Sorted(maps.Keys(keys)) {
		out += manualtest.Row(feature, strings.Join(keys[feature], ", "))
	}
	return out
}

func TestSampleFile(t *testing.T) {
	sample := manualtest.ReadText(t, "../../configs/server.properties")
	if n := load(t, sample); len(n.Warnings)+len(n.Notices) > 0 {
		t.Errorf("the sample draws %q and %q", n.Warnings, n.Notices)
	}
	shown := regexp.MustCompile(`(?m)^#([a-z.]+)=(.*)$`).FindAllStringSubmatch(sample, -1)
	if len(shown) == 0 {
		t.Fatal("the sample shows no defaults")
	}
	for _, match := range shown {
		if s := brokerTable[match[1]]; s == nil || s.status != statusHonoured || s.fallback != match[2] {
			t.Errorf("%q is not the default of an honoured setting", match[0])
		}
	}
}

func ExampleLoad() {
	_, err := Load([]byte("node.id=1\n\nnum.partitions=many\n"), nil)
	fmt.Println(err)
	// Output: num.partitions="many" (line 3): set it to a 32-bit integer of at least 1
}
