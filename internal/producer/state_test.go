package producer

import (
	"math"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

const stamp = 1_700_000_000_020

// send describes a batch.
type send struct {
	id       int64
	epoch    int16
	sequence int32
	count    int
}

func (s send) at(offset int64) record.Batch {
	var builder record.Builder
	builder.SetProducer(s.id, s.epoch, s.sequence)
	for range s.count {
		builder.Add(stamp, nil, nil)
	}
	b := builder.Batch()
	b.SetBaseOffset(offset)
	return b
}

// stateAfter applies batches at consecutive offsets from 0.
func stateAfter(sends ...send) *State {
	state, offset := NewState(), int64(0)
	for _, s := range sends {
		state.Apply(s.at(offset))
		offset += int64(s.count)
	}
	return state
}

func TestCheck(t *testing.T) {
	six := []send{{1, 3, 0, 2}, {1, 3, 2, 2}, {1, 3, 4, 2}, {1, 3, 6, 2}, {1, 3, 8, 2}, {1, 3, 10, 2}}
	const outOfOrder = kafka.OutOfOrderSequenceNumber
	for name, test := range map[string]struct {
		log       []send
		next      send
		code      kafka.ErrorCode
		duplicate *Stored
	}{
		"no producer":                     {log: []send{{-1, -1, -1, 1}}, next: send{-1, -1, -1, 1}},
		"a new log from 0":                {next: send{1, 0, 0, 1}},
		"a new log from elsewhere":        {next: send{1, 0, 5, 1}, code: outOfOrder},
		"a new producer from elsewhere":   {log: six, next: send{2, 4, 99, 1}},
		"the next sequence":               {log: six, next: send{1, 3, 12, 1}},
		"a gap":                           {log: six, next: send{1, 3, 13, 1}, code: outOfOrder},
		"the last batch again":            {log: six, next: six[5], duplicate: &Stored{10, 11, stamp}},
		"the fifth last batch again":      {log: six, next: six[1], duplicate: &Stored{2, 3, stamp}},
		"the sixth last batch again":      {log: six, next: six[0], code: outOfOrder},
		"the start of a batch":            {log: six, next: send{1, 3, 10, 1}, code: outOfOrder},
		"the end of a batch":              {log: six, next: send{1, 3, 11, 1}, code: outOfOrder},
		"two batches in one":              {log: six, next: send{1, 3, 8, 4}, code: outOfOrder},
		"a higher epoch from 0":           {log: six[:1], next: send{1, 4, 0, 2}},
		"a higher epoch that carries on":  {log: six, next: send{1, 4, 12, 1}, code: outOfOrder},
		"a lower epoch":                   {log: six, next: send{1, 2, 12, 1}, code: kafka.InvalidProducerEpoch},
		"an impossible epoch":             {next: send{1, -2, 0, 1}, code: kafka.InvalidProducerEpoch},
		"a retry from the previous epoch": {log: []send{six[0], {1, 4, 0, 2}}, next: six[0], code: kafka.InvalidProducerEpoch},
		"a sequence of the old epoch":     {log: []send{six[2], {1, 4, 0, 1}}, next: send{1, 4, 4, 2}, code: outOfOrder},
		"after a batch without sequences": {log: []send{six[0], {1, 3, -1, 1}}, next: send{1, 3, 2, 1}},
		"an epoch that a broker began":    {log: []send{six[0], {1, 4, -1, 1}}, next: send{1, 4, 0, 1}},
		"a wrap between batches":          {log: []send{{1, 0, math.MaxInt32, 1}}, next: send{1, 0, 0, 1}},
		"a wrap inside a batch":           {log: []send{{1, 0, math.MaxInt32, 3}}, next: send{1, 0, 2, 1}},
		"a wrapped batch again": {
			log: []send{{1, 0, math.MaxInt32, 3}}, next: send{1, 0, math.MaxInt32, 3}, duplicate: &Stored{0, 2, stamp},
		},
	} {
		t.Run(name, func(t *testing.T) {
			live := stateAfter(test.log...)
			restored, err := ParseSnapshot(live.AppendSnapshot(nil))
			if err != nil {
				t.Fatal(err)
			}
			// Asking twice shows that Check changes nothing.
			for _, state := range []*State{live, live, restored} {
				stored, isDuplicate, err := state.Check(test.next.at(0), Origin{}, len(test.log) == 0)
				if kafka.CodeOf(err) != test.code || isDuplicate != (test.duplicate != nil) || isDuplicate && stored != *test.duplicate {
					t.Fatalf("got %+v, %v, %v; want %+v, %v", stored, isDuplicate, err, test.duplicate, test.code)
				}
			}
		})
	}
}

func TestAKnownProducerCostsNoAllocation(t *testing.T) {
	state, b := stateAfter(send{1, 0, 0, 1}), send{1, 0, 1, 1}.at(1)
	allocations := testing.AllocsPerRun(10, func() {
		if _, _, err := state.Check(b, Origin{}, false); err != nil {
			t.Fatal(err)
		}
		state.Apply(b)
	})
	if allocations > 0 {
		t.Fatalf("%v allocations", allocations)
	}
}
