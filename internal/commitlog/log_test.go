package commitlog

import (
	"fmt"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func TestWhenSegmentsRoll(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*Settings)
		want   string
	}{
		"never":               {func(*Settings) {}, "[0]"},
		"exactly full":        {func(s *Settings) { s.SegmentBytes = 4 * fillBytes }, "[0 4 8]"},
		"a byte short":        {func(s *Settings) { s.SegmentBytes = 4*fillBytes - 1 }, "[0 3 6]"},
		"by the records' age": {func(s *Settings) { s.SegmentMs = 40 }, "[0 5]"},
		"by a full index":     {func(s *Settings) { s.SegmentIndexBytes, s.IndexIntervalBytes = 48, 0 }, "[0 4 8]"},
	} {
		t.Run(name, func(t *testing.T) {
			settings := defaultSettings()
			test.change(&settings)
			r := newRig(t, settings)
			r.fill(2)
			r.restart(func() {})
			r.fill(7)
			equal(t, "the segments", fmt.Sprint(r.SegmentOffsets()), test.want)
			r.wantFilled(9)
		})
	}
}

func TestRefusals(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(1)
	_, err := r.Append(batchOf(600, 1), 0)
	wantError(t, err, kafka.RecordListTooLarge)
	_, err = r.Append(fillBatch(2), 0)
	wantError(t, err, kafka.OutOfOrderSequenceNumber)
	for _, offset := range []int64{-1, 2} {
		_, err = r.Locate(offset)
		wantError(t, err, kafka.OffsetOutOfRange)
	}
	if r.TruncateTo(-1) == nil {
		t.Fatal("the log was truncated to a negative offset")
	}
	r.wantFilled(1)

	check(t, r.Close())
	_, err = r.Append(fillBatch(1), 0)
	_, replicaErr := r.AppendReplicated(filled(1, 2, 0), 0)
	for _, err := range []error{err, replicaErr, r.TruncateTo(0), r.RestartAt(9), r.BeginEpoch(1)} {
		wantError(t, err, kafka.NotLeaderOrFollower)
	}
}

func TestEpochEnd(t *testing.T) {
	r := newRig(t, defaultSettings())
	r.replicate(append(filled(0, 2, 2), filled(2, 5, 5)...))
	check(t, r.BeginEpoch(6))
	check(t, r.BeginEpoch(8))
	for asked, want := range map[int32]string{-1: "-1 -1", 1: "1 0", 2: "2 2", 4: "2 2", 5: "5 5", 6: "5 5", 8: "8 5", 9: "-1 -1"} {
		equal(t, fmt.Sprint("the end of epoch ", asked), fmt.Sprint(r.EpochEnd(asked)), want)
	}
}

func TestOpenFilesStayUnderTheCapUnlessHeld(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(30)
	held, _, err := r.Read(r.locate(0), r.End(), fillBytes, true)
	check(t, err)
	r.wantFilled(30)
	equal(t, "the number of open files", r.store.files.queue.Len(), r.maxOpen)

	check(t, r.Close())
	data, err := held.AppendTo(nil)
	check(t, err)
	equal(t, "the held section", string(data), string(filled(0, 1, 0)))
	held.Release()
	equal(t, "the number of open files", r.store.files.queue.Len(), 0)
}

func TestReadersHoldOnlySomeOfTheFiles(t *testing.T) {
	r := newRig(t, smallSegments())
	r.maxOpen = 4
	r.restart(func() {})
	r.fill(60)
	read := func(offset int64, insist bool) vfs.Section {
		section, _, err := r.Read(r.locate(offset), r.End(), fillBytes, insist)
		check(t, err)
		return section
	}
	var held []vfs.Section
	bases := r.SegmentOffsets()
	for _, base := range bases {
		if section := read(base, false); section.Length > 0 {
			held = append(held, section)
		}
	}
	equal(t, "the number of sections", len(held), 3)
	equal(t, "the number of open files", r.store.files.queue.Len(), r.maxOpen)

	last := bases[len(bases)-1]
	copied, _, err := r.ReadForFollower(r.locate(last), r.End(), fillBytes, false)
	check(t, err)
	for what, section := range map[string]vfs.Section{
		"a file that is held anyway": read(1, false), "an answer's first section": read(last, true), "a follower's section": copied,
	} {
		equal(t, "the length of "+what, section.Length, fillBytes)
		section.Release()
	}
	held[0].Release()
	held[0] = read(last, false)
	equal(t, "the length of a section after a release", held[0].Length, fillBytes)
	for _, section := range held {
		section.Release()
	}
	equal(t, "the number of lent files", r.store.files.lent.Load(), 0)
}

func TestAnEpochWithoutBatchesCostsNoIO(t *testing.T) {
	r := newRig(t, defaultSettings())
	r.fill(1)
	r.restart(func() {})
	seen := watch(r.mem())
	check(t, r.BeginEpoch(1))
	r.store.Wait()
	check(t, r.Close())
	equal(t, "the number of writes", seen.count(vfs.OpWrite, ""), 0)

	r.restart(func() {})
	check(t, r.BeginEpoch(2))
	_, err := r.Append(fillBatch(1), 2)
	check(t, err)
	r.store.Wait()
	equal(t, "the epochs' file", string(r.content(r.dir+"/"+epochsName)), "0\n2\n0 0\n2 1\n")
}
