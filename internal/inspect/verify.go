package inspect

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/logdir"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// Verify checks a file, a partition's directory or a data directory, and calls
// onFault for each fault. A file is checked against its neighbours, whose own
// faults are left out. The error is about the path, or is onFault's.
func Verify(disk vfs.FS, path string, onFault func(Fault) error) (Totals, error) {
	r, path := newRun(disk, onFault), filepath.Clean(path)
	found, err := r.classify(path)
	if err != nil {
		return r.totals, err
	}
	switch found {
	case dataDirectory:
		r.verifyDataDirectory(path)
	case partitionDirectory:
		r.verifyPartition(r.listAlone(path))
	case checkpointFile:
		r.only = path
		r.verifyDataDirectory(filepath.Dir(path))
	default:
		r.only = path
		if err := r.verifyFile(path, found); err != nil {
			return r.totals, err
		}
	}
	return r.totals, r.stopped
}

func (r *run) verifyFile(path string, found kind) error {
	p := r.listAlone(filepath.Dir(path))
	if p == nil {
		return nil
	}
	inLog := len(p.segments) > 0 && (found == epochsFile || slices.ContainsFunc(p.snapshots, func(s numbered) bool { return s.path == path }))
	switch {
	case inLog:
		r.verifyPartition(p)
	case found == epochsFile:
		r.readEpochs(path)
	case found == snapshotFile:
		r.readSnapshot(path)
	case found == segmentFile:
		r.newPartitionCheck(p).verifySegment(p.segmentAt(path))
	default:
		s := p.segmentAt(strings.TrimSuffix(path, filepath.Ext(path)) + commitlog.LogSuffix)
		if s.base < 0 {
			return fmt.Errorf("cannot verify %q without its segment, a .log file of the same 20-digit name beside it", path)
		}
		r.newPartitionCheck(p).verifySegment(s)
	}
	return nil
}

func (r *run) verifyDataDirectory(dir string) {
	recorded := r.readCheckpoints(dir)
	names, err := r.partitionsIn(dir)
	if err != nil {
		r.unreadable(dir, 0, err)
		return
	}
	present := make(map[kafka.TopicPartition]bool, len(names))
	for _, name := range names {
		if present[name] = true; r.stopped == nil {
			r.verifyPartition(r.list(filepath.Join(dir, name.String()), recorded))
		}
	}
	// After a crash, the checkpoints may still list a partition that was deleted.
	points := recorded.files[logdir.RecoveryPointsName]
	for _, name := range points.partitions {
		if recorded.clean && !present[name] && points.offsets[name] > 0 && r.stopped == nil {
			r.report(Damage, filepath.Join(dir, logdir.RecoveryPointsName), points.positionOf(name),
				"partition %q had records when the node stopped, and is not in this directory", name)
		}
	}
}

// partitionCheck follows a partition's batches from segment to segment.
type partitionCheck struct {
	*run
	*partition
	next  int64 // the offset after the last sound batch
	epoch int32 // of that batch
	// endKnown is false while the last thing read was not a sound batch, or only a torn tail.
	endKnown bool
	// thinned says that offsets are missing inside a segment, as only compaction leaves them.
	thinned bool
	gaps    []gap

	epochs    *epochsCheck
	producers *producersCheck
	// transactions is by producer id.
	transactions map[int64]transaction
}

// gap is the offsets between a segment and the next.
type gap struct {
	after       segment
	position    int64
	from, until int64
}

func (r *run) newPartitionCheck(p *partition) *partitionCheck {
	return &partitionCheck{run: r, partition: p, epoch: kafka.NoEpoch, endKnown: true, transactions: map[int64]transaction{}}
}

func (r *run) verifyPartition(p *partition) {
	if p == nil {
		return
	}
	r.totals.Partitions++
	c := r.newPartitionCheck(p)
	c.epochs, c.producers = c.startEpochs(), c.startProducers()
	for i, s := range p.segments {
		if r.stopped != nil {
			return
		}
		if c.endKnown && s.base < c.next {
			r.report(Damage, s.path, 0, "the segment starts at offset %d, but the one before it goes up to %d", s.base, c.next-1)
		}
		c.next = s.base
		size := c.verifySegment(s)
		if i+1 < len(p.segments) && c.endKnown && c.next < p.segments[i+1].base {
			c.gaps = append(c.gaps, gap{after: s, position: size, from: c.next, until: p.segments[i+1].base})
		}
	}
	c.judgeGaps()
	c.finishEpochs()
	c.finishProducers()
	c.reportOpenTransactions()
	c.verifyCheckpoints()
	c.verifyOtherFiles()
}

// holdingBase returns the base of the segment that holds an offset.
func (p *partition) holdingBase(offset int64) (base int64) {
	for i, s := range p.segments {
		if i == 0 || s.base <= offset {
			base = s.base
		}
	}
	return base
}

// judgeGaps tells a lost segment from compaction. The topic's policy is not in
// its directory, so this goes by the traces that a cleaning leaves.
func (c *partitionCheck) judgeGaps() {
	recoveryPoint, recorded := c.recorded(logdir.RecoveryPointsName)
	start, _ := c.recorded(logdir.StartOffsetsName)
	cleanedTo, _ := c.recorded(logdir.CleanedOffsetsName)
	compacted := c.thinned || !c.missing(filepath.Join(c.dir, commitlog.CompactedName)) ||
		slices.ContainsFunc(c.segments, func(s segment) bool { return s.swapping })
	// A snapshot is written only once all before it is durable.
	var snapshotAt int64
	if n := len(c.snapshots); n > 0 {
		snapshotAt = c.snapshots[n-1].offset
	}
	for _, g := range c.gaps {
		missing := fmt.Sprintf("offsets %d to %d are missing after this segment", g.from, g.until-1)
		switch {
		case g.until <= max(start, cleanedTo), compacted && g.until <= snapshotAt:
		case recorded && g.after.base >= c.holdingBase(recoveryPoint):
			c.report(Damage, g.after.path, g.position, "%s; a start takes them for lost, and sets aside all later segments", missing)
		case compacted:
		case recorded:
			c.report(Damage, g.after.path, g.position, "%s, and nothing shows that the log was compacted", missing)
		default:
			c.report(Notice, g.after.path, g.position, "%s; unless the topic is compacted, they are lost", missing)
		}
	}
}

func (c *partitionCheck) verifyCheckpoints() {
	for _, name := range checkpointNames() {
		offset, ok := c.recorded(name)
		if !ok || !c.endKnown || offset <= c.next {
			continue
		}
		severity, meaning := Repairable, "a start lowers it"
		switch name {
		case logdir.RecoveryPointsName:
			severity, meaning = Damage, "records that were synced are gone"
		case logdir.HighWatermarksName:
			meaning = "committed records are not on this replica, as after a power loss; a start lowers it"
		}
		c.report(severity, filepath.Join(c.checkpoints.dir, name), c.checkpoints.files[name].positionOf(c.name),
			"it has offset %d for %s, whose log ends at %d; %s", offset, c.name, c.next, meaning)
	}
}

func (c *partitionCheck) verifyOtherFiles() {
	for _, path := range c.others {
		switch _, suffix, _ := commitlog.ParseName(filepath.Base(path)); {
		case commitlog.IsCut(suffix):
			c.report(Notice, path, 0, "an earlier start set these bytes aside")
		case !slices.Contains([]string{commitlog.IndexSuffix, commitlog.TimeIndexSuffix, commitlog.AbortedSuffix, commitlog.SummarySuffix}, suffix):
		case c.missing(strings.TrimSuffix(path, suffix) + commitlog.LogSuffix):
			c.report(Repairable, path, 0, "its segment is gone; a start removes it")
		}
	}
	if _, recorded := c.recorded(logdir.RecoveryPointsName); !recorded || c.next == 0 {
		return
	}
	path := filepath.Join(c.dir, commitlog.MetadataName)
	if !c.missing(path) {
		if _, ok := c.readWhole(path, maxTextBytes); !ok {
			return
		}
	}
	if id, err := commitlog.TopicID(c.disk, c.dir); err != nil {
		c.unreadable(path, 0, err)
	} else if id.IsZero() {
		c.report(Damage, path, 0, "the topic id is missing or garbled; a start sets the whole partition aside")
	}
}
