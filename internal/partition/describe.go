package partition

import "github.com/tidemark-broker/tidemark/internal/insight"

// Describe gives the replica's offsets, as they were at one moment. MinISR is left to the caller, who has the metadata.
func (p *Partition) Describe() insight.Replica {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := insight.Replica{
		Topic: p.name.Topic, Partition: p.name.Partition, Leading: p.role.lead != nil,
		HighWatermark: p.highWatermark, End: p.log.End().Offset, Bytes: p.log.Size(),
	}
	r.Start, r.LastStable = p.log.Bounds(p.highWatermark)
	if r.Leading {
		r.Followers = p.role.lead.FollowerEnds()
	}
	return r
}
