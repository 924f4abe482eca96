package logdir

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func TestPartitionsSpreadOverTheDirectoriesAndStay(t *testing.T) {
	n := startNode(t, "/a", "/b")
	for partition := range int32(4) {
		n.write(n.open(orders(partition), topicID(1)), "x", int(partition))
	}
	n.stop(1)
	n.options.Paths, n.options.MetadataDir = []string{"/b", "/a", "/c"}, "/a"
	n.start()
	for partition := range int32(5) {
		n.open(orders(partition), topicID(1))
	}
	var described []string
	for _, usage := range n.Usage() {
		must(t, usage.Err)
		if usage.UsableBytes <= 0 || usage.UsableBytes >= usage.TotalBytes {
			t.Fatalf("%s has %+v", usage.Path, usage.Space)
		}
		described = append(described, usage.Path)
		for _, p := range usage.Partitions {
			described = append(described, fmt.Sprint(p.TopicPartition, "=", p.Bytes))
		}
	}
	equal(t, "the usage", strings.Join(described, " "), "/b orders-1=69 orders-3=207 /a orders-0=0 orders-2=138 /c orders-4=0")
}

func TestOpenRefusals(t *testing.T) {
	n := startNode(t, "/a", "/b")
	n.write(n.open(orders(0), topicID(1)), "x", 1)
	refusal := func(tp kafka.TopicPartition, id kafka.UUID) error {
		_, err := n.Open(tp, id, settings())
		return err
	}
	wantRefusal(t, refusal(orders(0), topicID(1)), "open already")
	wantRefusal(t, refusal(orders(1), kafka.UUID{}), "topic id")
	wantRefusal(t, refusal(orders(-1), topicID(1)), "legal name")
	wantRefusal(t, refusal(kafka.TopicPartition{Topic: "../x"}, topicID(1)), "legal name")

	n.stop(1)
	n.put("/b/orders-0/partition.metadata", n.read("/a/orders-0/partition.metadata"))
	n.start()
	wantRefusal(t, refusal(orders(0), topicID(1)), "orders-0", `"/a"`, `"/b"`)
}

func TestStraysAreSetAsideWithTheirRecords(t *testing.T) {
	n := startNode(t, "/a")
	const assigned, moved, recreated, withoutID, empty = 0, 1, 2, 3, 4
	for partition := range int32(empty) {
		n.write(n.open(orders(partition), topicID(1)), "kept", 1)
	}
	n.open(orders(empty), topicID(1))
	n.stop(1)
	must(t, n.disk.Remove(fmt.Sprintf("/a/%v/partition.metadata", orders(withoutID))))
	n.put("/a/backup-2024/notes", "mine")

	n.start()
	equal(t, "the end of a new topic of an old name", n.open(orders(recreated), topicID(2)).End().Offset, 0)
	must(t, n.SetAsideStrays(func(tp kafka.TopicPartition, _ kafka.UUID) bool {
		return tp.Partition == assigned || tp.Partition == withoutID
	}))
	n.stop(2)
	n.start()

	strays := n.names("/a", straySuffix)
	equal(t, "the number of strays", len(strays), 3)
	for i, partition := range []int32{moved, recreated, withoutID} {
		if !strings.HasPrefix(strays[i], orders(partition).String()+".") || !strings.Contains(n.tree("/a/"+strays[i]), "kept") {
			t.Fatalf("%s is not partition %d with its records", strays[i], partition)
		}
	}
	equal(t, "an unrelated file", n.read("/a/backup-2024/notes"), "mine")
	equal(t, highWatermarkFile, n.read(highWatermarkFile), "0\n2\norders 0 1\norders 2 0\n")
}

func TestLongestNamesCanBeDeletedAndSetAside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startNode(t, "/a")
		tp := kafka.TopicPartition{Topic: strings.Repeat("t", 249), Partition: 99999}
		n.write(n.open(tp, topicID(1)), "x", 1)
		n.restartOn(n.disk.Clone())
		n.write(n.open(tp, topicID(2)), "x", 1)
		n.fail(vfs.OpRemove, deletedSuffix, syscall.EIO)
		must(t, n.Delete(tp), n.Delete(tp))
		synctest.Wait()
		equal(t, "the number of directories", len(n.names("/a", "ttt")), 2)

		n.restartOn(n.disk.Clone())
		synctest.Wait()
		if left := n.names("/a", "ttt"); len(left) != 1 || !strings.HasSuffix(left[0], straySuffix) {
			t.Fatalf("the next run leaves %q, want only the stray", left)
		}
	})
}

// The same id comes back when a replica moves away and back, and another when
// a topic is deleted and created again.
func TestReusedNameAtEveryCrashPoint(t *testing.T) {
	for _, id := range []kafka.UUID{topicID(1), topicID(2)} {
		for _, paths := range [][]string{{"/a"}, {"/a", "/b"}} {
			for _, crash := range crashesWhileReusing(t, id, paths) {
				n := newNode(t, paths...)
				n.restartOn(crash.disk)
				log := n.open(orders(0), id)
				end, c := log.End().Offset, log.Checkpoint()
				isOld := end == 7 && id == topicID(1) && !crash.recreated
				if !isOld && (end > 3 || end < crash.durable || c.StartOffset > 0 || c.HighWatermark > crash.durable) {
					t.Fatalf("in %v the log ends at %d with %+v, after %+v", paths, end, c, crash)
				}
				n.abandon()
			}
		}
	}
}

type crashPoint struct {
	disk      *vfs.Mem
	recreated bool
	durable   int64
}

// crashesWhileReusing replaces a log of seven records by one of three, in another directory if there is one.
func crashesWhileReusing(t *testing.T, id kafka.UUID, paths []string) (crashes []crashPoint) {
	n := startNode(t, paths...)
	old := n.open(orders(0), topicID(1))
	n.open(orders(1), topicID(1))
	n.open(orders(2), topicID(1))
	must(t, n.Delete(orders(1)))
	n.write(old, "old", 7)
	old.AdvanceStart(2)
	n.checkpoint()

	var mu sync.Mutex
	var reached crashPoint
	rng := rand.New(rand.NewPCG(1, 2))
	reach := func(point crashPoint) {
		mu.Lock()
		defer mu.Unlock()
		reached = point
	}
	n.disk.SetFault(func(vfs.Op, string) error {
		mu.Lock()
		defer mu.Unlock()
		for _, reached.disk = range []*vfs.Mem{n.disk.Clone(), n.disk.Crash(nil), n.disk.Crash(rng)} {
			crashes = append(crashes, reached)
		}
		return nil
	})
	must(t, n.Delete(orders(0)))
	log := n.open(orders(0), id)
	reach(crashPoint{recreated: true})
	n.write(log, "new", 3)
	reach(crashPoint{recreated: true, durable: 3})
	n.stop(1)
	return crashes
}

func FuzzPartitionNames(f *testing.F) {
	for _, seed := range []string{"orders-0", "a-b-12", "orders-01", "-1", "orders--1", strings.Repeat("t", 249) + "-2147483647"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		tp, ok := parsePartitionName(name)
		if !ok {
			return
		}
		deleted, stray := retiredName(tp, deletedSuffix), retiredName(tp, straySuffix)
		if tp.String() != name || isRetiredName(name, deletedSuffix) || !isRetiredName(deleted, deletedSuffix) || isRetiredName(stray, deletedSuffix) || len(deleted) > maxNameBytes {
			t.Fatalf("%q is retired as %q and %q", name, deleted, stray)
		}
	})
}

func TestUnassignedDirectoriesWithoutSegmentsAreRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startNode(t, "/a")
		n.stop(1)
		must(t, n.disk.Mkdir("/a/orders-0"))
		n.put("/a/orders-1/leader-epoch-checkpoint", "")
		n.put("/a/orders-2/partition.metadata", "version: 0\ntopic_id: "+topicID(1).String())
		n.put("/a/orders-3/notes", "mine")
		n.start()
		must(t, n.SetAsideStrays(func(kafka.TopicPartition, kafka.UUID) bool { return false }))
		synctest.Wait()
		equal(t, "what is left", fmt.Sprint(n.names("/a", "orders")), "[orders-3]")
	})
}
