package commitlog

import (
	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// Bounds returns the start offset, and the last stable offset under a high
// watermark: no transaction that is open, or whose marker is not below the high
// watermark, has a record below it. It is never below the start.
func (l *Log) Bounds(highWatermark int64) (start, lastStable int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.start, max(l.producers.LastStable(highWatermark), min(l.start, highWatermark))
}

// applyToProducers needs appendMu, and the whole batch.
func (l *Log) applyToProducers(b record.Batch) producer.Effect {
	if b.IsTransactional() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.producers.Settle(l.highWatermark.Load())
	}
	return l.producers.Apply(b)
}

// EndMissed is producer.State.EndMissed. It takes next to no time if there are none.
func (l *Log) EndMissed(from, stable int64) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if l.producers.OldestOpen() < stable {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.producers.EndMissed(from, stable)
	}
}

// Standing is producer.State.Standing at the log's end.
func (l *Log) Standing(producerID int64, epoch int16) (producer.Standing, error) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	return l.producers.Standing(producerID, epoch)
}

// Await is producer.State.Await.
func (l *Log) Await(b record.Batch) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.producers.Await(b)
}

// Producers describes the producers that have not expired.
func (l *Log) Producers() []producer.Active {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	return l.producers.Describe()
}
