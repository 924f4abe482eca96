package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/record"
)

// A rewritten segment takes Kafka's steps. It is written as a .log.cleaned
// file, which a start throws away. Once synced it becomes a .log.swap file,
// which a start puts in the place of the segments that it covers.
const (
	cleanedEnding = ".cleaned"
	swapEnding    = ".swap"
	deletedEnding = ".deleted" // Kafka's, for files that it is about to remove

	cleanedSuffix = logSuffix + cleanedEnding
	swapSuffix    = logSuffix + swapEnding
)

// completeSwap puts the .swap file at base in the place of the segments with
// the bases given. The last rename needs no sync: if it is lost, it is done again.
func (l *Log) completeSwap(base int64, replaced []int64) error {
	disk := l.store.disk
	if err := disk.SyncDir(l.dir); err != nil {
		return err
	}
	if err := l.removeIndexFiles(base); err != nil {
		return err
	}
	for _, old := range replaced {
		if old == base {
			continue
		}
		if err := errors.Join(removeIfPresent(disk, l.path(old, logSuffix)), l.removeIndexFiles(old)); err != nil {
			return err
		}
	}
	if err := disk.SyncDir(l.dir); err != nil {
		return err
	}
	return disk.Rename(l.path(base, swapSuffix), l.path(base, logSuffix))
}

// isLeftover reports whether a file belongs to a cleaning or a deletion that was under way.
func isLeftover(entry fs.DirEntry) bool {
	_, suffix, ok := parseName(entry.Name())
	return ok && !entry.IsDir() && slices.Contains([]string{cleanedEnding, swapEnding, deletedEnding}, filepath.Ext(suffix))
}

// settleLeftovers finishes or undoes the swaps that the last run, which may
// have been Kafka's, left among the directory's entries.
func (l *Log) settleLeftovers(entries []fs.DirEntry) error {
	named := map[string][]int64{}
	for _, entry := range entries {
		if offset, suffix, ok := parseName(entry.Name()); ok {
			named[suffix] = append(named[suffix], offset)
		}
	}
	unfinishedFrom := slices.Min(append(named[cleanedSuffix], math.MaxInt64))
	for _, base := range named[swapSuffix] {
		// Kafka may split one segment into several, and renames the first of them last.
		if base > unfinishedFrom && !slices.Contains(named[logSuffix], base) {
			if err := errors.Join(l.store.disk.Remove(l.path(base, swapSuffix)), l.store.disk.SyncDir(l.dir)); err != nil {
				return err
			}
		} else if err := l.resumeSwap(base, named[logSuffix]); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		if isLeftover(entry) && !strings.HasSuffix(entry.Name(), swapSuffix) {
			if err := removeIfPresent(l.store.disk, filepath.Join(l.dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Log) resumeSwap(base int64, bases []int64) error {
	path := l.path(base, swapSuffix)
	file, err := l.store.disk.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	size, err := file.Size()
	next := base
	if err == nil {
		err = l.newSegment(base, size).scan(file, size, headersOnly, func(header record.Batch) { next = header.NextOffset() })
	}
	if damage, ok := errors.AsType[*damageError](err); ok {
		damage.path = path
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("finish an interrupted cleaning: %w", err)
	}
	l.store.log.Info("finishing an interrupted cleaning", zap.String("file", path))
	_ = l.markCompacted() // a power loss may have taken the mark, but it is not worth stopping for
	return l.completeSwap(base, slices.DeleteFunc(slices.Clone(bases), func(old int64) bool { return old < base || old >= next }))
}

// allowGapsBelow keeps recovery from taking missing offsets below a segment's
// base for records that a power loss took. It needs sealMu.
func (l *Log) allowGapsBelow(base int64) error {
	if err := l.sealBelow(base); err != nil {
		return err
	}
	if err := l.markCompacted(); err != nil {
		return err
	}
	return l.store.raiseCheckpoint(l.dir, Checkpoint{RecoveryPoint: base})
}

// markCompacted matters only if the checkpoint is lost; see gapEvidence.
func (l *Log) markCompacted() error {
	return createEmpty(l.store.disk, filepath.Join(l.dir, compactedName))
}

// gapEvidence tells a gap that cleaning left between two segments from one that
// a power loss did. The recovery point lies above all of the first kind, so
// this is for when its checkpoint has been lost.
type gapEvidence struct {
	// compacted says that the log may have been cleaned.
	compacted bool
	// syncedBelow is the greatest offset in the name of a snapshot or a
	// summary, which are written only once all before them is durable.
	syncedBelow int64
	// indexed is false if all but the .log files were taken away, which no crash does.
	indexed bool
}

func (e gapEvidence) explainsGapBefore(base int64) bool {
	return e.compacted && (base <= e.syncedBelow || !e.indexed)
}
