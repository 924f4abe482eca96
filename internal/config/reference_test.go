package config

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the generated parts of docs/configuration.md")

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/configuration.md"
	page := readFile(t, path)

	want := page
	for name, content := range map[string]string{
		"differences":    differencesTable(),
		"without a file": withoutFileTable(),
		"honoured":       honouredTable(),
		"topic":          topicReference(),
		"unsupported":    byFeature(statusUnsupported),
		"not built":      byFeature(statusNotBuilt),
		"no effect":      strings.Join(keysByFeature(statusNoEffect)[""], ", ") + "\n",
	} {
		opening := "<!-- generated: " + name + " -->\n"
		block := regexp.MustCompile("(?s)" + opening + ".*?<!-- end -->")
		if !block.MatchString(want) {
			t.Fatalf("%s lacks %q", path, opening)
		}
		want = block.ReplaceAllLiteralString(want, opening+"\n"+content+"\n<!-- end -->")
	}

	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(page, want); diff != "" {
		t.Errorf("%s is stale; run go test ./internal/config -run Reference -update\n%s", path, diff)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}

func heading(cells ...string) string {
	return row(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}
func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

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
	out := heading("Key", "Tidemark", "Kafka")
	for _, key := range brokerTable.keys() {
		if s := brokerTable[key]; s.kafkaFallback != "" {
			out += row(code(key), code(s.fallback), code(s.kafkaFallback))
		}
	}
	return out
}

func withoutFileTable() string {
	out := heading("Key", "With no file", "With a file")
	defaults := defaultsWithoutFile()
	for _, key := range slices.Sorted(maps.Keys(defaults)) {
		out += row(code(key), code(defaults[key]), code(brokerTable[key].fallback))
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
	out := heading("Key", "Default", "Values", "Live", "Meaning")
	for _, key := range brokerTable.keys() {
		if s := brokerTable[key]; s.status == statusHonoured {
			var live string
			if s.whyFixed() == "" {
				live = "yes"
			}
			out += row(code(key), code(s.fallback), allowed(s), live, s.doc)
		}
	}
	return out
}

func topicReference() string {
	out := heading("Key", "Broker key", "Default", "Values", "Meaning")
	for _, key := range topicTable.keys() {
		s := topicTable[key]
		out += row(code(key), code(s.next), code(new(Node).topicValue(s, Layers{})), allowed(s), s.documentation())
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
	out := heading("Feature", "Broker keys")
	keys := keysByFeature(status)
	for _, feature := range slices.Sorted(maps.Keys(keys)) {
		out += row(feature, strings.Join(keys[feature], ", "))
	}
	return out
}

func TestSampleFile(t *testing.T) {
	sample := readFile(t, "../../configs/server.properties")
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
