package commitlog

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func (s *Store) newLog(dir string, settings Settings) *Log {
	return &Log{store: s, dir: dir, settings: settings, jitter: rand.Uint64(), namesSynced: kafka.NoOffset}
}

// Create makes an empty log in a new directory. It syncs nothing: that waits
// for the first Sync, and until then a power loss may leave any part of it.
func (s *Store) Create(dir string, topicID kafka.UUID, settings Settings) (*Log, error) {
	if err := s.disk.Mkdir(dir); err != nil {
		return nil, err
	}
	l := s.newLog(dir, settings)
	first, err := l.createSegment(Position{})
	if err == nil {
		err = vfs.WriteFile(s.disk, filepath.Join(dir, metadataName), []byte(metadataPrefix+topicID.String()))
	}
	if err != nil {
		return nil, errors.Join(err, s.disk.RemoveAll(dir))
	}
	l.segments, l.producers = []*segment{first}, producer.NewState()
	return l, nil
}

// Open recovers the log in a directory. closedCleanly says that the checkpoint
// was taken after Close.
//
// Recovery may lower any of the checkpoint's offsets. The caller must
// then record the new Checkpoint durably before it appends.
func (s *Store) Open(dir string, settings Settings, checkpoint Checkpoint, closedCleanly bool) (*Log, error) {
	l := s.newLog(dir, settings)
	unindexed, err := l.list()
	if err == nil {
		err = l.recover(checkpoint.RecoveryPoint, closedCleanly)
	}
	if err == nil && l.debts.incur(Position{}, l.end.Offset, settings.FlushMessages) {
		// The last run may have died owing this sync, and a retry would be acknowledged without it.
		err = l.Sync(l.end.Offset)
	}
	if err != nil {
		l.Discard()
		return nil, fmt.Errorf("recover %s: %w", dir, err)
	}
	for _, segment := range unindexed {
		// Kafka's tools expect the files. A failure shows again at the first read.
		_ = segment.restoreIndexFiles()
	}
	l.mu.Lock() // against the timer and the workers
	defer l.mu.Unlock()
	l.start = l.segments[0].base
	if checkpoint.StartOffset <= l.end.Offset {
		l.start = max(l.start, checkpoint.StartOffset)
	}
	l.highWatermark.Store(min(max(checkpoint.HighWatermark, l.start), l.end.Offset))
	l.startFlushTimer()
	if l.rolled != nil {
		s.schedule(l)
	}
	return l, nil
}

// list finds the segments and snapshots, and removes what belongs to neither.
// It returns the segments that lack an index file.
func (l *Log) list() (unindexed []*segment, err error) {
	disk := l.store.disk
	entries, err := disk.ReadDir(l.dir)
	if err != nil {
		return nil, err
	}
	present := make(map[string]bool, len(entries))
	for _, entry := range entries {
		present[entry.Name()] = true
	}
	var at int64
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(l.dir, entry.Name())
		offset, suffix, ok := parseName(name)
		has := func(suffix string) bool { return present[name[:offsetDigits]+suffix] }
		switch {
		case entry.IsDir():
		case strings.HasSuffix(name, vfs.TempSuffix):
			err = disk.Remove(path)
		case !ok:
		case suffix == snapshotSuffix:
			l.snapshots = append(l.snapshots, offset)
		case suffix == logSuffix:
			info, err := disk.Stat(path)
			if err != nil {
				return nil, err
			}
			s := l.newSegment(offset, at, info.Size())
			l.segments, at = append(l.segments, s), at+info.Size()
			if !has(indexSuffix) || !has(timeIndexSuffix) {
				unindexed = append(unindexed, s)
			}
		case (suffix == indexSuffix || suffix == timeIndexSuffix || suffix == summarySuffix) && !has(logSuffix):
			err = disk.Remove(path)
		}
		if err != nil {
			return nil, err
		}
	}
	l.end.at = at
	if len(l.segments) == 0 {
		first, err := l.createSegment(Position{})
		if err != nil {
			return nil, err
		}
		l.segments = []*segment{first}
	}
	if present[shrinkingName] {
		err = l.finishShrinking()
	}
	return unindexed, err
}

// restoreIndexFiles makes the index files that a segment lacks.
func (s *segment) restoreIndexFiles() error {
	if disk := s.log.store.disk; s.index.size == 0 && !s.retired {
		return errors.Join(createEmpty(disk, s.path(indexSuffix)), createEmpty(disk, s.path(timeIndexSuffix)))
	}
	return s.withIndex(func(*index) {})
}
