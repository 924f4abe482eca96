package cleaner

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// lifetime is the state machine of the property test.
type lifetime struct {
	*compacted
	synced     int64
	producerID int64
	sequence   int32
}

func TestCompactionKeepsTheLatestValueOfEveryKey(t *testing.T) {
	codecs := record.NewCodecs()
	rapid.Check(t, func(t *rapid.T) {
		l := &lifetime{compacted: newCompacted(t, "table", codecs)}
		t.Repeat(map[string]func(*rapid.T){
			"":            func(*rapid.T) { l.check() },
			"write":       l.writeSome,
			"write more":  l.writeSome,
			"write again": l.writeSome,
			"clean":       func(t *rapid.T) { l.reconfigure(t); l.clean() },
			"interrupt":   l.crashWhileCleaning,
			"fill disk":   l.fillDiskWhileCleaning,
			"truncate":    l.truncate,
			"restart":     func(*rapid.T) { l.restart(); l.synced = int64(len(l.history)) },
			"crash":       func(t *rapid.T) { l.recoverOn(t, drawCrash(t)(l.disk)) },
		})
		l.finish()
	})
}

func (l *lifetime) writeSome(t *rapid.T) {
	// Keys share their starts, and end on both sides of the hash's blocks.
	keys := rapid.SampledFrom([]string{"", "a", "a\x00", "b", "c", strings.Repeat("k", 12), strings.Repeat("k", 13), strings.Repeat("k", 29)})
	for range rapid.IntRange(1, 4).Draw(t, "batches") {
		var texts []string
		for i, key := range rapid.SliceOfN(keys, 1, 5).Draw(t, "keys") {
			value := fmt.Sprint("=", len(l.history)+i)
			texts = append(texts, key+rapid.SampledFrom([]string{value, value, "", "="}).Draw(t, "value"))
		}
		builder := batchOfTexts(texts...)
		if rapid.Bool().Draw(t, "idempotent") {
			builder.SetProducer(l.producerID, 0, l.sequence)
			l.sequence += int32(len(texts))
		}
		b, err := l.codecs.Compress(builder.Batch(), kafka.Codec(rapid.IntRange(0, int(kafka.Zstd)).Draw(t, "codec")))
		succeed(t, err)
		if rapid.Bool().Draw(t, "roll") {
			l.appendRolling(b)
		} else {
			l.append(b)
		}
	}
}

func (l *lifetime) reconfigure(t *rapid.T) {
	l.settings.DedupeBufferBytes = rapid.SampledFrom([]int64{1 << 20, 0, 4 * slotBytes, 6 * slotBytes}).Draw(t, "map bytes")
	l.Policy.SegmentBytes = rapid.SampledFrom([]int{1, 400, 1 << 20}).Draw(t, "segment.bytes")
	l.Policy.DeleteRetentionMs = rapid.SampledFrom([]int64{0, 0, 0, math.MaxInt64}).Draw(t, "delete.retention.ms")
	l.HighWatermark = max(l.committed(), int64(len(l.history)-rapid.IntRange(0, 8).Draw(t, "uncommitted")))
}

func (l *lifetime) committed() int64 {
	if l.HighWatermark == math.MaxInt64 {
		return 0
	}
	return min(l.HighWatermark, int64(len(l.history)))
}

// drawCrash picks between a killed process and a power loss.
func drawCrash(t *rapid.T) func(*vfs.Mem) *vfs.Mem {
	switch seed := rapid.Uint64().Draw(t, "crash"); seed % 4 {
	case 0:
		return (*vfs.Mem).Clone
	case 1:
		return func(disk *vfs.Mem) *vfs.Mem { return disk.Crash(nil) }
	default:
		return func(disk *vfs.Mem) *vfs.Mem { return disk.Crash(rand.New(rand.NewPCG(seed, 0))) }
	}
}

func (l *lifetime) recoverOn(t *rapid.T, disk *vfs.Mem) {
	written := len(l.history)
	l.resumeOn(disk)
	if int64(len(l.history)) < l.synced {
		t.Fatalf("the log ends at %d, and %d were synced", len(l.history), l.synced)
	}
	if len(l.history) < written {
		l.forgetLostWrites()
	}
}

func (l *lifetime) forgetLostWrites() {
	l.producerID, l.sequence = l.producerID+1, 0
	l.HighWatermark, l.synced = l.committed(), min(l.synced, int64(len(l.history)))
}

func (l *lifetime) truncate(t *rapid.T) {
	succeed(t, l.Log.Log.TruncateTo(rapid.Int64Range(l.committed(), int64(len(l.history))).Draw(t, "offset")))
	l.history = l.history[:l.Log.Log.End().Offset]
	l.forgetLostWrites()
}

// atEachChange calls visit, one call at a time, before each operation that changes the disk.
// No call comes after stop has returned.
func atEachChange(disk *vfs.Mem, visit func(vfs.Op) error) (stop func()) {
	var mu sync.Mutex
	var stopped bool
	disk.SetFault(func(op vfs.Op, _ string) error {
		mu.Lock()
		defer mu.Unlock()
		if op == vfs.OpRead || stopped {
			return nil
		}
		return visit(op)
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
	}
}

func (l *lifetime) crashWhileCleaning(t *rapid.T) {
	l.reconfigure(t)
	crash, countdown := drawCrash(t), rapid.IntRange(0, 60).Draw(t, "operations")
	var left *vfs.Mem
	stop := atEachChange(l.disk, func(vfs.Op) error {
		if countdown--; countdown == -1 {
			left = crash(l.disk)
		}
		return nil
	})
	l.clean()
	if stop(); left == nil {
		left = crash(l.disk)
	}
	l.recoverOn(t, left)
}

func (l *lifetime) fillDiskWhileCleaning(t *rapid.T) {
	l.reconfigure(t)
	countdown := rapid.IntRange(0, 6).Draw(t, "writes")
	defer atEachChange(l.disk, func(op vfs.Op) error {
		if op != vfs.OpWrite {
			return nil
		}
		if countdown--; countdown < 0 {
			return syscall.ENOSPC
		}
		return nil
	})()
	if b := l.backlog(); b.dirtyRatio > 0 {
		if err := l.tryCleaning(b); !errors.Is(err, syscall.ENOSPC) {
			succeed(t, err)
		}
	}
}

// finish shows that cleanings reach the end, even with room for one key.
func (l *lifetime) finish() {
	l.writeSegment("last=1")
	l.HighWatermark = math.MaxInt64
	for range l.history {
		l.clean()
	}
	same(l.t, "cleaned to", l.Log.Log.CleanedTo(), int64(len(l.history)-1))
	l.check()
}

func TestPowerLossAtEveryStepOfACleaning(t *testing.T) {
	p := newCompacted(t, "table", record.NewCodecs())
	p.writeSegment("a=1 b=1 c=1", "d=1")
	p.writeSegment("a e=1")
	p.writeSegment("f=1 f=2")
	p.clean()
	// This cleaning merges, empties a segment, leaves one alone, removes a tombstone and stamps another.
	p.writeSegment("g=" + strings.Repeat("1", 300))
	p.writeSegment("h=" + strings.Repeat("1", 300))
	p.writeSegment("b=2 c", "g=2 f=3")
	p.writeSegment("i=1")
	p.restart()
	p.Policy.SegmentBytes = 300

	rng := rand.New(rand.NewPCG(1, 2))
	var disks []*vfs.Mem
	crash := func(vfs.Op) error {
		disks = append(disks, p.disk.Clone(), p.disk.Crash(nil), p.disk.Crash(rng), p.disk.Crash(rng))
		return nil
	}
	stop := atEachChange(p.disk, crash)
	p.clean()
	stop()
	succeed(t, crash(""))
	p.wantTexts("d=1", "e=1", p.history[9].Text, "b=2 c", "g=2 f=3", "i=1")

	written := len(p.history)
	t.Logf("%d crashes", len(disks))
	for _, disk := range disks {
		p.resumeOn(disk)
		same(t, "the log's end", len(p.history), written)
		p.check()
		p.clean()
		p.check()
		same(t, "cleaned to", p.Log.Log.CleanedTo(), int64(written-1))
	}
}

func TestAValueIsDurableBeforeItReplacesAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newTable(t)
		p.Policy.SegmentBytes = 1
		p.writeSegment("a=1")
		p.writeSegment("b=1")
		p.restart()

		// Other partitions hold up the workers that would sync this one's rolled segments.
		release := make(chan struct{})
		p.disk.SetFault(func(op vfs.Op, path string) error {
			if op == vfs.OpSync && strings.Contains(path, "slow") {
				<-release
			}
			return nil
		})
		tight := p.logSettings()
		tight.SegmentBytes = 100
		for i := range 8 {
			slow, err := p.dirs.BeginOpen(kafka.TopicPartition{Topic: "slow", Partition: int32(i)}, kafka.UUID{2}, tight)()
			succeed(t, err)
			for range 2 {
				_, err = slow.Append(batchOfTexts("a=1").Batch(), 0)
				succeed(t, err)
			}
		}
		p.writeSegment("a=2")
		p.writeSegment("x=1")
		synctest.Wait()
		if data, _ := vfs.ReadFile(p.disk.Crash(nil), "/data/table-0/00000000000000000002.log"); len(data) > 0 {
			t.Error("the new value is durable before the cleaning, so this shows nothing")
		}

		p.clean()
		left := p.disk.Crash(nil)
		close(release)
		p.resumeOn(left)
		p.check()
	})
}

func TestAReaderAndAWriterGoOnDuringCleanings(t *testing.T) {
	p := newTable(t)
	p.Policy.DeleteRetentionMs, p.Policy.SegmentBytes = math.MaxInt64, 500
	log, written := p.Log.Log, make(chan struct{}, 20)
	var read []record.Batch
	var others errgroup.Group
	others.Go(func() error {
		for range written {
			if b := p.backlog(); b.isDue() {
				if err := p.tryCleaning(b); err != nil {
					return err
				}
			}
		}
		return nil
	})
	const batches = 400
	position := log.End()
	readOne := func() {
		section, next, err := log.Read(position, log.End(), 1, true)
		succeed(t, err)
		defer section.Release()
		data, err := section.AppendTo(nil)
		succeed(t, err)
		read, position = append(read, data), next
	}
	for i := range batches {
		text := fmt.Sprintf("k%d=%d k%d", i%7, i, i%11)
		if i%3 == 0 {
			p.writeSegment(text)
		} else {
			p.write(text)
		}
		select {
		case written <- struct{}{}:
		default:
		}
		if runtime.Gosched(); i%10 == 0 { // so the reader stays among the segments that are swapped
			readOne()
		}
	}
	close(written)
	for position.Offset < log.End().Offset {
		readOne()
	}
	succeed(t, others.Wait())
	same(t, "what the reader has", latestValues(p.entriesOf(read...)), latestValues(p.history))
	p.check()
}
