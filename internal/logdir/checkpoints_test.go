package logdir

import (
	"maps"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	recoveryPointFile = "/a/recovery-point-offset-checkpoint"
	startOffsetFile   = "/a/log-start-offset-checkpoint"
	highWatermarkFile = "/a/replication-offset-checkpoint"
)

func TestCheckpointsOutlastARunThatDoesNotOpenThePartition(t *testing.T) {
	n := startNode(t, "/a")
	n.open(orders(10), topicID(1))
	log := n.open(orders(2), topicID(1))
	n.write(log, "x", 5)
	log.RememberHighWatermark(4)
	log.AdvanceStart(1)
	for range 2 {
		n.stop(1)
		equal(t, recoveryPointFile, n.read(recoveryPointFile), "0\n2\norders 2 5\norders 10 0\n")
		equal(t, startOffsetFile, n.read(startOffsetFile), "0\n1\norders 2 1\n")
		equal(t, highWatermarkFile, n.read(highWatermarkFile), "0\n2\norders 2 4\norders 10 0\n")
		n.start()
	}
	equal(t, "the checkpoint", n.open(orders(2), topicID(1)).Checkpoint(), commitlog.Checkpoint{RecoveryPoint: 5, StartOffset: 1, HighWatermark: 4})
}

func TestDamagedCheckpointsCostNoRecords(t *testing.T) {
	for _, content := range []string{"", "0\n2\norders 0 3\n", "0\n1\norders 0 -3\n", "0\n1\norders 0 999\n"} {
		n := startNode(t, "/a")
		n.write(n.open(orders(0), topicID(1)), "x", 5)
		n.stop(1)
		for _, path := range []string{recoveryPointFile, startOffsetFile, highWatermarkFile} {
			n.put(path, content)
		}
		n.start()
		log := n.open(orders(0), topicID(1))
		equal(t, "the start", log.StartOffset(), 0)
		equal(t, "the end", log.End().Offset, 5)
		n.stop(2)
		equal(t, recoveryPointFile, n.read(recoveryPointFile), "0\n1\norders 0 5\n")
	}
}

func TestCheckpointsAreWrittenOnlyWhenTheyChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startNode(t, "/a")
		tick := func() {
			time.Sleep(n.options.CheckpointInterval)
			synctest.Wait()
		}
		log := n.open(orders(0), topicID(1))
		n.write(log, "x", 3)
		n.fail(vfs.OpWrite, "", syscall.ENOSPC)
		tick()
		n.disk.SetFault(nil)
		tick()
		equal(t, highWatermarkFile, n.read(highWatermarkFile), "0\n1\norders 0 3\n")

		n.fail(vfs.OpSync, "checkpoint", syscall.EIO)
		tick()
		equal(t, "the fatal errors of an idle node", n.fatals.Load(), 0)
		log.AdvanceStart(1)
		tick()
		tick()
		equal(t, "the fatal errors after a failed sync", n.fatals.Load(), 1)
	})
}

// Records that take the place of committed ones must not pass for committed, or for synced.
func TestCheckpointNeverVouchesForLaterRecords(t *testing.T) {
	for name, shorten := range map[string]func(n *node) *commitlog.Log{
		"truncation": func(n *node) *commitlog.Log {
			log := n.open(orders(0), topicID(1))
			must(n.t, log.TruncateTo(3))
			return log
		},
		"restart": func(n *node) *commitlog.Log {
			log := n.open(orders(0), topicID(1))
			must(n.t, log.RestartAt(3))
			return log
		},
		"lost tail": func(n *node) *commitlog.Log {
			const second = "/a/orders-0/00000000000000000002.log"
			n.put(second, n.read(second)[:100])
			must(n.t, n.disk.Remove("/a/orders-0/00000000000000000004.log"))
			return n.open(orders(0), topicID(1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t, "/a")
			log := n.open(orders(0), topicID(1))
			n.write(log, "old", 6)
			log.AdvanceStart(5)
			n.stop(1)
			n.start()
			n.write(shorten(n), "new", 6)
			n.restartOn(n.disk.Crash(nil))
			if c := n.data[0].recorded(orders(0)); max(c.RecoveryPoint, c.StartOffset, c.HighWatermark) > 3 {
				t.Fatalf("the checkpoint is %+v, above offset 3", c)
			}
			equal(t, "the end", n.open(orders(0), topicID(1)).End().Offset, 9)
		})
	}
}

func TestFullDiskStopsNeitherOpeningNorTruncatingAboveTheCheckpoint(t *testing.T) {
	n := startNode(t, "/a")
	n.write(n.open(orders(0), topicID(1)), "x", 3)
	n.restartOn(n.disk.Clone())
	n.fail(vfs.OpWrite, "", syscall.ENOSPC)
	wantRefusal(t, n.saveCheckpoints(n.data[0]), "no space")
	log := n.open(orders(0), topicID(1))
	must(t, log.TruncateTo(2))
	equal(t, "the end", log.End().Offset, 2)
}

func TestFailedCloseLeavesNoProof(t *testing.T) {
	n := startNode(t, "/a", "/b")
	n.write(n.open(orders(0), topicID(1)), "x", 1)
	n.fail(vfs.OpSync, ".log", syscall.EIO)
	wantRefusal(t, n.Close(7), "sync failed")
	n.restartOn(n.disk.Clone())
	equal(t, "the previous epoch", n.PreviousBrokerEpoch(), kafka.NoEpoch)
}

func FuzzParseOffsets(f *testing.F) {
	for _, seed := range []string{"0\n0\n", "0\n2\norders 0 5\na.b-c 12 0\n", "0\n1\norders 0\n", "1\n0\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		parsed, _ := parseOffsets(content)
		if again, ok := parseOffsets(parsed.encode()); !ok || !maps.Equal(again, parsed) {
			t.Fatalf("%v came back as %v", parsed, again)
		}
	})
}

func TestManyPartitionsShareTheWritesOfTheirDirectory(t *testing.T) {
	const count = 20
	n := startNode(t, "/a")
	var checkpoints, directorySyncs atomic.Int32
	watch := func(op vfs.Op, path string) error {
		if op == vfs.OpRename && path == "/a/"+highWatermarks.fileName() {
			checkpoints.Add(1)
		} else if op == vfs.OpSyncDir && path == "/a" {
			directorySyncs.Add(1)
		}
		return nil
	}
	var logs []*commitlog.Log
	for i := range int32(count) {
		logs = append(logs, n.open(orders(i), topicID(1)))
		var builder record.Builder
		builder.Reset()
		builder.Add(1, nil, []byte("kept"))
		_, err := logs[i].Append(builder.Batch(), 0)
		must(t, err)
	}
	n.disk.SetFault(watch)
	for _, log := range logs {
		must(t, log.Sync(1))
		log.RememberHighWatermark(2) // as if a power loss had taken a second record
	}
	equal(t, "the syncs of the data directory", directorySyncs.Load(), 1)
	n.checkpoint()
	n.restartOn(n.disk)

	checkpoints.Store(0)
	var finishes []func() (*commitlog.Log, error)
	for i := range int32(count) {
		finishes = append(finishes, n.BeginOpen(orders(i), topicID(1), settings()))
	}
	for _, finish := range finishes {
		_, err := finish()
		must(t, err)
	}
	equal(t, "the writes of the high watermarks", checkpoints.Load(), 1)
	equal(t, "the high watermarks at the logs' ends", strings.Count(n.read("/a/"+highWatermarks.fileName()), " 1\n"), count)
}
