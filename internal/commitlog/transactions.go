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

// Reindex rebuilds every index and marks the whole log as never cleaned. It is
// for a log with a transactional batch in a segment whose summary denies it. Such
// a summary is from a version without transactions, whose cleaner passed over them.
func (l *Log) Reindex() error {
	defer l.lockWriters()()
	if err := l.checkWritable(); err != nil {
		return err
	}
	l.mu.Lock()
	l.cleanedTo = 0
	l.mu.Unlock()
	lowered := l.Checkpoint()
	if err := l.store.lowerCheckpoint(l.dir, lowered); err != nil {
		return l.writeError(err)
	}
	l.listMu.Lock()
	defer l.listMu.Unlock()
	l.activeListed = false
	// Newest first, so that whatever a crash leaves undone is noticed again.
	for i := len(l.segments) - 1; i >= 0; i-- {
		if err := l.segments[i].reindex(i < len(l.segments)-1); err != nil {
			return l.storageError(err)
		}
	}
	return nil
}

func (s *segment) reindex(isSealed bool) error {
	file, err := s.acquire()
	if err != nil {
		return err
	}
	defer s.Release()
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	old := s.index
	if err := s.rebuildIndex(file); err != nil {
		return err
	}
	old.unload()
	if isSealed && s.index.damage == nil {
		s.storeIndex()
	}
	return s.index.damage
}
