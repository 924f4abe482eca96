package commitlog

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// tester is what testing.T, testing.B and rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func check(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func testTopicID() kafka.UUID { return kafka.UUID{1, 2, 3} }

func defaultSettings() Settings {
	return Settings{
		SegmentBytes: 1 << 30, SegmentIndexBytes: 10 << 20, IndexIntervalBytes: 4096,
		SegmentMs: math.MaxInt64, FlushMessages: math.MaxInt64, FlushMs: math.MaxInt64,
	}
}

// smallSegments holds three of the batches that fill appends in a segment.
func smallSegments() Settings {
	settings := defaultSettings()
	settings.SegmentBytes, settings.IndexIntervalBytes = 600, 0
	return settings
}

// batchOf has a record for each timestamp.
func batchOf(valueBytes int, timestamps ...int64) record.Batch {
	return producerBatch(kafka.NoProducerID, 0, valueBytes, timestamps...)
}

func producerBatch(id int64, sequence int32, valueBytes int, timestamps ...int64) record.Batch {
	var builder record.Builder
	builder.Reset()
	for _, timestamp := range timestamps {
		builder.Add(timestamp, nil, bytes.Repeat([]byte{byte(timestamp)}, valueBytes))
	}
	if id >= 0 {
		builder.SetProducer(id, 0, sequence)
	}
	return bytes.Clone(builder.Batch())
}

// rig is one log with a store of its own, through any number of restarts.
type rig struct {
	*Log
	t        tester
	disk     vfs.FS
	dir      string
	settings Settings
	codecs   *record.Codecs
	maxOpen  int
	logged   *observer.ObservedLogs
	// checkpoint is what the data directory has recorded.
	checkpoint Checkpoint

	fatalMu sync.Mutex
	fatals  []error
}

func newRig(t tester, settings Settings) *rig {
	return newRigOn(t, vfs.NewMem(), "/topic-0", settings)
}

func newRigOn(t tester, disk vfs.FS, dir string, settings Settings) *rig {
	t.Helper()
	r := &rig{t: t, disk: disk, dir: dir, settings: settings, codecs: record.NewCodecs(), maxOpen: 2}
	var err error
	r.Log, err = r.newStore().Create(dir, testTopicID(), settings)
	check(t, err)
	t.Cleanup(func() { r.stop() })
	return r
}

func (r *rig) newStore() *Store {
	core, logged := observer.New(zap.InfoLevel)
	r.logged = logged
	return NewStore(StoreOptions{
		Disk: r.disk, Codecs: r.codecs, MaxOpenFiles: r.maxOpen, Log: zap.New(core),
		Fatal: func(err error) {
			r.fatalMu.Lock()
			defer r.fatalMu.Unlock()
			r.fatals = append(r.fatals, err)
		},
		LowerCheckpoint: func(_ string, to Checkpoint) error {
			r.lowerRecorded(to)
			return nil
		},
		RaiseCheckpoint: func(string, Checkpoint) error {
			r.checkpoint = r.Checkpoint()
			return nil
		},
	})
}

func (r *rig) lowerRecorded(to Checkpoint) {
	c := &r.checkpoint
	c.RecoveryPoint, c.StartOffset = min(c.RecoveryPoint, to.RecoveryPoint), min(c.StartOffset, to.StartOffset)
	c.HighWatermark, c.CleanedTo = min(c.HighWatermark, to.HighWatermark), min(c.CleanedTo, to.CleanedTo)
}

func (r *rig) mem() *vfs.Mem { return r.disk.(*vfs.Mem) }

func (r *rig) stop() {
	r.Discard()
	r.store.Wait()
}

func (r *rig) open(disk vfs.FS, checkpoint Checkpoint, closedCleanly bool) {
	r.t.Helper()
	r.stop()
	r.disk = disk
	log, err := r.newStore().Open(r.dir, r.settings, checkpoint, closedCleanly)
	check(r.t, err)
	r.Log = log
	r.store.Wait()
}

// restart closes the log, lets meanwhile work on its files, and opens it.
func (r *rig) restart(meanwhile func()) {
	r.t.Helper()
	check(r.t, r.Close())
	r.store.Wait()
	meanwhile()
	r.open(r.disk, r.Checkpoint(), true)
}

// kill is restart without the close, and without a checkpoint.
func (r *rig) kill(meanwhile func()) {
	r.t.Helper()
	r.store.Wait()
	r.stop()
	meanwhile()
	r.open(r.disk, Checkpoint{}, false)
}

func (r *rig) losePower(rng *rand.Rand) {
	r.t.Helper()
	recorded := r.Checkpoint() // first, or a seal in the background could raise it past what the disk keeps
	r.open(r.mem().Crash(rng), recorded, false)
}

func (r *rig) append(b record.Batch) Appended {
	r.t.Helper()
	appended, err := r.Append(b, max(r.LatestEpoch(), 0))
	check(r.t, err)
	return appended
}

// fill appends batches of one record from producer 7. Each has its offset as
// its sequence, and ten times that as its timestamp.
func (r *rig) fill(count int) {
	r.t.Helper()
	for range count {
		r.append(fillBatch(r.End().Offset))
	}
	r.store.Wait()
}

func fillBatch(offset int64) record.Batch { return producerBatch(7, int32(offset), 100, 10*offset) }

func (r *rig) read(from Position, maxBytes int, atLeastOne bool) ([]byte, Position) {
	r.t.Helper()
	section, next, err := r.Read(from, r.End(), maxBytes, atLeastOne)
	check(r.t, err)
	defer section.Release()
	data, err := section.AppendTo(nil)
	check(r.t, err)
	return data, next
}

func (r *rig) locate(offset int64) Position {
	r.t.Helper()
	position, err := r.Locate(offset)
	check(r.t, err)
	return position
}

func (r *rig) readAll() []byte {
	r.t.Helper()
	var all []byte
	for from := r.locate(r.StartOffset()); r.BytesBetween(from, r.End()) > 0; {
		var data []byte
		data, from = r.read(from, math.MaxInt32, false)
		all = append(all, data...)
	}
	return all
}

// files returns the paths of the files whose names contain part.
func (r *rig) files(part string) []string {
	r.t.Helper()
	entries, err := r.disk.ReadDir(r.dir)
	check(r.t, err)
	var paths []string
	for _, entry := range entries {
		if strings.Contains(entry.Name(), part) {
			paths = append(paths, filepath.Join(r.dir, entry.Name()))
		}
	}
	return paths
}

func (r *rig) content(path string) []byte {
	r.t.Helper()
	content, err := vfs.ReadFile(r.disk, path)
	check(r.t, err)
	return content
}

func (r *rig) edit(path string, change func([]byte) []byte) {
	r.t.Helper()
	check(r.t, vfs.WriteFile(r.disk, path, change(r.content(path))))
}

// operations records what is done to a disk.
type operations struct {
	mu   sync.Mutex
	done []string
}

func watch(disk *vfs.Mem) *operations {
	o := &operations{}
	disk.SetFault(func(op vfs.Op, path string) error {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.done = append(o.done, string(op)+" "+path)
		return nil
	})
	return o
}

// count counts the operations whose name starts with op, on paths that end in suffix.
func (o *operations) count(op vfs.Op, suffix string) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	n := 0
	for _, done := range o.done {
		if strings.HasPrefix(done, string(op)) && strings.HasSuffix(done, suffix) {
			n++
		}
	}
	return n
}

func equal[T comparable](t tester, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %+v, want %+v", what, got, want)
	}
}

func wantError(t tester, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

// fillBytes is the size of each batch that fill appends.
const fillBytes = 170

// filled returns the batches of fill from one offset up to another, as a leader stores them.
func filled(from, until int64, epoch int32) []byte {
	var batches []byte
	for offset := from; offset < until; offset++ {
		b := fillBatch(offset)
		b.SetBaseOffset(offset)
		b.SetLeaderEpoch(epoch)
		batches = append(batches, b...)
	}
	return batches
}

func (r *rig) replicate(batches []byte) Appended {
	r.t.Helper()
	appended, err := r.AppendReplicated(batches, math.MaxInt32)
	check(r.t, err)
	r.store.Wait()
	return appended
}

func (r *rig) wantContent(want ...[]byte) {
	r.t.Helper()
	if got, want := r.readAll(), slices.Concat(want...); !bytes.Equal(got, want) {
		r.t.Fatalf("the log's %d bytes, up to offset %d, are not the %d wanted", len(got), r.End().Offset, len(want))
	}
}

// wantFilled demands that the log is what fill makes, by every way of reading it.
func (r *rig) wantFilled(count int64) {
	r.t.Helper()
	r.wantContent(filled(0, count, 0))
	for offset := range count {
		equal(r.t, "the located offset", r.locate(offset).Offset, offset)
		found, _, err := r.FindTimestamp(10*offset - 1)
		check(r.t, err)
		equal(r.t, "the record found by time", found, Found{Offset: offset, Timestamp: 10 * offset})
	}
	if count > 0 {
		equal(r.t, "a retry's Duplicate", r.append(fillBatch(count-1)).Duplicate, true)
	}
}

// fail has operations of one kind fail, on paths that contain part.
func (r *rig) fail(failing vfs.Op, part string, err error) {
	r.mem().SetFault(func(op vfs.Op, path string) error {
		if op == failing && strings.Contains(path, part) {
			return err
		}
		return nil
	})
}

const errFull = syscall.ENOSPC

// thinned is what cleaning makes of b: its offsets, epoch and sequences, with a
// record for each timestamp. One without records keeps its greatest time.
func thinned(b record.Batch, valueBytes int, timestamps ...int64) record.Batch {
	const crcAt, attributesAt, lastOffsetDeltaAt, maxTimestampAt = 17, 21, 23, 35
	thin := producerBatch(b.ProducerID(), b.BaseSequence(), valueBytes, timestamps...)
	thin.SetBaseOffset(b.BaseOffset())
	thin.SetLeaderEpoch(b.LeaderEpoch())
	binary.BigEndian.PutUint32(thin[lastOffsetDeltaAt:], uint32(b.LastOffset()-b.BaseOffset()))
	if len(timestamps) == 0 {
		binary.BigEndian.PutUint64(thin[maxTimestampAt:], uint64(b.MaxTimestamp()))
	}
	binary.BigEndian.PutUint32(thin[crcAt:], crc32.Checksum(thin[attributesAt:], castagnoli()))
	return thin
}

// only returns the batches of fill at these offsets.
func only(offsets ...int64) (batches []byte) {
	for _, offset := range offsets {
		batches = append(batches, filled(offset, offset+1, 0)...)
	}
	return batches
}

func (r *rig) beginRewrite(from, until int64, batches []byte) (*Rewriter, error) {
	w, err := r.Rewrite(from, until, r.End())
	for ; err == nil && len(batches) > 0; batches = batches[len(firstBatch(batches)):] {
		if err = w.Append(firstBatch(batches)); err != nil {
			w.Abort()
		}
	}
	return w, err
}

func (r *rig) tryRewrite(from, until int64, batches []byte) error {
	w, err := r.beginRewrite(from, until, batches)
	if err != nil {
		return err
	}
	return w.Commit()
}

func (r *rig) scanned(from, until int64) (batches []byte) {
	r.t.Helper()
	check(r.t, r.Scan(context.Background(), from, until, func(b record.Batch) error {
		batches = append(batches, b...)
		return nil
	}))
	return batches
}

// LatestEpoch returns the newest leader epoch, or kafka.NoEpoch.
func (l *Log) LatestEpoch() int32 {
	e, _ := l.epochsAndEnd()
	return e.latest()
}
