//go:build clients

package compat

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

func TestAModuleOutsideTheCheckoutUsesKafkatest(t *testing.T) {
	const product = "github.com/tidemark-broker/tidemark"
	checkout, err := filepath.Abs(filepath.Join("..", ".."))
	must(t, "finding the checkout", err)
	module := t.TempDir()
	must(t, "copying the test", os.CopyFS(module, os.DirFS(filepath.Join("testdata", "outside"))))
	sums, err := os.ReadFile(filepath.Join(checkout, "go.sum"))
	must(t, "reading the checksums", err)
	must(t, "copying the checksums", os.WriteFile(filepath.Join(module, "go.sum"), sums, 0o600))
	for _, arguments := range [][]string{
		{"mod", "init", "example.com/outside"},
		{"mod", "edit", "-require=" + product + "@v0.0.0", "-replace=" + product + "=" + checkout},
		{"test", "-mod=mod", "-count=1", "-timeout=90s", "."},
	} {
		command := exec.CommandContext(t.Context(), "go", arguments...)
		command.Dir = module
		_, _, err := capture(command)
		must(t, "go "+strings.Join(arguments, " "), err)
	}
}

func TestPythonCrashesALeaderThroughTheHTTPAPI(t *testing.T) {
	client := python(t, "python-current", "dev_failover.py")
	binary, err := cluster.BuildTidemark()
	must(t, "building", err)
	seed, address := filepath.Join(t.TempDir(), "seed.yaml"), reservePort(t)
	must(t, "writing the seed", os.WriteFile(seed, []byte("topics: [{name: orders, settings: {min.insync.replicas: 2}}]"), 0o600))
	runUntilCleanup(t, binary, "dev", "--brokers=3", "--port=0", "--http", address, "--seed", seed)
	eventually(t, "the cluster to be ready", func() error {
		response, err := http.Get("http://" + address + "/readyz")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return nil
	})
	_, err = execute(bounded(t), "", client.interpreter, filepath.Join("clients", client.file), address)
	must(t, "running the Python test", err)
}

// runUntilCleanup starts a server, which must stop cleanly when the test ends.
func runUntilCleanup(t *testing.T, program string, arguments ...string) {
	command := exec.Command(program, arguments...)
	command.Stdout, command.Stderr = t.Output(), t.Output()
	process, err := cluster.Spawn(command)
	must(t, "starting "+program, err)
	t.Cleanup(func() { must(t, "stopping "+program, errors.Join(process.Signal(syscall.SIGTERM), process.Wait())) })
}
