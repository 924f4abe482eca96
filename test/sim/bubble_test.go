package sim

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var showHistory = flag.Bool("history", false, "log the history of runs that pass, too")

// frozenAfter is the real time in which the fake clock must gain a second. It
// stands still while a goroutine spins, or waits for a mutex.
const frozenAfter = 30 * time.Second

func TestMain(m *testing.M) {
	// A panic in a node ends the process. The label on its goroutine names the run.
	if err := os.Setenv("GODEBUG", "tracebacklabels=1,"+os.Getenv("GODEBUG")); err != nil {
		panic(err)
	}
	// A run makes much garbage and keeps little.
	debug.SetGCPercent(800)
	// A sync.Pool keeps its ended node for two collections, so without a limit each gap between them is longer than the last.
	debug.SetMemoryLimit(2 << 30)
	os.Exit(m.Run())
}

// simulate starts a cluster under a fake clock, and plays script on it. If a
// promise is broken or the test fails, it prints the history.
func simulate(t *testing.T, s shape, script func(c *cluster)) {
	if !builtWith("synctests") {
		t.Skip("needs -tags synctests, without which franz-go's mutexes stop the fake clock")
	}
	t.Parallel()
	h := &history{}
	var bubble atomic.Pointer[string]
	var ticking atomic.Bool
	go watch(t.Context(), &ticking, func() string {
		return fmt.Sprintf("%s is stuck\n%s\n\n%s", t.Name(), h, stacksIn(*bubble.Load()))
	})
	defer func() {
		// This is how synctest reports goroutines that can never end.
		if cause := recover(); cause != nil {
			t.Errorf("%s: %v\n%s", nothingLeaks, cause, stacksIn(*bubble.Load()))
		}
		switch {
		case h.failed() || t.Failed():
			t.Errorf("history of %s:\n%s", t.Name(), h)
		case *showHistory:
			t.Logf("history of %s:\n%s", t.Name(), h)
		}
	}()
	pprof.Do(t.Context(), pprof.Labels("test", t.Name()), func(context.Context) {
		synctest.Test(t, func(t *testing.T) {
			bubble.Store(new(regexp.MustCompile(`synctest bubble \d+`).FindString(string(debug.Stack()))))
			h.began = time.Now()
			go func() {
				for pause(t.Context(), time.Second) {
					ticking.Store(true)
				}
			}()
			c := newCluster(t, s, h)
			defer c.close()
			c.found()
			script(c)
		})
	})
}

func builtWith(tag string) bool {
	info, known := debug.ReadBuildInfo()
	return known && slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-tags" && slices.Contains(strings.Split(s.Value, ","), tag)
	})
}

// watch runs on the real clock. A run that is stuck cannot be ended, but the process can.
func watch(ctx context.Context, ticking *atomic.Bool, explain func() string) {
	for pause(ctx, frozenAfter) {
		if !ticking.Swap(false) {
			panic(explain())
		}
	}
}

func stacksIn(bubble string) string {
	all := make([]byte, 16<<20)
	all = all[:runtime.Stack(all, true)]
	pattern := regexp.MustCompile(bubble + `\D`)
	var kept []string
	for stack := range strings.SplitSeq(string(all), "\n\n") {
		if pattern.MatchString(stack) {
			kept = append(kept, stack)
		}
	}
	return strings.Join(kept, "\n\n")
}
