package cluster

import (
	"testing"
	"time"
)

func TestCPUTimeIsUserPlusSystem(t *testing.T) {
	got, err := parseCPUTime([]byte("42 (a) b) S 1 42 42 0 -1 4194304 100 0 0 0 120 35 7 9 20 0 8"))
	if want := 1550 * time.Millisecond; got != want || err != nil {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if _, err := parseCPUTime([]byte("42 (a) S 1")); err == nil {
		t.Error("a short line was accepted")
	}
}
