package web

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/memnet"
)

func TestConnectionsAreCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := memnet.New().Host("node")
		listener, err := host.Listen("node:80")
		if err != nil {
			t.Fatal(err)
		}
		const maxConnections = 32
		release := make(chan struct{})
		server := Serve(listener, Options{
			Metrics: prometheus.NewRegistry(), Log: zap.NewNop(), MaxConnections: maxConnections,
			Ready: func() error { <-release; return nil },
		})
		defer server.Close()

		// With no path, the client says nothing.
		connect := func(path string) net.Conn {
			conn, err := host.Dial(t.Context(), "node:80")
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = conn.Close() })
			if path != "" {
				_, _ = io.WriteString(conn, "GET "+path+" HTTP/1.1\r\nHost: node\r\n\r\n") // the answer tells
			}
			synctest.Wait()
			return conn
		}
		isAnswered := func(conn net.Conn) bool {
			response, err := http.ReadResponse(bufio.NewReader(conn), nil)
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		}

		busy, quietest := connect("/readyz"), connect("")
		for range maxConnections - 2 {
			connect("")
		}
		if !isAnswered(connect("/healthz")) {
			t.Error("quiet connections keep a health check out")
		}
		began := time.Now()
		if _, err := quietest.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || time.Since(began) > 0 {
			t.Errorf("the quietest connection ended with %v after %v", err, time.Since(began))
		}

		for range maxConnections - 1 {
			connect("/readyz")
		}
		if isAnswered(connect("/healthz")) {
			t.Error("a connection beyond the cap was served")
		}
		close(release)
		if !isAnswered(busy) {
			t.Error("a request under way was cut off")
		}
	})
}
