package inspect

import (
	"errors"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// segmentCheck follows one segment's batches.
type segmentCheck struct {
	*partitionCheck
	segment
	offsets, times *indexCheck   // nil if there is no such file to read
	aborted        *abortedCheck // likewise
	greatest       int64         // timestamp
	end            int64         // the position after the last batch that was in order
	// orderly says that every byte so far was a sound batch in its place. An
	// index is compared only that far, so that one fault is not reported twice.
	orderly bool
}

// verifySegment returns the segment's size.
func (c *partitionCheck) verifySegment(s segment) int64 {
	sc := &segmentCheck{partitionCheck: c, segment: s, greatest: kafka.NoTimestamp, orderly: true}
	c.next = max(s.base, 0)
	if s.swapping {
		c.report(Repairable, s.path, 0, "a cleaning was interrupted; a start puts this file in place of the segments that it covers")
	}
	withIndexes := s.base >= 0 && !s.swapping && c.only != s.path
	if withIndexes {
		sc.offsets, sc.times = sc.startIndex(commitlog.IndexSuffix), sc.startIndex(commitlog.TimeIndexSuffix)
		sc.aborted = sc.startAborted()
	}
	for _, x := range []*indexCheck{sc.offsets, sc.times} {
		if x != nil {
			defer x.file.Close()
		}
	}
	decode := c.holdsOffsets()
	result := c.scan(s, func(b batch) bool {
		if b.sound {
			sc.verifyPlace(b)
			sc.verifyRecords(b, decode && !b.header.IsControl())
			if b.header.IsTransactional() {
				sc.verifyTransaction(b)
			}
		}
		return true
	})
	c.endKnown = result.torn || sc.end == result.size && (result.whole || result.size > 0)
	if sc.orderly = sc.orderly && (result.whole || result.torn); withIndexes {
		sc.finishIndexes(result.size)
	}
	return result.size
}

// verifyPlace checks the two fields that the CRC leaves out, and what other files say of the batch.
func (c *segmentCheck) verifyPlace(b batch) {
	h, follows := b.header, b.position == c.end
	c.orderly = c.orderly && follows
	if !c.spans(h) {
		b.report(Damage, "the batch has offsets %d to %d, which do not belong in this segment", h.BaseOffset(), h.LastOffset())
		c.orderly = false
		return
	}
	rises := h.BaseOffset() >= c.next
	if !rises {
		b.report(Damage, "offset %d follows offset %d", h.BaseOffset(), c.next-1)
	}
	if h.LeaderEpoch() < c.epoch {
		b.report(Damage, "leader epoch %d follows leader epoch %d", h.LeaderEpoch(), c.epoch)
	} else if rises {
		c.epochs.compare(b)
	}
	if rises {
		c.producers.compare(c.run, b)
	}
	c.thinned = c.thinned || follows && h.BaseOffset() > c.next || int64(h.Count()) < h.NextOffset()-h.BaseOffset()
	c.next, c.epoch, c.end = h.NextOffset(), h.LeaderEpoch(), b.position+int64(h.Size())
	c.greatest = max(c.greatest, h.MaxTimestamp())

	if c.orderly = c.orderly && rises; c.orderly && c.offsets != nil {
		c.offsets.compareOffsets(b)
	}
	if c.orderly && c.times != nil {
		c.times.compareTimes(b, c.greatest)
	}
}

func (c *segmentCheck) verifyRecords(b batch, decode bool) {
	base, least := b.header.BaseOffset(), int64(0)
	b.records(decode, func(r record.Record, _ record.Headers) bool {
		delta := r.Offset - base
		if delta < least || delta > b.header.LastOffset()-base {
			b.report(Damage, "the batch of offsets %d to %d has a record with offset %d out of place", base, b.header.LastOffset(), r.Offset)
			return false
		}
		if least = delta + 1; decode {
			_, err := decodeStored(r)
			b.reportUndecoded(r, err)
		}
		return true
	})
}

func (b batch) reportUndecoded(r record.Record, err error) {
	if errors.Is(err, record.ErrTooLarge) {
		b.report(Unchecked, "the record at offset %d is not decoded: %v", r.Offset, err)
	} else if err != nil && b.sound {
		b.report(Damage, "the record at offset %d is no entry of %s: %v", r.Offset, kafka.OffsetsTopic, err)
	}
}

func (c *segmentCheck) startIndex(suffix string) *indexCheck {
	if c.missing(c.sibling(suffix)) {
		return nil
	}
	if x := c.openIndex(c.sibling(suffix), c.base, suffix == commitlog.TimeIndexSuffix); x != nil {
		return &indexCheck{indexReader: x}
	}
	return nil
}

func (c *segmentCheck) finishIndexes(size int64) {
	path := c.sibling(commitlog.SummarySuffix)
	var summary commitlog.StoredSummary
	var parsed bool
	if !c.missing(path) {
		summary, parsed = c.readSummary(path)
	}
	fits := parsed && summary.Base == c.base && summary.Bytes == size
	switch {
	case !parsed || !c.orderly:
	case fits && size > 0 && summary.Next != c.next && c.active:
		c.report(Damage, path, 0, "it ends the segment at offset %d, and the batches end at %d", summary.Next, c.next)
	case fits && size > 0 && (summary.MaxTimestamp != c.greatest || summary.Next < c.next):
		c.report(Damage, path, 0, "it gives end offset %d and greatest timestamp %d, and the batches give %d and %d",
			summary.Next, summary.MaxTimestamp, c.next, c.greatest)
	case !fits && (!c.active || summary.Bytes > size):
		c.report(Repairable, path, 0, "it describes a segment of %d bytes at offset %d, and this one has %d; Tidemark rebuilds it", summary.Bytes, summary.Base, size)
	}
	var believed *commitlog.StoredSummary
	if fits {
		believed = &summary
	}
	c.finishIndex(c.offsets, commitlog.IndexSuffix, size, believed)
	c.finishIndex(c.times, commitlog.TimeIndexSuffix, size, believed)
	c.finishAborted(believed)
}

func (r *run) readSummary(path string) (commitlog.StoredSummary, bool) {
	content, ok := r.readWhole(path, maxTextBytes)
	if !ok {
		return commitlog.StoredSummary{}, false
	}
	summary, ok := commitlog.ParseStoredSummary(content)
	if !ok {
		r.report(Repairable, path, 0, "the summary is garbled; Tidemark rebuilds it")
	}
	return summary, ok
}

// finishIndex reports an index's first fault. One is enough, as an index is rebuilt whole.
func (c *segmentCheck) finishIndex(x *indexCheck, suffix string, size int64, summary *commitlog.StoredSummary) {
	if x == nil {
		if size > 0 && c.missing(c.sibling(suffix)) {
			c.report(Repairable, c.sibling(suffix), 0, "the index is missing; a start rebuilds it")
		}
		return
	}
	vouched := false
	if summary != nil && x.err == nil {
		vouched, x.err = summary.Vouches(suffix, x.content())
	}
	if x.present && c.orderly {
		x.fail("the entry for offset %d lies beyond the segment's batches", x.offset)
	}
	behind := x.times && c.orderly && x.latest < c.greatest
	if behind && x.flaw == "" && (vouched || !c.active) {
		x.fail("the index lacks the segment's greatest timestamp, %d", c.greatest)
	}
	switch {
	case x.err != nil:
		c.unreadable(x.path, x.at, x.err)
	case x.flaw != "" && vouched:
		c.report(Damage, x.path, x.flawAt, "%s; its summary vouches for it, so either the segment changed or the index must be deleted", x.flaw)
	case x.flaw != "":
		c.report(Repairable, x.path, x.flawAt, "%s; Tidemark rebuilds the index", x.flaw)
	case behind:
		c.report(Repairable, x.path, 0, "the active segment's indexes are not yet written up to its end; a start rebuilds them")
	case summary != nil && !vouched:
		c.report(Repairable, x.path, 0, "the index does not match the checksum in its summary; Tidemark rebuilds it")
	}
}
