package commitlog

import (
	"slices"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/producer"
)

// snapshot is the producers' state after all batches below offset. It is
// written only once those are durable.
type snapshot struct {
	offset int64
	// content is nil for a roll that recovery found behind a newer snapshot.
	content []byte
}

func (l *Log) takeSnapshot() *snapshot {
	return &snapshot{offset: l.end.Offset, content: l.producers.AppendSnapshot(nil)}
}

func (l *Log) saveSnapshot(s *snapshot, durable durability) error {
	if s.content == nil {
		return nil
	}
	if err := l.replace(l.path(s.offset, snapshotSuffix), s.content, durable); err != nil {
		return err
	}
	if i, found := slices.BinarySearch(l.snapshots, s.offset); !found {
		l.snapshots = slices.Insert(l.snapshots, i, s.offset)
	}
	return nil
}

// pruneSnapshots keeps the newest snapshot, and to fall back on, the newest
// before it that lies at the start of a segment.
func (l *Log) pruneSnapshots(segments []placed) error {
	haveFallback := false
	for i := len(l.snapshots) - 2; i >= 0; i-- {
		if offset := l.snapshots[i]; !haveFallback && segments[holding(segments, offset)].base == offset {
			haveFallback = true
		} else if err := l.removeSnapshot(i); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) removeSnapshot(i int) error {
	if err := removeIfPresent(l.store.disk, l.path(l.snapshots[i], snapshotSuffix)); err != nil {
		return err
	}
	l.snapshots = slices.Delete(l.snapshots, i, i+1)
	return nil
}

// removeSnapshotsBelow leaves the directory unsynced.
func (l *Log) removeSnapshotsBelow(offset int64) error {
	for len(l.snapshots) > 0 && l.snapshots[0] < offset {
		if err := l.removeSnapshot(0); err != nil {
			return err
		}
	}
	return nil
}

// loadSnapshot returns the producers of the newest sound snapshot that is not
// above an offset, and the offset from which batches must be replayed on top.
func (l *Log) loadSnapshot(atMost int64) (*producer.State, int64, error) {
	for i := len(l.snapshots) - 1; i >= 0; i-- {
		// One below the log knows nothing of the deleted batches that came after it.
		if l.snapshots[i] > atMost || l.snapshots[i] < l.segments[0].base {
			continue
		}
		path := l.path(l.snapshots[i], snapshotSuffix)
		content, err := readIfPresent(l.store.disk, path)
		if err != nil {
			return nil, 0, err
		}
		producers, err := producer.ParseSnapshot(content)
		if err == nil {
			return producers, l.snapshots[i], nil
		}
		l.store.log.Warn("rebuilding a damaged producer snapshot from the log", zap.String("file", path), zap.Error(err))
		if err := l.removeSnapshot(i); err != nil {
			return nil, 0, err
		}
	}
	return producer.NewState(), l.segments[0].base, nil
}

// removeSnapshotsAbove works durably, because such a snapshot would look
// sound again once the log had grown past it.
func (l *Log) removeSnapshotsAbove(offset int64) error {
	for i := len(l.snapshots) - 1; i >= 0 && l.snapshots[i] > offset; i-- {
		if err := l.removeSnapshot(i); err != nil {
			return err
		}
	}
	return l.store.disk.SyncDir(l.dir)
}
