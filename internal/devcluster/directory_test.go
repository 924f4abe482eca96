package devcluster

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestResetSparesOtherFiles(t *testing.T) {
	dirWith := func(file string) string {
		dir := t.TempDir()
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, file)), 0o750))
		must(t, os.WriteFile(filepath.Join(dir, file), nil, 0o600))
		return dir
	}
	for _, file := range []string{"controller/users.go", "broker2/notes.txt"} {
		if _, err := start(t, Options{Dir: dirWith(file)}, "topics: []"); err == nil || !strings.Contains(err.Error(), "a reset would delete them") {
			t.Errorf("a start over %s gives %v", file, err)
		}
	}

	dir := dirWith("notes.txt")
	c, err := start(t, Options{Dir: dir}, "topics: []")
	must(t, err)
	must(t, c.Reset(t.Context()))
	_, err = os.Stat(filepath.Join(dir, "notes.txt"))
	must(t, err)
}
