package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestTheGuardAdmitsOnlyOurOwnPagesAndPrograms(t *testing.T) {
	const asJSON = "Content-Type=application/json; charset=utf-8"
	guarded := Guard([]string{"tidemark", ""}, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, c := range []struct {
		method, host string
		headers      []string
		want         int
	}{
		{"GET", "localhost:9080", nil, 200},
		{"POST", "127.0.0.1:9080", []string{asJSON}, 200},
		{"POST", "[::1]:9080", []string{asJSON}, 200},
		{"POST", "Tidemark", []string{asJSON}, 200},
		{"POST", "localhost:9080", []string{asJSON, "Origin=http://localhost:9080", "Sec-Fetch-Site=same-origin"}, 200},
		{"GET", "rebound.example:9080", nil, 403},
		{"GET", "localhost.example", nil, 403},
		{"GET", "", nil, 403},
		{"POST", "rebound.example", []string{asJSON, "Origin=http://rebound.example"}, 403},
		{"POST", "localhost:9080", []string{asJSON, "Origin=http://localhost:3000"}, 403},
		{"POST", "localhost:9080", []string{asJSON, "Origin=null"}, 403},
		{"GET", "localhost:9080", []string{"Sec-Fetch-Site=cross-site"}, 403},
		{"POST", "localhost:9080", []string{"Content-Type=text/plain"}, 415},
		{"DELETE", "localhost:9080", nil, 415},
	} {
		request, response := httptest.NewRequestWithContext(t.Context(), c.method, "/api/x", nil), httptest.NewRecorder()
		request.Host = c.host
		for _, header := range c.headers {
			name, value, _ := strings.Cut(header, "=")
			request.Header.Set(name, value)
		}
		if guarded.ServeHTTP(response, request); response.Code != c.want {
			t.Errorf("%s to %q with %q: status %d, want %d", c.method, c.host, c.headers, response.Code, c.want)
		}
	}
}
