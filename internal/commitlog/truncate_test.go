package commitlog

import (
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func TestTruncationAtEveryOffset(t *testing.T) {
	for offset := range int64(11) {
		r := newRig(t, smallSegments())
		r.fill(10)
		r.RememberHighWatermark(8)
		r.restart(func() {})
		r.checkpoint = r.Checkpoint()

		check(t, r.TruncateTo(offset))
		r.wantFilled(offset)
		equal(t, "the recorded high watermark", r.checkpoint.HighWatermark, min(offset, 8))
		for _, path := range r.files("000") {
			if named, _, _ := parseName(path[len(r.dir)+1:]); named > offset {
				t.Fatalf("%s is left after a truncation to %d", path, offset)
			}
		}
		// The new batches have the old ones' sizes, so every stale file would fit.
		r.replicate(filled(offset, 10, 1))
		check(t, r.Sync(10))
		r.open(r.mem().Crash(nil), r.checkpoint, false)
		r.wantContent(filled(0, offset, 0), filled(offset, 10, 1))
	}
}

func TestTruncationTakesWholeBatches(t *testing.T) {
	r := newRig(t, defaultSettings())
	r.fill(1)
	r.append(batchOf(1, 1, 2, 3))
	r.AdvanceStart(2)
	check(t, r.TruncateTo(3))
	equal(t, "the end", r.End().Offset, 1)
	equal(t, "the start", r.StartOffset(), 1)
}

func TestTruncationAtTheEndDropsAnEmptyEpoch(t *testing.T) {
	r := newRig(t, defaultSettings())
	r.fill(2)
	check(t, r.BeginEpoch(4))
	end, operations := r.End(), watch(r.mem())
	check(t, r.TruncateTo(2))
	equal(t, "the latest epoch", r.LatestEpoch(), 0)
	equal(t, "the end", r.End(), end)
	equal(t, "the number of syncs", operations.count(vfs.OpSync, ""), 0)
}

func TestPositionsAboveATruncationAreRefused(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(8)
	kept, cut, stale, staleEnd := r.locate(3), r.locate(4), r.locate(5), r.End()
	held, _, err := r.Read(kept, staleEnd, math.MaxInt32, true)
	check(t, err)
	defer held.Release()

	check(t, r.TruncateTo(4))
	_, err = held.AppendTo(nil)
	wantError(t, err, io.ErrUnexpectedEOF)
	equal(t, "the end", r.End(), cut)
	for range 12 {
		r.append(batchOf(33, 1))
		for _, between := range [][2]Position{{kept, stale}, {stale, staleEnd}} {
			_, _, err = r.Read(between[0], between[1], 300, true)
			wantError(t, err, kafka.NotLeaderOrFollower)
		}
	}
	data, next := r.read(kept, fillBytes, false)
	equal(t, "the batch before the cut", string(data), string(filled(3, 4, 0)))
	equal(t, "the position after it", next, cut)
}

func TestRestartAtAnyOffset(t *testing.T) {
	for _, offset := range []int64{0, 2, 5, 7, 10, 1000} {
		r := newRig(t, smallSegments())
		check(t, r.RestartAt(5))
		r.fill(5)
		old := r.locate(5)
		check(t, r.RestartAt(offset))
		for range 2 {
			equal(t, "the checkpoint", r.Checkpoint(), Checkpoint{RecoveryPoint: offset, StartOffset: offset, HighWatermark: offset})
			equal(t, "the end", r.End().Offset, offset)
			equal(t, "the size", r.Size(), 0)
			equal(t, "the latest epoch", r.LatestEpoch(), kafka.NoEpoch)
			if _, _, err := r.Read(old, r.End(), 1000, true); err == nil && r.BytesBetween(old, r.End()) > 0 {
				t.Fatal("a position from before the restart can be read")
			}
			r.losePower(nil)
		}
		r.fill(4)
		r.wantContent(filled(offset, offset+4, 0))
	}
}

func TestStartOffsetOnlyRisesAndSurvivesARestart(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(3)
	r.append(batchOf(1, 99, 70, 80, 75))
	r.AdvanceStart(4)
	r.AdvanceStart(1)
	r.restart(func() {})
	_, err := r.Locate(3)
	wantError(t, err, kafka.OffsetOutOfRange)
	found, _, err := r.FindMaxTimestamp()
	check(t, err)
	equal(t, "the greatest time", found, Found{Offset: 5, Timestamp: 80})
	r.AdvanceStart(100)
	equal(t, "the start", r.StartOffset(), 7)
}

func TestTruncationChangesNothingUnlessTheCheckpointIsLowered(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(8)
	r.RememberHighWatermark(8)
	r.store.lowerCheckpoint = func(string, Checkpoint) error { return syscall.ENOSPC }
	wantError(t, r.TruncateTo(1), kafka.StorageError)
	equal(t, "the high watermark", r.RememberedHighWatermark(), 8)
	r.fill(3)
	r.wantFilled(11)
}

func TestTruncationWorksOnAFullDisk(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(4)
	r.replicate(filled(4, 8, 1))
	r.fail(vfs.OpWrite, "", syscall.ENOSPC)
	check(t, r.TruncateTo(4))
	r.store.Wait()
	r.losePower(nil)
	r.wantFilled(4)
	equal(t, "the latest epoch", r.LatestEpoch(), 0)
}

func TestHalfDoneTruncationStopsTheNode(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(8)
	r.fail(vfs.OpTruncate, "", syscall.EIO)
	wantError(t, r.TruncateTo(1), kafka.StorageError)
	r.mem().SetFault(nil)
	_, err := r.AppendReplicated(filled(1, 2, 1), 1)
	wantError(t, err, kafka.StorageError)
	equal(t, "the number of fatal errors", len(r.fatals), 1)
}

// A kill leaves the truncation visible but unsynced, and the next run builds on it.
func TestInterruptedTruncationIsSyncedByTheNextOpen(t *testing.T) {
	r := newRig(t, defaultSettings())
	r.fill(30)
	check(t, r.Sync(30))
	r.fail(vfs.OpSync, logSuffix, syscall.EIO)
	wantError(t, r.TruncateTo(1), kafka.StorageError)
	r.open(r.mem().Clone(), Checkpoint{}, false)
	r.replicate(filled(1, 30, 1))
	disk := r.mem()
	for seed := range uint64(20) {
		r.open(disk.Crash(rand.New(rand.NewPCG(seed, 0))), Checkpoint{}, false)
		r.wantContent(filled(0, 1, 0), filled(1, r.End().Offset, 1))
	}
}

func TestReadersRunBesideTruncations(t *testing.T) {
	r := newRigOn(t, vfs.OS{}, t.TempDir()+"/topic-0", smallSegments())
	r.fill(4)
	committed, done := r.End(), make(chan struct{})
	read := func() error {
		from, err := r.Locate(3)
		if err != nil {
			return err
		}
		section, _, err := r.Read(from, committed, 1000, true)
		defer section.Release()
		if data, readErr := section.AppendTo(nil); err != nil || readErr != nil || string(data) != string(filled(3, 4, 0)) {
			return errors.Join(errors.New("cannot read below the truncation"), err, readErr)
		}
		if _, err = r.Locate(8); err == nil || errors.Is(err, kafka.OffsetOutOfRange) {
			_, _, err = r.FindMaxTimestamp()
		}
		return err
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	defer close(done)
	readers.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
			}
			if err := read(); err != nil && !errors.Is(err, errTruncated) {
				t.Error(err)
				return
			}
		}
	})
	for epoch := range int32(20) {
		_, err := r.AppendReplicated(filled(4, 12, epoch), epoch)
		check(t, errors.Join(err, r.TruncateTo(4)))
	}
	r.wantFilled(4)
}
