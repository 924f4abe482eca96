package commitlog

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"slices"

	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// goneBatch is a batch that a deletion or a rewrite took.
type goneBatch struct {
	record.Batch
	deleted bool
}

// become makes batches the model's, all being ones that it has or their rewrites.
func (m *machine) become(batches []modelBatch, deleted bool) {
	durable := 0
	for i, old := range m.batches {
		if !slices.ContainsFunc(batches, func(b modelBatch) bool { return b.BaseOffset() == old.BaseOffset() }) {
			m.gone = append(m.gone, goneBatch{old.Batch, deleted})
		} else if i < m.durable {
			durable++
		}
	}
	m.batches, m.durable = batches, durable
}

// between returns the batches that start from one offset on and below another.
func between(batches []modelBatch, from, until int64) []modelBatch {
	return slices.DeleteFunc(slices.Clone(batches), func(b modelBatch) bool { return b.BaseOffset() < from || b.BaseOffset() >= until })
}

// goneLastOf returns a producer's newest batch, if that is not in the log.
func (m *machine) goneLastOf(id int64) (last goneBatch) {
	newest := int64(kafka.NoOffset)
	if b := m.lastOf(id); b != nil {
		newest = b.BaseOffset()
	}
	for _, b := range m.gone {
		if id >= 0 && b.ProducerID() == id && b.BaseOffset() > newest {
			last, newest = b, b.BaseOffset()
		}
	}
	return last
}

// drawThinned keeps some first records of b, with values that may be larger.
func drawThinned(t *rapid.T, b modelBatch) modelBatch {
	kept := b.timestamps[:rapid.IntRange(0, len(b.timestamps)).Draw(t, "kept records")]
	return modelBatch{Batch: thinned(b.Batch, rapid.IntRange(0, 350).Draw(t, "value bytes"), kept...), timestamps: kept}
}

// plan is a rewrite.
type plan struct {
	from, until int64
	kept        []modelBatch
}

func (m *machine) drawPlan(t *rapid.T) (p plan) {
	bases := m.SegmentOffsets()
	if len(bases) == 1 {
		t.Skip("no segment is sealed")
	}
	first := rapid.IntRange(0, len(bases)-2).Draw(t, "first segment")
	p.from, p.until = bases[first], bases[rapid.IntRange(first+1, len(bases)-1).Draw(t, "next segment")]
	for _, b := range between(m.batches, p.from, p.until) {
		switch fate := rapid.IntRange(0, 3).Draw(t, "fate"); {
		case fate == 3:
			p.kept = append(p.kept, b)
		case fate == 2 || m.IsProducersLast(b.Batch) || b.NextOffset() == m.end():
			p.kept = append(p.kept, drawThinned(t, b))
		}
	}
	return p
}

func (m *machine) carryOut(p plan) error {
	var batches []byte
	for _, b := range p.kept {
		batches = append(batches, b.Batch...)
	}
	return m.tryRewrite(p.from, p.until, batches)
}

// outcome is the log after p, if the old batches in survivors stay too.
func (m *machine) outcome(p plan, survivors []modelBatch) []modelBatch {
	return slices.Concat(between(m.batches, 0, p.from), p.kept, survivors, between(m.batches, p.until, math.MaxInt64))
}

func (m *machine) rewriteSome(t *rapid.T) {
	p := m.drawPlan(t)
	check(t, m.carryOut(p))
	m.become(m.outcome(p, nil), false)
	m.durable = max(m.durable, len(between(m.batches, 0, p.until)))
}

// interrupt runs work, and returns what a kill or a power loss leaves before one
// of its disk operations, or after them all. The log is synced first.
func (m *machine) interrupt(t *rapid.T, work func() error) (disk *vfs.Mem, finished bool) {
	check(t, m.trySync())
	f := freezeAfter(m.mem(), rapid.IntRange(0, 45).Draw(t, "operations"))
	raise := m.store.raiseCheckpoint
	m.store.raiseCheckpoint = func(dir string, to Checkpoint) error {
		if f.frozen != nil {
			return nil
		}
		return raise(dir, to)
	}
	check(t, work())
	m.stop()
	m.mem().SetFault(nil)
	if disk = cmp.Or(f.frozen, m.mem()); rapid.Bool().Draw(t, "power loss") {
		disk = m.afterPowerLoss(t, disk)
	}
	return disk, f.frozen == nil
}

func (m *machine) crashInRewrite(t *rapid.T) {
	p := m.drawPlan(t)
	disk, finished := m.interrupt(t, func() error { return m.carryOut(p) })
	m.reopen(t, disk, false, m.base)

	found, keptEnd := m.scanned(p.from, p.until), p.from
	if len(p.kept) > 0 {
		keptEnd = p.kept[len(p.kept)-1].NextOffset()
	}
	var old []byte
	for _, b := range between(m.batches, p.from, p.until) {
		old = append(old, b.Batch...)
	}
	if !finished && bytes.Equal(found, old) {
		return
	}
	survivors := slices.DeleteFunc(between(m.batches, keptEnd, p.until), func(b modelBatch) bool {
		return finished || !bytes.Contains(found, b.Batch)
	})
	m.become(m.outcome(p, survivors), false)
}

func (m *machine) drawStart(t *rapid.T) int64 {
	offset := m.start + rapid.Int64Range(0, 20).Draw(t, "records")
	m.start = min(offset, m.end())
	return offset
}

func (m *machine) deleteSome(t *rapid.T) {
	full := rapid.Bool().Draw(t, "full disk")
	if full {
		m.fail(vfs.OpWrite, "", errFull)
	}
	check(t, m.DeleteBelow(m.drawStart(t)))
	m.store.Wait()
	m.mem().SetFault(nil)

	bases := m.SegmentOffsets()
	if bases[0] > m.start || len(bases) > 1 && bases[1] <= m.start || m.start == m.end() && m.Size() > 0 {
		t.Fatalf("segments %v are left of a log from %d to %d", bases, m.start, m.end())
	}
	m.become(between(m.batches, bases[0], math.MaxInt64), true)
	m.base = bases[0]
}

func (m *machine) crashInDeletion(t *rapid.T) {
	if len(m.batches) == 0 {
		t.Skip("nothing is there to delete")
	}
	offset := m.drawStart(t)
	bases := slices.DeleteFunc(append(m.SegmentOffsets(), m.end()), func(base int64) bool { return base > m.start })
	disk, finished := m.interrupt(t, func() error { return m.DeleteBelow(offset) })
	if finished {
		bases = m.SegmentOffsets()[:1]
	}
	// After a kill, a power loss could bring back one segment. That is harmless, but the model has forgotten it.
	check(t, disk.SyncDir(m.dir))
	end := m.end()
	m.open(disk, m.checkpoint, false)
	m.become(between(m.batches, m.SegmentOffsets()[0], math.MaxInt64), true)
	m.reopen(t, disk, false, bases...)
	equal(t, "the end", m.End().Offset, end)
}

func (m *machine) saveStart(t *rapid.T) {
	start := m.start
	check(t, m.SaveStart())
	m.stop()
	m.reopen(t, m.afterPowerLoss(t, m.mem()), false, m.base)
	if start > m.base {
		equal(t, "the start", m.start, start)
	}
}

// verifyHeld reads from a position that was given out some steps ago.
func (m *machine) verifyHeld(t *rapid.T) {
	if m.heldBy != m.Log || rapid.IntRange(0, 5).Draw(t, "locate anew") == 5 {
		m.held, m.heldBy = m.locate(rapid.Int64Range(m.start, m.end()).Draw(t, "held offset")), m.Log
	}
	section, _, err := m.Read(m.held, m.End(), 1, true)
	defer section.Release()
	if errors.Is(err, kafka.OffsetOutOfRange) && m.held.Offset < m.base {
		return
	}
	check(t, err)
	got, err := section.AppendTo(nil)
	check(t, err)
	var want []byte
	if after := between(m.batches, m.held.Offset, math.MaxInt64); len(after) > 0 {
		want = after[0].Batch
	}
	if !bytes.Equal(got, want) || len(want) > 0 && m.BytesBetween(m.held, m.End()) == 0 {
		t.Fatalf("read %d bytes at %+v, want %d", len(got), m.held, len(want))
	}
}
