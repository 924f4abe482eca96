package commitlog

import (
	"fmt"
	"path/filepath"
)

// Dir returns the directory that the log is in.
func (l *Log) Dir() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dir
}

// Switchover says how a log takes its copy into use. Its functions are called
// while the log's writers wait, so they must not write to it or close it.
type Switchover struct {
	// Dir is the copy's name from then on. Once that name is durable, a start must prefer it.
	Dir string
	// MaxBytes is how much of the segments may be left to copy while writers wait.
	MaxBytes int64
	// Prepare comes when the copy is whole and durable, before it is renamed.
	Prepare func() error
	// End comes after Prepare, whatever the outcome. Once switched, the log has let go of its old directory.
	End func(switched bool)
}

// Switch finishes the copy and moves the log to it, unless the copy is too far
// behind. Appends wait meanwhile, and readers go on. Positions stay valid, and a
// rewrite that is under way is overtaken.
//
// After an error the log is where it was, or else takes no more writes and the
// node has been told to stop.
func (m *Mirror) Switch(to Switchover) (switched bool, err error) {
	l := m.log
	defer l.lockWriters()()
	if err := l.checkWritable(); err != nil {
		return false, err
	}
	v := l.view()
	if m.behind(v) > to.MaxBytes || m.era != v.era() {
		return false, nil
	}
	if err := m.complete(v); err != nil {
		return false, err
	}
	defer func() { to.End(switched) }()
	if err := to.Prepare(); err != nil {
		return false, err
	}
	if err := l.store.disk.Rename(m.dir, to.Dir); err != nil {
		return false, err
	}
	if err := l.store.disk.SyncDir(filepath.Dir(to.Dir)); err != nil {
		// A start may find either directory, so neither can take a write.
		return false, l.halt(fmt.Errorf("cannot move %s to %s: %w", l.dir, to.Dir, err))
	}

	l.filesMu.Lock()
	l.mu.Lock()
	l.dir = to.Dir
	l.mu.Unlock()
	l.filesMu.Unlock()
	for _, s := range v.segments {
		s.forgetFiles()
	}
	return true, nil
}

// complete needs the writers' locks.
func (m *Mirror) complete(v view) error {
	if err := m.copySegments(v, unpaced); err != nil {
		return err
	}
	// Readers write index files too.
	m.log.filesMu.Lock()
	defer m.log.filesMu.Unlock()
	if err := m.copyOthers(v, unpaced); err != nil {
		return err
	}
	return m.log.store.disk.SyncDir(m.dir)
}

// forgetFiles has the next user open the segment where it has moved to. Whoever
// has the old file saw the log before the move, and needs no byte that it lacks.
func (s *segment) forgetFiles() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil {
		s.log.store.files.remove(s)
		s.formerFiles, s.file = append(s.formerFiles, s.file), nil
	}
	s.unmapIndex()
	s.closeFormerFiles()
}

// closeFormerFiles needs s.mu.
func (s *segment) closeFormerFiles() {
	if s.formerFiles == nil || s.references > 0 {
		return
	}
	for _, file := range s.formerFiles {
		_ = file.Close() // the copy has its bytes
	}
	if s.formerFiles = nil; s.file == nil {
		s.unmapIndex()
	}
}
