// Package manualtest lets tests keep the generated parts of the manual current.
package manualtest

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// CheckGenerated demands that each named block of a page holds its content.
// With update it rewrites the page instead.
func CheckGenerated(t *testing.T, path string, update bool, blocks map[string]string) {
	t.Helper()
	page := ReadText(t, path)
	want := page
	for name, content := range blocks {
		opening := "<!-- generated: " + name + " -->\n"
		block := regexp.MustCompile("(?s)" + opening + ".*?<!-- end -->")
		if !block.MatchString(want) {
			t.Fatalf("%s lacks %q", path, opening)
		}
		want = block.ReplaceAllLiteralString(want, opening+"\n"+content+"\n<!-- end -->")
	}
	if update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(page, want); diff != "" {
		t.Errorf("%s is stale; in this package, run go test -run %s -update\n%s", path, t.Name(), diff)
	}
}

// ReadText returns a file with Unix line ends, however it was checked out.
func ReadText(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}

// Row is one line of a Markdown table.
func Row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// Heading opens a Markdown table.
func Heading(cells ...string) string {
	return Row(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}
