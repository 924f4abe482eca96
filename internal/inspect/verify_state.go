package inspect

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"math"
	"path/filepath"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/logdir"
	"github.com/tidemark-broker/tidemark/internal/producer"
)

// epochsCheck compares leader-epoch-checkpoint with the batches. A nil one checks nothing.
type epochsCheck struct {
	path    string
	content []byte
	history commitlog.EpochHistory
	// from is the least offset that the file must cover. A start believes it below trusted.
	from, trusted int64

	// The first disagreement.
	flaw       string
	flawOffset int64
	flawEpoch  int32
	// stale says that the file is wrong about the last trusted batch, which a start notices.
	stale bool
}

func (r *run) readEpochs(path string) *epochsCheck {
	content, ok := r.readWhole(path, maxTextBytes)
	if !ok {
		return nil
	}
	history, ok := commitlog.ParseEpochHistory(content)
	if !ok && len(content) > 0 { // Kafka creates the file empty
		r.report(Repairable, path, 0, "the leader epochs are garbled; a start rebuilds them")
		return nil
	}
	return &epochsCheck{path: path, content: content, history: history}
}

func (c *partitionCheck) startEpochs() *epochsCheck {
	e := &epochsCheck{path: filepath.Join(c.dir, commitlog.EpochsName)}
	if !c.missing(e.path) {
		if e = c.readEpochs(e.path); e == nil {
			return nil
		}
	}
	recoveryPoint, recorded := c.recorded(logdir.RecoveryPointsName)
	e.from, _ = c.recorded(logdir.StartOffsetsName)
	if e.history.Len() > 0 {
		// Kafka drops the epochs below the log's start, long before it records that start.
		_, first := e.history.Entry(0)
		e.from = max(e.from, first)
	}
	switch {
	case recorded && c.checkpoints.clean:
		e.trusted = recoveryPoint
	case recorded:
		e.trusted = c.holdingBase(recoveryPoint)
	default:
		e.trusted = c.holdingBase(math.MaxInt64)
	}
	return e
}

func (e *epochsCheck) compare(b batch) {
	last, epoch := b.header.LastOffset(), b.header.LeaderEpoch()
	if e == nil || last < e.from || epoch < 0 {
		return
	}
	stated := e.history.At(last)
	if first := e.history.At(max(b.header.BaseOffset(), e.from)); stated == epoch && first != kafka.NoEpoch {
		stated = first
	}
	if last < e.trusted {
		e.stale = stated != epoch
	}
	if stated == epoch || e.flaw != "" {
		return
	}
	e.flawOffset, e.flawEpoch = last, stated
	says := fmt.Sprintf("leader epoch %d", stated)
	if stated == kafka.NoEpoch {
		says = "no leader epoch"
	}
	e.flaw = fmt.Sprintf("it gives %s for offset %d, and the batch at byte %d of %s has epoch %d",
		says, b.header.BaseOffset(), b.position, filepath.Base(b.scanner.path), epoch)
}

// positionOf finds an epoch's line, which follows those of the version and the count.
func (e *epochsCheck) positionOf(epoch int32) int64 {
	return int64(bytes.Index(e.content, fmt.Appendf(nil, "\n%d ", epoch)) + 1)
}

func (c *partitionCheck) finishEpochs() {
	e := c.epochs
	switch {
	case e == nil:
	case e.flaw != "" && (e.stale || e.flawOffset >= e.trusted || e.history.Len() == 0):
		c.report(Repairable, e.path, e.positionOf(e.flawEpoch), "%s; a start rebuilds the file", e.flaw)
	case e.flaw != "":
		c.report(Damage, e.path, e.positionOf(e.flawEpoch), "%s; if the batch is right, delete the file and a start rebuilds it", e.flaw)
	case e.history.Len() > 0 && c.endKnown:
		if epoch, start := e.history.Entry(e.history.Len() - 1); start > c.next {
			c.report(Repairable, e.path, e.positionOf(epoch), "leader epoch %d starts at offset %d, and the log ends at %d; a start drops it", epoch, start, c.next)
		}
	}
}

// producersCheck compares the newest sound snapshot, which a start loads, with
// the batches. A nil one checks nothing.
type producersCheck struct {
	path    string
	pending []producer.Entry // by last offset
}

func (r *run) readSnapshot(path string) iter.Seq[producer.Entry] {
	content, ok := r.readWhole(path, maxSnapshotBytes)
	if !ok {
		return nil
	}
	entries, err := producer.SnapshotEntries(content)
	if err != nil {
		r.report(Repairable, path, 0, "%v; a start does without it", err)
	}
	return entries
}

func (c *partitionCheck) startProducers() (newest *producersCheck) {
	for _, s := range slices.Backward(c.snapshots) {
		entries := c.readSnapshot(s.path)
		if entries == nil {
			continue
		}
		kept := newest == nil && c.only == "" || c.only == s.path
		if kept {
			newest = &producersCheck{path: s.path}
		}
		for e := range entries {
			if e.LastOffset >= s.offset {
				c.report(Damage, s.path, e.At, "producer %d has offset %d, and the snapshot is of those below %d; %s", e.ProducerID, e.LastOffset, s.offset, snapshotAdvice)
			} else if kept && e.LastOffset >= 0 {
				newest.pending = append(newest.pending, e)
			}
		}
	}
	if newest != nil {
		slices.SortStableFunc(newest.pending, func(a, b producer.Entry) int { return cmp.Compare(a.LastOffset, b.LastOffset) })
	}
	return newest
}

const snapshotAdvice = "delete the file and a start rebuilds it"

// compare passes over entries whose batches retention or compaction has removed.
func (p *producersCheck) compare(r *run, b batch) {
	h := b.header
	for ; p != nil && len(p.pending) > 0 && p.pending[0].LastOffset <= h.LastOffset(); p.pending = p.pending[1:] {
		e := p.pending[0]
		if e.LastOffset >= h.BaseOffset() && (e.LastOffset != h.LastOffset() || e.ProducerID != h.ProducerID() || e.LastSequence != h.LastSequence()) {
			r.report(Damage, p.path, e.At, "it has sequence %d of producer %d at offset %d, and that batch ends with sequence %d of producer %d at offset %d; %s",
				e.LastSequence, e.ProducerID, e.LastOffset, h.LastSequence(), h.ProducerID(), h.LastOffset(), snapshotAdvice)
		}
	}
}

func (c *partitionCheck) finishProducers() {
	for _, s := range c.snapshots {
		if c.endKnown && s.offset > c.next {
			c.report(Repairable, s.path, 0, "the snapshot lies beyond the log, which ends at offset %d; a start removes it", c.next)
		}
	}
}
