package commitlog

import (
	"math"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func flushing(messages, ms int64) Settings {
	settings := defaultSettings()
	settings.FlushMessages, settings.FlushMs = messages, ms
	return settings
}

func TestFlushMessagesHoldsBackWhatOwesASync(t *testing.T) {
	r := newRig(t, flushing(3, math.MaxInt64))
	for offset, owes := range []bool{false, false, true, false} {
		equal(t, "OwesSync", r.append(fillBatch(int64(offset))).OwesSync, owes)
	}
	equal(t, "the settled offset", r.Settled().Offset, 2)
	equal(t, "a retry's OwesSync", r.append(fillBatch(2)).OwesSync, true)
	check(t, r.Sync(3))
	equal(t, "the settled position", r.Settled(), r.End())

	equal(t, "a follower's OwesSync", r.replicate(filled(4, 7, 0)).OwesSync, true)
	equal(t, "the settled offset", r.Settled().Offset, 4)
	r.losePower(nil)
	r.wantFilled(4)
}

func TestOpenPaysTheSyncThatAKilledRunOwed(t *testing.T) {
	r := newRig(t, flushing(1, math.MaxInt64))
	r.fill(2)
	r.kill(func() {})
	r.losePower(nil)
	r.wantFilled(2)
}

func TestFlushMsSyncsOnceAndThenRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, flushing(math.MaxInt64, 100))
		operations := watch(r.mem())
		syncsAfter := func(wait time.Duration) int {
			time.Sleep(wait)
			synctest.Wait()
			return operations.count(vfs.OpSync, logSuffix)
		}
		r.fill(1)
		equal(t, "the syncs before the deadline", syncsAfter(99*time.Millisecond), 0)
		r.fill(1)
		equal(t, "the syncs at the deadline", syncsAfter(time.Millisecond), 1)
		equal(t, "the syncs of an idle log", syncsAfter(time.Hour), 1)

		r.Configure(defaultSettings())
		r.fill(1)
		equal(t, "the syncs without flush.ms", syncsAfter(time.Hour), 1)
		r.Configure(flushing(math.MaxInt64, 5))
		equal(t, "the syncs once it is set again", syncsAfter(5*time.Millisecond), 2)
		r.losePower(nil)
		r.wantFilled(3)
	})
}

func TestWritersShareASyncAndNobodyElseWaitsForIt(t *testing.T) {
	r := newRig(t, flushing(1, math.MaxInt64))
	entered, release := make(chan struct{}, 10), make(chan struct{})
	r.mem().SetFault(func(op vfs.Op, path string) error {
		if op == vfs.OpSync && strings.HasSuffix(path, logSuffix) {
			entered <- struct{}{}
			<-release
		}
		return nil
	})
	var writers sync.WaitGroup
	for offset := range int64(10) {
		r.fill(1)
		writers.Go(func() {
			if err := r.Sync(offset + 1); err != nil {
				t.Error(err)
			}
		})
		if offset == 0 {
			<-entered
		}
	}
	r.wantFilled(10)
	equal(t, "the settled offset during the sync", r.Settled().Offset, 0)
	close(release)
	writers.Wait()
	equal(t, "the further syncs", len(entered), 1)
	equal(t, "the settled offset", r.Settled().Offset, 10)
}

func TestFailedSyncIsNeverRetried(t *testing.T) {
	for name, test := range map[string]struct {
		op      vfs.Op
		part    string
		records int
	}{
		"segment":            {vfs.OpSync, logSuffix, 1},
		"partition.metadata": {vfs.OpSync, metadataName, 1},
		"directory":          {vfs.OpSyncDir, "topic", 1},
		"rolled segment":     {vfs.OpSync, logSuffix, 4},
		"index":              {vfs.OpSync, indexSuffix, 4},
		"snapshot":           {vfs.OpSync, snapshotSuffix, 4},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, smallSegments())
			r.fail(test.op, test.part, syscall.EIO)
			r.fill(test.records)
			_ = r.Sync(math.MaxInt64)
			r.mem().SetFault(nil)

			operations := watch(r.mem())
			_, err := r.Append(batchOf(1, 1), 0)
			wantError(t, err, kafka.StorageError)
			r.ResumeWork()
			r.wantContent(filled(0, int64(test.records), 0))
			wantError(t, r.Close(), kafka.StorageError)
			equal(t, "the further syncs", operations.count(vfs.OpSync, ""), 0)
			equal(t, "the recovery point", r.Checkpoint().RecoveryPoint, 0)
			equal(t, "the number of fatal errors", len(r.fatals), 1)
			wantError(t, r.fatals[0], vfs.ErrSync)
		})
	}
}

func TestFullDiskRefusesWritesAndServesReads(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(5)
	r.fail(vfs.OpWrite, "", syscall.ENOSPC)
	for range 3 {
		_, err := r.Append(fillBatch(5), 0)
		wantError(t, err, kafka.StorageError)
	}
	equal(t, "the number of log lines", r.logged.Len(), 1)
	r.wantFilled(5)
	r.restart(func() {})
	r.wantFilled(5)

	r.mem().SetFault(nil)
	r.fill(2)
	r.wantFilled(7)
	equal(t, "the number of fatal errors", len(r.fatals), 0)
}

func TestSealingResumesOnceThereIsRoom(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fail(vfs.OpWrite, vfs.TempSuffix, syscall.ENOSPC)
	r.fill(7)
	equal(t, "the recovery point", r.Checkpoint().RecoveryPoint, 0)
	r.mem().SetFault(nil)
	r.ResumeWork()
	r.store.Wait()
	equal(t, "the recovery point", r.Checkpoint().RecoveryPoint, 6)
	r.losePower(nil)
	r.wantFilled(7)
	equal(t, "what recovery logs", r.logged.Len(), 0)
}

func TestEpochsAreWrittenOnceThereIsRoom(t *testing.T) {
	for name, retry := range map[string]func(*rig){
		"by a worker": func(r *rig) { r.ResumeWork(); r.store.Wait() },
		"at close":    func(r *rig) { check(r.t, r.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, defaultSettings())
			r.fill(2)
			r.fail(vfs.OpWrite, epochsName, errFull)
			r.replicate(filled(2, 4, 3))
			r.store.Wait()
			r.mem().SetFault(nil)
			retry(r)
			equal(t, "the file", string(r.content(filepath.Join(r.dir, epochsName))), "0\n2\n0 0\n3 2\n")
		})
	}
}

func TestEpochsThatACloseCouldNotWriteAreRebuilt(t *testing.T) {
	r := newRig(t, defaultSettings())
	r.fill(2)
	r.fail(vfs.OpWrite, epochsName, errFull)
	r.replicate(filled(2, 4, 3))
	r.restart(func() { r.mem().SetFault(nil) })
	equal(t, "the epochs", string(r.epochs.encode()), "0\n2\n0 0\n3 2\n")
}

// A worker that waited for the log's mutex would also keep a test's fake clock from running.
func TestAStalledSealHoldsOneWorker(t *testing.T) {
	r := newRig(t, smallSegments())
	entered, release := make(chan struct{}, 10), make(chan struct{})
	r.mem().SetFault(func(op vfs.Op, path string) error {
		if op == vfs.OpSync && strings.HasSuffix(path, logSuffix) {
			entered <- struct{}{}
			<-release
		}
		return nil
	})
	for offset := range int64(7) {
		_, err := r.Append(fillBatch(offset), 0)
		check(t, err)
		switch offset {
		case 0:
			r.store.Wait() // for the first epoch
		case 3:
			<-entered
		}
	}
	r.ResumeWork()
	r.store.mu.Lock()
	workers := r.store.running
	r.store.mu.Unlock()
	close(release)
	r.store.Wait()
	equal(t, "the workers", workers, 1)
	equal(t, "the recovery point after a roll that came meanwhile", r.Checkpoint().RecoveryPoint, 6)
}
