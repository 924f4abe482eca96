package inspect

import (
	"bytes"
	"fmt"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/record"
)

const tornEntry = "the file ends inside an entry"

// abortedList shows a .txnindex.
func (d *dump) abortedList(path string) {
	content, _ := d.readWhole(path, maxSnapshotBytes)
	rest := content
	for ; len(rest) >= commitlog.AbortedEntryBytes; rest = rest[commitlog.AbortedEntryBytes:] {
		if a := commitlog.ParseAbortedEntry(rest); d.wants(a.FirstOffset, a.LastOffset) {
			d.show("aborted", path, Fields{
				{"producerId", a.ProducerID}, {"firstOffset", a.FirstOffset}, {"lastOffset", a.LastOffset}, {"lastStableOffset", a.StableOffset},
			})
		}
	}
	if len(rest) > 0 {
		d.report(Repairable, path, int64(len(content)-len(rest)), "%s; Tidemark rebuilds the list", tornEntry)
	}
}

// marker reads the marker in a control batch.
func (b batch) marker() (record.Marker, bool) {
	size := b.header.Size()
	if !b.header.IsControl() || size > record.MaxMarkerBytes {
		return record.Marker{}, false
	}
	data := b.scanner.bytesAt(b.position, size)
	if data == nil || record.Batch(data).Size() != size {
		return record.Marker{}, false
	}
	return record.Batch(data[:size]).Marker()
}

// transaction is where a producer stands in the batches so far.
type transaction struct {
	open  bool
	first int64 // if open
	// earliest is the offset after its last marker.
	earliest int64
}

// abortedCheck compares a segment's .txnindex with its markers. A missing file is an empty list.
type abortedCheck struct {
	path    string
	content []byte
	at      int

	// flaw is the first thing found wrong, at the entry at `at`.
	flaw string
	// behind says that the flaw is only a lack of the last entries.
	behind bool
}

// startAborted returns nil for a file that it has reported as unreadable.
func (c *segmentCheck) startAborted() *abortedCheck {
	x := &abortedCheck{path: c.sibling(commitlog.AbortedSuffix)}
	if c.missing(x.path) {
		return x
	}
	var ok bool
	if x.content, ok = c.readWhole(x.path, maxSnapshotBytes); !ok {
		return nil
	}
	return x
}

// verifyTransaction follows a sound transactional batch.
func (c *segmentCheck) verifyTransaction(b batch) {
	h := b.header
	t := c.transactions[h.ProducerID()]
	if !h.IsControl() {
		if !t.open {
			c.transactions[h.ProducerID()] = transaction{open: true, first: h.BaseOffset(), earliest: t.earliest}
		}
		return
	}
	marker, ok := b.marker()
	if !ok && h.Count() > 0 {
		b.report(Damage, "the control batch at offset %d holds no transaction marker", h.BaseOffset())
	}
	if x := c.aborted; x != nil && x.flaw == "" && c.orderly && !marker.Commit {
		x.compare(h, t)
	}
	c.transactions[h.ProducerID()] = transaction{earliest: h.NextOffset()}
}

// compare takes an abort marker. Its entry may name records that retention or
// compaction has removed, and may be missing if none is left.
func (x *abortedCheck) compare(marker record.Batch, t transaction) {
	id, offset := marker.ProducerID(), marker.BaseOffset()
	rest := x.content[x.at:]
	if len(rest) < commitlog.AbortedEntryBytes || commitlog.ParseAbortedEntry(rest).LastOffset > offset {
		if t.open {
			x.flaw, x.behind = fmt.Sprintf("it lacks the transaction that producer %d aborted at offset %d", id, offset), len(rest) == 0
		}
		return
	}
	switch entry := commitlog.ParseAbortedEntry(rest); {
	case entry.LastOffset < offset || entry.ProducerID != id:
		x.failStray()
	case entry.FirstOffset < t.earliest || t.open && entry.FirstOffset > t.first:
		x.flaw = fmt.Sprintf("the transaction that producer %d aborted at offset %d did not begin at %d", id, offset, entry.FirstOffset)
	default:
		x.at += commitlog.AbortedEntryBytes
	}
}

func (x *abortedCheck) failStray() {
	if x.flaw = tornEntry; len(x.content)-x.at >= commitlog.AbortedEntryBytes {
		entry := commitlog.ParseAbortedEntry(x.content[x.at:])
		x.flaw = fmt.Sprintf("producer %d has no abort marker at offset %d", entry.ProducerID, entry.LastOffset)
	}
}

func (c *segmentCheck) finishAborted(summary *commitlog.StoredSummary) {
	x := c.aborted
	if x == nil {
		return
	}
	if x.flaw == "" && c.orderly && x.at < len(x.content) {
		x.failStray()
	}
	relied, vouched := summary != nil && summary.ListsAborted, false
	if relied {
		vouched, _ = summary.Vouches(commitlog.AbortedSuffix, bytes.NewReader(x.content)) // memory cannot fail
	}
	switch {
	case x.flaw != "" && vouched:
		c.report(Damage, x.path, int64(x.at), "%s; its summary vouches for it, so either the segment changed or the summary must be deleted", x.flaw)
	case x.behind && c.active:
		c.report(Repairable, x.path, 0, "the active segment's aborted transactions are not yet written up to its end; a start rebuilds the list")
	case x.flaw != "":
		c.report(Repairable, x.path, int64(x.at), "%s; Tidemark rebuilds the list", x.flaw)
	case relied && !vouched:
		c.report(Repairable, x.path, 0, "the list does not match the checksum in its summary; Tidemark rebuilds it")
	}
}

// reportOpenTransactions names the oldest only, which is the one that holds readers back.
func (c *partitionCheck) reportOpenTransactions() {
	count, id, first := 0, int64(0), c.next
	for producerID, t := range c.transactions {
		if t.open {
			if count++; t.first < first {
				id, first = producerID, t.first
			}
		}
	}
	if count > 0 && c.endKnown {
		c.report(Notice, c.dir, 0, "read_committed consumers stop at offset %d, where producer %d began the oldest of %d open transactions", first, id, count)
	}
}
