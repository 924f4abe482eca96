package commitlog

// With several workers, the sync of a large rolled segment does not hold
// up every other log's flush.ms.
const maxWorkers = 4

// chore is a kind of background work. One worker at a time does a log's chore:
// a second could only wait for the first, and a slow log would soon hold them all.
type chore int8

const (
	flushChore chore = iota
	sealChore        // writes the epochs too
	choreKinds
)

// progress is where a log's chore stands. Store.mu guards it.
type progress int8

const (
	idle progress = iota
	queued
	begun
	begunAndDueAgain
)

type task struct {
	log   *Log
	chore chore
}

// Wait returns when no background work is left. Once every log is closed, no
// more can start.
func (s *Store) Wait() { s.workers.Wait() }

// schedule has a worker do a chore. The caller holds l.mu and has seen that the log is not closed.
func (s *Store) schedule(l *Log, c chore) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch l.chores[c] {
	case idle:
		s.enqueue(task{l, c})
		if s.running < maxWorkers {
			s.running++
			s.workers.Go(s.work)
		}
	case begun:
		l.chores[c] = begunAndDueAgain
	case queued, begunAndDueAgain:
	}
}

// enqueue needs mu.
func (s *Store) enqueue(t task) {
	t.log.chores[t.chore] = queued
	s.queue = append(s.queue, t)
}

func (s *Store) work() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) > 0 {
		t := s.queue[0]
		s.queue = s.queue[1:]
		state := &t.log.chores[t.chore]
		*state = begun

		s.mu.Unlock()
		t.log.do(t.chore)
		s.mu.Lock()

		if *state == begunAndDueAgain {
			s.enqueue(t)
		} else {
			*state = idle
		}
	}
	s.queue = nil
	s.running--
}
