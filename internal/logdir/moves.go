package logdir

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/quota"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// maxPreferences bounds the partitions that are promised a directory before they exist.
const maxPreferences = 1 << 16

// moves is the state of the moves between directories. Dirs.mu guards the maps and the queue.
type moves struct {
	// preferred says where a partition is to be once it is opened.
	preferred map[kafka.TopicPartition]*directory
	moving    map[kafka.TopicPartition]*move
	// queue has the moves that have yet to begin. They run one at a time.
	queue     []*move
	moveAdded chan struct{}
	moveRate  quota.Throttle
}

// move is one partition on its way to another directory.
type move struct {
	name   kafka.TopicPartition
	log    *commitlog.Log
	to     *directory
	future string // the path of the copy
	mirror *commitlog.Mirror
	ctx    context.Context
	cancel context.CancelFunc
}

// SetMoveRate limits the bytes a second that moves copy.
func (d *Dirs) SetMoveRate(bytesPerSecond int64) { d.moveRate.SetRate(bytesPerSecond) }

// Place has a partition be in the directory at path. An open one moves there in
// the background, which ends a move to any other. Of one that is not open, the
// place is remembered, and the error is kafka.ReplicaNotAvailable. It may be
// called from any goroutine.
func (d *Dirs) Place(tp kafka.TopicPartition, path string) error {
	index := slices.IndexFunc(d.data, func(dir *directory) bool { return absolute(dir.path) == filepath.Clean(path) })
	if index < 0 {
		return kafka.LogDirNotFound.Errorf("%.300q is not the absolute path of a directory in log.dirs.", path)
	}
	if _, ok := parsePartitionName(tp.String()); !ok || tp.Partition < 0 {
		return kafka.UnknownTopicOrPartition
	}
	return d.place(tp, d.data[index])
}

func (d *Dirs) place(tp kafka.TopicPartition, to *directory) error {
	d.mu.Lock()
	log := d.openLog(tp)
	if log == nil {
		d.prefer(tp, to)
	}
	current := d.moving[tp]
	d.mu.Unlock()
	switch {
	case log == nil:
		return kafka.ReplicaNotAvailable
	case current != nil && current.to == to && current.log == log, current == nil && filepath.Dir(log.Dir()) == to.path:
		return nil
	}

	m := &move{name: tp, log: log, to: to, future: to.join(retiredName(tp, futureSuffix))}
	if err := d.makeFuture(m); err != nil {
		d.options.Log.Error("cannot move a partition", zap.Stringer("partition", tp), zap.String("to", to.path), zap.Error(err))
		return kafka.StorageError.Errorf("%v cannot move there; see the broker's log.", tp)
	}
	m.mirror = log.NewMirror(m.future)
	m.ctx, m.cancel = context.WithCancel(context.Background())
	// Going back is queued like any move, as the one before may be switching at this moment.
	d.replaceMove(tp, m)
	return nil
}

// replaceMove ends a partition's move, if it has one, and queues next unless that is nil.
func (d *Dirs) replaceMove(tp kafka.TopicPartition, next *move) {
	d.mu.Lock()
	old := d.moving[tp]
	waiting := slices.Index(d.queue, old)
	if waiting >= 0 {
		d.queue = slices.Delete(d.queue, waiting, waiting+1)
	}
	if delete(d.moving, tp); next != nil {
		turn := len(d.queue)
		if next.to.partitions[tp] == next.log {
			turn = 0 // it has nothing to copy
		}
		d.moving[tp], d.queue = next, slices.Insert(d.queue, turn, next)
	}
	if old != nil {
		old.cancel()
	}
	d.mu.Unlock()
	if waiting >= 0 {
		d.dropFuture(old.to, old.future)
	}
	wake(d.moveAdded)
}

// dropFuture renames a copy first, so that no start takes its remains for a move to resume.
// It reports whether it could, which proves that the copy never took the partition's name.
func (d *Dirs) dropFuture(dir *directory, path string) (renamed bool) {
	deleted := strings.TrimSuffix(path, futureSuffix) + deletedSuffix
	if renamed = d.options.Disk.Rename(path, deleted) == nil; renamed {
		path = deleted
	}
	d.mu.Lock()
	dir.retired++
	d.mu.Unlock()
	d.discard(path)
	return renamed
}

// openLog needs mu.
func (d *Dirs) openLog(tp kafka.TopicPartition) *commitlog.Log {
	for _, dir := range d.data {
		if log := dir.partitions[tp]; log != nil && d.doomed[tp] == nil {
			return log
		}
	}
	return nil
}

// prefer needs mu.
func (d *Dirs) prefer(tp kafka.TopicPartition, dir *directory) {
	for other := range d.preferred {
		if len(d.preferred) < maxPreferences {
			break
		}
		delete(d.preferred, other)
	}
	d.preferred[tp] = dir
}

// makeFuture syncs nothing: a power loss soon after may forget the move, but no record.
func (d *Dirs) makeFuture(m *move) error {
	disk := d.options.Disk
	if err := disk.Mkdir(m.future); err != nil {
		return err
	}
	// The directory's own name may have only the start of a long topic's.
	if err := vfs.WriteFile(disk, filepath.Join(m.future, commitlog.MovedName), []byte(m.name.String())); err != nil {
		return errors.Join(err, disk.RemoveAll(m.future))
	}
	return nil
}

// isOurFuture passes over a copy that Kafka was making, which may be its only one.
func (d *Dirs) isOurFuture(path string) bool {
	entries, err := d.options.Disk.ReadDir(path)
	return err == nil && (len(entries) == 0 || slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return commitlog.IsMoveMark(e.Name()) }))
}

// resumeMoves has the moves that the last run left begin afresh when their partitions open.
func (d *Dirs) resumeMoves(dir *directory) {
	for _, path := range dir.futures {
		content, _ := vfs.ReadFile(d.options.Disk, filepath.Join(path, commitlog.MovedName)) // a move may be forgotten
		if tp, ok := parsePartitionName(string(content)); ok {
			d.prefer(tp, dir)
		}
		d.dropFuture(dir, path)
	}
}

// heedPreference comes once a partition is open.
func (d *Dirs) heedPreference(tp kafka.TopicPartition) {
	d.mu.Lock()
	dir := d.preferred[tp]
	delete(d.preferred, tp)
	d.mu.Unlock()
	if dir != nil {
		_ = d.place(tp, dir) // it has logged the cause, and the partition works where it is
	}
}

func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
