package commitlog

// Reindex rebuilds every index and marks the whole log as never cleaned. It is
// for a log with a transactional batch in a segment whose summary denies it. Such
// a summary is from a version without transactions, whose cleaner passed over them.
func (l *Log) Reindex() error {
	defer l.lockWriters()()
	if err := l.checkWritable(); err != nil {
		return err
	}
	l.mu.Lock()
	l.cleanedTo = 0
	l.mu.Unlock()
	lowered := l.Checkpoint()
	if err := l.store.lowerCheckpoint(l.dir, lowered); err != nil {
		return l.writeError(err)
	}
	l.listMu.Lock()
	defer l.listMu.Unlock()
	l.activeListed = false
	// Newest first, so that whatever a crash leaves undone is noticed again.
	for i := len(l.segments) - 1; i >= 0; i-- {
		if err := l.segments[i].reindex(i < len(l.segments)-1); err != nil {
			return l.storageError(err)
		}
	}
	return nil
}

func (s *segment) reindex(isSealed bool) error {
	file, err := s.acquire()
	if err != nil {
		return err
	}
	defer s.Release()
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	old := s.index
	if err := s.rebuildIndex(file); err != nil {
		return err
	}
	old.unload()
	if isSealed && s.index.damage == nil {
		s.storeIndex()
	}
	return s.index.damage
}
