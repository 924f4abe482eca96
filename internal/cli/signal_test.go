package cli

import (
	"bytes"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// signaller sends this process SIGTERM when the node is ready, and again when it begins to stop.
type signaller struct{ bytes.Buffer }

func (s *signaller) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("INFO ready")) || bytes.Contains(line, []byte("INFO stopping")) {
		if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
			return 0, err
		}
	}
	if bytes.Contains(line, []byte("INFO stopped")) {
		// The kernel may deliver the second signal only after serve has let go of it.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	}
	return s.Buffer.Write(line)
}

func TestAnEchoedSignalLetsTheStopFinish(t *testing.T) {
	settings, err := config.Load([]byte("listeners=PLAINTEXT://127.0.0.1:0"), []string{"log.dirs=" + t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	var logs signaller
	if err := serve(t.Context(), settings, &logs); err != nil || !strings.Contains(logs.String(), "INFO stopped") {
		t.Errorf("got error %v after:\n%s", err, &logs)
	}
}
