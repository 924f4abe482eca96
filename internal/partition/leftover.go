package partition

import (
	"slices"

	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// Compaction waits for every replica, but not for a broker that has been taken
// off the partition. If that is put back before it has heard, it still has its
// old log, and the tombstones and markers for those records may be gone.

// noteAssignment looks for signs of that. Such a replica is being added until it
// is in sync, and it has missed two changes, of which its removal began a leader
// epoch. A new replica that restarts looks the same. It needs appendMu.
func (p *Partition) noteAssignment(state *metadata.Partition) {
	missedChanges := state.PartitionEpoch > p.partitionEpoch+1 && state.LeaderEpoch != p.role.epoch
	p.partitionEpoch = state.PartitionEpoch
	p.mayBeLeftover = slices.Contains(state.Adding, p.self) && !slices.Contains(state.ISR, p.self) &&
		(p.mayBeLeftover || missedChanges && p.log.Size() > 0)
}

// MissedCleaning reports whether the others may have compacted past this log's
// end without it, so that it must start again from nothing. That is only ever
// said of a log which lacks committed records, and so which nobody counts on.
func (c Copy) MissedCleaning(leaders Marks) bool {
	compacted := c.settings.Load().policy.Compact
	if leaders.CleanedByAll == 0 && !compacted {
		return false
	}
	c.appendMu.Lock()
	defer c.appendMu.Unlock()
	end := c.log.End().Offset
	// A leader knows how far all have compacted only until it restarts.
	suspected := compacted && c.mayBeLeftover && end < leaders.HighWatermark
	return (suspected || leaders.CleanedByAll > max(c.heardCleanedByAll, end)) && c.log.Size() > 0
}
