package server

import (
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
)

func skipUnderRaceDetector(t *testing.T) {
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties pools at random and enlarges stacks")
	}
}

func TestRequestsAllocateNothing(t *testing.T) {
	skipUnderRaceDetector(t)
	for _, size := range []int{128, 200_000} {
		r := overTCP(t)
		r.start(Options{}, answerFixed(false))
		if n := testing.AllocsPerRun(200, pingPong(t, r.dial(), size)); n > 0 {
			t.Errorf("%v allocations for a request of %d bytes", n, size)
		}
	}
}

func TestLargeSectionsAreNotCopied(t *testing.T) {
	log, r := newSegment(t, 1<<20), overTCP(t)
	r.start(Options{}, log.serve(1<<20, 40_000))
	pingPong(t, r.dial(), 0)()
	if n := log.reads.Load(); n > 0 {
		t.Fatalf("the file was read %d times", n)
	}
}

func TestWaitingConnectionsHoldLittle(t *testing.T) {
	skipUnderRaceDetector(t)
	inUse := func() int64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc + stats.StackInuse)
	}
	r := overTCP(t)
	r.start(Options{}, echo)
	const connections = 200
	before := inUse()
	for i := range connections {
		p := r.dial()
		stalled := claimed(100<<20, keyPlain, 2)
		p.send(framed(keyPlain, 1, filler(20_000)), stalled[:i%2*len(stalled)])
		p.want(1, filler(20_000))
	}
	each := (inUse() - before) / connections
	t.Logf("%d bytes for both ends of a connection", each)
	if each > readBufferBytes/2 {
		t.Fail()
	}
}
