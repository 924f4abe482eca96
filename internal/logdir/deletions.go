package logdir

import (
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Delete closes a partition's log and frees its name at once. The files go in
// the background. Deleting a partition that is not here does nothing.
func (d *Dirs) Delete(tp kafka.TopicPartition) error {
	d.replaceMove(tp, nil)
	// Until the log is closed, a move may change its directory.
	for _, log := range d.holders(tp) {
		if log != nil {
			log.Discard()
		}
	}
	for dir := range d.holders(tp) {
		d.register(dir, tp, nil)
		path, err := d.retire(dir, tp, deletedSuffix)
		if err != nil {
			return fmt.Errorf("delete partition %q: %w", tp, err)
		}
		d.discard(path)
	}
	return nil
}

// deletion is a Delete that was put off. Whoever gets to it first carries it out.
type deletion struct {
	begun bool
	done  chan struct{}
}

// DeleteSoon is Delete in the background. That waits for the log's syncs and for
// a rename, either of which can take seconds on a busy disk. An Open of the same
// name, and Close, come after it.
func (d *Dirs) DeleteSoon(tp kafka.TopicPartition) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.doomed[tp] == nil {
		d.doomed[tp] = &deletion{done: make(chan struct{})}
		wake(d.deletionAdded)
	}
}

// AwaitDeletions returns once all that DeleteSoon was given is done, or after limit.
func (d *Dirs) AwaitDeletions(limit time.Duration) {
	var expired <-chan time.Time
	for _, pending := range d.pendingDeletions() {
		if expired == nil {
			expired = time.After(limit)
		}
		select {
		case <-pending.done:
		case <-expired:
			return
		}
	}
}

func (d *Dirs) pendingDeletions() map[kafka.TopicPartition]*deletion {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.doomed)
}

func (d *Dirs) deleteWhenAdded() {
	for stopping := false; !stopping; {
		select {
		case <-d.stop:
			stopping = true
		case <-d.deletionAdded:
		}
		for _, tp := range sortedPartitions(d.pendingDeletions()) {
			d.finishDeletion(tp)
		}
	}
}

// finishDeletion returns once no deletion of a partition is pending.
func (d *Dirs) finishDeletion(tp kafka.TopicPartition) {
	d.mu.Lock()
	pending := d.doomed[tp]
	ours := pending != nil && !pending.begun
	if ours {
		pending.begun = true
	}
	d.mu.Unlock()
	if !ours {
		if pending != nil {
			<-pending.done
		}
		return
	}
	if err := d.Delete(tp); err != nil {
		d.options.Log.Error("could not delete a partition's files", zap.Stringer("partition", tp), zap.Error(err))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.doomed, tp)
	close(pending.done)
}
