package producer

import (
	"math"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

func dataAt(offset, id int64, epoch int16) record.Batch {
	var builder record.Builder
	builder.SetTransactional(id, epoch)
	builder.Add(stamp, nil, nil)
	b := builder.Batch()
	b.SetBaseOffset(offset)
	return b
}

func markerAt(offset int64, marker record.Marker) record.Batch {
	b := marker.Batch(stamp)
	b.SetBaseOffset(offset)
	return b
}

func TestLastStableAndAbortedFollowTheLog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		state, restored := NewState(), NewState()
		open, settled := map[int64]int64{}, int64(0)
		var ended []extent
		for offset := range int64(60) {
			id := rapid.Int64Range(0, 3).Draw(t, "producer")
			first, isOpen := open[id]
			b, want := dataAt(offset, id, 0), Aborted{}
			if step := rapid.IntRange(0, 3).Draw(t, "step"); step < 2 {
				b = markerAt(offset, record.Marker{ProducerID: id, Commit: step == 1, CoordinatorEpoch: int32(offset)})
				if delete(open, id); isOpen {
					ended = append(ended, extent{first, offset})
				}
				if isOpen && step == 0 {
					want = Aborted{ProducerID: id, FirstOffset: first, LastOffset: offset, StableOffset: min(oldest(open), offset+1)}
				}
			} else if !isOpen {
				open[id] = offset
			}
			restored, _ = ParseSnapshot(restored.AppendSnapshot(nil))
			for _, effect := range []Effect{state.Apply(b), restored.Apply(b)} {
				if effect.Aborts != (want != Aborted{}) || effect.Aborts && effect.Aborted != want || effect.OldestOpen != oldest(open) {
					t.Fatalf("offset %d has the effect %+v, with %v open; want %+v", offset, effect, open, want)
				}
			}
			if !reflect.DeepEqual(state.Describe(), restored.Describe()) {
				t.Fatalf("a snapshot gives %+v for %+v", restored.Describe(), state.Describe())
			}
			settled = rapid.Int64Range(settled, offset+1).Draw(t, "settled")
			state.Settle(settled)
			for highWatermark := settled; highWatermark <= offset+1; highWatermark++ {
				want := min(highWatermark, oldest(open))
				for _, e := range ended {
					if e.marker >= highWatermark {
						want = min(want, e.first)
					}
				}
				if got := state.LastStable(highWatermark); got != want {
					t.Fatalf("the last stable offset under %d is %d, want %d", highWatermark, got, want)
				}
			}
		}
	})
}

func oldest(open map[int64]int64) int64 {
	first := int64(NoneOpen)
	for _, offset := range open {
		first = min(first, offset)
	}
	return first
}

func TestUnsettledTransactionsTakeBoundedMemory(t *testing.T) {
	const end = 4 * maxUnsettled
	state := NewState()
	for offset := int64(0); offset < end; offset += 2 {
		state.Apply(dataAt(offset, 1, 0))
		state.Apply(markerAt(offset+1, record.Marker{ProducerID: 1}))
	}
	if held, below, at := len(state.transactions.unsettled), state.LastStable(end-1), state.LastStable(end); held > maxUnsettled || below > end-2 || at != end {
		t.Errorf("%d are held, and the last stable offsets are %d and %d", held, below, at)
	}
}

func TestStandingRemembersAMarkerThatLeftTheEpoch(t *testing.T) {
	state := NewState()
	want := func(what string, epoch int16, want Standing, code kafka.ErrorCode) {
		t.Helper()
		if got, err := state.Standing(1, epoch); got != want || kafka.CodeOf(err) != code {
			t.Errorf("%s: got %+v, and the error %v", what, got, err)
		}
	}
	idle, open := Standing{CoordinatorEpoch: kafka.NoEpoch}, Standing{Open: true, CoordinatorEpoch: kafka.NoEpoch}
	want("an unknown producer", 3, idle, kafka.None)
	state.Apply(dataAt(0, 1, 3))
	want("an open transaction", 3, open, kafka.None)
	want("the next epoch", 4, idle, kafka.None)
	want("the epoch before", 2, Standing{}, kafka.InvalidProducerEpoch)
	state.Expire(math.MaxInt64)
	want("an open transaction, which never expires", 3, open, kafka.None)

	marker := markerAt(1, record.Marker{ProducerID: 1, ProducerEpoch: 3, CoordinatorEpoch: 7})
	state.Apply(marker)
	state.NoteEnd(marker)
	want("after the marker", 3, Standing{EndedBelow: 2, CoordinatorEpoch: 7}, kafka.None)
	want("the next epoch, after the marker", 4, Standing{CoordinatorEpoch: 7}, kafka.None)
	state.Expire(math.MaxInt64)
	want("once the producer has expired", 3, Standing{EndedBelow: 2, CoordinatorEpoch: kafka.NoEpoch}, kafka.None)
}

func TestAFirstBatchThatMustWaitIsNotOvertaken(t *testing.T) {
	state := NewState()
	first, second := send{1, 0, 7, 2}.at(0), send{1, 0, 9, 1}.at(0)
	state.Await(first)
	state.Await(second)
	if _, _, err := state.Check(second, Origin{}, false); kafka.CodeOf(err) != kafka.OutOfOrderSequenceNumber {
		t.Errorf("the second batch gets %v", err)
	}
	if _, _, err := state.Check(first, Origin{}, false); err != nil {
		t.Errorf("the first batch gets %v", err)
	}
}

func TestEndMissedSparesWhatMayBeOpen(t *testing.T) {
	state := NewState()
	for offset, id := range []int64{1, 2, 3, 3} {
		state.Apply(dataAt(int64(offset), id, 0))
	}
	state.EndMissed(1, 3)
	var firsts []int64
	for _, p := range state.Describe() {
		firsts = append(firsts, p.TransactionFrom)
	}
	if !reflect.DeepEqual(firsts, []int64{0, -1, 2}) {
		t.Errorf("the transactions begin at %v", firsts)
	}
}
