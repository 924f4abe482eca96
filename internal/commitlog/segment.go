package commitlog

import (
	"container/list"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// segment is one .log file and its indexes. The file is opened, and the
// indexes are mapped, on demand; both stay while someone holds a reference.
type segment struct {
	log      *Log
	base     int64
	openedMs int64 // stands in for its age if its records have no time

	mu          sync.Mutex
	file        vfs.File
	formerFiles []vfs.File // from before a move, until the references are gone
	references  int
	loans       int  // those of the references that are sections on their way to readers
	used        bool // since openFiles last looked
	retired     bool
	place       *list.Element // in openFiles, whose lock guards it

	// indexMu is held for a search or to add an entry, and across the I/O of
	// loading the index. The log's writer reads a pinned index without it.
	indexMu   sync.Mutex
	index     index
	abandoned bool
}

func (l *Log) newSegment(base, size int64) *segment {
	s := &segment{log: l, base: base, openedMs: time.Now().UnixMilli()}
	s.index.size = size
	if size == 0 {
		s.index = newIndex(base)
	}
	return s
}

func (s *segment) path(suffix string) string { return s.log.path(s.base, suffix) }

// acquire returns the open .log file, which stays valid until Release.
func (s *segment) acquire() (vfs.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.acquireLocked()
}

func (s *segment) acquireLocked() (vfs.File, error) {
	if s.retired {
		return nil, errRetired
	}
	if s.file == nil {
		file, err := s.log.store.disk.OpenFile(s.path(logSuffix), os.O_RDWR)
		if err != nil {
			return nil, err
		}
		s.file = file
		s.log.store.files.add(s)
	}
	s.references++
	s.used = true
	return s.file, nil
}

// adopt is the first acquire of a segment whose file is open already.
func (s *segment) adopt(file vfs.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.file, s.references = file, 1
	s.log.store.files.add(s)
}

// Release gives back one reference.
func (s *segment) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseLocked()
}

func (s *segment) releaseLocked() {
	s.references--
	s.closeFormerFiles()
	s.closeIfRetired()
}

// loan is a segment as the holder of a section.
type loan segment

// lend is acquire for a section, which stays open for as long as its reader
// likes. One answer may have a section of every partition, so once more than
// maxLent segments are lent the file is nil, unless the reader insists.
func (s *segment) lend(maxLent int, insist bool) (vfs.File, error) {
	files := &s.log.store.files
	s.mu.Lock()
	defer s.mu.Unlock()
	if !insist && s.loans == 0 && files.lent.Load() > int64(maxLent) {
		return nil, nil
	}
	file, err := s.acquireLocked()
	if err != nil {
		return nil, err
	}
	if s.loans++; s.loans == 1 {
		files.lent.Add(1)
	}
	return file, nil
}

// Release undoes lend.
func (l *loan) Release() {
	s := (*segment)(l)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.loans--; s.loans == 0 {
		s.log.store.files.lent.Add(-1)
	}
	s.releaseLocked()
}

// retire refuses new references. The file closes with the last of the old ones.
func (s *segment) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = true
	s.closeIfRetired()
}

// abandon retires a segment whose name may go to another. From then on its
// last readers neither read nor rebuild the index files of that name.
func (s *segment) abandon() {
	s.retire()
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	s.index.unload()
	s.abandoned = true
}

func (s *segment) closeIfRetired() {
	if s.retired && s.references == 0 && s.file != nil {
		s.log.store.files.remove(s)
		s.closeFiles()
	}
}

// closeFiles needs s.mu, and that nobody holds a reference.
func (s *segment) closeFiles() {
	// Whether the bytes reached the disk is for a sync to say, through any descriptor.
	_ = s.file.Close()
	s.file = nil
	s.unmapIndex()
}

// openFiles keeps the number of open segments near a limit, by closing those
// that have not been used for the longest. Using an open segment only sets a
// flag in it, so that partitions do not contend here.
type openFiles struct {
	limit int
	gauge prometheus.Gauge
	// lent counts the segments that have loans.
	lent atomic.Int64

	mu    sync.Mutex
	queue list.List
}

// add records a segment that has just been opened, and makes room for it.
func (o *openFiles) add(opened *segment) {
	o.mu.Lock()
	defer o.mu.Unlock()
	// The first round may do no more than clear every flag.
	for tries := 2 * o.queue.Len(); tries > 0 && o.queue.Len() >= o.limit; tries-- {
		oldest := o.queue.Front()
		if oldest.Value.(*segment).closeIfIdle() {
			o.queue.Remove(oldest)
		} else {
			o.queue.MoveToBack(oldest)
		}
	}
	opened.place = o.queue.PushBack(opened)
	o.gauge.Set(float64(o.queue.Len()))
}

func (o *openFiles) remove(s *segment) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.queue.Remove(s.place)
	o.gauge.Set(float64(o.queue.Len()))
}

func (s *segment) closeIfIdle() bool {
	// Whoever holds the lock may be waiting for that of openFiles.
	if !s.mu.TryLock() {
		return false
	}
	defer s.mu.Unlock()
	if s.references > 0 || s.used {
		s.used = false
		return false
	}
	s.closeFiles()
	return true
}
