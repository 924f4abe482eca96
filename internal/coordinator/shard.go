package coordinator

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// maxCompressionRatio bounds how far over the batch limit a machine may build a
// batch in the hope that it compresses.
const maxCompressionRatio = 16

type shard[M machine, R any] struct {
	runtime *runtime[M, R]
	log     Log
	epoch   int32
	// lifetime ends, under mu, when the shard is dropped.
	lifetime    context.Context
	endLifetime context.CancelFunc

	mu sync.Mutex
	// loading is nil unless a load is under way, and is closed when that ends.
	loading chan struct{}
	// serving says whether machine is there: not while loading, nor once dropped.
	serving bool
	machine M
	// end is the offset after the last record that machine holds.
	end int64
	// failure is an append of the running operation that may have left the log
	// and the machine apart.
	failure error
	// reloadDelay grows while appends or loads keep failing.
	reloadDelay time.Duration

	timer *time.Timer
	// timerDue is zero while the timer is not running.
	timerDue time.Time

	lastTicket uint64
	// parked has a channel with room for the answer to each waiting request.
	parked map[uint64]chan R
}

// try runs operation if the shard is serving, and gives the offset that must
// replicate before its outcome is told. While the shard loads, it gives a channel
// that is closed when there is reason to try again.
func (s *shard[M, R]) try(operation func(M, time.Time)) (end int64, loading <-chan struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.loading != nil:
		return 0, s.loading, kafka.CoordinatorLoadInProgress
	case !s.serving:
		return 0, nil, kafka.NotCoordinator
	}
	err = s.operate(operation)
	return s.end, nil, err
}

// operate runs operation on a serving shard whose lock is held.
func (s *shard[M, R]) operate(operation func(M, time.Time)) error {
	now := time.Now()
	operation(s.machine, now)
	if failure := s.failure; failure != nil {
		s.runtime.logger.Error("coordinator could not write, and will reload", zap.Stringer("partition", s.log.Name()), zap.Error(failure))
		s.stopServing()
		s.beginLoading(s.nextReloadDelay())
		return kafka.NotCoordinator
	}
	due := s.machine.NextDeadline()
	if due.IsZero() || !s.timerDue.IsZero() && !due.Before(s.timerDue) {
		return nil
	}
	s.timerDue = due
	if s.timer == nil {
		s.timer = time.AfterFunc(due.Sub(now), s.expire)
	} else {
		s.timer.Reset(due.Sub(now))
	}
	return nil
}

func (s *shard[M, R]) expire() {
	// A shard that is not serving has no deadlines, and a failure starts a reload.
	_, _, _ = s.try(func(m M, now time.Time) {
		s.timerDue = time.Time{}
		m.Expire(now)
	})
}

// stopServing discards the machine, and sends the parked requests away.
func (s *shard[M, R]) stopServing() {
	if s.serving {
		s.machine.Close()
	}
	var none M
	s.serving, s.machine, s.failure = false, none, nil
	if s.timer != nil {
		s.timer.Stop()
	}
	s.timerDue = time.Time{}
	for _, answer := range s.parked {
		close(answer)
	}
	s.parked = nil
}

func (s *shard[M, R]) drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLifetime()
	s.stopServing()
	s.endLoading()
}

// Append writes a batch for the machine, which calls it during an operation.
func (s *shard[M, R]) Append(batch record.Batch) error {
	if s.failure != nil {
		return kafka.NotCoordinator
	}
	batch, err := s.pack(batch)
	if err != nil {
		return err
	}
	end, err := s.log.AppendInternal(batch, s.epoch)
	switch kafka.CodeOf(err) {
	case kafka.None:
		s.end, s.reloadDelay = end, 0
		return nil
	case kafka.MessageTooLarge, kafka.RecordListTooLarge:
		return kafka.MessageTooLarge
	case kafka.InvalidProducerEpoch:
		// The partition has seen a later epoch than that of a transactional batch.
		return err
	case kafka.NotEnoughReplicas, kafka.NotLeaderOrFollower:
		// Nothing was written. A change of leader drops the shard by itself.
	default:
		s.failure = err
	}
	return translate(err)
}

// pack compresses a batch if that is configured, and checks its size.
func (s *shard[M, R]) pack(batch record.Batch) (record.Batch, error) {
	safe, most := s.BatchLimits()
	if len(batch) > most {
		return nil, kafka.MessageTooLarge
	}
	if s.runtime.codec == kafka.Uncompressed {
		return batch, nil
	}
	compressed, err := s.runtime.codecs.Compress(batch, s.runtime.codec)
	switch {
	case err != nil:
		return nil, err
	case len(compressed) <= safe:
		return compressed, nil
	case len(batch) <= safe:
		// Compression made it larger.
		return batch, nil
	}
	return nil, kafka.MessageTooLarge
}

// BatchLimits gives the size up to which Append takes any batch, and the size
// beyond which it takes none.
func (s *shard[M, R]) BatchLimits() (safe, most int) {
	safe = s.log.MaxBatchBytes()
	if s.runtime.codec == kafka.Uncompressed {
		return safe, safe
	}
	return safe, max(safe, min(safe, 4<<20)*maxCompressionRatio)
}

// Answer passes the machine's reply to a parked request, if that still waits.
func (s *shard[M, R]) Answer(ticket uint64, reply R) {
	if answer, waiting := s.parked[ticket]; waiting {
		delete(s.parked, ticket)
		answer <- reply
	}
}

// translate turns the log's errors into those that group clients act on.
func translate(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kafka.NotEnoughReplicas), errors.Is(err, kafka.NotEnoughReplicasAfterAppend), errors.Is(err, kafka.RequestTimedOut):
		return kafka.CoordinatorNotAvailable.Errorf("The coordinator's records could not replicate: %v", err)
	}
	return kafka.NotCoordinator
}
