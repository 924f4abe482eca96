package commitlog

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// modelBatch is a batch that the log should hold.
type modelBatch struct {
	record.Batch
	timestamps []int64
}

// machine runs a log beside a plain list of its batches.
type machine struct {
	*rig
	batches []modelBatch
	// base is where the first batch belongs, and start the log's start offset.
	base, start int64
	// durable counts the batches that must survive a power loss.
	durable int
	epoch   int32
	gone    []goneBatch
	// disturbed says that the files which stand in for a lost checkpoint may be gone.
	disturbed bool
	// held is a position that the log heldBy gave out, and has not cut.
	held   Position
	heldBy *Log
}

func TestLogAgreesWithModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		settings := defaultSettings()
		settings.SegmentBytes = rapid.SampledFrom([]int{1200, 4000, 1 << 20}).Draw(t, "segment.bytes")
		settings.SegmentIndexBytes = rapid.SampledFrom([]int{4, 64, 1 << 20}).Draw(t, "segment.index.bytes")
		settings.IndexIntervalBytes = rapid.SampledFrom([]int{0, 300, 4096}).Draw(t, "index.interval.bytes")
		settings.FlushMessages = rapid.SampledFrom([]int64{1, 7, settings.FlushMessages, settings.FlushMessages}).Draw(t, "flush.messages")
		m := &machine{rig: newRig(t, settings)}
		t.Repeat(map[string]func(*rapid.T){
			"":                    m.verify,
			"work":                m.work,
			"more work":           m.work,
			"checkpoint":          func(*rapid.T) { m.checkpoint = m.Checkpoint() },
			"truncate":            func(t *rapid.T) { check(t, m.shorten(t)) },
			"crash in truncation": m.crashInTruncation,
			"advance start":       m.advanceStart,
			"save start":          m.saveStart,
			"delete":              m.deleteSome,
			"crash in deletion":   m.crashInDeletion,
			"rewrite":             m.rewriteSome,
			"crash in rewrite":    m.crashInRewrite,
			"full disk":           m.workOnFullDisk,
			"restart":             m.restartCleanly,
			"crash":               m.crash,
		})
	})
}

func (m *machine) end() int64 {
	if len(m.batches) == 0 {
		return m.base
	}
	return m.batches[len(m.batches)-1].NextOffset()
}

func (m *machine) lastOf(producerID int64) (last record.Batch) {
	for _, b := range m.batches {
		if b.ProducerID() == producerID {
			last = b.Batch
		}
	}
	return last
}

func (m *machine) drawBatch(t *rapid.T) modelBatch {
	id, sequence := rapid.Int64Range(-1, 2).Draw(t, "producer"), int32(0)
	switch last, gone := m.lastOf(id), m.goneLastOf(id); {
	case gone.deleted:
		sequence = gone.LastSequence() + 1
	case gone.Batch != nil:
		id = kafka.NoProducerID // a truncation has left it with a last batch that was cleaned away
	case last != nil:
		sequence = last.LastSequence() + 1
	}
	timestamps := rapid.SliceOfN(rapid.Int64Range(0, 40), 1, 3).Draw(t, "timestamps")
	for i := range timestamps {
		timestamps[i] += m.end()
	}
	return modelBatch{Batch: producerBatch(id, sequence, rapid.IntRange(0, 300).Draw(t, "value bytes"), timestamps...), timestamps: timestamps}
}

// tryAppend returns the error of the append, or of the sync that it owes.
func (m *machine) tryAppend(t *rapid.T) error {
	b := m.drawBatch(t)
	appended, err := m.Append(b.Batch, m.epoch)
	if err != nil {
		return err
	}
	if appended.BaseOffset != m.end() || appended.Duplicate || appended.End != m.End() {
		t.Fatalf("appended %+v at offset %d", appended, m.end())
	}
	m.batches = append(m.batches, b)
	if appended.OwesSync {
		return m.trySync()
	}
	return nil
}

// tryReplicate takes batches from a leader, whose epochs may lie below one
// that this log began and left empty.
func (m *machine) tryReplicate(t *rapid.T) error {
	var sent []byte
	before, epoch := len(m.batches), max(m.LastBatchEpoch(), 0)
	for range rapid.IntRange(1, 6).Draw(t, "batches") {
		b := m.drawBatch(t)
		epoch += rapid.SampledFrom([]int32{0, 0, 0, 1}).Draw(t, "new epoch")
		b.SetBaseOffset(m.end())
		b.SetLeaderEpoch(epoch)
		if rapid.IntRange(0, 5).Draw(t, "cleaned") == 5 {
			b.SetBaseOffset(m.end() + rapid.Int64Range(0, 4).Draw(t, "gap"))
			b = drawThinned(t, b)
		}
		m.batches, sent = append(m.batches, b), append(sent, b.Batch...)
	}
	m.epoch = max(m.epoch, epoch) + 1
	appended, err := m.AppendReplicated(sent, m.epoch-1)
	if err != nil {
		m.dropAbove(appended.End.Offset)
	}
	if len(m.batches) < before || appended.End != m.End() || appended.End.Offset != m.end() {
		t.Fatalf("replicated %+v up to offset %d", appended, m.end())
	}
	if appended.OwesSync {
		return errors.Join(err, m.trySync())
	}
	return err
}

func (m *machine) lastBatchEpoch() int32 {
	if len(m.batches) == 0 {
		return kafka.NoEpoch
	}
	return m.batches[len(m.batches)-1].LeaderEpoch()
}

func (m *machine) dropAbove(end int64) {
	for len(m.batches) > 0 && m.end() > end {
		m.batches = m.batches[:len(m.batches)-1]
	}
	m.gone = slices.DeleteFunc(m.gone, func(b goneBatch) bool { return b.NextOffset() > m.end() })
}

// shorten truncates the log, or now and then restarts it.
func (m *machine) shorten(t *rapid.T) (err error) {
	defer m.store.Wait()
	m.epoch, m.disturbed = m.epoch+1, true
	offset, restart := max(m.end()-rapid.Int64Range(-1, 25).Draw(t, "records"), 0), rapid.IntRange(0, 7).Draw(t, "restart") == 7
	if restart {
		offset += rapid.Int64Range(0, 30).Draw(t, "ahead")
		err = m.RestartAt(offset)
	} else {
		err = m.TruncateTo(offset)
	}
	if restart || offset < m.base {
		m.batches, m.gone, m.base, m.start, m.heldBy = nil, nil, offset, offset, nil
	}
	if m.dropAbove(offset); m.held.Offset > m.end() {
		m.heldBy = nil
	}
	m.start, m.durable = min(m.start, m.end()), min(m.durable, len(m.batches))
	return err
}

func (m *machine) advanceStart(t *rapid.T) {
	offset := m.start + rapid.Int64Range(-1, 4).Draw(t, "records")
	m.AdvanceStart(offset)
	m.start = max(m.start, min(offset, m.end()))
}

func (m *machine) trySync() error {
	err := m.Sync(m.end())
	if err == nil {
		m.durable = len(m.batches)
	}
	return err
}

// step does one thing that a running broker does.
func (m *machine) step(t *rapid.T) error {
	defer m.store.Wait()
	switch rapid.IntRange(0, 9).Draw(t, "step") {
	case 9:
		return m.trySync()
	case 8:
		m.epoch += rapid.Int32Range(1, 2).Draw(t, "epochs")
		return m.BeginEpoch(m.epoch)
	case 7, 6:
		return m.tryReplicate(t)
	}
	return m.tryAppend(t)
}

func (m *machine) work(t *rapid.T) {
	for range rapid.IntRange(1, 6).Draw(t, "steps") {
		check(t, m.step(t))
	}
}

func (m *machine) workOnFullDisk(t *rapid.T) {
	var mu sync.Mutex
	failing := rapid.Uint32().Draw(t, "failing operations")
	m.mem().SetFault(func(op vfs.Op, _ string) error {
		mu.Lock()
		defer mu.Unlock()
		if failing >>= 1; failing&1 == 0 || op == vfs.OpSync || op == vfs.OpSyncDir {
			return nil
		}
		return syscall.ENOSPC
	})
	for range 4 {
		if err := m.step(t); err != nil && !errors.Is(err, kafka.StorageError) {
			t.Fatalf("got %v, want a storage error", err)
		}
	}
	m.mem().SetFault(nil)
}

func (m *machine) restartCleanly(t *rapid.T) {
	check(t, m.Close())
	m.store.Wait()
	m.durable, m.checkpoint = len(m.batches), m.Checkpoint()
	lost := rapid.IntRange(0, 4).Draw(t, "lost checkpoint") == 4 && !m.disturbed
	if lost {
		m.checkpoint = Checkpoint{}
	} else {
		m.damageDerivedFiles(t)
	}
	disk := m.mem()
	if rapid.Bool().Draw(t, "power loss") {
		disk = m.afterPowerLoss(t, disk)
	}
	if m.reopen(t, disk, true, m.base); lost {
		m.checkpoint = m.Checkpoint()
	}
}

func (m *machine) afterPowerLoss(t *rapid.T, disk *vfs.Mem) *vfs.Mem {
	if seed := rapid.Uint64().Draw(t, "seed"); seed != 0 {
		return disk.Crash(rand.New(rand.NewPCG(seed, 0)))
	}
	return disk.Crash(nil)
}

// freezer copies a disk before one of its operations.
type freezer struct {
	mu     sync.Mutex
	frozen *vfs.Mem
}

func freezeAfter(disk *vfs.Mem, operations int) *freezer {
	f := &freezer{}
	disk.SetFault(func(op vfs.Op, _ string) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		if op == vfs.OpRead {
			return nil
		}
		if operations--; operations == -1 {
			f.frozen = disk.Clone()
		}
		return nil
	})
	return f
}

func (m *machine) crashInTruncation(t *rapid.T) {
	before, gone, base, durable := slices.Clone(m.batches), slices.Clone(m.gone), m.base, m.durable
	f := freezeAfter(m.mem(), rapid.IntRange(0, 40).Draw(t, "operations"))
	check(t, m.shorten(t))
	m.stop()
	m.mem().SetFault(nil)
	disk, mustStay := m.mem(), len(m.batches)
	if f.frozen != nil {
		disk = f.frozen
	}
	if rapid.Bool().Draw(t, "power loss") {
		disk, mustStay = m.afterPowerLoss(t, disk), min(mustStay, durable)
	}
	bases := []int64{m.base}
	if f.frozen != nil {
		m.batches, m.gone, bases = before, gone, append(bases, base)
	}
	m.reopen(t, disk, false, bases...)
	if len(m.batches) < mustStay {
		t.Fatalf("%d batches are left of %d", len(m.batches), mustStay)
	}
}

// crash stops the process, or the machine, before any one disk operation of
// some work, of a close, or of the recovery from a kill.
func (m *machine) crash(t *rapid.T) {
	disk := m.mem()
	f := freezeAfter(disk, rapid.IntRange(0, 60).Draw(t, "operations"))
	durable, acknowledged := m.durable, len(m.batches)
	for i := 0; i < 6 && f.frozen == nil; i++ {
		if check(t, m.step(t)); f.frozen == nil {
			durable, acknowledged = m.durable, len(m.batches)
		}
	}
	if rapid.Bool().Draw(t, "closing") {
		check(t, m.Close())
	} else {
		m.open(disk, m.checkpoint, false)
	}
	m.stop()
	disk.SetFault(nil)
	frozen := cmp.Or(f.frozen, disk)
	m.durable = durable
	if rapid.Bool().Draw(t, "power loss") {
		frozen, acknowledged = m.afterPowerLoss(t, frozen), durable
	}
	m.reopen(t, frozen, false, m.base)
	if len(m.batches) < acknowledged {
		t.Fatalf("%d batches are left of %d", len(m.batches), acknowledged)
	}
}

// reopen does what package logdir does, and drops from the model what was lost.
// The log must begin at one of the bases.
func (m *machine) reopen(t *rapid.T, disk *vfs.Mem, closedCleanly bool, bases ...int64) {
	id, err := TopicID(disk, m.dir)
	if !errors.Is(err, fs.ErrNotExist) {
		check(t, err)
	}
	if id == testTopicID() {
		m.open(disk, m.checkpoint, closedCleanly)
	} else {
		check(t, disk.RemoveAll(m.dir))
		m.disk = disk
		m.Log, err = m.newStore().Create(m.dir, testTopicID(), m.settings)
		check(t, err)
		m.checkpoint, bases = Checkpoint{}, []int64{0}
	}
	m.base, m.start = m.SegmentOffsets()[0], m.StartOffset()
	if !slices.Contains(bases, m.base) || m.start != m.base && m.start != min(m.checkpoint.StartOffset, m.End().Offset) {
		t.Fatalf("the log begins at %d and starts at %d, want one of %v and %+v", m.base, m.start, bases, m.checkpoint)
	}
	end := m.End().Offset
	m.lowerRecorded(Checkpoint{RecoveryPoint: m.Checkpoint().RecoveryPoint, StartOffset: m.start, HighWatermark: end})
	if m.dropAbove(end); end == m.base {
		m.batches = nil
	}
	if len(m.batches) < m.durable {
		t.Fatalf("%d batches are left of %d durable ones", len(m.batches), m.durable)
	}
	if !closedCleanly {
		m.epoch++
	}
}

func (m *machine) damageDerivedFiles(t *rapid.T) {
	derived := slices.DeleteFunc(m.files(""), func(path string) bool {
		return strings.Contains(path, logSuffix) || strings.HasSuffix(path, metadataName) || strings.HasSuffix(path, compactedName)
	})
	for range rapid.IntRange(0, min(len(derived), 5)).Draw(t, "damaged files") {
		m.disturbed = true
		path := rapid.SampledFrom(derived).Draw(t, "file")
		content, _ := vfs.ReadFile(m.disk, path)
		at := rapid.IntRange(0, max(len(content)-1, 0)).Draw(t, "at")
		kind := rapid.SampledFrom([]string{"remove", "shorten", "flip", "swap"}).Draw(t, "damage")
		if strings.HasSuffix(path, epochsName) && kind != "remove" {
			kind = "shorten" // it has no checksum to show one wrong digit
		}
		switch {
		case kind == "remove" || len(content) == 0:
			check(t, removeIfPresent(m.disk, path))
			continue
		case kind == "shorten":
			content = content[:at/4*4]
		case kind == "flip" || strings.HasSuffix(path, snapshotSuffix):
			content[at] ^= 1
		default:
			others := m.files(path[strings.LastIndex(path, "."):])
			content = m.content(rapid.SampledFrom(others).Draw(t, "source"))
		}
		check(t, vfs.WriteFile(m.disk, path, content))
	}
}

func (m *machine) verify(t *rapid.T) {
	var want []byte
	size := 0
	for _, b := range m.batches {
		if size += len(b.Batch); b.LastOffset() >= m.start {
			want = append(want, b.Batch...)
		}
		if got := m.EpochAt(b.BaseOffset()); got != b.LeaderEpoch() {
			t.Fatalf("offset %d has epoch %d, want %d", b.BaseOffset(), got, b.LeaderEpoch())
		}
	}
	if got := m.readAll(); !bytes.Equal(got, want) || m.End().Offset != m.end() || m.Size() != int64(size) {
		t.Fatalf("the log has %d bytes and ends at %d, want %d and %d", len(got), m.End().Offset, len(want), m.end())
	}
	knowsEpoch := len(m.batches) > 0 || len(m.gone) == 0
	if m.StartOffset() != m.start || knowsEpoch && m.LastBatchEpoch() != m.lastBatchEpoch() || m.Settled().Offset > m.end() {
		t.Fatalf("start %d, last epoch %d, settled %+v; want %d and %d", m.StartOffset(), m.LastBatchEpoch(), m.Settled(), m.start, m.lastBatchEpoch())
	}
	if len(m.fatals) > 0 {
		t.Fatalf("fatal: %v", m.fatals)
	}
	m.verifyRetries(t)
	m.verifyHeld(t)
	// Lookups repair indexes, so some damage must be left for appends and crashes to meet.
	if m.start < m.end() && rapid.Bool().Draw(t, "look up") {
		for range 4 {
			m.verifyRead(t)
			m.verifyTimeLookup(t)
		}
		if !bytes.Equal(m.scanned(m.start, m.end()), want) {
			t.Fatalf("a scan differs from the model")
		}
	}
}

func (m *machine) verifyRetries(t *rapid.T) {
	for id := range int64(3) {
		if gone := m.goneLastOf(id); gone.Batch != nil {
			if _, _, err := m.producers.Check(producerBatch(id, gone.LastSequence()+1, 0, 0), producer.Origin{}, false); gone.deleted && err != nil {
				t.Fatalf("producer %d cannot go on after its deleted batch: %v", id, err)
			}
		} else if last := m.lastOf(id); last != nil {
			retry := record.Batch(bytes.Clone(last))
			retry.SetBaseOffset(0)
			if got, err := m.Append(retry, m.epoch); err != nil || !got.Duplicate || got.BaseOffset != last.BaseOffset() {
				t.Fatalf("a retry of offset %d gave %+v, %v", last.BaseOffset(), got, err)
			}
		} else if _, isDuplicate, err := m.producers.Check(producerBatch(id, 0, 0, 0), producer.Origin{}, false); isDuplicate || err != nil {
			t.Fatalf("producer %d is remembered without a batch: %v", id, err)
		}
	}
}

func (m *machine) verifyRead(t *rapid.T) {
	offset := rapid.Int64Range(m.start, m.end()-1).Draw(t, "offset")
	maxBytes, atLeastOne := rapid.IntRange(0, 2500).Draw(t, "max bytes"), rapid.Bool().Draw(t, "at least one")
	first := slices.IndexFunc(m.batches, func(b modelBatch) bool { return b.LastOffset() >= offset })
	var want []byte
	wantNext := m.batches[first].BaseOffset()
	segments := m.view().segments
	for i, b := range m.batches[first:] {
		fits := len(want)+len(b.Batch) <= maxBytes || i == 0 && atLeastOne
		if !fits || holding(segments, b.BaseOffset()) != holding(segments, m.batches[first].BaseOffset()) {
			break
		}
		want, wantNext = append(want, b.Batch...), b.NextOffset()
	}
	if got, next := m.read(m.locate(offset), maxBytes, atLeastOne); !bytes.Equal(got, want) || wantNext >= m.start && next.at != m.locate(wantNext).at {
		t.Fatalf("read %d bytes up to %+v, want %d up to offset %d", len(got), next, len(want), wantNext)
	}
}

func (m *machine) verifyTimeLookup(t *rapid.T) {
	target := rapid.Int64Range(0, m.end()+41).Draw(t, "time")
	var want Found
	var wantMax Found
	wantOK, wantMaxOK := false, false
	for _, b := range m.batches {
		for i, timestamp := range b.timestamps {
			here := Found{Offset: b.BaseOffset() + int64(i), Timestamp: timestamp, LeaderEpoch: b.LeaderEpoch()}
			if here.Offset < m.start {
				continue
			}
			if timestamp >= target && !wantOK {
				want, wantOK = here, true
			}
			if timestamp > wantMax.Timestamp || !wantMaxOK {
				wantMax, wantMaxOK = here, true
			}
		}
	}
	if got, ok, err := m.FindTimestamp(target); got != want || ok != wantOK || err != nil {
		t.Fatalf("found %+v, %v, %v; want %+v, %v", got, ok, err, want, wantOK)
	}
	if got, ok, err := m.FindMaxTimestamp(); got != wantMax || ok != wantMaxOK || err != nil {
		t.Fatalf("the greatest time is %+v, %v, %v; want %+v", got, ok, err, wantMax)
	}
}
