package cleaner

import (
	"bytes"
	"context"
	"math"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/logdir"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// asserter is what testing.T and rapid.T have in common.
type asserter interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func succeed(t asserter, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func same[T any](t asserter, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func defaultCompaction() config.Cleaner {
	return config.Cleaner{
		Threads: 1, Backoff: 15 * time.Second, DedupeBufferBytes: 128 << 20, LoadFactor: 0.9, IOBufferBytes: 4096,
		MaxBytesPerSecond: math.MaxFloat64,
	}
}

// entry is a record. Its text is "key=value", or "key" for a tombstone.
type entry struct {
	Offset, Timestamp int64
	Text              string
}

// compacted is a partition in a data directory of its own, through any number of restarts.
type compacted struct {
	Log
	t        asserter
	disk     *vfs.Mem
	dirs     *logdir.Dirs
	codecs   *record.Codecs
	settings config.Cleaner
	// history is every record that was written and not lost, by offset.
	history []entry
}

func newCompacted(t asserter, topic string, codecs *record.Codecs) *compacted {
	p := &compacted{t: t, codecs: codecs, settings: defaultCompaction(), Log: Log{
		Name: kafka.TopicPartition{Topic: topic}, HighWatermark: math.MaxInt64, CleanedByAll: math.MaxInt64,
		Policy: Policy{Compact: true, MaxCompactionLagMs: math.MaxInt64, SegmentBytes: 1 << 20},
	}}
	p.open(vfs.NewMem())
	t.Cleanup(p.abandon)
	return p
}

func (p *compacted) logSettings() commitlog.Settings {
	return commitlog.Settings{
		Compacted: true, SegmentBytes: 1 << 20, SegmentIndexBytes: 1 << 20, IndexIntervalBytes: 100,
		SegmentMs: math.MaxInt64, FlushMessages: math.MaxInt64, FlushMs: math.MaxInt64,
	}
}

func (p *compacted) open(disk *vfs.Mem) {
	p.t.Helper()
	dirs, err := logdir.Lock(logdir.Options{
		Disk: disk, Paths: []string{"/data"}, NodeID: 1, Codecs: p.codecs, CheckpointInterval: time.Hour,
		Log: zap.NewNop(), Fatal: func(error) {},
	})
	succeed(p.t, err)
	p.disk, p.dirs = disk, dirs
	succeed(p.t, dirs.Claim("cluster"))
	// Partitions without a metadata log beside them would be refused at the next start.
	succeed(p.t, vfs.MkdirAll(disk, dirs.MetadataPath()))
	succeed(p.t, vfs.ReplaceFile(disk, dirs.MetadataPath()+"/log", nil))
	p.Log.Log, err = dirs.BeginOpen(p.Name, kafka.UUID{1}, p.logSettings())()
	succeed(p.t, err)
	p.history = p.history[:p.Log.Log.End().Offset]
}

func (p *compacted) abandon() {
	p.disk.SetFault(nil)
	_ = p.dirs.Close(kafka.NoEpoch) // its disk is of no more interest
}

func (p *compacted) restart() {
	p.t.Helper()
	succeed(p.t, p.dirs.Close(1))
	p.open(p.disk)
}

// resumeOn goes on from what a crash has left.
func (p *compacted) resumeOn(disk *vfs.Mem) {
	p.t.Helper()
	p.abandon()
	p.open(disk)
}

// batchOfTexts has a record for each text, as an entry spells it.
func batchOfTexts(texts ...string) *record.Builder {
	var builder record.Builder
	for i, text := range texts {
		var value []byte
		key, rest, hasValue := strings.Cut(text, "=")
		if hasValue {
			value = []byte(rest)
		}
		builder.Add(time.Now().UnixMilli()-int64(i%3), []byte(key), value)
	}
	return &builder
}

// write appends a batch for each argument, whose records are separated by spaces.
func (p *compacted) write(batches ...string) {
	p.t.Helper()
	for _, texts := range batches {
		p.append(batchOfTexts(strings.Fields(texts)...).Batch())
	}
}

// writeSegment is write, with the first batch starting a segment.
func (p *compacted) writeSegment(batches ...string) {
	p.t.Helper()
	p.appendRolling(batchOfTexts(strings.Fields(batches[0])...).Batch())
	p.write(batches[1:]...)
}

func (p *compacted) appendRolling(b record.Batch) {
	p.t.Helper()
	tight := p.logSettings()
	tight.SegmentBytes = len(b)
	p.Log.Log.Configure(tight)
	p.append(b)
	p.Log.Log.Configure(p.logSettings())
}

func (p *compacted) append(b record.Batch) {
	p.t.Helper()
	_, err := p.Log.Log.Append(b, 0)
	succeed(p.t, err)
	p.history = append(p.history, p.entriesOf(b)...)
}

func (p *compacted) entriesOf(batches ...record.Batch) (entries []entry) {
	p.t.Helper()
	for _, b := range batches {
		succeed(p.t, p.codecs.Each(b, func(r record.Record) bool {
			text := string(r.Key)
			if r.Value != nil {
				text += "=" + string(r.Value)
			}
			entries = append(entries, entry{r.Offset, r.Timestamp, text})
			return true
		}))
	}
	return entries
}

// batches reads the log as a consumer does, locating each offset anew.
func (p *compacted) batches() (all []record.Batch) {
	p.t.Helper()
	log := p.Log.Log
	for offset := log.StartOffset(); offset < log.End().Offset; {
		from, err := log.Locate(offset)
		succeed(p.t, err)
		section, _, err := log.Read(from, log.End(), 1, true)
		succeed(p.t, err)
		data, err := section.AppendTo(nil)
		section.Release()
		succeed(p.t, err)
		succeed(p.t, record.Batch(data).CheckCRC())
		all, offset = append(all, bytes.Clone(data)), record.Batch(data).NextOffset()
	}
	return all
}

// wantTexts compares the log with what write would be given for it. A bare header is "".
func (p *compacted) wantTexts(want ...string) {
	p.t.Helper()
	var got []string
	for _, b := range p.batches() {
		var texts []string
		for _, e := range p.entriesOf(b) {
			texts = append(texts, e.Text)
		}
		got = append(got, strings.Join(texts, " "))
	}
	same(p.t, "the batches", got, want)
}

func (p *compacted) backlog() backlog { return backlogOf(p.Log, time.Now().UnixMilli()) }

func (p *compacted) tryCleaning(b backlog) error {
	return newCleaning(b, p.settings, p.codecs, &throttle{}, newMetrics(nil)).run(context.Background())
}

// clean runs one cleaning, if anything is dirty.
func (p *compacted) clean() {
	p.t.Helper()
	if b := p.backlog(); b.dirtyRatio > 0 {
		succeed(p.t, p.tryCleaning(b))
	}
}

func latestValues(entries []entry) map[string]entry {
	latest := map[string]entry{}
	for _, e := range entries {
		if key, _, hasValue := strings.Cut(e.Text, "="); hasValue {
			latest[key] = e
		} else {
			delete(latest, key)
		}
	}
	return latest
}

// check compares the log with its history, which is the log uncompacted.
func (p *compacted) check() {
	p.t.Helper()
	entries := p.entriesOf(p.batches()...)
	cleanedTo, seen := p.Log.Log.CleanedTo(), map[string]bool{}
	for _, e := range entries {
		if e != p.history[e.Offset] {
			p.t.Fatalf("the log has %+v, but %+v was written", e, p.history[e.Offset])
		}
		key, _, _ := strings.Cut(e.Text, "=")
		if e.Offset < cleanedTo && seen[key] {
			p.t.Fatalf("key %q occurs twice below %d, to which the log counts as cleaned", key, cleanedTo)
		}
		seen[key] = true
	}
	same(p.t, "the latest values", latestValues(entries), latestValues(p.history))
	same(p.t, "the log start", p.Log.Log.StartOffset(), 0)
}
