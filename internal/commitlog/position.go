package commitlog

import (
	"slices"
	"sort"
)

// Position is a boundary between batches: those before it end below Offset,
// and those after it start at Offset or above. It is meaningful only to the Log
// that gave it out, and until a truncation below it. A rewrite does not void it.
type Position struct {
	Offset int64
	// at counts bytes through all segments, so the end of one segment and the
	// start of the next are the same position.
	at int64
	// era tells it from what lay at the same offset before a truncation.
	era int64
	// layout tells whether a rewrite has made at meaningless.
	layout int64
}

// history is what a log must remember to judge the positions that it gave out.
// A value is never changed in place, so it can be read without a lock.
type history struct {
	// cuts lists the truncations that no later one has gone below. Both fields rise.
	cuts []cut
	// A rewrite renumbers the bytes before its end, and leaves the later ones
	// alone. layout counts the rewrites, and none reached above movedBelow.
	layout, movedBelow int64
}

// cut says that the positions above offset belong to era.
type cut struct{ offset, era int64 }

func (h history) cutsBelow(offset int64) []cut {
	return h.cuts[:sort.Search(len(h.cuts), func(i int) bool { return h.cuts[i].offset >= offset })]
}

func latestEra(cuts []cut) int64 {
	if len(cuts) == 0 {
		return 0
	}
	return cuts[len(cuts)-1].era
}

func (h history) era() int64 { return latestEra(h.cuts) }

func (h history) withCut(offset int64) history {
	h.cuts = append(slices.Clip(h.cutsBelow(offset)), cut{offset: offset, era: h.era() + 1})
	return h
}

func (h history) withRewrite(until int64) history {
	h.layout, h.movedBelow = h.layout+1, max(h.movedBelow, until)
	return h
}

func (h history) layoutAt(offset int64) int64 {
	if offset >= h.movedBelow {
		return 0
	}
	return h.layout
}

func (h history) position(offset, at int64) Position {
	return Position{Offset: offset, at: at, era: latestEra(h.cutsBelow(offset)), layout: h.layoutAt(offset)}
}

// holds reports whether no truncation has taken p away.
func (h history) holds(p Position) bool { return p.era == latestEra(h.cutsBelow(p.Offset)) }

// moved reports whether p must be found again by its offset.
func (h history) moved(p Position) bool { return p.layout != h.layoutAt(p.Offset) }
