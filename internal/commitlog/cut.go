package commitlog

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// cutSuffix marks bytes that recovery took out of a segment. The position that
// they came from follows it. Nothing reads or removes these files.
const cutSuffix = logSuffix + ".cut-"

// cutSegments sets aside the segments from number first on. Like cutTail it
// works durably, or a power loss could bring them back behind new records.
func (r *recovery) cutSegments(first int, cause error) error {
	if first == len(r.segments) {
		return nil
	}
	disk := r.store.disk
	for _, s := range slices.Backward(r.segments[first:]) {
		s.retire()
		kept, err := r.cutPath(s.segment, 0)
		if err != nil {
			return err
		}
		if s.index.size == 0 {
			err = disk.Remove(s.path(logSuffix))
		} else if err = disk.Rename(s.path(logSuffix), kept); err == nil {
			r.reportCut(s.segment, 0, s.index.size, kept, cause)
		}
		if err = errors.Join(err, r.removeIndexFiles(s.base)); err != nil {
			return err
		}
	}
	r.segments = slices.Clip(r.segments[:first])
	return disk.SyncDir(r.dir)
}

// cutTail sets aside what follows the last sound batch of a segment.
func (r *recovery) cutTail(s *segment, size int64, damage *damageError) error {
	disk := r.store.disk
	file, err := s.acquire()
	if err != nil {
		return err
	}
	defer s.Release()
	kept, err := r.cutPath(s, damage.at)
	if err != nil {
		return err
	}
	if err := copyOut(disk, io.NewSectionReader(file, damage.at, size-damage.at), kept); err != nil {
		// A full disk is how a write gets torn, and must not stop the start for its sake.
		unfinishedWrite := errors.Is(damage.cause, errTornBatch) && r.end.Offset >= r.checkpointed.RecoveryPoint
		if err := errors.Join(err, removeIfPresent(disk, kept)); !unfinishedWrite || !vfs.IsFull(err) {
			return err
		}
		kept = ""
	}
	// The summary would fit again if the segment grew back to the same size.
	if err := removeIfPresent(disk, s.path(summarySuffix)); err != nil {
		return err
	}
	if err := disk.SyncDir(r.dir); err != nil {
		return err
	}
	if err := file.Truncate(damage.at); err != nil {
		return err
	}
	r.reportCut(s, damage.at, size-damage.at, kept, damage.cause)
	return file.Sync()
}

// cutPath returns an unused name for the bytes cut at a position.
func (r *recovery) cutPath(s *segment, at int64) (string, error) {
	first := s.path(cutSuffix + strconv.FormatInt(at, 10))
	for path, n := first, 2; ; path, n = first+"."+strconv.Itoa(n), n+1 {
		if _, err := r.store.disk.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return path, nil
		} else if err != nil {
			return "", err
		}
	}
}

func (r *recovery) reportCut(s *segment, at, bytes int64, kept string, cause error) {
	r.store.metrics.cutBytes.Add(float64(bytes))
	r.store.log.Warn("recovery cut the end of a log",
		zap.String("file", s.path(logSuffix)), zap.Int64("position", at), zap.Int64("bytes", bytes),
		zap.Int64("endOffset", r.end.Offset), zap.String("keptIn", kept), zap.NamedError("cause", cause))
}

func copyOut(disk vfs.FS, source io.Reader, path string) error {
	file, err := disk.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	if _, err = io.Copy(io.NewOffsetWriter(file, 0), source); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
