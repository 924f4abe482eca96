package commitlog

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// cleanedRig has segments 0 (offset 1), 3 (empty), 6 (offsets 7 and 10) and 12 (12 and 13).
func cleanedRig(t *testing.T) *rig {
	r := newRig(t, smallSegments())
	r.fill(14)
	check(t, errors.Join(r.tryRewrite(0, 3, only(1)), r.tryRewrite(3, 6, nil), r.tryRewrite(6, 12, only(7, 10))))
	return r
}

func (r *rig) wantCleaned() {
	r.t.Helper()
	r.wantContent(only(1, 7, 10, 12, 13))
	for offset, next := range []int64{1, 1, 7, 7, 7, 7, 7, 7, 10, 10, 10, 12, 12, 13} {
		data, _ := r.read(r.locate(int64(offset)), 1, true)
		equal(r.t, fmt.Sprint("a fetch at ", offset), string(data), string(only(next)))
		found, _, err := r.FindTimestamp(10 * int64(offset))
		check(r.t, err)
		equal(r.t, fmt.Sprint("a lookup at the time of ", offset), found, Found{Offset: next, Timestamp: 10 * next})
	}
}

func TestReadsThatLandInAGapGetWhatComesNext(t *testing.T) {
	r := cleanedRig(t)
	for _, reopen := range []func(func()){r.restart, r.kill, r.restart} {
		r.wantCleaned()
		equal(t, "the segments", fmt.Sprint(r.Segments()), "[{0 3 170 10 10 false} {3 6 0 0 0 false} {6 12 340 70 100 false} {12 14 340 120 130 false}]")
		equal(t, "the size", r.Size(), 5*fillBytes)
		equal(t, "what is logged", r.logged.Len(), 0)
		reopen(func() {})
	}
}

func TestGapsSurviveTheLossOfTheCheckpointAndMore(t *testing.T) {
	for _, lost := range [][]string{{snapshotSuffix}, {summarySuffix}, {compactedName}, {"index", summarySuffix, snapshotSuffix, epochsName, compactedName}} {
		r := cleanedRig(t)
		check(t, r.Close())
		for _, part := range lost {
			for _, path := range r.files(part) {
				check(t, r.disk.Remove(path))
			}
			r.settings.Compacted = part == compactedName
		}
		r.open(r.disk, Checkpoint{}, false)
		r.wantCleaned()
	}
}

func TestLostTailOfACompactedLogIsNoGap(t *testing.T) {
	r := cleanedRig(t)
	r.fail(vfs.OpWrite, vfs.TempSuffix, errFull) // nothing more is sealed
	r.fill(3)
	r.stop()
	r.mem().SetFault(nil)
	r.edit(r.path(12, logSuffix), func(segment []byte) []byte { return segment[:2*fillBytes] })
	r.open(r.disk, r.checkpoint, false)
	r.wantCleaned()
	equal(t, "what was set aside", string(r.content(r.path(15, cutSuffix+"0"))), string(only(15, 16)))
}

func TestOpenSettlesWhatKafkasCleanerLeft(t *testing.T) {
	const first, second = "00000000000000000000", "00000000000000000003"
	cleaned := only(1, 4)
	for name, test := range map[string]struct {
		deleted []string
		files   map[string][]byte
		swapped bool
	}{
		"cleaning":         {nil, map[string][]byte{first + ".log.cleaned": cleaned[:200], first + ".index.cleaned": nil}, false},
		"renaming":         {nil, map[string][]byte{first + ".log.swap": cleaned, first + ".index.cleaned": nil}, true},
		"deleting":         {[]string{first}, map[string][]byte{first + ".log.swap": cleaned, first + ".index.swap": nil}, true},
		"all deleted":      {[]string{first, second}, map[string][]byte{first + ".log.swap": cleaned, first + ".timeindex.swap": nil}, true},
		"indexes left":     {[]string{first, second}, map[string][]byte{first + ".log": cleaned, first + ".index.swap": nil}, true},
		"half of a split":  {nil, map[string][]byte{first + ".log.cleaned": only(0), "00000000000000000001.log.swap": only(1, 2)}, false},
		"an older failure": {nil, map[string][]byte{first + ".log.cleaned": nil, second + ".log.swap": only(3, 4, 5)}, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, smallSegments())
			r.fill(8)
			r.settings.Compacted = true
			r.kill(func() {
				for _, path := range r.files(summarySuffix) {
					check(t, r.disk.Remove(path))
				}
				for _, base := range test.deleted {
					for _, path := range r.files(base) {
						check(t, r.disk.Rename(path, path+deletedEnding))
					}
				}
				for name, content := range test.files {
					check(t, vfs.WriteFile(r.disk, filepath.Join(r.dir, name), content))
				}
			})
			if test.swapped {
				r.wantContent(cleaned, only(6, 7))
			} else {
				r.wantFilled(8)
			}
			equal(t, "the leftovers", fmt.Sprint(r.files(cleanedEnding), r.files(swapEnding), r.files(deletedEnding)), "[] [] []")
		})
	}
}

func TestOvertakenRewriteChangesNothing(t *testing.T) {
	for name, overtake := range map[string]func(r *rig){
		"truncation": func(r *rig) { check(r.t, r.TruncateTo(7)); r.fill(1) },
		"deletion":   func(r *rig) { check(r.t, r.DeleteBelow(3)) },
		"close":      func(r *rig) { r.restart(func() {}) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, smallSegments())
			r.fill(8)
			w, err := r.beginRewrite(0, 6, only(5))
			check(t, err)
			overtake(r)
			wantError(t, w.Commit(), ErrOvertaken)
			r.wantContent(filled(r.StartOffset(), 8, 0))
			equal(t, "the leftovers", len(r.files(cleanedEnding)), 0)
		})
	}
}

func TestWhatWasReadBeforeATruncationDecidesNothing(t *testing.T) {
	r := cleanedRig(t)
	since := r.End()
	r.SetCleanedTo(99, since)
	equal(t, "CleanedTo", r.CleanedTo(), 12)
	r.checkpoint = r.Checkpoint()

	check(t, r.TruncateTo(7))
	equal(t, "the end, which follows the last batch", r.End().Offset, 2)
	equal(t, "the recorded CleanedTo", r.checkpoint.CleanedTo, 2)
	r.replicate(filled(2, 20, 1))
	r.SetCleanedTo(12, since)
	equal(t, "CleanedTo", r.CleanedTo(), 2)
	_, err := r.Rewrite(0, 1, since)
	wantError(t, err, ErrOvertaken)
	r.AdvanceStart(5)
	equal(t, "CleanedTo", r.CleanedTo(), 5)
}

func TestRewriteRefusals(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(7)
	check(t, r.TruncateTo(6)) // the active segment is empty
	garbled := only(5)
	garbled[100]++
	for want, batches := range map[string][]byte{
		"outside 5 to 5": only(4, 4), "outside 3 to 5": only(6), "offsets 2 to 2": only(2), "not sound": garbled, "last batch": only(4),
	} {
		if err := r.tryRewrite(3, 6, batches); err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want an error with %q", err, want)
		}
	}
	w, err := r.beginRewrite(0, 3, nil)
	check(t, err)
	if r.tryRewrite(0, 3, nil) == nil {
		t.Fatal("two rewrites ran at once")
	}
	w.Abort()
	r.fail(vfs.OpWrite, "", errFull)
	wantError(t, r.tryRewrite(0, 3, only(1)), errFull)
	equal(t, "the leftovers", len(r.files(cleanedEnding)), 0)
	r.wantFilled(6)
}

func TestHalfDoneSwapStopsTheNodeAndIsFinishedByTheNextStart(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(8)
	r.fail(vfs.OpRemove, "3.log", syscall.EIO)
	wantError(t, r.tryRewrite(0, 6, only(1, 4)), kafka.StorageError)
	equal(t, "the number of fatal errors", len(r.fatals), 1)
	r.mem().SetFault(nil)
	check(t, r.disk.Remove(r.files(compactedName)[0]))
	r.open(r.mem().Clone(), Checkpoint{}, false)
	r.wantContent(only(1, 4, 6, 7))
}

func TestScanReportsDamageWithFileAndPosition(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(8)
	r.edit(r.path(3, logSuffix), func(segment []byte) []byte { segment[fillBytes+99] ^= 1; return segment })
	for _, bufferBytes := range []int{0, 100, 250, 4096} {
		var got []byte
		err := r.ScanWith(t.Context(), make([]byte, bufferBytes), 1, 8, func(b record.Batch) error {
			got = append(got, b...)
			return nil
		})
		equal(t, "the error", fmt.Sprint(err), r.path(3, logSuffix)+" is damaged at byte 170: the batch does not match its CRC")
		equal(t, "what came before it", string(got), string(only(1, 2, 3)))
	}
	equal(t, "what comes after it", string(r.scanned(5, 7)), string(only(5, 6)))
}

func TestScanOutlastsARewriteButNotATruncation(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(11)
	var got []byte
	check(t, r.Scan(t.Context(), 0, 11, func(b record.Batch) error {
		if got = append(got, b...); b.BaseOffset() == 1 {
			return r.tryRewrite(0, 9, only(0, 2, 7))
		}
		return nil
	}))
	equal(t, "the scan", string(got), string(only(0, 1, 2, 7, 9, 10)))
	wantError(t, r.Scan(t.Context(), 0, 11, func(record.Batch) error { return r.TruncateTo(10) }), ErrOvertaken)
}

func TestReadersRunBesideRewritesAndDeletions(t *testing.T) {
	const rounds, kept = 6, 20 // every rewrite keeps this offset
	r := newRigOn(t, vfs.OS{}, t.TempDir()+"/topic-0", smallSegments())
	r.fill(3 * (rounds + 3))
	held, end, done := r.locate(kept), r.End(), make(chan struct{})
	read := func() error {
		from, locateErr := r.Locate(kept)
		for _, from := range []Position{from, held} {
			section, _, err := r.Read(from, end, 1, true)
			data, readErr := section.AppendTo(nil)
			if section.Release(); !bytes.Equal(data, only(kept)) {
				return errors.Join(errors.New("a read gave other bytes"), locateErr, err, readErr)
			}
		}
		if found, _, err := r.FindTimestamp(10 * kept); found.Offset != kept {
			return errors.Join(fmt.Errorf("a lookup found %+v", found), err)
		}
		_, _, err := r.FindMaxTimestamp()
		return errors.Join(err, r.Scan(t.Context(), 0, math.MaxInt64, func(record.Batch) error { return nil }))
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
			if err := read(); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for round := range int64(rounds) {
		check(t, r.tryRewrite(18, 24, only(18+round%2, kept)))
		check(t, r.DeleteBelow(3*(round+1)))
	}
	r.wantContent(only(19, kept, 24, 25, 26))
}

func TestPowerLossNeverLeavesTwoSwapsThatOverlap(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(8)
	check(t, r.tryRewrite(3, 6, only(3, 4)))
	decided := false
	r.mem().SetFault(func(op vfs.Op, _ string) error {
		if decided && op == vfs.OpSyncDir {
			return syscall.EIO
		}
		decided = decided || op == vfs.OpRename
		return nil
	})
	wantError(t, r.tryRewrite(0, 6, only(1, 4)), kafka.StorageError)
	disk, checkpoint := r.mem().Clone(), r.Checkpoint()
	for seed := range uint64(50) {
		r.open(disk.Crash(rand.New(rand.NewPCG(seed, 0))), checkpoint, false)
		if got := r.readAll(); !bytes.HasPrefix(got, only(0, 1, 2, 3, 4)) && !bytes.HasPrefix(got, only(1, 4)) ||
			bytes.Count(got, only(4)) != 1 {
			t.Fatalf("with seed %d the log has segments %v, which are neither the old nor the new", seed, r.Segments())
		}
	}
}

func TestPowerLossAfterARewriteLeavesNoGapAtTheEnd(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(3)
	// The roll is sealed while its segment is empty, so the next batch stays unsynced.
	r.fail(vfs.OpWrite, logSuffix, errFull)
	_, err := r.AppendReplicated(only(3), 0)
	wantError(t, err, kafka.StorageError)
	r.store.Wait()
	r.mem().SetFault(nil)
	r.replicate(only(3))
	check(t, r.tryRewrite(0, 3, only(0)))
	r.losePower(nil)
	r.wantContent(only(0, 3))
}
