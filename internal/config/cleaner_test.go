package config

import (
	"math"
	"testing"
	"time"
)

func TestCleanerSettings(t *testing.T) {
	want := Cleaner{
		Threads: 1, Backoff: 15 * time.Second, DedupeBufferBytes: 128 << 20, LoadFactor: 0.9, IOBufferBytes: 512 << 10,
		MaxBytesPerSecond: math.MaxFloat64,
	}
	wantEqual(t, "defaults", load(t, "").Cleaner, want)
	want.Threads = maxCleanerThreads
	wantEqual(t, "extremes", load(t, "log.cleaner.threads=1000000\nlog.cleaner.dedupe.buffer.size=-1").Cleaner, want)
	wantEqual(t, "threads when disabled", load(t, "log.cleaner.enable=false").Cleaner.Threads, 0)
}

func TestMaxCompactionLagRollsOnlyCompactedTopics(t *testing.T) {
	n := load(t, "log.roll.ms=9\nlog.cleaner.max.compaction.lag.ms=5")
	for policy, want := range map[string]int64{"delete": 9, "compact": 5, "compact,delete": 5} {
		wantEqual(t, policy, n.ResolveTopic(Layers{Topic: map[string]string{"cleanup.policy": policy}}).SegmentMs, want)
	}
}
