package isr

// IsSole reports whether the partition has no other replica.
func (t *Tracker) IsSole() bool { return len(t.followers) == 0 }

// AllStartAt reports whether the log of each follower that is live, or that
// could be elected as it is, starts at offset or later. Below the minimum ISR
// that is any follower, as those who dropped out stay eligible.
func (t *Tracker) AllStartAt(offset int64) bool {
	for i := range t.followers {
		if f := &t.followers[i]; f.start < offset && (f.Active || f.inSync || t.UnderMinimum()) {
			return false
		}
	}
	return true
}

// InheritedStart is the highest log start that the followers brought along to a
// leader that may have missed a deletion. They are heard only until it commits
// a record of its own, so that one with a wrong clock cannot empty the partition.
func (t *Tracker) InheritedStart() int64 { return t.inheritedStart }

// CleanedByAll returns how far every replica, in sync or not, is known to have compacted its log.
func (t *Tracker) CleanedByAll(leaderCleanedTo int64) int64 {
	least := leaderCleanedTo
	for i := range t.followers {
		least = min(least, t.followers[i].cleanedTo)
	}
	return least
}
