package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func (s *Store) newLog(dir string, settings Settings) *Log {
	return &Log{store: s, dir: dir, birth: s.births.count.Add(1), settings: settings, jitter: rand.Uint64(), namesSynced: kafka.NoOffset}
}

// Create makes an empty log in a new directory. It syncs nothing: that waits
// for the first Sync, and until then a power loss may leave any part of it.
func (s *Store) Create(dir string, topicID kafka.UUID, settings Settings) (*Log, error) {
	if err := s.disk.Mkdir(dir); err != nil {
		return nil, err
	}
	l := s.newLog(dir, settings)
	first, err := l.createSegment(0)
	if err == nil {
		err = vfs.WriteFile(s.disk, filepath.Join(dir, metadataName), []byte(metadataPrefix+topicID.String()))
	}
	if err != nil {
		return nil, errors.Join(err, s.disk.RemoveAll(dir))
	}
	l.segments, l.producers = []placed{{segment: first}}, producer.NewState()
	return l, nil
}

// Open recovers the log in a directory. closedCleanly says that the checkpoint
// was taken after Close.
//
// Recovery may lower any of the checkpoint's offsets. The caller must
// then record the new Checkpoint durably before it appends.
func (s *Store) Open(dir string, settings Settings, checkpoint Checkpoint, closedCleanly bool) (*Log, error) {
	l := s.newLog(dir, settings)
	found, err := l.list()
	if err == nil {
		found.gaps.compacted = found.gaps.compacted || settings.Compacted || checkpoint.CleanedTo > 0
		err = l.recover(checkpoint, closedCleanly, found.gaps)
	}
	if err == nil && l.debts.incur(Position{}, l.end.Offset, settings.FlushMessages) {
		// The last run may have died owing this sync, and a retry would be acknowledged without it.
		err = l.Sync(l.end.Offset)
	}
	if err != nil {
		l.Discard()
		return nil, fmt.Errorf("recover %s: %w", dir, err)
	}
	for _, segment := range found.unindexed {
		// Kafka's tools expect the files. A failure shows again at the first read.
		_ = segment.restoreIndexFiles()
	}
	l.mu.Lock() // against the timer and the workers
	defer l.mu.Unlock()
	l.start = l.segments[0].base
	// A crash can take the log's tail from under the start. After a clean stop such a start is garbled.
	if checkpoint.StartOffset <= l.end.Offset || !closedCleanly {
		l.start = max(l.start, min(checkpoint.StartOffset, l.end.Offset))
	}
	l.cleanedTo = min(checkpoint.CleanedTo, l.end.Offset)
	l.highWatermark.Store(min(max(checkpoint.HighWatermark, l.start), l.end.Offset))
	l.startFlushTimer()
	if l.rolled != nil {
		s.schedule(l, sealChore)
	}
	return l, nil
}

// listing is what list finds besides the segments and the snapshots.
type listing struct {
	unindexed []*segment // those that lack an index file
	gaps      gapEvidence
}

// list finds the segments and snapshots, and removes what belongs to neither.
func (l *Log) list() (found listing, err error) {
	disk := l.store.disk
	entries, err := disk.ReadDir(l.dir)
	if err == nil && slices.ContainsFunc(entries, isLeftover) {
		if err = l.settleLeftovers(entries); err == nil {
			entries, err = disk.ReadDir(l.dir)
		}
	}
	if err != nil {
		return found, err
	}
	present := make(map[string]bool, len(entries))
	for _, entry := range entries {
		present[entry.Name()] = true
	}
	found.gaps.compacted = present[compactedName]
	for _, entry := range entries {
		if err := l.listFile(entry, present, &found); err != nil {
			return found, err
		}
	}
	if len(l.segments) == 0 {
		first, err := l.createSegment(0)
		if err != nil {
			return found, err
		}
		l.segments = []placed{{segment: first}}
	}
	if present[shrinkingName] {
		err = l.finishShrinking()
	}
	return found, err
}

func (l *Log) listFile(entry fs.DirEntry, present map[string]bool, found *listing) error {
	name, path := entry.Name(), filepath.Join(l.dir, entry.Name())
	offset, suffix, ok := parseName(name)
	has := func(suffix string) bool { return present[name[:offsetDigits]+suffix] }
	switch {
	case entry.IsDir():
	case strings.HasSuffix(name, vfs.TempSuffix):
		return l.store.disk.Remove(path)
	case !ok:
	case suffix == snapshotSuffix:
		l.snapshots, found.gaps.syncedBelow = append(l.snapshots, offset), offset
	case suffix == logSuffix:
		info, err := l.store.disk.Stat(path)
		if err != nil {
			return err
		}
		s := l.newSegment(offset, info.Size())
		l.segments = append(l.segments, placed{s, l.end.at})
		l.end.at += info.Size()
		if !has(indexSuffix) || !has(timeIndexSuffix) {
			found.unindexed = append(found.unindexed, s)
		}
		found.gaps.indexed = found.gaps.indexed || has(indexSuffix)
		if has(summarySuffix) {
			found.gaps.syncedBelow = offset
		}
	case (suffix == indexSuffix || suffix == timeIndexSuffix || suffix == summarySuffix || suffix == abortedSuffix) && !has(logSuffix):
		return l.store.disk.Remove(path)
	}
	return nil
}

// restoreIndexFiles makes the index files that a segment lacks.
func (s *segment) restoreIndexFiles() error {
	if disk := s.log.store.disk; s.index.size == 0 && !s.retired {
		return errors.Join(createEmpty(disk, s.path(indexSuffix)), createEmpty(disk, s.path(timeIndexSuffix)))
	}
	return s.withIndex(func(*index) {})
}
