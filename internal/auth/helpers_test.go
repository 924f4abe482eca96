package auth

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// secret stands for every password in these tests.
const secret = "hunter2"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError wants no error if mention is empty, and never one that holds the secret.
func wantError(t testing.TB, what string, err error, mention string) {
	t.Helper()
	if text := fmt.Sprint(err); (err == nil) != (mention == "") || !strings.Contains(text, mention) || strings.Contains(text, secret) {
		t.Errorf("%s: got %v, want %q", what, err, mention)
	}
}

func writeFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// open opens a listener named L.
func open(t testing.TB, protocol string, settings ...string) (*Listener, error) {
	t.Helper()
	node, err := config.Load([]byte("listeners=L://:1\nlistener.security.protocol.map=L:"+protocol), settings)
	if err != nil {
		return nil, err
	}
	return OpenListener(t.Context(), node.Security("L"), func(string, Scram) (Credential, bool) { return Credential{}, false })
}
