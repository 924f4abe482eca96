package vfs_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// outcomes lists the different disks that many power losses leave.
func outcomes(disk *vfs.Mem) []string {
	seen := map[string]bool{}
	for seed := range uint64(300) {
		seen[tree(disk.Crash(rand.New(rand.NewPCG(seed, 0))), "/")] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func wantOutcomes(t *testing.T, disk *vfs.Mem, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, outcomes(disk)); diff != "" {
		t.Fatalf("after a power loss (-want +got):\n%s", diff)
	}
}

func wantTree(t *testing.T, disk vfs.FS, want string) {
	t.Helper()
	if got := tree(disk, "/"); got != want {
		t.Fatalf("the disk holds %q, want %q", got, want)
	}
}

func TestNamesAndBytesAreSyncedApart(t *testing.T) {
	disk := vfs.NewMem()
	must(t, disk.Mkdir("/dir"))
	file := create(t, disk, "/dir/file")
	must(t, writeAt(file, "one", 0), disk.SyncDir("/dir"))
	wantTree(t, disk.Crash(nil), "")
	must(t, disk.SyncDir("/"))
	wantTree(t, disk.Crash(nil), "dir/[file=]")
	must(t, file.Sync(), writeAt(file, "two", 1))
	wantTree(t, disk.Crash(nil), "dir/[file=one]")
	must(t, file.Truncate(2), file.Sync(), disk.RemoveAll("/dir"))
	wantTree(t, disk.Crash(nil), "dir/[file=ot]")
	wantTree(t, disk, "")
}

func TestCrashTearsOnlyWhatIsUnsynced(t *testing.T) {
	disk := vfs.NewMem()
	file := create(t, disk, "/f")
	must(t, writeAt(file, "ab", 0), file.Sync(), disk.SyncDir("/"), writeAt(file, "cd", 2))
	wantOutcomes(t, disk, "f=ab", "f=ab\x00\x00", "f=abc", "f=abcd")
}

func TestCrashCanLeaveAHoleAndRepeatsItselfForASeed(t *testing.T) {
	disk := vfs.NewMem()
	must(t, vfs.WriteFile(disk, "/a", []byte(strings.Repeat("x", 1024))), vfs.WriteFile(disk, "/b", []byte("y")))
	first := outcomes(disk)
	if !slices.ContainsFunc(first, func(outcome string) bool { return strings.Contains(outcome, "\x00x") }) {
		t.Error("no power loss kept a later sector without an earlier one")
	}
	if !slices.Equal(first, outcomes(disk)) {
		t.Error("the same seeds gave different disks")
	}
}

func TestRenameSurvivesWholeOrNotAtAll(t *testing.T) {
	disk := vfs.NewMem()
	must(t, vfs.MkdirAll(disk, "/d"), vfs.ReplaceFile(disk, "/a", []byte("1")))
	must(t, disk.Rename("/a", "/d/b"), vfs.WriteFile(disk, "/a", nil))
	wantOutcomes(t, disk, "a= d/[b=1]", "a=1 d/[]", "d/[b=1]")
	must(t, disk.SyncDir("/d"))
	wantOutcomes(t, disk, "a= d/[b=1]", "d/[b=1]")
}

func TestReplaceFileIsAtomicAtEveryStep(t *testing.T) {
	disk := vfs.NewMem()
	must(t, vfs.ReplaceFile(disk, "/f", []byte("old")))
	steps := 0
	disk.SetFault(func(op vfs.Op, _ string) error {
		steps++
		for _, outcome := range outcomes(disk) {
			if file, _, _ := strings.Cut(outcome, " "); file != "f=old" && file != "f=new" {
				t.Errorf("a power loss before %s left %q", op, outcome)
			}
		}
		return nil
	})
	must(t, vfs.ReplaceFile(disk, "/f", []byte("new")))
	if steps != 5 {
		t.Errorf("saw %d steps, want open, write, sync, rename and syncdir", steps)
	}
	wantOutcomes(t, disk, "f=new")
}

func TestCloneKeepsEverythingButLocks(t *testing.T) {
	disk := vfs.NewMem()
	_, err := disk.Lock("/lock")
	must(t, err, vfs.WriteFile(disk, "/f", []byte("unsynced")))

	clone := disk.Clone()
	must(t, vfs.WriteFile(disk, "/f", []byte("changed")))
	wantTree(t, clone, "f=unsynced lock=")
	wantTree(t, clone.Crash(nil), "")
	_, err = clone.Lock("/lock")
	must(t, err, create(t, clone, "/f").Sync(), clone.SyncDir("/"))
	wantTree(t, clone.Crash(nil), "f=unsynced lock=")
	wantTree(t, disk.Crash(nil), "")
}

func TestAFaultLeavesNoEffect(t *testing.T) {
	disk := vfs.NewMem()
	file := create(t, disk, "/f")
	must(t, disk.SyncDir("/"), writeAt(file, "text", 0))
	disk.SetFault(func(vfs.Op, string) error { return syscall.ENOSPC })
	if err := writeAt(file, "more", 4); !vfs.IsFull(err) {
		t.Fatalf("a write to a full disk gave %v", err)
	}
	wantError(t, file.Sync(), vfs.ErrSync)
	wantError(t, disk.SyncDir("/"), vfs.ErrSync)
	wantError(t, disk.Rename("/f", "/g"), syscall.ENOSPC)
	disk.SetFault(nil)
	wantTree(t, disk, "f=text")
	wantTree(t, disk.Crash(nil), "f=")
}
