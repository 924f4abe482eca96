package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// maxBodyBytes bounds what ReadJSON takes.
const maxBodyBytes = 64 << 10

// Guard keeps pages from other sites, open in a browser that can reach this
// server, away from next. It is no authentication.
//
// It admits a request only if it names the server by an IP address, by
// localhost or by one of hosts, since any other name may be one that a foreign
// site has pointed here; if it comes from no other origin; and, unless it only
// reads, if it is JSON, which a form cannot send.
func Guard(hosts []string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reads := r.Method == http.MethodGet || r.Method == http.MethodHead
		mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // empty if malformed
		switch {
		case !isOwnHost(r.Host, hosts):
			WriteError(w, http.StatusForbidden, fmt.Errorf("%q is not an allowed name for this server; use localhost or an IP address", r.Host))
		case !isSameOrigin(r):
			WriteError(w, http.StatusForbidden, errors.New("requests from other origins are refused"))
		case !reads && mediaType != "application/json":
			WriteError(w, http.StatusUnsupportedMediaType, errors.New("send JSON, with Content-Type: application/json"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func isOwnHost(hostPort string, hosts []string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	matches := func(name string) bool { return name != "" && strings.EqualFold(name, host) }
	_, err := netip.ParseAddr(host)
	return err == nil || matches("localhost") || slices.ContainsFunc(hosts, matches)
}

// isSameOrigin holds for programs too, which send neither header.
func isSameOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		return false
	}
	origin := r.Header.Get("Origin")
	return origin == "" || strings.EqualFold(origin, "http://"+r.Host) || strings.EqualFold(origin, "https://"+r.Host)
}

// ReadJSON decodes a request's one JSON value, and refuses fields that into lacks.
// An empty body leaves into as it is.
func ReadJSON(r *http.Request, into any) error {
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxBodyBytes))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("the body must be a JSON object with this route's fields: %w", err)
	}
	if decoder.More() {
		return errors.New("the body goes on after its JSON object")
	}
	return nil
}

// WriteJSON answers with a value.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // a client that has left needs no answer
}

// Failure is the body of every refusal under /api/.
type Failure struct {
	Error string `json:"error"`
}

// WriteError answers with a Failure.
func WriteError(w http.ResponseWriter, status int, err error) {
	WriteJSON(w, status, Failure{err.Error()})
}
