package commitlog

import (
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func TestDeletionTakesWholeSegmentsAndTheirFiles(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(8)
	deleted := r.locate(1)
	held, _, err := r.Read(deleted, r.End(), fillBytes, true)
	check(t, err)
	defer held.Release()

	check(t, r.DeleteBelow(7))
	equal(t, "the segments", fmt.Sprint(r.SegmentOffsets(), r.StartOffset(), r.Size()), "[6] 7 340")
	equal(t, "the files of other segments", len(r.files("000")), len(r.files("0006.")))
	_, _, err = r.Read(deleted, r.End(), fillBytes, true)
	wantError(t, err, kafka.OffsetOutOfRange)
	data, err := held.AppendTo(nil)
	check(t, err)
	equal(t, "the held section", string(data), string(only(1)))

	operations := watch(r.mem())
	check(t, r.DeleteBelow(0))
	equal(t, "the operations when nothing is to go", len(operations.done), 0)
}

func TestEmptiedLogRemembersItsOffsetsEpochAndProducers(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(4)
	r.replicate(filled(4, 8, 3))
	check(t, r.DeleteBelow(math.MaxInt64))
	equal(t, "the epochs", fmt.Sprint(r.epochs), "[{3 4}]")
	for range 2 {
		equal(t, "the log", fmt.Sprint(r.SegmentOffsets(), r.StartOffset(), r.End().Offset, r.Size()), "[8] 8 8 0")
		equal(t, "the last batch's epoch", r.LastBatchEpoch(), 3)
		equal(t, "a retry's Duplicate", r.append(fillBatch(7)).Duplicate, true)
		r.open(r.mem().Crash(nil), Checkpoint{}, false)
	}
}

func TestDeletionWorksOnAFullDisk(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(4)
	r.fail(vfs.OpWrite, vfs.TempSuffix, errFull)
	r.fill(4)
	r.fail(vfs.OpWrite, "", errFull)
	check(t, r.DeleteBelow(8))
	equal(t, "the size", r.Size(), 0)

	// The last snapshot that could be written expects sequence 3.
	r.open(r.mem().Crash(nil), r.checkpoint, false)
	r.fill(1)
	r.wantContent(only(8))
	equal(t, "the number of fatal errors", len(r.fatals), 0)
}

func TestStartStaysAboveDeletedRecordsWhenTheTailIsLost(t *testing.T) {
	r := newRig(t, defaultSettings())
	r.fill(3)
	check(t, r.Sync(3))
	r.fill(3)
	r.AdvanceStart(5)
	r.losePower(nil)
	equal(t, "the start and the end", fmt.Sprint(r.StartOffset(), r.End().Offset), "3 3")
}

func TestIdleProducersExpire(t *testing.T) {
	r := newRig(t, defaultSettings())
	older, last, other := producerBatch(1, 0, 1, 10), producerBatch(1, 1, 1, 20), producerBatch(2, 0, 1, 30)
	r.append(older)
	r.append(last)
	r.append(other)
	lasts := func() string {
		return fmt.Sprint(r.IsProducersLast(older), r.IsProducersLast(last), r.IsProducersLast(other))
	}
	r.ExpireProducers(20)
	equal(t, "the last batches", lasts(), "false true true")
	r.ExpireProducers(21)
	r.restart(func() {})
	equal(t, "the last batches", lasts(), "false false true")
	equal(t, "where the expired producer goes on", r.append(producerBatch(1, 40, 1, 50)).BaseOffset, 3)
}

func TestSegmentWithoutTimesOrWithDamageHasItsFilesTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, written := newRig(t, smallSegments()), time.Now().UnixMilli()
		r.fill(3)
		r.append(batchOf(100, kafka.NoTimestamp))
		r.restart(func() {
			r.edit(r.path(0, logSuffix), func(segment []byte) []byte { clear(segment[fillBytes:]); return segment })
			check(t, r.disk.Remove(r.path(0, summarySuffix)))
			time.Sleep(time.Hour)
		})
		for _, segment := range r.Segments() {
			equal(t, "the times", [2]int64{segment.FirstTimestamp, segment.MaxTimestamp}, [2]int64{written, written})
		}
	})
}
