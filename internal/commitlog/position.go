package commitlog

import (
	"slices"
	"sort"
)

// Position is a boundary between batches. It is meaningful only to the Log
// that gave it out, and until a truncation below it.
type Position struct {
	Offset int64
	// at counts bytes through all segments, so the end of one segment and the
	// start of the next are the same position.
	at int64
	// era tells it from what lay at the same byte before a truncation.
	era int64
}

// cuts lists the truncations that no later one has gone below. Both fields
// rise. A value is never changed in place, so it can be read without a lock.
type cuts []cut

// cut says that the positions above at belong to era.
type cut struct{ at, era int64 }

func (c cuts) below(at int64) cuts {
	return c[:sort.Search(len(c), func(i int) bool { return c[i].at >= at })]
}

func (c cuts) latestEra() int64 {
	if len(c) == 0 {
		return 0
	}
	return c[len(c)-1].era
}

func (c cuts) with(at int64) cuts {
	return append(slices.Clip(c.below(at)), cut{at: at, era: c.latestEra() + 1})
}

func (c cuts) position(offset, at int64) Position {
	return Position{Offset: offset, at: at, era: c.below(at).latestEra()}
}

// holds reports whether no truncation has taken p away.
func (c cuts) holds(p Position) bool { return p.era == c.below(p.at).latestEra() }
