package commitlog

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"syscall"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func TestFollowerEndsWithTheLeadersFiles(t *testing.T) {
	leader, follower := newRig(t, smallSegments()), newRig(t, smallSegments())
	leader.fill(5)
	check(t, leader.BeginEpoch(3))
	leader.fill(6)

	operations := watch(follower.mem())
	appended := follower.replicate(leader.readAll())
	equal(t, "the end", appended.End, follower.End())
	equal(t, "the number of writes", operations.count(vfs.OpWrite, logSuffix), len(leader.SegmentOffsets()))

	for _, r := range []*rig{leader, follower} {
		check(t, r.Close())
	}
	// Snapshots depend on how far the background work had got at each roll.
	for _, part := range []string{logSuffix, "index", summarySuffix, epochsName} {
		equal(t, "the follower's files", fmt.Sprint(follower.files(part)), fmt.Sprint(leader.files(part)))
		for _, path := range leader.files(part) {
			equal(t, path, string(follower.content(path)), string(leader.content(path)))
		}
	}
}

func TestBadReplicaKeepsTheBatchesBeforeIt(t *testing.T) {
	changed := func(at int, value byte) []byte {
		b := filled(2, 3, 5)
		b[at] = value
		return b
	}
	for name, bad := range map[string][]byte{
		"wrong CRC":             changed(100, 0xff),
		"wrong magic":           changed(16, 1),
		"negative length":       changed(8, 0xff),
		"repeated offset":       filled(1, 2, 5),
		"offset too far":        filled(1<<32, 1<<32+1, 5),
		"offset that overflows": append([]byte{0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, filled(2, 3, 5)[8:]...),
		"falling epoch":         filled(2, 3, 4),
		"epoch after the fetch": filled(2, 3, 7),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, defaultSettings())
			appended, err := r.AppendReplicated(slices.Concat(filled(0, 2, 5), bad, filled(3, 4, 6)), 6)
			wantError(t, err, ErrBadReplica)
			equal(t, "the end", appended.End.Offset, 2)
			_, err = r.AppendReplicated(bad, 6)
			wantError(t, err, ErrBadReplica)
			r.wantContent(filled(0, 2, 5))
			equal(t, "the latest epoch", r.LatestEpoch(), 5)
		})
	}
}

func TestCutOffReplicaIsIgnored(t *testing.T) {
	for length := range 2 * fillBytes {
		r := newRig(t, defaultSettings())
		equal(t, "the end", r.replicate(filled(0, 2, 0)[:length]).End.Offset, int64(length/fillBytes))
	}
}

func TestReplicaMayHaveGapsAndLargeBatches(t *testing.T) {
	settings := defaultSettings()
	settings.SegmentBytes = fillBytes - 1
	r := newRig(t, settings)
	sent := slices.Concat(filled(0, 1, 0), filled(5, 6, 1), filled(9, 10, 1))
	r.replicate(sent)
	r.kill(func() {})
	r.wantContent(sent)
	equal(t, "what follows offset 2", r.locate(2).Offset, 5)
	check(t, r.TruncateTo(7))
	equal(t, "the end", r.End().Offset, 6)
}

func TestEmptyEpochGivesWayToTheLeadersHistory(t *testing.T) {
	for _, epoch := range []int32{1, 2, 4} {
		r := newRig(t, defaultSettings())
		r.replicate(filled(0, 2, 1))
		check(t, r.BeginEpoch(3))
		check(t, r.saveEpochs(unsynced)) // as a roll does
		r.restart(func() {})
		equal(t, "the latest epoch", r.LatestEpoch(), 3)
		equal(t, "the last batch's epoch", r.LastBatchEpoch(), 1)

		r.replicate(filled(3, 4, epoch))
		r.store.Wait()
		want := epochs{{1, 0}}.with(epoch, 2)
		equal(t, "the epochs", string(r.content(r.files(epochsName)[0])), string(want.encode()))
	}
}

func TestReplicaThatCannotBeWrittenLeavesNoTrace(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fail(vfs.OpWrite, "3.log", syscall.ENOSPC)
	appended, err := r.AppendReplicated(slices.Concat(filled(0, 3, 0), filled(3, 5, 1)), 1)
	wantError(t, err, kafka.StorageError)
	equal(t, "the end", appended.End.Offset, 3)
	equal(t, "the latest epoch", r.LatestEpoch(), 0)
	r.mem().SetFault(nil)
	r.wantFilled(3)
}

func TestReplicationDoesNotAllocateForEachBatch(t *testing.T) {
	const runs, batches = 5, 500
	r := newRigOn(t, vfs.OS{}, t.TempDir()+"/topic-0", defaultSettings())
	sent := bytes.NewBuffer(filled(0, (runs+1)*batches, 0))
	allocations := testing.AllocsPerRun(runs, func() { r.replicate(sent.Next(batches * fillBytes)) })
	if allocations > 5 {
		t.Fatalf("%v allocations for %d batches", allocations, batches)
	}
}

func FuzzAppendReplicated(f *testing.F) {
	f.Add(filled(0, 5, 0))
	f.Add(slices.Concat(filled(3, 4, 2), filled(9, 11, 4))[:400])
	f.Fuzz(func(t *testing.T, sent []byte) {
		r := newRig(t, smallSegments())
		if _, err := r.AppendReplicated(sent, math.MaxInt32); err != nil {
			wantError(t, err, ErrBadReplica)
		}
		kept := sent[:r.Size()]
		r.kill(func() {})
		r.wantContent(kept)
	})
}

func TestFollowerStartsInsideABatch(t *testing.T) {
	r, around := newRig(t, defaultSettings()), batchOf(1, 1, 2, 3)
	around.SetBaseOffset(4)
	around.SetLeaderEpoch(0)
	check(t, r.RestartAt(5))
	r.replicate(slices.Concat(around, only(7)))
	r.restart(func() {})
	equal(t, "the start", r.StartOffset(), 5)
	r.wantContent(around, only(7))
}

func TestFollowerCrossesAGapThatNoSegmentCanSpan(t *testing.T) {
	const far = 1 << 33
	settings := defaultSettings()
	settings.Compacted = true
	r, beyond := newRig(t, settings), filled(far, far+2, 2)
	equal(t, "the end before the gap", r.replicate(slices.Concat(only(0), beyond)).End.Offset, 1)
	r.replicate(beyond)
	check(t, r.Sync(math.MaxInt64))
	r.open(r.mem().Crash(nil), r.checkpoint, false)
	r.wantContent(only(0), beyond)
	equal(t, "the end of epoch 0", fmt.Sprint(r.EpochEnd(0)), "0 1")
}

// A replica that holds other records in the gap must be told to cut them.
func TestGapBelongsToTheEpochAfterIt(t *testing.T) {
	r := newRig(t, smallSegments())
	r.replicate(slices.Concat(filled(0, 3, 1), filled(9, 10, 2)))
	for range 2 {
		equal(t, "the end of epoch 1", fmt.Sprint(r.EpochEnd(1)), "1 3")
		r.kill(func() { check(t, r.disk.Remove(r.files(epochsName)[0])) })
	}
}
