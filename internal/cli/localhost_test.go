package cli

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/config"
)

func TestLocalhostNeedsItsPortOnIPv6Too(t *testing.T) {
	taken, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("this machine has no IPv6 loopback")
	}
	defer taken.Close()
	listeners := fmt.Sprintf("listeners=PLAINTEXT://localhost:%d", taken.Addr().(*net.TCPAddr).Port)
	settings, err := config.Load([]byte(listeners), []string{"log.dirs=" + t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	if err := serve(ctx, settings, io.Discard); err == nil || !strings.Contains(err.Error(), taken.Addr().String()) || !strings.Contains(err.Error(), "in use") {
		t.Errorf("got error %v", err)
	}
}
