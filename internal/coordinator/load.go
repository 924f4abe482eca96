package coordinator

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/record"
)

const (
	firstReloadDelay = 50 * time.Millisecond
	maxReloadDelay   = 10 * time.Second
)

// beginLoading builds a new machine in the background, after delay. The caller
// holds the lock, or is alone with the shard.
func (s *shard[M, R]) beginLoading(delay time.Duration) {
	s.loading = make(chan struct{})
	s.runtime.loaders.Go(func() {
		for s.pause(delay) {
			err := s.load()
			if err == nil || s.lifetime.Err() != nil {
				return
			}
			s.mu.Lock()
			delay = s.nextReloadDelay()
			s.mu.Unlock()
			s.runtime.logger.Error("coordinator could not load",
				zap.Stringer("partition", s.log.Name()), zap.Duration("retry_in", delay), zap.Error(err))
		}
	})
}

func (s *shard[M, R]) endLoading() {
	if s.loading != nil {
		close(s.loading)
		s.loading = nil
	}
}

func (s *shard[M, R]) nextReloadDelay() time.Duration {
	s.reloadDelay = min(max(2*s.reloadDelay, firstReloadDelay), maxReloadDelay)
	return s.reloadDelay
}

// pause reports whether the shard is still wanted after delay.
func (s *shard[M, R]) pause(delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-s.lifetime.Done():
		return false
	}
}

func (s *shard[M, R]) load() error {
	select {
	case s.runtime.loadSlots <- struct{}{}:
		defer func() { <-s.runtime.loadSlots }()
	case <-s.lifetime.Done():
		return s.lifetime.Err()
	}
	fresh := s.runtime.newMachine(s)
	end, skipped, err := s.replay(fresh)
	if err != nil {
		fresh.Close()
		return err
	}
	if skipped > 0 {
		s.runtime.logger.Warn("coordinator skipped records of kinds that it does not support",
			zap.Stringer("partition", s.log.Name()), zap.Int("records", skipped))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.lifetime.Err(); err != nil {
		fresh.Close()
		return err
	}
	s.machine, s.end, s.serving = fresh, end, true
	s.endLoading()
	// If Start cannot write, operate begins another load.
	_ = s.operate(M.Start)
	return nil
}

func (s *shard[M, R]) replay(into M) (end int64, skipped int, err error) {
	end, err = s.log.Replay(s.lifetime, func(batch record.Batch) error {
		if batch.IsTransactional() || batch.IsControl() {
			// Applying these would take aborted records for committed ones.
			skipped += int(batch.Count())
			return nil
		}
		var damage error
		err := s.runtime.codecs.Each(batch, func(r record.Record) bool {
			understood, err := into.Replay(r.Key, r.Value)
			if err != nil {
				damage = fmt.Errorf("record at offset %d: %w", r.Offset, err)
			} else if !understood {
				skipped++
			}
			return err == nil
		})
		if err != nil {
			return err
		}
		return damage
	})
	return end, skipped, err
}
