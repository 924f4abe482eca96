package logdir

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/quota"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// withSpelledLog runs a test on the synced segments ab, cd, ef, gh and i in /a, beside an empty /b.
func withSpelledLog(t *testing.T, test func(t *testing.T, n *node, log *commitlog.Log)) {
	synctest.Test(t, func(t *testing.T) {
		n := startNode(t, "/a", "/b")
		log := n.open(orders(0), topicID(1))
		must(t, spell(log, "abcdefghi"))
		n.store.Wait()
		test(t, n, log)
	})
}

// move returns once the mover has done all that it can without time passing.
func (n *node) move(to string) {
	n.t.Helper()
	must(n.t, n.Place(orders(0), to))
	synctest.Wait()
}

// beginSlowMove returns with some of the log copied, and finishMove with all.
func (n *node) beginSlowMove(to string, copiedBytes int64) {
	n.t.Helper()
	n.SetMoveRate(100)
	n.move(to)
	for n.future(to).Bytes < copiedBytes {
		time.Sleep(10 * time.Millisecond)
		synctest.Wait()
	}
}

func (n *node) finishMove() {
	n.SetMoveRate(quota.Unlimited)
	time.Sleep(rateCheckInterval)
	synctest.Wait()
}

func (n *node) future(dir string) PartitionUsage {
	n.t.Helper()
	for _, usage := range n.Usage() {
		if i := slices.IndexFunc(usage.Partitions, func(p PartitionUsage) bool { return p.IsFuture }); i >= 0 && usage.Path == dir {
			return usage.Partitions[i]
		}
	}
	n.t.Fatalf("%s has no future replica", dir)
	return PartitionUsage{}
}

// wantOnlyIn demands that nothing of orders is anywhere but in one partition's directory in dir.
func (n *node) wantOnlyIn(dir string) {
	n.t.Helper()
	synctest.Wait()
	var found []string
	for _, path := range n.options.Paths {
		for _, name := range n.names(path, "orders") {
			found = append(found, filepath.Join(path, name))
		}
	}
	equal(n.t, "the directories", strings.Join(found, " "), dir+"/orders-0")
	equal(n.t, "the number of marks", len(n.names(found[0], "move")), 0)
}

func TestMoveCarriesEveryFileAndCheckpoint(t *testing.T) {
	withSpelledLog(t, func(t *testing.T, n *node, log *commitlog.Log) {
		must(t, keep(log, 2, 6, "d"))
		log.AdvanceStart(1)
		log.SetCleanedTo(6, log.End())
		log.RememberHighWatermark(8)
		n.put("/a/orders-0/00000000000000000000.txnindex", "aborted")
		n.put("/a/orders-0/notes", "of an operator")
		files, checkpoint := strings.ReplaceAll(n.tree("/a/orders-0"), "/a/", "/b/"), log.Checkpoint()
		n.move("/b")
		n.wantOnlyIn("/b")
		equal(t, "the files", n.tree("/b/orders-0"), files)

		n.restartOn(n.disk.Crash(nil))
		log = n.open(orders(0), topicID(1))
		equal(t, "the checkpoint", log.Checkpoint(), checkpoint)
		n.wantToSpell(log, "bdghi")
		n.move("/a")
		must(t, spell(log, "jk"))
		n.stop(5)
		n.start()
		equal(t, "the last run's epoch", n.PreviousBrokerEpoch(), 5)
		n.wantToSpell(n.open(orders(0), topicID(1)), "bdghijk")
		n.wantOnlyIn("/a")
	})
}

func TestCrashAtEveryStepOfAMoveLeavesOneWholeLog(t *testing.T) {
	withSpelledLog(t, func(t *testing.T, n *node, log *commitlog.Log) {
		must(t, keep(log, 2, 6, "d"))
		log.AdvanceStart(1)
		must(t, log.SaveStart())
		rng := rand.New(rand.NewPCG(3, 4))
		there := n.eachChange(func() { n.move("/b") })
		must(t, spell(log, "j"))
		back := n.eachChange(func() { n.move("/a") })
		for pattern, disks := range map[string][]*vfs.Mem{"bdghi": there, "bdghij": back} {
			for _, disk := range disks {
				crashed := []*vfs.Mem{disk.Crash(nil)}
				for range *powerLosses {
					crashed = append(crashed, disk.Crash(rng))
				}
				// The process is killed, and the power fails somewhere in the start and the resumed move.
				n.abandon()
				n.Dirs, n.disk = nil, disk
				resuming := n.eachChange(func() {
					n.start()
					log = n.open(orders(0), topicID(1))
					synctest.Wait()
				})
				n.wantToSpell(log, pattern)
				n.wantOnlyIn(filepath.Dir(log.Dir()))
				for _, disk := range append(crashed, resuming[rng.IntN(len(resuming))].Crash(rng)) {
					n.restartOn(disk)
					log = n.open(orders(0), topicID(1))
					n.wantToSpell(log, pattern)
					synctest.Wait()
					n.wantOnlyIn(filepath.Dir(log.Dir()))
				}
			}
		}
	})
}

// The original outlives the switch for a moment, and lacks what is written from then on.
func TestWritesAfterTheSwitchOutliveAnOriginalThatIsStillThere(t *testing.T) {
	withSpelledLog(t, func(t *testing.T, n *node, log *commitlog.Log) {
		n.fail(vfs.OpRename, "/a/orders-0.", syscall.ENOSPC)
		n.move("/b")
		must(t, spell(log, "jk"))
		n.move("/a")
		equal(t, "the log's directory", log.Dir(), "/b/orders-0")
		n.wantToOpen(n.disk.Crash(nil), "abcdefghijk")
		n.wantOnlyIn("/b")
	})
}

func TestMoveFollowsWhatHappensToTheLogMeanwhile(t *testing.T) {
	cases := crashCases()
	delete(cases, "snapshot of a stop")
	cases["truncation and regrowth"] = crashCase{after: "abcd", work: func(_ *node, log *commitlog.Log) error {
		if err := log.TruncateTo(3); err != nil {
			return err
		}
		// It has the size of the batch that it replaces, and another epoch.
		_, err := log.Append(letter('d'), 1)
		return errors.Join(err, log.Sync(math.MaxInt64))
	}}
	for name, test := range cases {
		for _, percent := range []int64{10, 50, 95} {
			t.Run(fmt.Sprint(name, " at ", percent), func(t *testing.T) {
				withSpelledLog(t, func(t *testing.T, n *node, log *commitlog.Log) {
					if test.before != nil {
						must(t, test.before(n, log))
					}
					n.beginSlowMove("/b", log.Size()*percent/100)
					must(t, test.work(n, log))
					n.store.Wait()
					tag := "/a/orders-0/" + n.names("/a/orders-0", commitlog.MoveTagSuffix)[0] + "=\n"
					files := strings.NewReplacer(tag, "", "/a/", "/b/").Replace(n.tree("/a/orders-0"))
					n.finishMove()
					n.wantOnlyIn("/b")
					equal(t, "the files", n.tree("/b/orders-0"), files)
					n.restartOn(n.disk.Crash(nil))
					equal(t, "the log", n.spelled(n.open(orders(0), topicID(1))), test.after)
				})
			})
		}
	}
}

func TestSwitchLetsReadersFinishAndOvertakesARewrite(t *testing.T) {
	withSpelledLog(t, func(t *testing.T, n *node, log *commitlog.Log) {
		from, err := log.Locate(8)
		must(t, err)
		section, next, err := log.Read(from, log.End(), 1000, true)
		must(t, err)
		defer section.Release()
		w, err := log.Rewrite(0, 4, log.End())
		must(t, err)
		n.move("/b")
		equal(t, "the rewrite's end", w.Commit(), commitlog.ErrOvertaken)

		must(t, spell(log, "j"))
		later, _, err := log.Read(next, log.End(), 1000, true)
		must(t, err)
		defer later.Release()
		for value, s := range map[string]vfs.Section{"i": section, "j": later} {
			content, err := s.AppendTo(nil)
			must(t, err)
			equal(t, "the value", string(content[len(content)-2]), value)
		}
		must(t, keep(log, 0, 4, "c"))
		n.wantToOpen(n.disk.Crash(nil), "cefghij")
	})
}

func TestMoveKeepsToItsRateAndShowsItsProgress(t *testing.T) {
	withSpelledLog(t, func(t *testing.T, n *node, log *commitlog.Log) {
		began := time.Now()
		n.beginSlowMove("/b", 300)
		if took := time.Since(began); took < 2500*time.Millisecond || took > 3*time.Second {
			t.Errorf("300 bytes at 100 a second took %v", took)
		}
		equal(t, "the lag", n.future("/b").Lag, 5)
		equal(t, "the original", n.Usage()[0].Partitions[0], PartitionUsage{TopicPartition: orders(0), Bytes: log.Size()})

		n.stop(1)
		n.start()
		log = n.open(orders(0), topicID(1))
		n.wantOnlyIn("/b")
		n.wantToSpell(log, "abcdefghi")
	})
}

func TestMoveEndsWithoutATrace(t *testing.T) {
	for name, end := range map[string]func(*node){
		"asked to stay": func(n *node) { n.move("/a") },
		"full disk":     func(n *node) { n.fail(vfs.OpWrite, "/b/", syscall.ENOSPC) },
		"failed sync":   func(n *node) { n.fail(vfs.OpSync, futureSuffix, syscall.EIO) },
		"no checkpoint": func(n *node) { n.fail(vfs.OpWrite, "/b/recovery-point", syscall.ENOSPC) },
		"name is taken": func(n *node) { n.put("/b/orders-0", "a file") },
	} {
		t.Run(name, func(t *testing.T) {
			withSpelledLog(t, func(t *testing.T, n *node, log *commitlog.Log) {
				n.beginSlowMove("/b", 100)
				end(n)
				n.finishMove()
				must(t, ignoreMissing(n.disk.Remove("/b/orders-0")), spell(log, "j"))
				n.wantOnlyIn("/a")
				equal(t, "the partitions in /b", len(n.Usage()[1].Partitions), 0)
				n.wantToOpen(n.disk.Crash(nil), "abcdefghij")
			})
		})
	}
}

func TestDeletionAtEveryStepOfAMoveLeavesNothingToTheNextTopic(t *testing.T) {
	for step, reached := 0, true; reached; step++ {
		withSpelledLog(t, func(t *testing.T, n *node, _ *commitlog.Log) {
			var once sync.Once
			var mu sync.Mutex
			count := 0
			n.disk.SetFault(func(op vfs.Op, _ string) error {
				mu.Lock()
				defer mu.Unlock()
				if op != vfs.OpRead && op != vfs.OpOpen {
					if count++; count > step {
						once.Do(func() { n.DeleteSoon(orders(0)) })
					}
				}
				return nil
			})
			_ = n.Place(orders(0), "/b") // the deletion may get there first
			synctest.Wait()
			n.disk.SetFault(nil)
			if reached = count > step; reached {
				log := n.open(orders(0), topicID(2))
				equal(t, "the next topic's end", log.End().Offset, 0)
				n.wantOnlyIn(filepath.Dir(log.Dir()))
			}
		})
	}
}

func TestMovesUnderLoadLoseNoWrite(t *testing.T) {
	n := startNode(t, "/a", "/b")
	roomy := settings()
	roomy.SegmentBytes = 2000
	log, err := n.Open(orders(0), topicID(1), roomy)
	must(t, err)
	written := 0
	for round := range 6 {
		to := n.options.Paths[(round+1)%2]
		must(t, n.Place(orders(0), to))
		for filepath.Dir(log.Dir()) != to {
			if written < 100*(round+1) {
				n.write(log, "x", 1)
				written++
			}
			equal(t, "the records", len(n.spelled(log)), written)
		}
	}
	n.restartOn(n.disk.Crash(nil))
	equal(t, "the records after a power loss", len(n.spelled(n.open(orders(0), topicID(1)))), written)
}

func TestPlaceOfAPartitionThatIsNotHereYet(t *testing.T) {
	n := startNode(t, "/a", "/b")
	equal(t, "an unknown directory", kafka.CodeOf(n.Place(orders(0), "/c")), kafka.LogDirNotFound)
	equal(t, "a relative one", kafka.CodeOf(n.Place(orders(0), "b")), kafka.LogDirNotFound)
	equal(t, "a name with a path in it", kafka.CodeOf(n.Place(kafka.TopicPartition{Topic: "../x"}, "/b")), kafka.UnknownTopicOrPartition)
	for index := range int32(2) {
		equal(t, "the answer", kafka.CodeOf(n.Place(orders(index), "/b/")), kafka.ReplicaNotAvailable)
		equal(t, "the directory", filepath.Dir(n.open(orders(index), topicID(1)).Dir()), "/b")
	}
	for index := range int32(maxPreferences + 10) {
		_ = n.Place(orders(index+2), "/b") // each is not available
	}
	equal(t, "the number of preferences", len(n.preferred), maxPreferences)
}

func TestStalledDeletionHoldsUpOnlyItsOwnName(t *testing.T) {
	withSpelledLog(t, func(t *testing.T, n *node, _ *commitlog.Log) {
		n.disk.SetFault(func(op vfs.Op, path string) error {
			if op == vfs.OpRename && strings.HasSuffix(path, deletedSuffix) || op == vfs.OpSyncDir {
				time.Sleep(time.Minute)
			}
			return nil
		})
		began := time.Now()
		n.DeleteSoon(orders(0))
		n.AwaitDeletions(time.Second)
		n.open(orders(1), topicID(2))
		equal(t, "the wait", time.Since(began), time.Second)
		equal(t, "the next topic's end", n.open(orders(0), topicID(2)).End().Offset, 0)
		n.disk.SetFault(nil)
	})
}
