package compat

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// mixedLoad is paced clients of every kind, which carry on through faults and check all that they are told.
type mixedLoad struct {
	*fleet
	ctx     context.Context // its cause is the first failure
	fail    context.CancelCauseFunc
	ending  atomic.Bool
	writing sync.WaitGroup
	chores  []*chore
	// audits pass once the readers have seen all that was acknowledged.
	audits []func() error
}

// A chore is a step that is taken again and again.
type chore struct {
	name string
	done atomic.Int64
}

func startMixedLoad(f *fleet) *mixedLoad {
	f.t.Helper()
	l := &mixedLoad{fleet: f}
	l.ctx, l.fail = context.WithCancelCause(f.t.Context())
	l.startStream()
	l.startTransfers()
	l.startTable()
	l.startPassersBy()
	f.t.Cleanup(l.writing.Wait)
	l.awaitProgress()
	return l
}

// enduring makes a client carry on through faults, and notice soon that they are over.
func enduring(options ...kgo.Opt) []kgo.Opt {
	return impatient(append([]kgo.Opt{
		kgo.MetadataMinAge(200 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		kgo.ProduceRequestTimeout(time.Second), kgo.UnknownTopicRetries(-1), kgo.ProducerLinger(0),
		kgo.FetchMaxWait(500 * time.Millisecond), kgo.DisableClientMetrics(),
		kgo.SessionTimeout(10 * time.Second), kgo.RebalanceTimeout(10 * time.Second), kgo.HeartbeatInterval(500 * time.Millisecond),
	}, options...)...)
}

// repeat takes a step after each rest until the load ends. A step's error fails the test.
func (l *mixedLoad) repeat(name string, rest time.Duration, step func(ctx context.Context, number int64) error) {
	c := &chore{name: name}
	l.chores = append(l.chores, c)
	l.writing.Go(func() {
		for ; await(l.ctx, rest) && !l.ending.Load(); c.done.Add(1) {
			ctx, cancel := context.WithTimeout(l.ctx, patience)
			if err := step(ctx, c.done.Load()); err != nil {
				l.fail(fmt.Errorf("%s, number %d: %w", name, c.done.Load(), err))
			}
			cancel()
		}
	})
}

// follow checks all that a client reads, until the test ends.
func (l *mixedLoad) follow(client *kgo.Client, check func(*kgo.Record) error) {
	var reading sync.WaitGroup
	l.t.Cleanup(reading.Wait)
	reading.Go(func() {
		l.fail(readUntil(l.ctx, client, check, func() bool { return !await(l.ctx, 50*time.Millisecond) }))
	})
}

func (l *mixedLoad) runFor(duration time.Duration) {
	l.t.Helper()
	await(l.ctx, duration)
	must(l.t, "under load", context.Cause(l.ctx))
}

func (l *mixedLoad) awaitProgress() {
	l.t.Helper()
	var before []int64
	for _, c := range l.chores {
		before = append(before, c.done.Load())
	}
	l.eventually("the clients to make progress", func() error {
		must(l.t, "under load", context.Cause(l.ctx))
		for i, c := range l.chores {
			if c.done.Load() == before[i] {
				return fmt.Errorf("%s are stuck at number %d", c.name, before[i])
			}
		}
		return nil
	})
}

// finish stops the writers, and demands that all that was acknowledged to them has been read.
func (l *mixedLoad) finish() {
	l.t.Helper()
	l.ending.Store(true)
	l.writing.Wait()
	for _, audit := range l.audits {
		l.eventually("the readers to catch up", func() error {
			must(l.t, "under load", context.Cause(l.ctx))
			return audit()
		})
	}
	for _, c := range l.chores {
		l.t.Logf("%d %s", c.done.Load(), c.name)
	}
}

// readUntil checks what a client reads until it has had enough. It passes over the errors that a client
// reports while it recovers, since a record that they cost it is missed by the checks.
func readUntil(ctx context.Context, client *kgo.Client, check func(*kgo.Record) error, enough func() bool) error {
	var last error
	for !enough() {
		fetches := client.PollFetches(ctx)
		for r := range fetches.RecordsAll() {
			if err := check(r); err != nil {
				return err
			}
			client.MarkCommitRecords(r)
		}
		if ctx.Err() != nil {
			return fmt.Errorf("reading: %w (the last error was %v)", ctx.Err(), last) //nolint:errorlint // it may be nil
		}
		if err := fetches.Err(); err != nil {
			last = err
		}
	}
	return nil
}
