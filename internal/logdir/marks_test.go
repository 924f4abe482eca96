package logdir

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// restartWith starts a broker of a larger cluster on some of its disks.
func (n *node) restartWith(disk *vfs.Mem, paths ...string) {
	n.t.Helper()
	n.options.Paths, n.options.MetadataDir, n.options.MayRejoin = paths, "/a", true
	if !slices.Contains(paths, "/a") {
		n.options.MetadataDir = "/elsewhere"
	}
	n.restartOn(disk)
}

// crashInSwitch returns a disk that has the copy in /b under the partition's name, and the original too.
func (n *node) crashInSwitch() *vfs.Mem {
	n.fail(vfs.OpRename, "/a/orders-0.", syscall.ENOSPC)
	n.move("/b")
	return n.disk.Crash(nil)
}

// shapes keeps one disk for each set of names that a start decides by.
func (n *node) shapes(disks []*vfs.Mem) map[string]*vfs.Mem {
	distinct := map[string]*vfs.Mem{}
	for _, disk := range disks {
		var shape []string
		view := &node{t: n.t, disk: disk}
		for _, dir := range []string{"/a", "/b"} {
			for _, name := range view.names(dir, "orders") {
				shape = append(append(shape, dir+"/"+name), view.names(dir+"/"+name, "move")...)
			}
		}
		distinct[strings.Join(shape, " ")] = disk
	}
	return distinct
}

func TestNoDiskThatComesBackAfterAMoveTakesAwayAWrite(t *testing.T) {
	withSpelledLog(t, func(_ *testing.T, n *node, _ *commitlog.Log) {
		rng := rand.New(rand.NewPCG(5, 6))
		var crashed []*vfs.Mem
		for _, disk := range append(n.eachChange(func() { n.move("/b") }), n.disk.Clone()) {
			crashed = append(crashed, disk, disk.Crash(nil), disk.Crash(rng))
		}
		subsets := [][]string{{"/a"}, {"/b"}, {"/c"}, {"/a", "/c"}, {"/b", "/c"}}
		for shape, disk := range n.shapes(crashed) {
			for i, first := range subsets {
				for _, runs := range [][][]string{{first}, {first, subsets[(i+1)%len(subsets)]}} {
					n.wantEveryWriteKept(shape, disk.Clone(), runs)
				}
			}
		}
	})
}

// wantEveryWriteKept writes in each of some runs, and then starts with all disks.
// The log must have every write, or be refused with no copy removed.
func (n *node) wantEveryWriteKept(shape string, disk *vfs.Mem, runs [][]string) {
	n.t.Helper()
	want := []string{"abcdefghi"}
	for i, paths := range runs {
		n.restartWith(disk, paths...)
		if log, err := n.Open(orders(0), topicID(1), settings()); err == nil {
			want = append(want, string(rune('X'+i)))
			n.write(log, want[len(want)-1], 1)
		}
		synctest.Wait()
		disk = n.disk.Crash(nil)
	}
	n.restartWith(disk, "/a", "/b", "/c")
	before := len(n.holders(orders(0)))
	log, err := n.Open(orders(0), topicID(1), settings())
	if err != nil {
		wantRefusal(n.t, err, "is in both", "move one copy out of log.dirs")
		equal(n.t, "the number of copies", len(n.holders(orders(0))), before)
	} else if got := n.spelled(log); got != strings.Join(want, "") {
		n.t.Fatalf("after a crash that left %s, and runs on %v, the log spells %q, want %q", shape, runs, got, want)
	}
}

func TestAnOriginalThatWasUsedStaysWhenItMovesAgain(t *testing.T) {
	withSpelledLog(t, func(t *testing.T, n *node, _ *commitlog.Log) {
		n.restartWith(n.crashInSwitch(), "/a", "/c")
		must(t, spell(n.open(orders(0), topicID(1)), "j"))
		n.beginSlowMove("/c", 100)
		n.restartWith(n.disk.Crash(nil), "/a", "/b")
		_, err := n.Open(orders(0), topicID(1), settings())
		wantRefusal(t, err, `"/a"`, `"/b"`)

		must(t, n.disk.Rename("/b/orders-0", "/kept"))
		n.wantToOpen(n.disk.Clone(), "abcdefghij")
	})
}

func TestACopyThatRanAloneReplacesItsOriginal(t *testing.T) {
	withSpelledLog(t, func(t *testing.T, n *node, _ *commitlog.Log) {
		n.restartWith(n.crashInSwitch(), "/b")
		must(t, spell(n.open(orders(0), topicID(1)), "j"))
		n.restartWith(n.disk.Crash(nil), "/a", "/b")
		n.wantToSpell(n.open(orders(0), topicID(1)), "abcdefghij")
		n.wantOnlyIn("/b")
	})
}

func TestACopyOfAnEarlierVersionOpensAndItsOriginalIsKept(t *testing.T) {
	withSpelledLog(t, func(t *testing.T, n *node, _ *commitlog.Log) {
		n.restartOn(n.crashInSwitch())
		for _, dir := range []string{"/a/orders-0", "/b/orders-0"} {
			must(t, n.disk.Remove(filepath.Join(dir, n.names(dir, commitlog.MoveTagSuffix)[0])))
		}
		log := n.open(orders(0), topicID(1))
		equal(t, "the log's directory", log.Dir(), "/b/orders-0")
		n.wantToSpell(log, "abcdefghi")
		equal(t, "the originals that are kept", len(n.names("/a", straySuffix)), 1)
	})
}

func TestAPartitionCanLeaveAFullDisk(t *testing.T) {
	withSpelledLog(t, func(_ *testing.T, n *node, _ *commitlog.Log) {
		n.disk.SetFault(func(op vfs.Op, path string) error {
			if strings.HasPrefix(path, "/a/") && (op == vfs.OpWrite || strings.HasSuffix(path, commitlog.MoveTagSuffix)) {
				return syscall.ENOSPC
			}
			return nil
		})
		n.move("/b")
		n.wantOnlyIn("/b")
	})
}
