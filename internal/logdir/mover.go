package logdir

import (
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// A partition moves in these steps. The files that mark the two directories are in marks.go.
//
//	1. Mark it and <name>.<hex>-future, and copy it there.                A start begins again.
//	2. With writers waiting: copy the rest, sync, write the checkpoints.  The same.
//	3. Rename the copy to <name>, and sync that.                          A start takes the copy, if the marks agree.
//	4. Rename the original away, and let writers go on.                   The same.
//	5. Sync that, and remove the marks.

const (
	futureSuffix = "-future"

	// Writers wait for the last bytes to be copied. That may be firstSwitchBytes,
	// and twice as many after each pass that did not come so close.
	firstSwitchBytes, maxSwitchBytes = 1 << 20, 32 << 20
	// rateCheckInterval is how soon a paused move notices another rate.
	rateCheckInterval = 250 * time.Millisecond
)

var errStopping = errors.New("the node is stopping")

func (d *Dirs) moveWhenAdded() {
	for {
		select {
		case <-d.stop:
			return
		case <-d.moveAdded:
		}
		for m := d.nextMove(); m != nil; m = d.nextMove() {
			if stopping := d.run(m); stopping {
				return
			}
		}
	}
}

func (d *Dirs) nextMove() (m *move) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.queue) > 0 {
		m, d.queue = d.queue[0], d.queue[1:]
	}
	return m
}

// run sees a move to its end. If the node stops first, the copy stays, to remind the next start.
func (d *Dirs) run(m *move) (stopping bool) {
	defer m.cancel()
	began := time.Now()
	from, _ := d.partitionAt(m.log.Dir())
	var err error
	if from != m.to {
		err = d.carry(m, from)
	}
	if errors.Is(err, errStopping) && m.ctx.Err() == nil {
		return true
	}
	d.mu.Lock()
	if d.moving[m.name] == m {
		delete(d.moving, m.name)
	}
	d.mu.Unlock()

	fields := []zap.Field{zap.Stringer("partition", m.name), zap.String("from", from.path), zap.String("to", m.to.path)}
	switch {
	case from != m.to && err == nil:
		d.options.Log.Info("moved a partition", append(fields, zap.Duration("after", time.Since(began).Round(time.Millisecond)))...)
		if err := d.checkSync(d.unmark(m.name, m.to)); err != nil && m.ctx.Err() == nil {
			d.options.Log.Warn("cannot tidy up after a move; the next start will", append(fields, zap.Error(err))...)
		}
		return false
	case err != nil && m.ctx.Err() == nil && !errors.Is(err, kafka.NotLeaderOrFollower):
		d.options.Log.Error("cannot move a partition, which stays where it is", append(fields, zap.Error(err))...)
	}
	if d.dropFuture(m.to, m.future) {
		_ = d.options.Disk.Remove(m.tagIn(m.log.Dir())) // without the copy it means nothing
	}
	return false
}

func (d *Dirs) carry(m *move, from *directory) error {
	if err := d.tag(m, from); err != nil {
		return err
	}
	switchover := commitlog.Switchover{
		Dir: m.to.join(m.name.String()), MaxBytes: firstSwitchBytes,
		Prepare: func() error { return d.prepareSwitch(m) },
		End:     func(switched bool) { d.endSwitch(m, from, switched) },
	}
	pace := func(copied int) (int, error) { return d.pace(m, copied) }
	for ; ; switchover.MaxBytes = min(2*switchover.MaxBytes, maxSwitchBytes) {
		if err := m.mirror.CatchUp(pace); err != nil {
			return err
		}
		if _, err := pace(0); err != nil {
			return err
		}
		before, _ := m.mirror.Progress()
		if switched, err := m.mirror.Switch(switchover); switched || err != nil {
			after, _ := m.mirror.Progress()
			d.moveRate.Spend(int(max(after-before, 0)), time.Now())
			return err
		}
	}
}

func (d *Dirs) pace(m *move, copied int) (next int, err error) {
	for pause := d.moveRate.Spend(copied, time.Now()); ; pause = d.moveRate.Spend(0, time.Now()) {
		select {
		case <-d.stop:
			return 0, errStopping
		default:
		}
		if pause == 0 || m.ctx.Err() != nil {
			return d.moveRate.ReadBytes(), m.ctx.Err()
		}
		select {
		case <-d.stop:
		case <-m.ctx.Done():
		case <-time.After(min(pause+time.Millisecond, rateCheckInterval)):
		}
	}
}

// prepareSwitch gives the copy its checkpoints, without which deleted records would come back.
func (d *Dirs) prepareSwitch(m *move) error {
	d.register(m.to, m.name, m.log)
	return d.saveCheckpoints(m.to)
}

// endSwitch leaves the log in one directory. A deletion waits for it, so the
// name cannot have passed to another topic.
func (d *Dirs) endSwitch(m *move, from *directory, switched bool) {
	if !switched {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(m.to.partitions, m.name)
		return
	}
	d.register(from, m.name, nil)
	if path, err := d.retire(from, m.name, deletedSuffix); err == nil {
		d.discard(path)
	} else {
		d.options.Log.Error("cannot remove the old copy of a partition that has moved", zap.String("dir", from.join(m.name.String())), zap.Error(err))
	}
}
