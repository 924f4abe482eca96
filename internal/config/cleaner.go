package config

import "time"

// maxCleanerThreads keeps each thread's share of the buffers useful.
const maxCleanerThreads = 64

// Cleaner holds a broker's settings for compaction.
type Cleaner struct {
	Threads           int           // log.cleaner.threads, or 0 without log.cleaner.enable
	Backoff           time.Duration // log.cleaner.backoff.ms
	DedupeBufferBytes int64         // log.cleaner.dedupe.buffer.size
	LoadFactor        float64       // log.cleaner.io.buffer.load.factor
	IOBufferBytes     int           // log.cleaner.io.buffer.size
	MaxBytesPerSecond float64       // log.cleaner.io.max.bytes.per.second
}

func (n *Node) readCleaner() Cleaner {
	c := Cleaner{
		Backoff:           n.duration("log.cleaner.backoff.ms"),
		DedupeBufferBytes: n.number("log.cleaner.dedupe.buffer.size"),
		LoadFactor:        fraction(n.text("log.cleaner.io.buffer.load.factor")),
		IOBufferBytes:     int(n.number("log.cleaner.io.buffer.size")),
		MaxBytesPerSecond: fraction(n.text("log.cleaner.io.max.bytes.per.second")),
	}
	if n.flag("log.cleaner.enable") {
		c.Threads = int(min(n.number("log.cleaner.threads"), maxCleanerThreads))
	}
	if c.DedupeBufferBytes <= 0 {
		c.DedupeBufferBytes = wholeNumber(brokerTable["log.cleaner.dedupe.buffer.size"].fallback)
	}
	return c
}

// fraction reads a number that is known to be well formed.
func fraction(normal string) float64 {
	f, _ := parseDouble(normal)
	return f
}
