package cli

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"
)

func TestRecoverNeedsAStoppedNodeAndWarns(t *testing.T) {
	root := t.TempDir()
	dir, file := filepath.Join(root, "data"), filepath.Join(root, "server.properties")
	writeFile(t, file, "node.id=7\nlog.dirs="+dir)
	run := func(wantStatus int, mention string, flags ...string) string {
		t.Helper()
		var output bytes.Buffer
		if status := Run(append([]string{"quorum", "recover", file}, flags...), &output, &output); status != wantStatus || !strings.Contains(output.String(), mention) {
			t.Errorf("exit status %d with %q, want %d and %q", status, &output, wantStatus, mention)
		}
		return output.String()
	}
	run(1, "a controller that kept its disk")
	stop := startNode(t, dir)
	if output := run(1, "stop the node"); strings.Contains(output, "log.dirs") {
		t.Errorf("%q suggests another directory, which has no metadata to recover", output)
	}
	run(1, "belongs to node 7", "--override", "node.id=8")
	stop()
	before := run(0, "up to term", "--dry-run")
	run(0, before+"Recovered. WARNING")
	if run(0, "up to term", "--dry-run") == before {
		t.Error("the recovery changed nothing")
	}
	startNode(t, dir)()
}
