package commitlog

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// step is a batch of one offset.
type step struct {
	id             int64 // or -1 for a plain batch
	marker, commit bool
}

func (s step) batch() record.Batch {
	if s.marker {
		return record.Marker{ProducerID: s.id, Commit: s.commit}.Batch(1)
	}
	var builder record.Builder
	if s.id >= 0 {
		builder.SetTransactional(s.id, 0)
	}
	builder.Add(1, nil, make([]byte, 100))
	return builder.Batch()
}

// transacting is a log beside the steps that it should hold.
type transacting struct {
	*rig
	steps []step
}

func (r *transacting) add(s step, replicated bool) {
	b := s.batch()
	if replicated {
		b.SetBaseOffset(int64(len(r.steps)))
		b.SetLeaderEpoch(0)
		r.replicate(b)
	} else {
		_, err := r.AppendFrom(producer.Origin{Broker: true}, b, 0)
		check(r.t, err)
	}
	r.steps = append(r.steps, s)
}

// fate finds the marker of the transaction that an offset is in, or gives -1.
func (r *transacting) fate(offset int64) (marker int64, aborted bool) {
	id := r.steps[offset].id
	i := slices.IndexFunc(r.steps[offset:], func(s step) bool { return s.id == id && s.marker })
	if i < 0 {
		return -1, false
	}
	return offset + int64(i), !r.steps[offset+int64(i)].commit
}

// verify reads from an offset to another as a read_committed consumer does.
func (r *transacting) verify(from, until int64) {
	start, stable := r.Bounds(r.End().Offset)
	wantStable := r.End().Offset
	for offset := wantStable - 1; offset >= start; offset-- {
		if marker, _ := r.fate(offset); r.steps[offset].id >= 0 && marker < 0 {
			wantStable = offset
		}
	}
	// A transaction whose first records are deleted holds readers at the start.
	if stable != wantStable && (stable != start || start == 0) {
		r.t.Fatalf("the last stable offset is %d, want %d, from %d of %v, with producers %v", stable, wantStable, start, r.steps, r.Producers())
	}
	from, until = max(from, start), min(until, stable)
	if from >= until {
		return
	}
	list, err := r.Aborted(r.Layout(), from, until)
	check(r.t, err)
	for offset := from; offset < until; offset++ {
		s := r.steps[offset]
		listed := slices.ContainsFunc(list, func(a producer.Aborted) bool {
			return a.ProducerID == s.id && a.FirstOffset <= offset && offset <= a.LastOffset
		})
		if _, aborted := r.fate(offset); !s.marker && listed != (aborted && s.id >= 0) {
			r.t.Fatalf("from %d to %d the list is %v, and offset %d is %+v", from, until, list, offset, s)
		}
	}
	if slices.ContainsFunc(list, func(a producer.Aborted) bool { return a.LastOffset < from }) {
		r.t.Fatalf("from %d the list is %v", from, list)
	}
}

// spoil removes or garbles some of the files that can be rebuilt.
func (r *transacting) spoil(rng *rand.Rand) {
	for _, suffix := range []string{abortedSuffix, summarySuffix, snapshotSuffix, indexSuffix} {
		for _, path := range r.files(suffix) {
			switch rng.IntN(5) {
			case 0:
				check(r.t, r.disk.Remove(path))
			case 1:
				r.edit(path, func(content []byte) []byte { return content[:len(content)/2] })
			}
		}
	}
}

func TestAbortedTransactionsSurviveWhateverHappensToTheLog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := &transacting{rig: newRig(t, smallSegments())}
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		check(t, r.syncUnlessRefused()) // or a power loss may take the whole directory
		within := func(t *rapid.T) int64 { return rapid.Int64Range(r.StartOffset(), r.End().Offset).Draw(t, "offset") }
		write := func(*rapid.T) {
			for range 1 + rng.IntN(8) {
				s := step{id: rng.Int64N(4) - 1, commit: rng.IntN(3) == 0}
				s.marker = s.id >= 0 && rng.IntN(3) == 0
				r.add(s, rng.IntN(2) == 0)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": write, "write more": write, "write yet more": write,
			"restart":    func(*rapid.T) { r.restart(func() { r.spoil(rng) }) },
			"kill":       func(*rapid.T) { r.kill(func() {}) },
			"lose power": func(*rapid.T) { r.losePower(rng) },
			"truncate":   func(t *rapid.T) { check(t, r.TruncateTo(max(within(t), r.End().Offset-12))) },
			"delete":     func(t *rapid.T) { check(t, r.DeleteBelow(min(within(t), r.StartOffset()+6))) },
			"read all":   func(*rapid.T) { r.verify(0, math.MaxInt64) },
			"": func(t *rapid.T) {
				r.steps = r.steps[:r.End().Offset]
				from := within(t)
				r.verify(from, from+3)
			},
		})
	})
}

func TestTheListOfAbortedTransactionsIsKafkas(t *testing.T) {
	r := &transacting{rig: newRig(t, defaultSettings())}
	for _, s := range []step{{id: -1}, {id: 7}, {id: 8}, {id: 7, marker: true}, {id: 8, marker: true, commit: true}, {id: 9, marker: true}} {
		r.add(s, false)
	}
	r.restart(func() {})
	const entry = "0000" + "0000000000000007" + "0000000000000001" + "0000000000000003" + "0000000000000002"
	equal(t, "the file", fmt.Sprintf("%x", r.content(r.path(0, abortedSuffix))), entry)
}

func TestAListIsRefusedForBatchesThatWereReplacedMeanwhile(t *testing.T) {
	r := &transacting{rig: newRig(t, smallSegments())}
	r.add(step{id: 7}, false)
	r.add(step{id: 7, marker: true}, false)
	for len(r.Segments()) < 2 {
		r.add(step{id: -1}, false)
	}
	before := r.Layout()
	check(t, r.tryRewrite(0, r.Segments()[1].Base, nil))
	_, err := r.Aborted(before, 0, 1)
	wantError(t, err, ErrOvertaken)
}

func TestARewriteThatDropsAMarkerLeavesNoSnapshotThatWaitsForIt(t *testing.T) {
	r := &transacting{rig: newRig(t, smallSegments())}
	roll := func() {
		for count := len(r.Segments()); len(r.Segments()) == count; {
			r.add(step{id: -1}, false)
		}
		r.store.Wait()
	}
	r.add(step{id: 7}, false)
	roll()
	marker := step{id: 7, marker: true, commit: true}
	r.add(marker, false)
	roll()
	active := r.Segments()[2].Base
	w, err := r.beginRewrite(0, active, nil)
	check(t, err)
	w.Drop(marker.batch())
	check(t, w.Commit())
	r.restart(func() {
		for _, offset := range []int64{active, active + 1} {
			check(t, removeIfPresent(r.disk, r.path(offset, snapshotSuffix)))
		}
	})
	_, stable := r.Bounds(r.End().Offset)
	equal(t, "the last stable offset", stable, r.End().Offset)
}
