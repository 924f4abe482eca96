package inspect

import (
	"fmt"
	"path/filepath"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// Decoding says how to show keys and values.
type Decoding int

// The decodings.
const (
	ByDirectory Decoding = iota // AsOffsets in a partition of the offsets topic, and otherwise AsBytes
	AsOffsets
	AsBytes
)

// DumpOptions say what to show, and to whom.
type DumpOptions struct {
	// From and To are the first and the last offset of the batches, records and index entries to show.
	From, To int64
	// BatchesOnly leaves out the records.
	BatchesOnly bool
	// AllFiles adds a directory's indexes, snapshots, epochs and checkpoints to its segments.
	AllFiles bool
	Decoding Decoding

	// OnEntry must not keep the entry, which refers to buffers that are reused.
	OnEntry func(Entry) error
	OnFault func(Fault) error
}

type dump struct {
	*run
	DumpOptions
}

// Dump shows a file, a partition's directory or a data directory. It reports the
// faults that are in its way and goes on, but does not compare files as Verify
// does. The error is about the path, or is a callback's.
func Dump(disk vfs.FS, path string, options DumpOptions) (Totals, error) {
	d, path := &dump{newRun(disk, options.OnFault), options}, filepath.Clean(path)
	found, err := d.classify(path)
	if err != nil {
		return d.totals, err
	}
	switch found {
	case dataDirectory:
		d.dataDirectory(path)
	case partitionDirectory:
		d.partition(d.listAlone(path))
	case segmentFile:
		d.only = path
		if p := d.listAlone(filepath.Dir(path)); p != nil {
			d.segment(p, p.segmentAt(path))
		}
	default:
		d.file(path, found)
	}
	return d.totals, d.stopped
}

func (d *dump) show(entryType, file string, fields Fields) {
	if d.stopped == nil {
		d.stopped = d.OnEntry(Entry{Type: entryType, File: file, Fields: fields})
	}
}

func (d *dump) wants(first, last int64) bool { return first <= d.To && last >= d.From }

func (d *dump) dataDirectory(dir string) {
	recorded := d.readCheckpoints(dir)
	for _, name := range checkpointNames() {
		if d.AllFiles {
			d.checkpoint(filepath.Join(dir, name), recorded.files[name])
		}
	}
	names, err := d.partitionsIn(dir)
	if err != nil {
		d.unreadable(dir, 0, err)
	}
	for _, name := range names {
		if d.stopped == nil {
			d.partition(d.list(filepath.Join(dir, name.String()), recorded))
		}
	}
}

func (d *dump) partition(p *partition) {
	if p == nil {
		return
	}
	d.totals.Partitions++
	for i, s := range p.segments {
		if d.stopped != nil || s.base > d.To || i+1 < len(p.segments) && p.segments[i+1].base <= d.From {
			continue
		}
		d.segment(p, s)
		d.extras(s.sibling(commitlog.IndexSuffix), s.sibling(commitlog.TimeIndexSuffix), s.sibling(commitlog.AbortedSuffix), s.sibling(commitlog.SummarySuffix))
	}
	for _, s := range p.snapshots {
		d.extras(s.path)
	}
	d.extras(filepath.Join(p.dir, commitlog.EpochsName))
}

func (d *dump) extras(paths ...string) {
	for _, path := range paths {
		if d.AllFiles && d.stopped == nil && !d.missing(path) {
			d.file(path, kindOfFile(filepath.Base(path)))
		}
	}
}

// file shows any file but a segment.
func (d *dump) file(path string, found kind) {
	switch found {
	case offsetIndexFile, timeIndexFile:
		d.index(path, found == timeIndexFile)
	case abortedFile:
		d.abortedList(path)
	case summaryFile:
		if s, ok := d.readSummary(path); ok {
			d.show("summary", path, Fields{
				{"baseOffset", s.Base}, {"nextOffset", s.Next}, {"bytes", s.Bytes}, {"maxTimestamp", Millis(s.MaxTimestamp)}, {"lastLeaderEpoch", s.LastEpoch},
			})
		}
	case snapshotFile:
		d.snapshot(path)
	case epochsFile:
		if e := d.readEpochs(path); e != nil {
			for i := range e.history.Len() {
				epoch, start := e.history.Entry(i)
				d.show("epoch", path, Fields{{"leaderEpoch", epoch}, {"startOffset", start}})
			}
		}
	case checkpointFile:
		c, _ := d.readCheckpoint(path)
		d.checkpoint(path, c)
	}
}

func (d *dump) checkpoint(path string, c checkpoint) {
	for _, name := range c.partitions {
		d.show("checkpoint", path, Fields{{"topic", text(name.Topic)}, {"partition", name.Partition}, {"offset", c.offsets[name]}})
	}
}

func (d *dump) index(path string, times bool) {
	base, _, ok := commitlog.ParseName(filepath.Base(path))
	if !ok {
		base = 0
		d.report(Notice, path, 0, "the name gives no base offset, so the offsets shown count from the segment's")
	}
	x := d.openIndex(path, base, times)
	if x == nil {
		return
	}
	defer x.file.Close()
	for ; x.present && d.stopped == nil; x.advance() {
		switch {
		case !d.wants(x.offset, x.offset):
		case times:
			d.show("timeindex", path, Fields{{"timestamp", Millis(x.timestamp)}, {"offset", x.offset}})
		default:
			d.show("index", path, Fields{{"offset", x.offset}, {"position", x.position}})
		}
	}
	if x.err != nil {
		d.unreadable(path, x.at, x.err)
	} else if x.flaw != "" {
		d.report(Repairable, path, x.flawAt, "%s; Tidemark rebuilds the index", x.flaw)
	}
}

func (d *dump) snapshot(path string) {
	entries := d.readSnapshot(path)
	if entries == nil {
		return
	}
	for e := range entries {
		fields := Fields{
			{"producerId", e.ProducerID}, {"producerEpoch", e.Epoch}, {"lastSequence", e.LastSequence},
			{"baseOffset", e.BaseOffset}, {"lastOffset", e.LastOffset}, {"timestamp", Millis(e.Timestamp)},
		}
		if e.TransactionFrom >= 0 {
			fields = fields.with("transactionFrom", e.TransactionFrom)
		}
		d.show("producer", path, fields)
	}
}

func (d *dump) segment(p *partition, s segment) {
	decode := d.Decoding == AsOffsets || d.Decoding == ByDirectory && p.holdsOffsets()
	d.scan(s, func(b batch) bool {
		h := b.header
		if d.wants(h.BaseOffset(), h.LastOffset()) || !s.spans(h) {
			d.show("batch", s.path, describeBatch(b))
			if !d.BatchesOnly {
				d.records(b, decode)
			}
		}
		// A batch past the range does not end it, as damage to a base offset escapes the CRC.
		return !b.sound || h.BaseOffset() > d.To || h.LastOffset() < d.To
	})
}

func describeBatch(b batch) Fields {
	h := b.header
	fields := Fields{
		{"baseOffset", h.BaseOffset()}, {"lastOffset", h.LastOffset()}, {"records", h.Count()}, {"position", b.position}, {"bytes", h.Size()},
		{"leaderEpoch", h.LeaderEpoch()}, {"codec", Word(h.Codec().String())}, {"maxTimestamp", Millis(h.MaxTimestamp())},
	}
	if h.ProducerID() >= 0 {
		fields = append(fields, Fields{{"producerId", h.ProducerID()}, {"producerEpoch", h.ProducerEpoch()}, {"baseSequence", h.BaseSequence()}}...)
	}
	if horizon, ok := h.DeleteHorizon(); ok {
		fields = fields.with("deleteHorizon", Millis(horizon))
	}
	for _, flag := range []Field{
		{"logAppendTime", h.TimestampType() == kafka.LogAppendTime}, {"transactional", h.IsTransactional()}, {"control", h.IsControl()}, {"damaged", !b.sound},
	} {
		if flag.Value == true {
			fields = append(fields, flag)
		}
	}
	return fields
}

func (d *dump) records(b batch, decode bool) {
	marker, isMarker := b.marker()
	b.records(true, func(r record.Record, headers record.Headers) bool {
		if !d.wants(r.Offset, r.Offset) && b.scanner.spans(b.header) {
			return true
		}
		fields, raw := Fields{{"offset", r.Offset}, {"timestamp", Millis(r.Timestamp)}}, true
		if b.header.IsControl() {
			fields = fields.with("control", ControlType(r.Key))
			if isMarker {
				fields, raw = fields.with("coordinatorEpoch", marker.CoordinatorEpoch), false
			}
		} else if decode {
			stored, err := decodeStored(r)
			if b.reportUndecoded(r, err); err == nil {
				fields, raw = describeStored(fields, stored, r)
			}
		}
		if raw {
			fields = fields.with("key", Bytes(r.Key)).with("value", Bytes(r.Value))
		}
		if !headers.Empty() {
			fields = fields.with("headers", listHeaders(headers))
		}
		if !b.sound {
			fields = fields.with("damaged", true)
		}
		d.show("record", b.scanner.path, fields)
		return true
	})
}

func listHeaders(headers record.Headers) List {
	return func(yield func(any) bool) {
		for key, value := range headers.All() {
			if !yield(Fields{{"key", Bytes(key)}, {"value", Bytes(value)}}) {
				return
			}
		}
	}
}

// ControlType names the kind of control record that has this key.
func ControlType(key []byte) Word {
	kind, ok := record.ControlTypeOf(key)
	if !ok {
		return "unknown"
	}
	name, known := map[record.ControlType]Word{
		record.AbortMarker: "abort", record.CommitMarker: "commit", record.LeaderChange: "leader-change",
		record.SnapshotHeader: "snapshot-header", record.SnapshotFooter: "snapshot-footer",
		record.QuorumVersion: "kraft-version", record.QuorumVoters: "kraft-voters",
	}[kind]
	if !known {
		return Word(fmt.Sprintf("unknown-%d", uint16(kind)))
	}
	return name
}
