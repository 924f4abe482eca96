// Package internal_test checks the rule that holds the packages together.
package internal_test

import (
	"go/build"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// documentedRows reads each package's row from the table in the manual.
func documentedRows(t *testing.T) map[string]int {
	page, err := os.ReadFile("../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string]int{}
	for _, line := range regexp.MustCompile(`(?m)^\| (\d+) \| (.*?) \|`).FindAllStringSubmatch(string(page), -1) {
		for name := range strings.SplitSeq(line[2], ", ") {
			rows[strings.Trim(name, "`")], _ = strconv.Atoi(line[1]) // the pattern takes only digits
		}
	}
	return rows
}

func TestPackagesImportOnlyFromEarlierRows(t *testing.T) {
	rows := documentedRows(t)
	entries, err := os.ReadDir(".")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		name := entry.Name()
		if _, listed := rows[name]; !listed {
			t.Errorf("package %s has no row in docs/architecture.md", name)
			continue
		}
		pkg, err := build.ImportDir(name, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range pkg.Imports {
			imported, ours := strings.CutPrefix(path, "github.com/tidemark-broker/tidemark/internal/")
			if ours && rows[imported] >= rows[name] {
				t.Errorf("%s imports %s, which is not in an earlier row", name, imported)
			}
		}
	}
}
