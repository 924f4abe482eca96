package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// heapFloorBytes is how far a small heap may grow between collections. A busy node keeps
	// only a few megabytes alive, and Go's own floor of 4 MiB has it collect all the time.
	heapFloorBytes = 16 << 20
	// Go's floor grows with the percentage, and reaches ours at mostGCPercent.
	usualGCPercent, mostGCPercent = 100, 400
)

// paceCollector keeps the heap's floor for the life of the process, unless GOGC says otherwise.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		adjustAfterNextCollection(usualGCPercent)
	}
}

func adjustAfterNextCollection(current int) {
	// An object with a pointer has an allocation to itself, and so dies in the next collection.
	runtime.AddCleanup(new(*byte), func(struct{}) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		wanted := gcPercent(live[0].Value.Uint64())
		if wanted != current { // setting it stops the world
			debug.SetGCPercent(wanted)
		}
		adjustAfterNextCollection(wanted)
	}, struct{}{})
}

// gcPercent lets the heap reach the floor or twice what is alive, whichever is more.
func gcPercent(liveBytes uint64) int {
	toFloor := int(100*heapFloorBytes/max(liveBytes, heapFloorBytes/100)) - 100
	return min(max(toFloor, usualGCPercent), mostGCPercent)
}
