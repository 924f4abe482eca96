package fetch

import (
	"time"

	"github.com/tidemark-broker/tidemark/internal/quota"
)

// Throttle limits what this broker sends to followers that are not in sync.
func (s *Service) Throttle() *quota.Replication { return &s.throttle }

func (p *Poll) isThrottled(c *cursor, seen *sighting) bool {
	return seen.unproven && p.throttle.Covers(quota.Replica{TopicID: c.partition.TopicID(), Partition: c.index})
}

// awaitsThrottle reports whether a partition's records must wait for the
// throttle, and then has the poll end when they need not.
func (p *Poll) awaitsThrottle(c *cursor, seen *sighting) bool {
	if !p.isThrottled(c, seen) {
		return false
	}
	pause := p.throttle.Spend(0, time.Now())
	if pause > 0 {
		p.session.alarm.hurry(pause)
	}
	return pause > 0
}

// withinThrottle narrows the limits of a read to what the throttle allows.
func (p *Poll) withinThrottle(c *cursor, seen *sighting, room int, first bool) (int, bool) {
	switch {
	case !p.isThrottled(c, seen):
		return room, first
	case p.throttle.Spend(0, time.Now()) > 0:
		return 0, false
	}
	return min(room, p.throttle.ReadBytes()), first
}

func (p *Poll) chargeThrottle(c *cursor, seen *sighting, bytes int) {
	if p.isThrottled(c, seen) {
		p.throttle.Spend(bytes, time.Now())
	}
}
