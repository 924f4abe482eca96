package cleaner

import (
	"cmp"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
)

// backlog is what a cleaning of one log could do.
type backlog struct {
	Log
	// since is from before the segments were listed, so that a truncation which outdates them shows.
	since commitlog.Position
	// segments are those that may be rewritten, from the log's first on.
	segments []commitlog.SegmentInfo
	bytes    int64 // in those
	// The dirty records, which no cleaning has seen, have offsets in [from, until).
	from, until int64
	dirtyRatio  float64
	overdue     bool // a dirty record is older than max.compaction.lag.ms
}

func backlogOf(l Log, nowMs int64) backlog {
	b := backlog{Log: l, since: l.Log.End()}
	b.from = l.Log.CleanedTo()
	segments := l.Log.Segments()
	_, lastStable := l.Log.Bounds(l.HighWatermark)
	var dirtyBytes int64
	for i, s := range segments[:len(segments)-1] {
		isDirty := s.Next > b.from
		isYoung := l.Policy.MinCompactionLagMs > 0 && nowMs-s.MaxTimestamp < l.Policy.MinCompactionLagMs
		if s.Next > lastStable || isDirty && isYoung {
			break
		}
		b.segments, b.until = segments[:i+1], s.Next
		b.bytes += s.Bytes
		if isDirty && s.Bytes > 0 {
			dirtyBytes += s.Bytes
			b.overdue = b.overdue || nowMs-s.FirstTimestamp > l.Policy.MaxCompactionLagMs
		}
	}
	if dirtyBytes > 0 {
		b.dirtyRatio = float64(dirtyBytes) / float64(b.bytes)
	}
	return b
}

func (b backlog) isDue() bool {
	return b.dirtyRatio > b.Policy.MinDirtyRatio || b.overdue && b.dirtyRatio > 0
}

// sortByUrgency puts broken promises first, and then the greatest gain for the work.
func sortByUrgency(due []backlog) {
	urgency := func(b backlog) float64 {
		if b.overdue {
			return 1 + b.dirtyRatio
		}
		return b.dirtyRatio
	}
	slices.SortStableFunc(due, func(a, b backlog) int { return cmp.Compare(urgency(b), urgency(a)) })
}
