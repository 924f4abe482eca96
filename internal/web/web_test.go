package web

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func TestRoutes(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewCounter(prometheus.CounterOpts{Name: "tidemark_test_total", Help: "A test."}))
	notReady := errors.New("starting")
	handler := routes(Options{Metrics: registry, Ready: func() error { return notReady }})

	expect := func(path string, status int, text string) {
		t.Helper()
		got := httptest.NewRecorder()
		handler.ServeHTTP(got, httptest.NewRequest(http.MethodGet, path, nil))
		if got.Code != status || !strings.Contains(got.Body.String(), text) {
			t.Errorf("%s gave %d %q, want %d with %q", path, got.Code, got.Body, status, text)
		}
	}
	expect("/healthz", 200, "ok")
	expect("/readyz", 503, "starting")
	expect("/metrics", 200, "tidemark_test_total 0")
	expect("/other", 404, "")
	notReady = nil
	expect("/readyz", 200, "ready")
}
