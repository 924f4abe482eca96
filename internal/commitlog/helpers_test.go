package commitlog

import (
	"bytes"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"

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
	})
}

func (r *rig) lowerRecorded(to Checkpoint) {
	c := &r.checkpoint
	c.RecoveryPoint, c.StartOffset = min(c.RecoveryPoint, to.RecoveryPoint), min(c.StartOffset, to.StartOffset)
	c.HighWatermark = min(c.HighWatermark, to.HighWatermark)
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
	r.open(r.mem().Crash(rng), r.Checkpoint(), false)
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
