package compat

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

const (
	// leastWarmUp is how long the forgetful settings take to level a node off.
	leastWarmUp = 3 * time.Minute
	// allowedGrowth is the share by which a resource may rise, besides its slack.
	allowedGrowth = 0.1
)

// A resource is something of which a node must not use ever more.
type resource struct {
	name  string
	label string // before its value in the metrics or the heap profile; empty for the disk
	unit  float64
	slack float64 // covers the clients that happen to be passing through
}

var resources = []resource{
	{"MB live heap", "# HeapAlloc =", 1e6, 0.5},
	{"MB resident", "process_resident_memory_bytes", 1e6, 5},
	{"goroutines", "go_goroutines", 1, 50}, // the active controller has up to 45 more than another node
	{"descriptors", "process_open_fds", 1, 10},
	{"MB on disk", "", 1e6, 5},
}

// A reading has a value for each of the resources.
type reading []float64

func (r reading) String() string {
	var parts []string
	for i, value := range r {
		parts = append(parts, fmt.Sprintf("%5.4g %s", value, resources[i].name))
	}
	return strings.Join(parts, ", ")
}

// usageWatch compares the sixth of a run that follows the warm-up with its last sixth.
type usageWatch struct {
	t           *testing.T
	node        *cluster.Node
	began       time.Time
	length      time.Duration
	profiles    string
	early, late []reading
}

func watchUsage(t *testing.T, node *cluster.Node, length time.Duration) *usageWatch {
	return &usageWatch{t: t, node: node, began: time.Now(), length: length, profiles: t.ArtifactDir()}
}

func (w *usageWatch) sample() reading {
	w.t.Helper()
	heap := w.get("/debug/pprof/heap?gc=1")
	now := w.read()

	window := w.length / 6
	warmUp := max(window, leastWarmUp)
	var phase string
	switch elapsed := time.Since(w.began); {
	case elapsed < warmUp:
		return now
	case elapsed < warmUp+window:
		w.early, phase = append(w.early, now), "early"
	case elapsed >= w.length-window:
		w.late, phase = append(w.late, now), "late"
	default:
		return now
	}
	must(w.t, "keeping the profiles", errors.Join(
		os.WriteFile(filepath.Join(w.profiles, phase+"-heap.pprof"), heap, 0o644),
		os.WriteFile(filepath.Join(w.profiles, phase+"-goroutines.txt"), w.get("/debug/pprof/goroutine?debug=1"), 0o644)))
	return now
}

func (w *usageWatch) read() (now reading) {
	w.t.Helper()
	// This is the sample's second collection, as the first only moves the buffers in pools aside.
	// The heap in the metrics would include the garbage of making these pages.
	page := string(w.get("/debug/pprof/heap?gc=1&debug=1")) + string(w.get("/metrics"))
	for _, r := range resources {
		var value float64
		if r.label == "" {
			value = float64(treeBytes(w.node.DataDir))
		} else {
			_, rest, _ := strings.Cut(page, "\n"+r.label+" ")
			_, err := fmt.Sscan(rest, &value)
			must(w.t, "reading "+r.label, err)
		}
		now = append(now, value/r.unit)
	}
	return now
}

func (w *usageWatch) get(path string) []byte {
	w.t.Helper()
	request, err := http.NewRequestWithContext(bounded(w.t), http.MethodGet, "http://"+w.node.HTTPAddr+path, nil)
	must(w.t, "asking for "+path, err)
	response, err := http.DefaultClient.Do(request)
	must(w.t, "asking for "+path, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		w.t.Fatalf("%s answers %s: %v", path, response.Status, err)
	}
	return body
}

// treeBytes passes over what is deleted while it counts.
func treeBytes(dir string) (total int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += info.Size()
		}
		return nil
	})
	return total
}

func (w *usageWatch) expectLevel() {
	w.t.Helper()
	if len(w.early) == 0 || len(w.late) == 0 {
		w.t.Fatalf("%v is too short to tell a leak from the warm-up of %v", w.length, leastWarmUp)
	}
	early, late := medians(w.early), medians(w.late)
	w.t.Logf("%s, median of %d samples after the warm-up: %v", w.node, len(w.early), early)
	w.t.Logf("%s, median of %d samples at the end:        %v", w.node, len(w.late), late)
	for i, r := range resources {
		if late[i] > early[i]*(1+allowedGrowth)+r.slack {
			w.t.Errorf("%.4g %s became %.4g; ARGS=-artifacts keeps profiles of both times", early[i], r.name, late[i])
		}
	}
}

func medians(readings []reading) (middle reading) {
	for i := range resources {
		var values []float64
		for _, r := range readings {
			values = append(values, r[i])
		}
		slices.Sort(values)
		middle = append(middle, values[len(values)/2])
	}
	return middle
}
