package commitlog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	mirrorBufferBytes = 1 << 20
	// mirrorSyncBytes keeps a copy from filling the page cache with what other writers' syncs then wait for.
	mirrorSyncBytes = 16 << 20
)

// A mirror neither copies nor removes these files. They are for the owner of
// the directories, to tell the copy from the original.
const (
	MovedName     = "moved"
	MoveTagSuffix = ".move"
)

// IsMoveMark reports whether name is that of such a file.
func IsMoveMark(name string) bool { return name == MovedName || strings.HasSuffix(name, MoveTagSuffix) }

// Pace is told of the bytes that were copied, and waits until more may be. It
// returns how many. An error ends the copying.
type Pace func(copied int) (next int, err error)

func unpaced(int) (int, error) { return mirrorBufferBytes, nil }

// Mirror keeps a copy of all of a log's files in another directory while the
// log is in use, until the log switches to it. It is for one goroutine, except for Progress.
type Mirror struct {
	log    *Log
	dir    string
	buffer []byte
	// segments and others say what the copy holds, by the files' names.
	segments map[string]*mirroredSegment
	others   map[string]stamp
	// era is the log's at the last pass.
	era int64

	bytes, end atomic.Int64
}

// mirroredSegment says that the copy of a segment has its first size bytes,
// unless the log has been truncated below guard.
type mirroredSegment struct {
	*segment
	size  int64
	guard Position
}

// stamp is what a file beside the segments looked like when it was copied. It
// is kept only for files of sealed segments, which nothing changes in passing.
type stamp struct {
	of             *segment
	size, modified int64
}

// NewMirror returns a mirror that has copied nothing into dir, which must exist.
func (l *Log) NewMirror(dir string) *Mirror {
	return &Mirror{log: l, dir: dir, segments: map[string]*mirroredSegment{}, others: map[string]stamp{}}
}

// Progress returns the bytes in the copy's .log files, and an offset below which it has the records.
func (m *Mirror) Progress() (bytes, end int64) { return m.bytes.Load(), m.end.Load() }

// CatchUp copies and syncs what the log holds when it begins. What changes
// meanwhile is left to the next pass.
func (m *Mirror) CatchUp(pace Pace) error {
	if err := m.log.checkWritable(); err != nil {
		return err
	}
	v := m.log.view()
	err := m.copySegments(v, pace)
	if err == nil {
		err = m.copyOthers(v, pace)
	}
	// A deletion, a rewrite or a truncation may have got there first.
	if errors.Is(err, errRetired) || errors.Is(err, io.ErrUnexpectedEOF) && m.log.view().era() != v.era() {
		return m.log.checkWritable()
	}
	return err
}

// behind counts the bytes of the segments in v that the copy lacks.
func (m *Mirror) behind(v view) (bytes int64) {
	for i, s := range v.segments {
		if bytes += v.sizeOf(i); m.holds(v, s.segment) {
			bytes -= m.segments[s.name()].size
		}
	}
	return bytes
}

func (s *segment) name() string { return filepath.Base(s.path(logSuffix)) }

// holds reports whether what was copied under a segment's name is still a first part of it.
func (m *Mirror) holds(v view, s *segment) bool {
	copied := m.segments[s.name()]
	return copied != nil && copied.segment == s && v.holds(copied.guard)
}

func (m *Mirror) copySegments(v view, pace Pace) error {
	if m.buffer == nil {
		m.buffer = make([]byte, mirrorBufferBytes)
	}
	if m.era != v.era() {
		m.era = v.era()
		clear(m.others)
	}
	if err := m.removeStaleSegments(v); err != nil {
		return err
	}
	for i, s := range v.segments {
		if copied := m.segments[s.name()]; copied == nil || copied.size < v.sizeOf(i) {
			if err := m.copySegment(s.segment, v.sizeOf(i), v.endOf(i), pace); err != nil {
				return err
			}
		}
		m.end.Store(v.endOf(i).Offset)
	}
	return nil
}

func (m *Mirror) removeStaleSegments(v view) error {
	for name, copied := range m.segments {
		if s := v.segments[holding(v.segments, copied.base)]; s.segment == copied.segment && m.holds(v, s.segment) {
			continue
		}
		if err := removeIfPresent(m.log.store.disk, filepath.Join(m.dir, name)); err != nil {
			return err
		}
		m.bytes.Add(-copied.size)
		delete(m.segments, name)
	}
	return nil
}

// copySegment extends a segment's copy to size bytes, which end at end.
func (m *Mirror) copySegment(s *segment, size int64, end Position, pace Pace) (err error) {
	source, err := s.acquire()
	if err != nil {
		return err
	}
	defer s.Release()
	target, err := m.log.store.disk.OpenFile(filepath.Join(m.dir, s.name()), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	// Even a pass that is overtaken leaves nothing unsynced that the next one counts on.
	defer func() {
		if unsynced := errors.Join(target.Sync(), target.Close()); unsynced != nil {
			err = unsynced
		}
	}()
	copied := m.segments[s.name()]
	if copied == nil {
		copied = &mirroredSegment{segment: s}
		m.segments[s.name()] = copied
	}
	copied.guard = end
	for last, unsynced := 0, 0; ; {
		next, err := pace(last)
		if err != nil || copied.size == size {
			return err
		}
		chunk := m.buffer[:min(int64(min(next, len(m.buffer))), size-copied.size)]
		if err := vfs.ReadFull(source, chunk, copied.size); err != nil {
			return fmt.Errorf("read %s: %w", s.path(logSuffix), err)
		}
		if _, err := target.WriteAt(chunk, copied.size); err != nil {
			return err
		}
		last = len(chunk)
		copied.size += int64(last)
		m.bytes.Add(int64(last))
		if unsynced += last; unsynced >= mirrorSyncBytes {
			if err := target.Sync(); err != nil {
				return err
			}
			unsynced = 0
		}
	}
}

// isMirroredAsItIs leaves out the segments, and files that are on their way to becoming something else.
func isMirroredAsItIs(entry fs.DirEntry) bool {
	_, suffix, ok := parseName(entry.Name())
	return (!ok || suffix != logSuffix) && !isLeftover(entry) && !IsMoveMark(entry.Name()) && !strings.HasSuffix(entry.Name(), vfs.TempSuffix)
}

// copyOthers makes all the other files agree, whatever they are for.
func (m *Mirror) copyOthers(v view, pace Pace) error {
	disk, dir := m.log.store.disk, m.log.Dir()
	sealedBelow := min(m.log.Checkpoint().RecoveryPoint, v.segments[len(v.segments)-1].base)
	entries, err := disk.ReadDir(dir)
	if err != nil {
		return err
	}
	wanted := map[string]bool{}
	for _, entry := range entries {
		name := entry.Name()
		if !isMirroredAsItIs(entry) {
			continue
		}
		info, err := disk.Stat(filepath.Join(dir, name))
		if err == nil && info.IsDir() {
			return fmt.Errorf("%s is a directory, and no part of a log; move it away", filepath.Join(dir, name))
		}
		if err == nil {
			offset, _, isNumbered := parseName(name)
			now := stamp{of: v.segments[holding(v.segments, offset)].segment, size: info.Size(), modified: info.ModTime().UnixNano()}
			if m.others[name] != now {
				delete(m.others, name)
				err = m.copyOther(filepath.Join(dir, name), pace)
			}
			if err == nil && isNumbered && offset < sealedBelow {
				m.others[name] = now
			}
		}
		if wanted[name] = err == nil; err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return m.removeOthers(wanted)
}

func (m *Mirror) removeOthers(wanted map[string]bool) error {
	disk := m.log.store.disk
	entries, err := disk.ReadDir(m.dir)
	for _, entry := range entries {
		if name := entry.Name(); !wanted[name] && isMirroredAsItIs(entry) {
			delete(m.others, name)
			err = errors.Join(err, disk.Remove(filepath.Join(m.dir, name)))
		}
	}
	return err
}

// copyOther writes only what differs, so that a file which has not changed costs no sync.
func (m *Mirror) copyOther(path string, pace Pace) (err error) {
	disk := m.log.store.disk
	source, err := disk.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := disk.OpenFile(filepath.Join(m.dir, filepath.Base(path)), os.O_RDWR|os.O_CREATE)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	size, sizeErr := source.Size()
	oldSize, err := target.Size()
	if err = errors.Join(sizeErr, err); err != nil {
		return err
	}
	written, half := 0, int64(len(m.buffer)/2)
	for at := int64(0); at < size; at += half {
		theirs, ours := m.buffer[:min(half, size-at)], m.buffer[half:][:min(half, size-at)]
		if err := vfs.ReadFull(source, theirs, at); err != nil {
			return fmt.Errorf("read %s: %w", path, err)
		}
		if vfs.ReadFull(target, ours, at) != nil || !bytes.Equal(ours, theirs) {
			if _, err := target.WriteAt(theirs, at); err != nil {
				return err
			}
			written += len(theirs)
		}
	}
	if written == 0 && size == oldSize {
		return nil
	}
	if err := errors.Join(target.Truncate(size), target.Sync()); err != nil {
		return err
	}
	_, err = pace(written)
	return err
}
