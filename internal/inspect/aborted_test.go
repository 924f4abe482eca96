package inspect

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/record"
)

const abortedName = firstName + ".txnindex"

// transactedLog has producer 7 abort offsets 0 to 1, commit 2 to 3, abort 4 to 5, and leave 6 open.
func transactedLog() (log []byte) {
	for offset := range int64(7) {
		var builder record.Builder
		builder.SetTransactional(7, 0)
		builder.Add(1000, []byte(offsetKey), []byte(offsetValue))
		b := builder.Batch()
		if offset%2 == 1 {
			b = record.Marker{ProducerID: 7, Commit: offset == 3, CoordinatorEpoch: 9}.Batch(1000)
		}
		b.SetBaseOffset(offset)
		log = append(log, b...)
	}
	return log
}

func abortedEntry(id, first, last int64) []byte {
	entry, _ := binary.Append([]byte{0, 0}, binary.BigEndian, []int64{id, first, last, last + 1})
	return entry
}

func TestVerifyHoldsTheAbortedTransactionsToTheMarkers(t *testing.T) {
	first, second := abortedEntry(7, 0, 1), abortedEntry(7, 4, 5)
	for want, content := range map[string][]byte{
		"":                                slices.Concat(first, second),
		"0: it lacks the transaction":     second,
		"0: the active segment's aborted": first,
		"34: the transaction that producer 7 aborted at offset 5 did not begin at 2": slices.Concat(first, abortedEntry(7, 2, 5)),
		"34: producer 7 has no abort marker at offset 3":                             slices.Concat(first, abortedEntry(7, 2, 3), second),
		"68: the file ends inside an entry":                                          slices.Concat(first, second, first[:9]),
	} {
		disk := diskWith(t, map[string][]byte{firstName + ".log": transactedLog(), abortedName: content})
		faults, _ := faultsIn(t, disk, abortedName)
		got := ""
		for _, f := range faults {
			got += fmt.Sprintf("%d: %s", f.Position, f.Message)
		}
		if !strings.HasPrefix(got, want) || len(faults) != min(len(want), 1) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOpenTransactionsMarkersAndAbortedOnesAreShown(t *testing.T) {
	disk := diskWith(t, map[string][]byte{firstName + ".log": transactedLog(), abortedName: abortedEntry(7, 0, 1)})
	faults, _ := faultsIn(t, disk, testDir)
	if !slices.ContainsFunc(faults, func(f Fault) bool {
		return f.Severity == Notice && strings.Contains(f.Message, "offset 6, where producer 7")
	}) {
		t.Errorf("the open transaction is not among %v", faults)
	}
	var shown strings.Builder
	_, err := Dump(disk, testDir, DumpOptions{
		To: math.MaxInt64, AllFiles: true, OnFault: func(Fault) error { return nil },
		OnEntry: func(e Entry) error { _, err := fmt.Fprintln(&shown, e.Type, e.Fields); return err },
	})
	for _, want := range []string{
		"record [{offset 3} {timestamp 1000} {control commit} {coordinatorEpoch 9}]",
		"aborted [{producerId 7} {firstOffset 0} {lastOffset 1} {lastStableOffset 2}]",
	} {
		if err != nil || !strings.Contains(shown.String(), want) {
			t.Errorf("error %v, or no %q in:\n%s", err, want, &shown)
		}
	}
}
