package isr

import "github.com/tidemark-broker/tidemark/internal/kafka"

// FollowerEnds gives the log end of each follower that has fetched in this epoch.
func (t *Tracker) FollowerEnds() map[int32]int64 {
	ends := make(map[int32]int64, len(t.followers))
	for _, f := range t.followers {
		if f.end != kafka.NoOffset {
			ends[f.ID] = f.end
		}
	}
	return ends
}
