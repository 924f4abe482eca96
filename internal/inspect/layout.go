package inspect

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/logdir"
)

func checkpointNames() []string {
	return []string{logdir.RecoveryPointsName, logdir.StartOffsetsName, logdir.HighWatermarksName, logdir.CleanedOffsetsName}
}

// kind is what a path names.
type kind int

const (
	unknownFile kind = iota
	dataDirectory
	partitionDirectory
	segmentFile
	offsetIndexFile
	timeIndexFile
	abortedFile
	summaryFile
	snapshotFile
	epochsFile
	checkpointFile
)

// kindOfFile allows for renamed files, such as x.log.deleted and copy.index.
func kindOfFile(name string) kind {
	switch {
	case name == commitlog.EpochsName:
		return epochsFile
	case slices.Contains(checkpointNames(), name):
		return checkpointFile
	}
	for _, part := range slices.Backward(strings.Split(name, ".")[1:]) {
		switch "." + part {
		case commitlog.LogSuffix:
			return segmentFile
		case commitlog.IndexSuffix:
			return offsetIndexFile
		case commitlog.TimeIndexSuffix:
			return timeIndexFile
		case commitlog.AbortedSuffix:
			return abortedFile
		case commitlog.SummarySuffix:
			return summaryFile
		case commitlog.SnapshotSuffix:
			return snapshotFile
		}
	}
	return unknownFile
}

// classify fails for a path that is no part of a log, or cannot be read at all.
func (r *run) classify(path string) (kind, error) {
	found, err := r.kindOf(path)
	if err != nil {
		return found, fmt.Errorf("cannot read %q: %w", path, causeOf(err))
	}
	return found, nil
}

func (r *run) kindOf(path string) (kind, error) {
	info, err := r.disk.Stat(path)
	if err != nil {
		return unknownFile, err
	}
	if !info.IsDir() {
		found := kindOfFile(filepath.Base(path))
		if found == unknownFile {
			return found, errors.New("its name is not that of a .log, .index, .timeindex, .txnindex, .summary, .snapshot or checkpoint file")
		}
		file, _, err := r.open(path)
		if err != nil {
			return found, err
		}
		return found, file.Close()
	}
	if contents, err := commitlog.Inspect(r.disk, path); err != nil || contents != commitlog.NoLog {
		return partitionDirectory, err
	}
	if names, err := r.partitionsIn(path); err != nil || len(names) > 0 || !r.missing(filepath.Join(path, logdir.IdentityName)) {
		return dataDirectory, err
	}
	return unknownFile, errors.New("it holds neither segments nor partitions; name a partition's directory, or one of log.dirs")
}

// partitionsIn lists a data directory by topic and number. It passes over
// deleted and stray partitions, and directories that are only named like one.
func (r *run) partitionsIn(dir string) ([]kafka.TopicPartition, error) {
	entries, err := r.disk.ReadDir(dir)
	var found []kafka.TopicPartition
	for _, entry := range entries {
		if name, ok := logdir.ParsePartitionName(entry.Name()); ok && !entry.Type().IsRegular() {
			if contents, err := commitlog.Inspect(r.disk, filepath.Join(dir, entry.Name())); err != nil || contents != commitlog.NoLog {
				found = append(found, name)
			}
		}
	}
	slices.SortFunc(found, kafka.TopicPartition.Compare)
	return found, err
}

// checkpoints is what a data directory records about its partitions.
type checkpoints struct {
	dir   string
	clean bool // the node stopped cleanly
	files map[string]checkpoint
}

type checkpoint struct {
	content    []byte
	offsets    map[kafka.TopicPartition]int64
	partitions []kafka.TopicPartition
}

// positionOf finds a partition's line.
func (c checkpoint) positionOf(name kafka.TopicPartition) int64 {
	return int64(bytes.Index(c.content, fmt.Appendf(nil, "\n%s %d ", name.Topic, name.Partition)) + 1)
}

func (r *run) readCheckpoint(path string) (c checkpoint, ok bool) {
	if c.content, ok = r.readWhole(path, maxTextBytes); !ok {
		return c, false
	}
	// Kafka creates these files empty.
	if c.offsets, c.partitions, ok = logdir.ParseCheckpoint(c.content); !ok && len(c.content) > 0 {
		r.report(Repairable, path, 0, "the checkpoint is garbled; a start ignores it and writes it anew")
	}
	return c, ok
}

func (r *run) readCheckpoints(dir string) *checkpoints {
	c := &checkpoints{dir: dir, clean: !r.missing(filepath.Join(dir, logdir.CleanShutdownName)), files: map[string]checkpoint{}}
	for _, name := range checkpointNames() {
		if path := filepath.Join(dir, name); !r.missing(path) {
			c.files[name], _ = r.readCheckpoint(path)
		}
	}
	return c
}

// partition is a listing of one partition's directory.
type partition struct {
	dir         string
	name        kafka.TopicPartition // zero unless the directory is named like a partition's
	checkpoints *checkpoints
	segments    []segment
	snapshots   []numbered
	others      []string // the paths of all other files that are named after an offset
}

// numbered is a file that is named after an offset.
type numbered struct {
	path   string
	offset int64
}

// segment is a file of batches.
type segment struct {
	path string
	base int64 // kafka.NoOffset if the name does not say
	// active says that no later segment holds anything, so that a write may have been torn here.
	active bool
	// syncedTo is an offset below which the partition's records were durable.
	syncedTo int64
	// swapping marks the result of a cleaning that was interrupted before it took its name. It has no indexes.
	swapping bool
}

func (s segment) sibling(suffix string) string {
	return strings.TrimSuffix(s.path, commitlog.LogSuffix) + suffix
}

// recorded returns the partition's offset in a checkpoint file.
func (p *partition) recorded(file string) (offset int64, ok bool) {
	offset, ok = p.checkpoints.files[file].offsets[p.name]
	return offset, ok
}

// baseName also names "." and "..".
func baseName(dir string) string {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	return filepath.Base(dir)
}

// listAlone lists a partition that was named directly, with the checkpoints beside it.
func (r *run) listAlone(dir string) *partition {
	recorded := &checkpoints{}
	if _, ok := logdir.ParsePartitionName(baseName(dir)); ok {
		recorded = r.readCheckpoints(filepath.Join(dir, ".."))
	}
	return r.list(dir, recorded)
}

// list returns nil for a directory that it has reported as unreadable.
func (r *run) list(dir string, recorded *checkpoints) *partition {
	entries, err := r.disk.ReadDir(dir)
	if err != nil {
		r.unreadable(dir, 0, err)
		return nil
	}
	p := &partition{dir: dir, checkpoints: recorded}
	p.name, _ = logdir.ParsePartitionName(baseName(dir))
	syncedTo, _ := p.recorded(logdir.RecoveryPointsName)
	var swaps []segment
	unfinished := false
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch offset, suffix, ok := commitlog.ParseName(entry.Name()); {
		case !ok:
		case suffix == commitlog.LogSuffix:
			p.segments = append(p.segments, segment{path: path, base: offset, syncedTo: syncedTo})
		case suffix == commitlog.CleanedSuffix:
			unfinished = true
		case suffix == commitlog.SwapSuffix:
			// Kafka may split a segment into several, which count only once the first is finished.
			if !unfinished || len(p.segments) > 0 && p.segments[len(p.segments)-1].base == offset {
				swaps = append(swaps, segment{path: path, base: offset, swapping: true})
			}
		case suffix == commitlog.SnapshotSuffix:
			p.snapshots = append(p.snapshots, numbered{path, offset})
		default:
			p.others = append(p.others, path)
		}
	}
	for _, swap := range swaps {
		r.applySwap(p, swap)
	}
	for i, s := range slices.Backward(p.segments) {
		p.segments[i].active = !s.swapping
		if info, err := r.disk.Stat(s.path); err != nil || info.Size() > 0 {
			break
		}
	}
	return p
}

// applySwap lists a swap file in place of the segments that it covers, as a start would put it.
func (r *run) applySwap(p *partition, swap segment) {
	last := swap.base
	// Its faults are reported when its turn comes.
	quiet := newRun(r.disk, func(Fault) error { return nil })
	quiet.scan(swap, func(b batch) bool {
		if b.sound && swap.spans(b.header) {
			last = b.header.LastOffset()
		}
		return true
	})
	p.segments = slices.DeleteFunc(p.segments, func(s segment) bool { return s.base >= swap.base && s.base <= last })
	at, _ := slices.BinarySearchFunc(p.segments, swap.base, func(s segment, base int64) int { return cmp.Compare(s.base, base) })
	p.segments = slices.Insert(p.segments, at, swap)
}

// segmentAt returns the segment in a file, which need not be one of the partition's.
func (p *partition) segmentAt(path string) segment {
	if i := slices.IndexFunc(p.segments, func(s segment) bool { return s.path == path }); i >= 0 {
		return p.segments[i]
	}
	return segment{path: path, base: kafka.NoOffset}
}

// holdsOffsets also recognises a deleted or stray partition of the offsets topic.
func (p *partition) holdsOffsets() bool {
	name, _, _ := strings.Cut(baseName(p.dir), ".")
	parsed, _ := logdir.ParsePartitionName(name)
	return parsed.Topic == kafka.OffsetsTopic && (p.name == parsed || p.name.Topic == "")
}
