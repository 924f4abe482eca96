//go:build clients

package compat

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// The installed binary needs no file and no checkout. Only its ports are changed, to ones that are free.
func TestInstalledBinaryServesKcatFromAnyFolder(t *testing.T) {
	bin, folder := t.TempDir(), t.TempDir()
	install := exec.CommandContext(t.Context(), "go", "install", "./cmd/tidemark")
	install.Dir, install.Env = filepath.Join("..", ".."), append(os.Environ(), "GOBIN="+bin)
	_, _, err := capture(install)
	must(t, "installing", err)

	address := reservePort(t)
	serve := exec.Command(filepath.Join(bin, "tidemark"), "serve",
		"--override", "listeners=PLAINTEXT://"+address,
		"--override", "tidemark.http.address="+reservePort(t))
	serve.Dir, serve.Stdout, serve.Stderr = folder, t.Output(), t.Output()
	process, err := cluster.Spawn(serve)
	must(t, "serving", err)
	t.Cleanup(func() { must(t, "killing the broker", process.Kill()) })
	eventually(t, "the broker to listen", func() error {
		conn, err := rawclient.Dial(address)
		if err != nil {
			return err
		}
		return conn.Close()
	})

	const lines = "high tide\nlow tide\n"
	ctx := bounded(t)
	_, err = execute(ctx, lines, "kcat", "-b", address, "-P", "-t", "greetings")
	must(t, "producing", err)
	for _, mode := range []string{"-C -t greetings", "-G readers -o beginning greetings"} {
		read, err := execute(ctx, "", "kcat", append([]string{"-b", address, "-e"}, strings.Fields(mode)...)...)
		must(t, "consuming", err)
		if read != lines {
			t.Errorf("kcat %s read %q, want %q", mode, read, lines)
		}
	}

	must(t, "signalling the broker", process.Signal(syscall.SIGTERM))
	defer context.AfterFunc(ctx, func() { _ = process.Kill() })()
	must(t, "stopping the broker", process.Wait())
	filesIn(t, filepath.Join(folder, "data", "greetings-0"), "*.log")
}

func reservePort(t *testing.T) string {
	t.Helper()
	address, release, err := cluster.ReservePort()
	must(t, "reserving a port", err)
	t.Cleanup(release)
	return address
}
