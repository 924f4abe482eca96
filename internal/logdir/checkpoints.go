package logdir

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// The checkpoint files at the top of a data directory.
const (
	RecoveryPointsName = "recovery-point-offset-checkpoint"
	StartOffsetsName   = "log-start-offset-checkpoint"
	HighWatermarksName = "replication-offset-checkpoint"
	CleanedOffsetsName = "cleaner-offset-checkpoint"
)

// checkpointKind is one of the files that hold an offset for each partition.
type checkpointKind int

const (
	recoveryPoints checkpointKind = iota
	startOffsets
	highWatermarks
	cleanedOffsets
	checkpointKinds
)

func (k checkpointKind) fileName() string {
	return [...]string{RecoveryPointsName, StartOffsetsName, HighWatermarksName, CleanedOffsetsName}[k]
}

func (k checkpointKind) field(c *commitlog.Checkpoint) *int64 {
	return [...]*int64{&c.RecoveryPoint, &c.StartOffset, &c.HighWatermark, &c.CleanedTo}[k]
}

// offsets is the content of a checkpoint file.
type offsets map[kafka.TopicPartition]int64

// checkpointFile is what a file holds, so that it is written only to change it.
type checkpointFile struct {
	// After a failed write, which may have changed the file, each offset is the
	// greater of the old and the new.
	offsets offsets
	// sound is false if the file is missing or garbled, or a write has failed.
	sound bool
	// stale says that a log's offset has changed since the file was last compared with them all.
	stale bool
}

// entry is a partition as the checkpoints last saw it. The log is nil until it is opened.
type entry struct {
	name kafka.TopicPartition
	log  *commitlog.Log
	seen commitlog.Checkpoint
}

func (f *checkpointFile) failedToWrite(attempted offsets) {
	for tp, offset := range f.offsets {
		attempted[tp] = max(attempted[tp], offset)
	}
	*f = checkpointFile{offsets: attempted}
}

func sortedPartitions[V any](m map[kafka.TopicPartition]V) []kafka.TopicPartition {
	return slices.SortedFunc(maps.Keys(m), kafka.TopicPartition.Compare)
}

// encode gives a version, a count and the entries.
func (o offsets) encode() []byte { return o.encodeInOrder(slices.Values(sortedPartitions(o))) }

// encodeInOrder is encode for a caller that has the names sorted, perhaps among others.
func (o offsets) encodeInOrder(names iter.Seq[kafka.TopicPartition]) []byte {
	content := fmt.Appendf(nil, "0\n%d\n", len(o))
	for tp := range names {
		if offset, present := o[tp]; present {
			content = append(append(content, tp.Topic...), ' ')
			content = append(strconv.AppendInt(content, int64(tp.Partition), 10), ' ')
			content = append(strconv.AppendInt(content, offset, 10), '\n')
		}
	}
	return content
}

func parseOffsets(content []byte) (offsets, bool) {
	text, whole := strings.CutSuffix(string(content), "\n")
	lines := strings.Split(text, "\n")
	if !whole || len(lines) < 2 || lines[0] != "0" || lines[1] != strconv.Itoa(len(lines)-2) {
		return nil, false
	}
	parsed := make(offsets, len(lines)-2)
	for _, line := range lines[2:] {
		fields := strings.Split(line, " ")
		if len(fields) != 3 {
			return nil, false
		}
		partition, partitionErr := strconv.ParseUint(fields[1], 10, 31)
		offset, offsetErr := strconv.ParseUint(fields[2], 10, 63)
		if partitionErr != nil || offsetErr != nil {
			return nil, false
		}
		parsed[kafka.TopicPartition{Topic: fields[0], Partition: int32(partition)}] = int64(offset)
	}
	return parsed, true
}

func (d *Dirs) loadAllCheckpoints() error {
	for _, dir := range d.data {
		if err := d.loadCheckpoints(dir); err != nil {
			return d.cannotUse(dir, err)
		}
		// After a crash, the checkpoints may still list a partition that was deleted.
		if dir.cleanEpoch >= 0 {
			d.noteVanished(dir)
		}
	}
	return nil
}

// noteVanished looks for partitions that had records at the clean shutdown, and
// are in no directory. A replica that lacks them must not be trusted to lead.
func (d *Dirs) noteVanished(dir *directory) {
	for _, tp := range sortedPartitions(dir.checkpoints[recoveryPoints].offsets) {
		if dir.recorded(tp) != (commitlog.Checkpoint{}) && len(d.holders(tp)) == 0 {
			d.lostRecords = true
			d.options.Log.Warn("a partition's directory has vanished, so the last shutdown does not count as clean",
				zap.String("dir", dir.join(tp.String())))
		}
	}
}

func (d *Dirs) loadCheckpoints(dir *directory) error {
	for kind := range checkpointKinds {
		path, file := dir.join(kind.fileName()), &dir.checkpoints[kind]
		content, err := vfs.ReadFile(d.options.Disk, path)
		// Kafka makes each file empty at first. Most nodes never clean, and need no file for that.
		if errors.Is(err, fs.ErrNotExist) || err == nil && len(content) == 0 {
			file.sound = kind == cleanedOffsets
			continue
		}
		if err != nil {
			return err
		}
		if file.offsets, file.sound = parseOffsets(content); !file.sound {
			d.options.Log.Warn("ignoring a damaged checkpoint, which will be written anew", zap.String("file", path))
		}
	}
	return nil
}

// recorded returns the most that the files may hold for a partition.
func (dir *directory) recorded(tp kafka.TopicPartition) (c commitlog.Checkpoint) {
	dir.checkpointMu.Lock()
	defer dir.checkpointMu.Unlock()
	for kind := range checkpointKinds {
		*kind.field(&c) = dir.checkpoints[kind].offsets[tp]
	}
	return c
}

// lowerCheckpoint saves the checkpoints, unless they are known to hold nothing
// for the partition above limit.
func (d *Dirs) lowerCheckpoint(dir *directory, tp kafka.TopicPartition, limit commitlog.Checkpoint) error {
	recorded := dir.recorded(tp)
	for kind := range checkpointKinds {
		if *kind.field(&recorded) > *kind.field(&limit) {
			return d.saveCheckpoints(dir)
		}
	}
	return nil
}

// lowerCheckpointAt is lowerCheckpoint for the open log at path.
func (d *Dirs) lowerCheckpointAt(path string, limit commitlog.Checkpoint) error {
	dir, tp := d.partitionAt(path)
	return d.lowerCheckpoint(dir, tp, limit)
}

// raiseCheckpointAt saves the checkpoints, unless they are known to hold nothing
// below floor for the open log at path.
func (d *Dirs) raiseCheckpointAt(path string, floor commitlog.Checkpoint) error {
	if dir, tp := d.partitionAt(path); !dir.recordsAtLeast(tp, floor) {
		return d.saveCheckpoints(dir)
	}
	return nil
}

func (dir *directory) recordsAtLeast(tp kafka.TopicPartition, floor commitlog.Checkpoint) bool {
	dir.checkpointMu.Lock()
	defer dir.checkpointMu.Unlock()
	for kind := range checkpointKinds {
		if file, least := &dir.checkpoints[kind], *kind.field(&floor); least > 0 && (!file.sound || file.offsets[tp] < least) {
			return false
		}
	}
	return true
}

func (d *Dirs) partitionAt(path string) (*directory, kafka.TopicPartition) {
	tp, _ := parsePartitionName(filepath.Base(path))
	return d.data[slices.IndexFunc(d.data, func(dir *directory) bool { return dir.path == filepath.Dir(path) })], tp
}

// saveCheckpoints durably writes the files that are out of date. A partition
// that has not been opened keeps its entries; one that is gone loses them.
func (d *Dirs) saveCheckpoints(dir *directory) error {
	dir.checkpointMu.Lock()
	defer dir.checkpointMu.Unlock()
	d.refreshEntries(dir)
	for kind := range checkpointKinds {
		file := &dir.checkpoints[kind]
		if file.sound && !file.stale {
			continue
		}
		current := dir.currentOffsets(kind)
		if file.sound && maps.Equal(current, file.offsets) {
			file.stale = false
			continue
		}
		if err := vfs.ReplaceFile(d.options.Disk, dir.join(kind.fileName()), current.encodeInOrder(dir.entryNames)); err != nil {
			file.failedToWrite(current)
			return d.checkWrite(fmt.Errorf("write the checkpoints of %q: %w", dir.path, err))
		}
		*file = checkpointFile{offsets: current, sound: true}
	}
	return nil
}

// refreshEntries marks the files that may be out of date. It allocates nothing
// while the partitions stay the same. Like the two below, it needs checkpointMu.
func (d *Dirs) refreshEntries(dir *directory) {
	var partitions map[kafka.TopicPartition]*commitlog.Log
	d.mu.Lock()
	if dir.entries == nil || len(dir.entries) != len(dir.partitions) || slices.ContainsFunc(dir.entries, func(e entry) bool {
		log, present := dir.partitions[e.name]
		return !present || log != e.log
	}) {
		partitions = maps.Clone(dir.partitions)
	}
	d.mu.Unlock()

	if partitions != nil {
		dir.entries = make([]entry, 0, len(partitions))
		for _, name := range sortedPartitions(partitions) {
			dir.entries = append(dir.entries, entry{name: name, log: partitions[name]})
		}
		for kind := range checkpointKinds {
			dir.checkpoints[kind].stale = true
		}
	}
	for i := range dir.entries {
		e := &dir.entries[i]
		if e.log == nil {
			continue
		}
		before := e.seen
		if e.seen = e.log.Checkpoint(); e.seen == before {
			continue
		}
		for kind := range checkpointKinds {
			if *kind.field(&before) != *kind.field(&e.seen) {
				dir.checkpoints[kind].stale = true
			}
		}
	}
}

func (dir *directory) currentOffsets(kind checkpointKind) offsets {
	recorded := dir.checkpoints[kind].offsets
	current := make(offsets, len(recorded))
	for i := range dir.entries {
		e := &dir.entries[i]
		offset := max(*kind.field(&e.seen), 0)
		present := offset > 0 || kind == recoveryPoints || kind == highWatermarks
		if e.log == nil {
			offset, present = recorded[e.name]
		}
		if present {
			current[e.name] = offset
		}
	}
	return current
}

func (dir *directory) entryNames(yield func(kafka.TopicPartition) bool) {
	for _, e := range dir.entries {
		if !yield(e.name) {
			return
		}
	}
}

func (d *Dirs) checkpointPeriodically() {
	ticker := time.NewTicker(d.options.CheckpointInterval)
	defer ticker.Stop()
	failing := make([]bool, len(d.data))
	for {
		select {
		case <-d.stop:
			return
		case <-ticker.C:
		}
		for _, log := range d.openLogs() {
			log.ResumeWork()
		}
		for i, dir := range d.data {
			err := d.saveCheckpoints(dir)
			if vfs.IsBroken(err) {
				return
			}
			if err != nil && !failing[i] {
				d.options.Log.Error("cannot write checkpoints, and will keep trying", zap.Error(err))
			}
			failing[i] = err != nil
		}
	}
}
