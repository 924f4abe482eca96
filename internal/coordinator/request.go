package coordinator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// maxLoadWait is how long a request waits for shards to load. Most loads take far
// less than the back-off of a client that is told to come again.
const maxLoadWait = 500 * time.Millisecond

// patience is one request's allowance for waiting, over all the shards that it
// visits. Each deadline is set by the first wait of its kind, so a request that
// never waits needs no timer.
type patience struct {
	loadDeadline, commitDeadline time.Time
}

// run performs operation once the shard has loaded. Its outcome may be told only
// after confirm has passed the end that run gives.
func (s *shard[M, R]) run(ctx context.Context, p *patience, operation func(M, time.Time)) (end int64, err error) {
	for {
		end, loading, err := s.try(operation)
		if loading == nil {
			return end, err
		}
		if p.loadDeadline.IsZero() {
			p.loadDeadline = time.Now().Add(maxLoadWait)
		}
		select {
		case <-loading:
		case <-time.After(time.Until(p.loadDeadline)):
			return 0, err
		case <-ctx.Done():
			return 0, err
		}
	}
}

// confirm waits until the offsets below end have replicated in the shard's epoch.
func (s *shard[M, R]) confirm(ctx context.Context, p *patience, end int64) error {
	if done, err := s.log.Replicated(end, s.epoch); done || err != nil {
		return translate(err)
	}
	if p.commitDeadline.IsZero() {
		p.commitDeadline = time.Now().Add(s.runtime.commitTimeout)
	}
	ctx, cancel := context.WithDeadline(ctx, p.commitDeadline)
	defer cancel()
	return translate(s.log.AwaitReplicated(ctx, end, s.epoch))
}

// do runs operation and confirms it. The error is operation's own if both succeed.
func (s *shard[M, R]) do(ctx context.Context, operation func(M, time.Time) error) error {
	var p patience
	var outcome error
	end, err := s.run(ctx, &p, func(m M, now time.Time) { outcome = operation(m, now) })
	if err == nil {
		err = s.confirm(ctx, &p, end)
	}
	if err != nil {
		return err
	}
	return outcome
}

// park runs an operation that the machine answers by ticket, at once or during a
// later operation, and waits for that answer. If ctx ends first, the machine is
// not told and its answer is dropped.
func (s *shard[M, R]) park(ctx context.Context, operation func(m M, now time.Time, ticket uint64)) (R, error) {
	var none R
	var p patience
	var ticket uint64
	answer := make(chan R, 1)
	_, err := s.run(ctx, &p, func(m M, now time.Time) {
		if s.parked == nil {
			s.parked = map[uint64]chan R{}
		}
		s.lastTicket++
		ticket = s.lastTicket
		s.parked[ticket] = answer
		operation(m, now, ticket)
	})
	if err != nil {
		return none, err
	}

	var reply R
	var answered bool
	select {
	case reply, answered = <-answer:
	case <-ctx.Done():
	}
	// Taking the lock also waits out the operation that answered, and its writes.
	s.mu.Lock()
	delete(s.parked, ticket)
	end, serving := s.end, s.serving
	s.mu.Unlock()
	if !answered || !serving {
		return none, kafka.NotCoordinator
	}
	if err := s.confirm(ctx, &p, end); err != nil {
		return none, err
	}
	return reply, nil
}

// doEach is do for count operations, each on the shard that find gives it. All
// run before any is confirmed, so that they replicate together.
func doEach[M machine, R any](ctx context.Context, count int, find func(i int) (*shard[M, R], error), operation func(i int, m M, now time.Time) error) []error {
	type receipt struct {
		shard *shard[M, R]
		end   int64
	}
	var p patience
	outcomes, receipts := make([]error, count), make([]receipt, count)
	for i := range count {
		s, err := find(i)
		if err == nil {
			receipts[i].end, err = s.run(ctx, &p, func(m M, now time.Time) { outcomes[i] = operation(i, m, now) })
		}
		if err != nil {
			outcomes[i] = err
			continue
		}
		receipts[i].shard = s
	}
	for i, r := range receipts {
		if r.shard == nil {
			continue
		}
		if err := r.shard.confirm(ctx, &p, r.end); err != nil {
			outcomes[i] = err
		}
	}
	return outcomes
}

// gather joins what each shard lists.
func gather[M machine, R, T any](ctx context.Context, r *runtime[M, R], list func(M) []T) ([]T, error) {
	shards := r.allShards()
	lists := make([][]T, len(shards))
	outcomes := doEach(ctx, len(shards), func(i int) (*shard[M, R], error) {
		return shards[i], nil
	}, func(i int, m M, _ time.Time) error {
		lists[i] = list(m)
		return nil
	})
	for i, err := range outcomes {
		if errors.Is(err, kafka.NotCoordinator) {
			lists[i] = nil
		} else if err != nil {
			return nil, err
		}
	}
	return slices.Concat(lists...), nil
}
