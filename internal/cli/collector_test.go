package cli

import "testing"

func TestOnlyASmallHeapMayMoreThanDouble(t *testing.T) {
	for live, want := range map[uint64]int{0: 400, 2 << 20: 400, 4 << 20: 300, 8 << 20: 100, 8 << 30: 100} {
		if got := gcPercent(live); got != want {
			t.Errorf("with %d bytes alive: got %d%%, want %d%%", live, got, want)
		}
	}
}
