package cli

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// readyWatcher closes ready when the node logs that it is.
type readyWatcher struct{ ready chan struct{} }

func (w readyWatcher) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("INFO ready")) {
		close(w.ready)
	}
	return len(line), nil
}

// startNode serves from dir until the returned function is called.
func startNode(t *testing.T, dir string) (stop func()) {
	t.Helper()
	settings, err := config.Load([]byte("node.id=7\nlisteners=PLAINTEXT://127.0.0.1:0"), []string{"log.dirs=" + dir})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	watcher, ended := readyWatcher{make(chan struct{})}, make(chan error)
	go func() { ended <- serve(ctx, settings, watcher) }()
	select {
	case <-watcher.ready:
	case err := <-ended:
		t.Fatal(err)
	}
	return func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	}
}

func listTree(t *testing.T, root string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			tree[path] = fmt.Sprint(info.Size(), info.ModTime())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
}

func TestARefusedStartSaysWhyInOneLineAndTouchesNothing(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	used := func(t *testing.T, dir string) { startNode(t, dir)() }

	for name, test := range map[string]struct {
		prepare  func(t *testing.T, dir string)
		settings string
		mentions []string
	}{
		"a bad value":       {nil, "num.partitions=many", []string{"num.partitions", "many"}},
		"a port in use":     {nil, "listeners=PLAINTEXT://" + taken.Addr().String(), []string{"listeners", taken.Addr().String(), "in use"}},
		"HTTP port in use":  {nil, "tidemark.http.address=" + taken.Addr().String(), []string{"tidemark.http.address", taken.Addr().String()}},
		"a TLS listener":    {nil, "listeners=SSL://127.0.0.1:0", []string{"listener SSL", "ssl.keystore.location"}},
		"a SASL listener":   {nil, "listeners=SASL_PLAINTEXT://127.0.0.1:0", []string{"listener SASL_PLAINTEXT", "Kerberos"}},
		"an authorizer":     {nil, "authorizer.class.name=org.example.Gate", []string{"authorizer.class.name", "org.example.Gate"}},
		"another node's":    {used, "node.id=8", []string{"data", "7", "8"}},
		"another cluster's": {used, "tidemark.cluster.id=5L6g3nShT-eMCtK--X86sw", []string{"data", "5L6g3nShT-eMCtK--X86sw"}},
		"a locked directory": {
			func(t *testing.T, dir string) { t.Cleanup(startNode(t, dir)) }, "", []string{"data", "lock"},
		},
		"a directory from ZooKeeper's days": {
			func(t *testing.T, dir string) {
				writeFile(t, dir+"/meta.properties", "version=0\nbroker.id=7\ncluster.id=5L6g3nShT-eMCtK--X86sw\n")
			}, "", []string{"data", "ZooKeeper"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			dir, file := filepath.Join(root, "data"), filepath.Join(root, "server.properties")
			if test.prepare != nil {
				test.prepare(t, dir)
			}
			writeFile(t, file, "node.id=7\nlisteners=PLAINTEXT://127.0.0.1:0\nlog.dirs="+dir+","+dir+"-second\n"+test.settings)
			before := listTree(t, root)

			var output bytes.Buffer
			if status := Run([]string{"serve", file}, &output, &output); status != 1 {
				t.Errorf("exit status %d", status)
			}
			line := strings.ReplaceAll(output.String(), root, "")
			if strings.Count(line, "\n") != 1 {
				t.Errorf("not one line: %q", line)
			}
			for _, word := range test.mentions {
				if !strings.Contains(line, word) {
					t.Errorf("%q does not mention %q", line, word)
				}
			}
			if diff := cmp.Diff(before, listTree(t, root)); diff != "" {
				t.Errorf("the disk changed:\n%s", diff)
			}
			t.Log(line)
		})
	}
}

func TestAMissingFileIsNamed(t *testing.T) {
	var output bytes.Buffer
	path := filepath.Join(t.TempDir(), "absent.properties")
	if status := Run([]string{"serve", path}, &output, &output); status != 1 || !strings.Contains(output.String(), path) {
		t.Errorf("exit status %d with %q", status, &output)
	}
}
