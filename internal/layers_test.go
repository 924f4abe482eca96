// Package internal_test checks the rule that holds the packages together.
package internal_test

import (
	"go/build"
	"os"
	"slices"
	"strings"
	"testing"
)

// rows orders the packages. Each may import only from the rows before its own.
var rows = [][]string{
	{"insight", "kafka", "pace", "vfs", "memnet"},
	{"record", "wire", "config"},
	{"auth", "metadata", "producer", "isr", "assignor"},
	{"acl", "audit", "commitlog", "raftlog", "controller", "group", "txn", "peer", "quota", "server"},
	{"adopt", "logdir", "cleaner", "quorum"},
	{"partition", "membership", "inspect"},
	{"fetch", "fetcher", "coordinator", "txnlink"},
	{"broker", "monitor"},
	{"api", "web", "admin"},
	{"console"},
	{"node", "standin"},
	{"devcluster"},
	{"cli"},
}

func rowOf(name string) int {
	return slices.IndexFunc(rows, func(row []string) bool { return slices.Contains(row, name) })
}

func TestPackagesImportOnlyFromEarlierRows(t *testing.T) {
	entries, err := os.ReadDir(".")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		name := entry.Name()
		if rowOf(name) < 0 {
			t.Errorf("package %s has no row", name)
			continue
		}
		pkg, err := build.ImportDir(name, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range pkg.Imports {
			imported, ours := strings.CutPrefix(path, "github.com/tidemark-broker/tidemark/internal/")
			if ours && rowOf(imported) >= rowOf(name) {
				t.Errorf("%s imports %s, which is not in an earlier row", name, imported)
			}
		}
	}
}
