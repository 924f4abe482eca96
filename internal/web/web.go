// Package web serves a node's HTTP routes: metrics, liveness and readiness,
// which only read its state, and under /api/ whatever it is handed, behind Guard.
package web

import (
	"cmp"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
)

// Options is what the routes report on.
type Options struct {
	Metrics prometheus.Gatherer
	// Ready returns nil while the node serves clients, and otherwise says why it does not.
	Ready func() error
	// API, if set, serves /api/. Hosts are the names that its clients may use,
	// besides localhost and IP addresses.
	API   http.Handler
	Hosts []string
	// Console, if set, serves / and what is under /console/ and /api/console/, to the same Hosts.
	Console http.Handler
	// Profiles turns on /debug/pprof/, for the same Hosts.
	Profiles bool
	// MaxConnections caps the open connections. Zero means the constant of that name.
	MaxConnections int
	// Log should be rate-limited, as clients can make it speak.
	Log *zap.Logger
}

// Server is a running HTTP server.
type Server struct {
	http    *http.Server
	serving sync.WaitGroup
}

// Serve takes over listener and returns at once.
func Serve(listener net.Listener, options Options) *Server {
	s := &Server{http: &http.Server{
		Handler:        routes(options),
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   30 * time.Second,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 16 << 10,
		ConnState:      (&connections{limit: cmp.Or(options.MaxConnections, MaxConnections), log: options.Log}).track,
		ErrorLog:       zap.NewStdLog(options.Log),
	}}
	s.serving.Go(func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			options.Log.Error("the HTTP server stopped", zap.Error(err))
		}
	})
	return s
}

// Close ends the server and its connections.
func (s *Server) Close() error {
	defer s.serving.Wait()
	return s.http.Close()
}

func routes(options Options) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(options.Metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		writeText(w, http.StatusOK, "ok")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := options.Ready(); err != nil {
			writeText(w, http.StatusServiceUnavailable, err.Error())
			return
		}
		writeText(w, http.StatusOK, "ready")
	})
	if options.Profiles {
		mux.Handle("GET /debug/pprof/{name...}", Guard(options.Hosts, http.HandlerFunc(serveProfile)))
	}
	if options.API != nil {
		mux.Handle("/api/", Guard(options.Hosts, options.API))
	}
	if options.Console != nil {
		for _, pattern := range []string{"/{$}", "/console/", "/api/console/"} {
			mux.Handle(pattern, Guard(options.Hosts, options.Console))
		}
	}
	return mux
}

func writeText(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text+"\n") // a client that has left needs no answer
}
