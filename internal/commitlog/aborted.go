package commitlog

import (
	"encoding/binary"
	"errors"
	"sort"

	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// A .txnindex lists the aborted transactions whose markers lie in its segment,
// in their order. An entry is a version of 0 (2), a producer id, the offsets of
// the first record and of the marker, and the stable offset after it (8 each).
const abortedEntryBytes = 34

// coverage says what an index knows of its segment's transactions.
type coverage int32

const (
	// noTransactions means that the segment has no transactional batch.
	noTransactions coverage = iota
	// unlisted means that it has some. Their list takes knowledge of earlier
	// segments, so it is made apart from the other indexes, when first needed.
	unlisted
	listed
)

// note follows add. It must have been called for each of the segment's transactional batches.
func (x *index) note(b record.Batch, effect producer.Effect) {
	if !b.IsTransactional() {
		return
	}
	x.transactions, x.oldestOpen = listed, effect.OldestOpen
	if a := effect.Aborted; effect.Aborts {
		x.aborted = append(x.aborted, 0, 0)
		for _, field := range [...]int64{a.ProducerID, a.FirstOffset, a.LastOffset, a.StableOffset} {
			x.aborted = binary.BigEndian.AppendUint64(x.aborted, uint64(field))
		}
	}
}

func parseAborted(entry []byte) producer.Aborted {
	field := func(i int) int64 { return int64(binary.BigEndian.Uint64(entry[2+8*i:])) }
	return producer.Aborted{ProducerID: field(0), FirstOffset: field(1), LastOffset: field(2), StableOffset: field(3)}
}

// collectAborted visits the entries that overlap the offsets from `from` on and
// below until. It reports whether no later segment has any.
func (x *index) collectAborted(from, until int64, visit func(producer.Aborted)) (complete bool) {
	count := len(x.aborted) / abortedEntryBytes
	entry := func(i int) producer.Aborted { return parseAborted(x.aborted[i*abortedEntryBytes:]) }
	for i := sort.Search(count, func(i int) bool { return entry(i).LastOffset >= from }); i < count; i++ {
		aborted := entry(i)
		if aborted.FirstOffset < until {
			visit(aborted)
		}
		if aborted.StableOffset >= until {
			return true
		}
	}
	return x.next >= until && x.oldestOpen >= until
}

// Layout names the segments that a log has at one moment.
type Layout struct{ view view }

// Layout is taken before reading batches, to ask Aborted about them afterwards.
func (l *Log) Layout() Layout { return Layout{l.view()} }

// Aborted lists the aborted transactions that have a record or a marker from
// offset `from` on and below until, in the order of their markers. It may list
// others that span those offsets. The offsets must be below the last stable one.
//
// It fails with ErrOvertaken if segments have been replaced or cut since the
// layout was taken: the list may then lack what the batches that were read need.
func (l *Log) Aborted(layout Layout, from, until int64) ([]producer.Aborted, error) {
	found, err := l.aborted(l.view(), from, until)
	switch {
	case l.replacedSegmentsOf(layout.view) || l.view().era() != layout.view.era():
		return nil, ErrOvertaken
	case err != nil:
		return nil, l.storageError(err)
	}
	return found, nil
}

func (l *Log) aborted(v view, from, until int64) (found []producer.Aborted, err error) {
	// Later segments matter only if these offsets lie among transactional batches.
	among, complete := false, false
	for i := holding(v.segments, from); i < len(v.segments) && !complete && (among || v.segments[i].base < until); {
		has, err := l.listAborted(v, i)
		isListed := true
		if has && err == nil {
			among = true
			err = v.segments[i].withIndex(func(x *index) {
				// Loading the index may have shown that its files are damaged.
				if isListed = x.transactions != unlisted; isListed {
					complete = x.collectAborted(from, until, func(a producer.Aborted) { found = append(found, a) })
				}
			})
		}
		if err != nil {
			return nil, err
		}
		if isListed {
			i++
		}
	}
	return found, nil
}

// coverage passes over damage, below which a segment can still be read.
func (s *segment) coverage() (summary, error) {
	whole, err := s.summarize()
	if _, isDamage := errors.AsType[*damageError](err); isDamage {
		return whole, nil
	}
	return whole, err
}

// listAborted makes the list of segment i if it lacks one, and reports whether
// the segment has transactional batches.
func (l *Log) listAborted(v view, i int) (has bool, err error) {
	whole, err := v.segments[i].coverage()
	if err != nil || whole.transactions != unlisted {
		return whole.transactions == listed, err
	}
	l.listMu.Lock()
	defer l.listMu.Unlock()
	if whole, err = v.segments[i].coverage(); err != nil || whole.transactions != unlisted {
		return true, err
	}
	producers, from, err := l.transactionsBefore(v, i)
	for j := from; j <= i && err == nil; j++ {
		err = l.listSegment(v, j, producers, j == i)
	}
	return true, err
}

// transactionsBefore finds a segment, at most number i, and a state from which a
// replay learns which transactions are open at the start of segment i.
func (l *Log) transactionsBefore(v view, i int) (producers *producer.State, from int, err error) {
	for from = i; from > 0; from-- {
		// Kafka leaves a snapshot at each segment.
		content, err := readIfPresent(l.store.disk, v.segments[from].path(snapshotSuffix))
		if producers, garbled := producer.ParseSnapshot(content); err == nil && garbled == nil {
			return producers, from, nil
		}
		previous, err := v.segments[from-1].coverage()
		if err != nil {
			return nil, 0, err
		}
		if previous.transactions == listed {
			if previous.oldestOpen != producer.NoneOpen {
				from = holding(v.segments, previous.oldestOpen)
			}
			break
		}
	}
	return producer.NewState(), from, nil
}

// listSegment replays the transactional batches of segment i, and with keep gives it their list.
func (l *Log) listSegment(v view, i int, producers *producer.State, keep bool) error {
	s := v.segments[i].segment
	whole, err := s.coverage()
	if err != nil || whole.transactions == noTransactions {
		return err
	}
	made := index{summary: summary{oldestOpen: producer.NoneOpen}}
	err = l.replaySealed(s, whole.size, func(b record.Batch) {
		if b.IsTransactional() {
			made.note(b, producers.Apply(b))
		}
	})
	if err != nil || !keep {
		return err
	}
	var overtaken error
	err = s.withIndex(func(x *index) {
		switch {
		case l.view().era() != v.era():
			overtaken = errTruncated
		case x.transactions == unlisted:
			wasPinned := x.pinned
			x.pin()
			x.transactions, x.oldestOpen, x.aborted = listed, made.oldestOpen, made.aborted
			if !wasPinned {
				s.storeIndex()
			}
		}
	})
	return errors.Join(err, overtaken)
}

// listActive readies the active segment's list for more entries. From then on
// only the writer changes that index. It needs appendMu.
func (l *Log) listActive() error {
	if l.activeListed {
		return nil
	}
	_, err := l.listAborted(l.view(), len(l.segments)-1)
	l.activeListed = err == nil
	return err
}

// writeAborted leaves the file alone until there is a list to put in its place.
func (s *segment) writeAborted(x *index, durable durability) error {
	x.abortedFile = fingerprintOf(x.aborted)
	switch {
	case x.transactions == unlisted:
		return nil
	case len(x.aborted) > 0:
		return s.log.replace(s.path(abortedSuffix), x.aborted, durable)
	}
	s.log.filesMu.Lock()
	defer s.log.filesMu.Unlock()
	if s.log.detached {
		return errClosed
	}
	return removeIfPresent(s.log.store.disk, s.path(abortedSuffix))
}
