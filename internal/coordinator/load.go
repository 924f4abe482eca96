package coordinator

import (
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/pace"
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
		for pace.Sleep(s.lifetime, delay) {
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

func (s *shard[M, R]) load() error {
	began := time.Now()
	select {
	case s.runtime.loadSlots <- struct{}{}:
		defer func() { <-s.runtime.loadSlots }()
	case <-s.lifetime.Done():
		return s.lifetime.Err()
	}
	fresh := s.runtime.newMachine(s)
	replay := replayer{into: fresh, codecs: s.runtime.codecs}
	end, err := s.log.Replay(s.lifetime, replay.batch)
	if err != nil {
		fresh.Close()
		return err
	}
	s.reportLeftOut(&replay)
	s.runtime.loadSeconds.Observe(time.Since(began).Seconds())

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

func (s *shard[M, R]) reportLeftOut(replay *replayer) {
	if replay.skipped > 0 {
		s.runtime.skipNotice.Do(func() {
			s.runtime.logger.Warn("coordinator skips the records of kinds of groups that it does not serve, and keeps their offsets",
				zap.Stringer("first_partition", s.log.Name()), zap.Int("records", replay.skipped))
		})
	}
}
