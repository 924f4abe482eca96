package commitlog

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func TestTornTailAtEveryByte(t *testing.T) {
	for length := 1; length < fillBytes; length++ {
		r := newRig(t, smallSegments())
		r.fill(5)
		r.kill(func() {
			r.edit(r.path(3, logSuffix), func(segment []byte) []byte { return segment[:fillBytes+length] })
		})
		r.wantFilled(4)
		equal(t, "what was set aside", string(r.content(r.path(3, cutSuffix+"170"))), string(filled(4, 5, 0)[:length]))
		r.fill(3)
		r.kill(func() {})
		r.wantFilled(7)
	}
}

func TestRecoverySetsAsideAllAfterDamage(t *testing.T) {
	for name, test := range map[string]struct {
		damage func(r *rig)
		end    int64
		kept   int
	}{
		"a wrong byte": {func(r *rig) {
			r.edit(r.path(3, logSuffix), func(segment []byte) []byte { segment[fillBytes+99] ^= 1; return segment })
		}, 4, 3},
		"a repeated batch": {func(r *rig) {
			r.edit(r.path(3, logSuffix), func([]byte) []byte { return bytes.Repeat(filled(3, 4, 0), 2) })
		}, 4, 3},
		"a short segment": {func(r *rig) {
			r.edit(r.path(3, logSuffix), func(segment []byte) []byte { return segment[:2*fillBytes] })
		}, 5, 2},
		"a missing segment": {func(r *rig) { check(r.t, r.disk.Remove(r.path(3, logSuffix))) }, 3, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, smallSegments())
			r.fill(7)
			check(t, r.BeginEpoch(1))
			r.fill(4)
			r.kill(func() { test.damage(r) })
			r.wantFilled(test.end)
			equal(t, "the latest epoch", r.LatestEpoch(), 0)
			equal(t, "the number of files set aside", len(r.files(cutSuffix)), test.kept)
			equal(t, "the number of warnings", r.logged.FilterMessage("recovery cut the end of a log").Len(), test.kept)
			r.losePower(nil)
			r.fill(int(11 - r.End().Offset))
			r.restart(func() {})
			r.wantFilled(11)
		})
	}
}

func TestTornTailOnAFullDiskDoesNotStopTheStart(t *testing.T) {
	r := newRig(t, defaultSettings())
	r.fill(2)
	r.kill(func() {
		r.edit(r.path(0, logSuffix), func(segment []byte) []byte { return segment[:fillBytes+70] })
		r.fail(vfs.OpWrite, "", syscall.ENOSPC)
	})
	r.wantFilled(1)
}

func TestDerivedFilesAreRebuilt(t *testing.T) {
	damages := map[string]func([]byte) []byte{
		"removed":   nil,
		"emptied":   func([]byte) []byte { return nil },
		"shortened": func(content []byte) []byte { return content[:len(content)/2] },
		"zeroed":    func(content []byte) []byte { return make([]byte, len(content)) },
		"padded":    func(content []byte) []byte { return append(content, make([]byte, 24)...) },
		"reversed":  func(content []byte) []byte { slices.Reverse(content); return content },
	}
	for _, part := range []string{indexSuffix, timeIndexSuffix, summarySuffix, snapshotSuffix, epochsName} {
		for name, change := range damages {
			for _, closedCleanly := range []bool{true, false} {
				t.Run(fmt.Sprint(part, " ", name, " clean=", closedCleanly), func(t *testing.T) {
					r := newRig(t, smallSegments())
					r.fill(11)
					check(t, r.Close())
					for _, path := range r.files(part) {
						if change == nil {
							check(t, r.disk.Remove(path))
						} else {
							r.edit(path, change)
						}
					}
					r.open(r.disk, r.Checkpoint(), closedCleanly)
					r.wantFilled(11)
					equal(t, "the epoch of offset 0", r.EpochAt(0), 0)

					r.restart(func() {})
					r.wantFilled(11)
					equal(t, "what the next run logs", fmt.Sprint(r.logged.All()), "[]")
				})
			}
		}
	}
}

func TestIndexThatChangesWhileMappedIsReplaced(t *testing.T) {
	for name, change := range map[string]func([]byte) []byte{
		"overwritten": func(index []byte) []byte { index[7]++; return index },
		"emptied":     func([]byte) []byte { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRigOn(t, vfs.OS{}, t.TempDir()+"/topic-0", smallSegments())
			r.fill(4)
			r.locate(1)
			r.edit(r.path(0, indexSuffix), change)
			_, err := r.Locate(1)
			wantError(t, err, kafka.StorageError)
			r.wantFilled(4)
		})
	}
}

func TestDamageBelowTheRecoveryPointCostsOnlyItsSegment(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(8)
	r.restart(func() {
		r.edit(r.path(0, logSuffix), func(segment []byte) []byte { clear(segment[fillBytes:]); return segment })
		check(t, r.disk.Remove(r.path(0, indexSuffix)))
	})
	equal(t, "the end", r.End().Offset, 8)
	_, err := r.Locate(2)
	wantError(t, err, kafka.StorageError)
	equal(t, "the offset before the damage", r.locate(0).Offset, 0)
	data, _ := r.read(r.locate(3), 1000, true)
	equal(t, "the next segment", string(data), string(filled(3, 6, 0)))
}

func TestRecoveryReadsOnlyWhatItMust(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(11)
	r.stop()
	operations := watch(r.mem())
	r.open(r.disk, r.Checkpoint(), false)
	equal(t, "the reads of segments after a kill", operations.count(vfs.OpRead, logSuffix), 1)

	r.restart(func() { operations = watch(r.mem()) })
	check(t, r.Close())
	equal(t, "the reads of segments after a close", operations.count(vfs.OpRead, logSuffix), 0)
	equal(t, "the writes of an idle log", operations.count(vfs.OpWrite, "")+operations.count(vfs.OpSync, ""), 0)
}

func TestFirstSegmentIsDurablyNamedBeforeTheSecond(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(3)
	operations := watch(r.mem())
	r.fill(1)
	synced, created := slices.Index(operations.done, "syncdir "+r.dir), slices.Index(operations.done, "open "+r.path(3, logSuffix))
	if synced < 0 || synced > created {
		t.Fatalf("the roll did %q", operations.done)
	}
}

func FuzzRecovery(f *testing.F) {
	f.Add(filled(0, 3, 0), []byte("0\n1\n0 0\n"), int64(0))
	f.Add(slices.Concat(filled(0, 1, 2), filled(5, 7, 1))[:400], []byte("0\n2\n0 0\n9 1\n"), int64(2))
	f.Fuzz(func(t *testing.T, segment, epochs []byte, recoveryPoint int64) {
		r := newRig(t, smallSegments())
		check(t, vfs.WriteFile(r.disk, r.path(0, logSuffix), segment))
		check(t, vfs.WriteFile(r.disk, r.dir+"/"+epochsName, epochs))
		r.open(r.disk, Checkpoint{RecoveryPoint: recoveryPoint}, recoveryPoint%2 == 0)
		kept := segment[:r.Size()]
		r.wantContent(kept)
		r.restart(func() {})
		r.wantContent(kept)
	})
}

func TestEpochsThatBeginAtTheStartOffsetAreBelieved(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(5)
	r.AdvanceStart(1)
	r.restart(func() { r.edit(r.files(epochsName)[0], func([]byte) []byte { return []byte("0\n1\n0 1\n") }) })
	equal(t, "what is logged", r.logged.Len(), 0)
	equal(t, "the epoch at the start", r.EpochAt(1), 0)
}

func TestLookupReportsDamageWithFileAndPosition(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(8)
	r.restart(func() {
		r.edit(r.path(3, logSuffix), func(segment []byte) []byte { clear(segment[fillBytes:]); return segment })
	})
	_, err := r.Locate(4)
	wantError(t, err, kafka.StorageError)
	if logged := fmt.Sprint(r.logged.All()[0].ContextMap()); !strings.Contains(logged, r.path(3, logSuffix)+" is damaged at byte 170") {
		t.Fatalf("the log says %s", logged)
	}
}
