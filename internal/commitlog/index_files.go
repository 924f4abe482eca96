package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// rebuiltIntervalBytes spaces the entries of an index that a reader rebuilds.
// The topic's setting belongs to the writer, and may have changed since the
// segment was written; this is its default.
const rebuiltIntervalBytes = 4096

var errStaleIndex = errors.New("the index files do not match the segment")

// withIndex calls use with the index loaded.
func (s *segment) withIndex(use func(*index)) (err error) {
	file, err := s.acquire()
	if err != nil {
		return err
	}
	defer s.Release()
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	if s.abandoned {
		return errRetired
	}
	if !s.index.pinned {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		defer func() {
			cause := recover()
			if _, isFault := cause.(interface{ Addr() uintptr }); isFault {
				s.index.unload()
				err = fmt.Errorf("read the indexes of %s: %v", s.path(logSuffix), cause)
			} else if cause != nil {
				panic(cause)
			}
		}()
	}
	if !s.index.loaded {
		if err := s.loadIndex(file); err != nil {
			return err
		}
	}
	use(&s.index)
	return nil
}

// summarize returns the segment's summary. It reads nothing but the summary
// file, if that is sound.
func (s *segment) summarize() (summary, error) {
	s.indexMu.Lock()
	err := s.loadSummary()
	whole, damage := s.index.summary, s.index.damage
	s.indexMu.Unlock()
	if errors.Is(err, errStaleIndex) {
		err = s.withIndex(func(x *index) { whole, damage = x.summary, x.damage })
	}
	return whole, errors.Join(err, damage)
}

// pinIndex brings the index into memory, so that entries can be added.
func (s *segment) pinIndex() error { return s.withIndex((*index).pin) }

// unmapIndex lets go of the index files, so that the next user checks them again.
func (s *segment) unmapIndex() {
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	if !s.index.pinned {
		s.index.unload()
	}
}

func (s *segment) loadSummary() error {
	if s.index.summarized {
		return nil
	}
	if s.abandoned {
		return errRetired
	}
	content, err := readIfPresent(s.log.store.disk, s.path(summarySuffix))
	if err != nil {
		return err
	}
	found, ok := parseSummary(content)
	if !ok || found.base != s.base || found.size != s.index.size {
		return errStaleIndex
	}
	s.index.summary, s.index.summarized = found, true
	return nil
}

func (s *segment) loadIndex(file vfs.File) error {
	err := s.mapIndex()
	if !errors.Is(err, errStaleIndex) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := s.rebuildIndex(file); err != nil || s.index.damage != nil {
		return err
	}
	store := s.log.store
	store.metrics.rebuilds.Inc()
	level := zap.WarnLevel
	if _, err := store.disk.Stat(s.path(summarySuffix)); errors.Is(err, fs.ErrNotExist) {
		level = zap.DebugLevel // no segment that Kafka wrote has one
	}
	store.log.Log(level, "rebuilt a segment's missing or damaged indexes", zap.String("file", s.path(logSuffix)))
	s.storeIndex()
	return nil
}

// storeIndex moves a pinned index to its files, and leaves it loaded. If they
// cannot be written, as on a full disk, memory serves. It needs indexMu.
func (s *segment) storeIndex() {
	rebuilt := s.index
	if s.writeIndex(&rebuilt, unsynced) == nil {
		s.index.summary = rebuilt.summary
		s.index.unload()
		if s.mapIndex() != nil {
			s.index = rebuilt
		}
	}
}

func (s *segment) mapIndex() (err error) {
	if err := s.loadSummary(); err != nil {
		return err
	}
	x := &s.index
	if x.offsets, err = s.mapFile(indexSuffix, x.offsetsFile); err == nil {
		x.times, err = s.mapFile(timeIndexSuffix, x.timesFile)
	}
	if err == nil && x.abortedFile.size > 0 {
		x.aborted, err = s.mapFile(abortedSuffix, x.abortedFile)
	}
	if err != nil {
		x.unload()
		return err
	}
	x.loaded = true
	return nil
}

func (s *segment) mapFile(suffix string, want fingerprint) ([]byte, error) {
	file, err := s.log.store.disk.OpenFile(s.path(suffix), os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	if size != int64(want.size) {
		return nil, errStaleIndex
	}
	mapping, err := file.Map(int(size))
	if err != nil {
		return nil, err
	}
	s.index.mappings = append(s.index.mappings, mapping)
	if fingerprintOf(mapping.Bytes()) != want {
		return nil, errStaleIndex
	}
	return mapping.Bytes(), nil
}

// rebuildIndex makes a pinned index from the batches' headers. A damaged
// segment gets one for its sound part, so that this much can still be read.
func (s *segment) rebuildIndex(file vfs.File) error {
	rebuilt := newIndex(s.base)
	err := s.scan(file, s.index.size, headersOnly, func(b record.Batch) { rebuilt.add(b, rebuiltIntervalBytes) })
	if _, isDamage := errors.AsType[*damageError](err); err != nil && !isDamage {
		return err
	}
	rebuilt.damage = err
	rebuilt.addMaxTimestamp()
	s.index = rebuilt
	return nil
}

// writeIndex writes x to the segment's files, and sets its fingerprints.
func (s *segment) writeIndex(x *index, durable durability) error {
	x.offsetsFile, x.timesFile = fingerprintOf(x.offsets), fingerprintOf(x.times)
	if err := s.log.replaceIndex(s.path(indexSuffix), x.offsets, durable); err != nil {
		return err
	}
	if err := s.log.replaceIndex(s.path(timeIndexSuffix), x.times, durable); err != nil {
		return err
	}
	if err := s.writeAborted(x, durable); err != nil {
		return err
	}
	return s.log.replace(s.path(summarySuffix), x.encode(), durable)
}

// saveIndex moves a pinned index from memory to its files. The segment must
// take no more appends.
func (s *segment) saveIndex(durable durability) error {
	s.indexMu.Lock()
	if !s.index.pinned || s.index.damage != nil {
		s.indexMu.Unlock()
		return nil
	}
	s.index.addMaxTimestamp()
	final := s.index
	s.indexMu.Unlock()

	if err := s.writeIndex(&final, durable); err != nil {
		return err
	}
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	s.index.summary = final.summary
	s.index.unload()
	return nil
}

func (l *Log) removeIndexFiles(base int64) (err error) {
	for _, suffix := range []string{indexSuffix, timeIndexSuffix, summarySuffix, abortedSuffix} {
		err = errors.Join(err, removeIfPresent(l.store.disk, l.path(base, suffix)))
	}
	return err
}
