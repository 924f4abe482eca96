package web

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"strconv"
	"time"

	"github.com/tidemark-broker/tidemark/internal/pace"
)

const (
	defaultRecording = 30 * time.Second
	maxRecording     = 5 * time.Minute
)

// serveProfile answers `go tool pprof`. Importing net/http/pprof would also put
// its routes on the default mux of every program that embeds a broker.
func serveProfile(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	name := r.PathValue("name")
	switch profile := pprof.Lookup(name); {
	case name == "profile":
		record(w, r, pprof.StartCPUProfile, pprof.StopCPUProfile)
	case name == "trace":
		record(w, r, trace.Start, trace.Stop)
	case profile == nil:
		writeText(w, http.StatusNotFound, "the profiles are profile, trace, heap, allocs, goroutine and threadcreate")
	default:
		if r.FormValue("gc") == "1" {
			runtime.GC() // a heap profile describes the last collection, which may be minutes old
		}
		detail, _ := strconv.Atoi(r.FormValue("debug")) // anything else asks for the binary form
		w.Header().Set("Content-Type", "application/octet-stream")
		if detail > 0 {
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		}
		_ = profile.WriteTo(w, detail) // a client that has left needs no answer
	}
}

// record streams a profile that takes time.
func record(w http.ResponseWriter, r *http.Request, start func(io.Writer) error, stop func()) {
	length := defaultRecording
	if text := r.FormValue("seconds"); text != "" {
		var err error
		if length, err = time.ParseDuration(text + "s"); err != nil || length <= 0 || length > maxRecording {
			writeText(w, http.StatusBadRequest, fmt.Sprintf("seconds must be above 0 and at most %.0f", maxRecording.Seconds()))
			return
		}
	}
	// A writer that has no deadline needs no later one.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(length + time.Minute))
	w.Header().Set("Content-Type", "application/octet-stream")
	if err := start(w); err != nil {
		writeText(w, http.StatusConflict, err.Error())
		return
	}
	defer stop()
	pace.Sleep(r.Context(), length)
}
