package web

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func TestProfileRoutes(t *testing.T) {
	handler := routes(Options{Metrics: prometheus.NewRegistry(), Profiles: true})
	for path, want := range map[string]int{
		"heap":                 http.StatusOK,
		"profile?seconds=0.01": http.StatusOK,
		"profile?seconds=301":  http.StatusBadRequest,
		"trace?seconds=soon":   http.StatusBadRequest,
		"cmdline":              http.StatusNotFound,
	} {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/debug/pprof/"+path, nil))
		if answer.Code != want || answer.Body.Len() == 0 {
			t.Errorf("%s got %d and %d bytes, want %d and some", path, answer.Code, answer.Body.Len(), want)
		}
	}
}

func TestProfilesRefuseOtherSites(t *testing.T) {
	handler := routes(Options{Metrics: prometheus.NewRegistry(), Profiles: true})
	for host, site := range map[string]string{"foreign.example": "same-origin", "localhost": "cross-site"} {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+host+"/debug/pprof/heap", nil)
		request.Header.Set("Sec-Fetch-Site", site)
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, request)
		if answer.Code != http.StatusForbidden {
			t.Errorf("a %s request to %s got %d, want 403", site, host, answer.Code)
		}
	}
}
