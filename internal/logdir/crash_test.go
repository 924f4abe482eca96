package logdir

import (
	"errors"
	"flag"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

var powerLosses = flag.Int("power-losses", 1, "how many random power losses to try at each operation")

// letter is a batch whose one value is a letter, and whose sequence is that letter's number.
func letter(value rune) record.Batch {
	var builder record.Builder
	builder.SetProducer(7, 0, value-'a')
	builder.Add(1, nil, []byte{byte(value)})
	return builder.Batch()
}

func spell(log *commitlog.Log, letters string) error {
	for _, value := range letters {
		if _, err := log.Append(letter(value), 0); err != nil {
			return err
		}
	}
	return log.Sync(math.MaxInt64)
}

// spelled returns the letters from the log's start on.
func (n *node) spelled(log *commitlog.Log) string {
	var letters []byte
	must(n.t, log.Scan(n.t.Context(), log.StartOffset(), math.MaxInt64, func(b record.Batch) error {
		return n.options.Codecs.Each(b, func(r record.Record) bool {
			letters = append(letters, r.Value...)
			return true
		})
	}))
	return string(letters)
}

// keep rewrites some segments, keeping these letters.
func keep(log *commitlog.Log, from, until int64, letters string) error {
	w, err := log.Rewrite(from, until, log.End())
	if err != nil {
		return err
	}
	defer w.Abort()
	for _, value := range letters {
		b := letter(value)
		b.SetBaseOffset(int64(value - 'a'))
		b.SetLeaderEpoch(0)
		if err := w.Append(b); err != nil {
			return err
		}
	}
	return w.Commit()
}

// eachChange returns a copy of the disk from before each operation of work that
// can change it or sync it.
func (n *node) eachChange(work func()) (disks []*vfs.Mem) {
	var mu sync.Mutex
	disk := n.disk
	disk.SetFault(func(op vfs.Op, _ string) error {
		mu.Lock()
		defer mu.Unlock()
		if op != vfs.OpRead && op != vfs.OpOpen {
			disks = append(disks, disk.Clone())
		}
		return nil
	})
	defer disk.SetFault(nil)
	work()
	if n.store != nil {
		n.store.Wait()
	}
	return disks
}

// crashCase is work on a synced log of the segments ab, cd, ef, gh and i. The
// patterns say what the log may spell after a crash during it, and after it.
type crashCase struct {
	before, work  func(n *node, log *commitlog.Log) error
	during, after string
}

func crashCases() map[string]crashCase {
	clean := func(_ *node, log *commitlog.Log) error {
		return errors.Join(keep(log, 0, 2, "a"), keep(log, 2, 4, ""), keep(log, 4, 6, "e"))
	}
	return map[string]crashCase{
		"roll and its snapshot": {nil, func(_ *node, log *commitlog.Log) error { return spell(log, "jk") }, "abcdefghi(jk?)?", "abcdefghijk"},
		"snapshot of a stop":    {nil, func(n *node, _ *commitlog.Log) error { return n.Close(1) }, "abcdefghi", "abcdefghi"},
		"truncation":            {nil, func(_ *node, log *commitlog.Log) error { return log.TruncateTo(3) }, "abc(d(ef(ghi?)?)?)?", "abc"},
		"swap":                  {nil, func(_ *node, log *commitlog.Log) error { return keep(log, 2, 8, "de") }, "ab(cdefgh|de(gh)?)i", "abdei"},
		"swap for nothing":      {nil, func(_ *node, log *commitlog.Log) error { return keep(log, 0, 2, "") }, "(ab)?cdefghi", "cdefghi"},
		"second swap":           {clean, func(_ *node, log *commitlog.Log) error { return keep(log, 0, 8, "eh") }, "(aegh|eh)i", "ehi"},
		"truncation into gaps":  {clean, func(_ *node, log *commitlog.Log) error { return log.TruncateTo(3) }, "a(e(ghi?)?)?", "a"},
		"deletion":              {nil, func(_ *node, log *commitlog.Log) error { return log.DeleteBelow(6) }, "(((ab)?cd)?ef)?ghi", "ghi"},
		"deletion of all":       {clean, func(_ *node, log *commitlog.Log) error { return log.DeleteBelow(9) }, "(((a?e)?gh)?i)?", ""},
		"saved start": {nil, func(_ *node, log *commitlog.Log) error {
			log.AdvanceStart(3)
			return log.SaveStart()
		}, "(abc)?defghi", "defghi"},
	}
}

func TestPowerLossAtEveryWriteAndSyncKeepsWhatWasSynced(t *testing.T) {
	for name, test := range crashCases() {
		t.Run(name, func(t *testing.T) {
			n := startNode(t, "/a")
			log := n.open(orders(0), topicID(1))
			must(t, spell(log, "abcdefghi"))
			n.store.Wait()
			if test.before != nil {
				must(t, test.before(n, log))
			}
			disks := n.eachChange(func() { must(t, test.work(n, log)) })
			done, rng := n.disk.Clone(), rand.New(rand.NewPCG(1, 2))
			for _, disk := range disks {
				n.wantToOpen(disk.Crash(nil), test.during)
				for range *powerLosses {
					n.wantToOpen(disk.Crash(rng), test.during)
				}
				// The process is killed, and the power fails somewhere in the recovery.
				n.restartOn(disk)
				recovering := append(n.eachChange(func() { log = n.open(orders(0), topicID(1)) }), disk)
				n.wantToSpell(log, test.during)
				n.wantToOpen(recovering[rng.IntN(len(recovering))].Crash(rng), test.during)
			}
			n.wantToOpen(done.Crash(nil), test.after)
			n.wantToOpen(done.Crash(rng), test.after)
		})
	}
}

func (n *node) wantToOpen(disk *vfs.Mem, pattern string) {
	n.t.Helper()
	n.restartOn(disk)
	n.wantToSpell(n.open(orders(0), topicID(1)), pattern)
}

// wantToSpell also demands that the log ends with its last batch, and knows a retry of it.
func (n *node) wantToSpell(log *commitlog.Log, pattern string) {
	n.t.Helper()
	letters, last := n.spelled(log), 'a'+rune(log.End().Offset)-1
	if !regexp.MustCompile("^"+pattern+"$").MatchString(letters) || !strings.HasSuffix("i"+letters, string(last)) {
		n.t.Fatalf("the log spells %q and ends after %q, want %q; it has %v", letters, last, pattern, n.names("/a/orders-0", ""))
	}
	retry, err := log.Append(letter(last), 0)
	must(n.t, err)
	equal(n.t, "a retry's Duplicate", retry.Duplicate, true)
	equal(n.t, "the number of fatal errors", n.fatals.Load(), 0)
}

func TestCleanedLogOutlivesGarbledCheckpointsAndSnapshots(t *testing.T) {
	const cleanerFile = "/a/cleaner-offset-checkpoint"
	n := startNode(t, "/a")
	log := n.open(orders(0), topicID(1))
	must(t, spell(log, "abcdefg"), keep(log, 0, 4, "a"))
	log.SetCleanedTo(4, log.End())
	n.stop(1)
	equal(t, cleanerFile, n.read(cleanerFile), "0\n1\norders 0 4\n")
	n.start()
	equal(t, "CleanedTo", n.open(orders(0), topicID(1)).CleanedTo(), 4)
	n.stop(2)

	garbled := []string{recoveryPointFile, startOffsetFile, highWatermarkFile, cleanerFile, "/a/orders-0/leader-epoch-checkpoint"}
	for _, name := range n.names("/a/orders-0", ".snapshot") {
		garbled = append(garbled, "/a/orders-0/"+name)
	}
	for _, path := range garbled {
		n.put(path, "garbled")
	}
	n.wantToOpen(n.disk, "aefg")
	n.stop(3)
	equal(t, cleanerFile, n.read(cleanerFile), "0\n0\n")
	equal(t, "anything is still garbled", strings.Contains(n.tree("/a"), "garbled"), false)
}

func TestFullDiskIsFreedByDeletion(t *testing.T) {
	n := startNode(t, "/a")
	log := n.open(orders(0), topicID(1))
	must(t, spell(log, "abcde"))
	n.fail(vfs.OpWrite, "", syscall.ENOSPC)
	wantRefusal(t, spell(log, "f"), "disk is full")
	must(t, log.DeleteBelow(3))
	wantRefusal(t, log.SaveStart(), "disk is full")
	equal(t, "the segments", slices.Equal(log.SegmentOffsets(), []int64{2, 4}), true)
	equal(t, "the log", n.spelled(log), "de")

	n.disk.SetFault(nil)
	must(t, spell(log, "f"), log.SaveStart())
	n.store.Wait()
	equal(t, "the operations to save the same start", len(n.eachChange(func() { must(t, log.SaveStart()) })), 0)
	n.wantToOpen(n.disk.Crash(nil), "def")
}
