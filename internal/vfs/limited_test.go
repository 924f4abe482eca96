package vfs

import (
	"os"
	"path/filepath"
	"testing"
)

func TestReadLimited(t *testing.T) {
	const limit = 1 << 20
	path := filepath.Join(t.TempDir(), "file")
	for size, fits := range map[int]bool{limit: true, limit + 1: false} {
		if err := os.WriteFile(path, make([]byte, size), 0o600); err != nil {
			t.Fatal(err)
		}
		if content, err := ReadLimited(path, limit); (err == nil) != fits || fits && len(content) != size {
			t.Errorf("%d bytes gave %d, and %v", size, len(content), err)
		}
	}
}
