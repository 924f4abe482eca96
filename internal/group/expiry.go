package group

import (
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const (
	// A check deletes in steps, with a pause after each in which requests are
	// served. A step takes no further group once it has this many tombstones.
	expiryStepTombstones = 4096
	expiryStepPause      = 10 * time.Millisecond
)

// Expiry reports what a retention check deleted of one group.
type Expiry struct {
	Group        string
	Offsets      int
	GroupDeleted bool
}

func (s *State) scheduleRetentionCheck(now time.Time) {
	s.expiring, s.checkAt = nil, time.Time{}
	if s.settings.RetentionCheckInterval > 0 {
		s.checkAt = now.Add(s.settings.RetentionCheckInterval)
	}
}

// checkRetention begins a check, or goes on with the one under way. What the
// Sink refuses is left for the next check.
func (s *State) checkRetention(now time.Time) {
	if len(s.expiring) == 0 {
		for _, g := range s.groups {
			if g.isDead() || len(s.expiredOffsets(now, g)) > 0 {
				s.expiring = append(s.expiring, g.id)
			}
		}
		slices.Sort(s.expiring)
	}
	if err := s.expireSome(now); err != nil || len(s.expiring) == 0 {
		s.scheduleRetentionCheck(now)
		return
	}
	s.checkAt = now.Add(expiryStepPause)
}

// expireSome is one step. It judges each group anew, as any may have come back
// to life since the check began.
func (s *State) expireSome(now time.Time) error {
	var groups []*group
	var doomed []offsetKey
	var had []int
	for len(s.expiring) > 0 && len(doomed)+len(groups) < expiryStepTombstones {
		if g := s.groups[s.expiring[0]]; g != nil {
			groups, had = append(groups, g), append(had, len(g.offsets))
			doomed = append(doomed, s.expiredOffsets(now, g)...)
		}
		s.expiring = s.expiring[1:]
	}
	slices.SortFunc(doomed, compareOffsetKeys)
	// Offsets go first: without its record, a group's offsets would age by another rule.
	err := s.storeTombstones(now, doomed)
	if err == nil {
		err = s.storeGroupTombstones(now, slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return !g.isDead() }))
	}
	for i, g := range groups {
		if e := (Expiry{Group: g.id, Offsets: had[i] - len(g.offsets), GroupDeleted: s.groups[g.id] == nil}); e.Offsets > 0 || e.GroupDeleted {
			s.expired(e)
		}
	}
	return err
}

// isDead reports whether the group holds nothing, and nobody is about to join it.
func (g *group) isDead() bool {
	return g.isEmpty() && !g.holdsOffsets() && len(g.invited) == 0
}

// expiredOffsets gives the offsets of g whose time is up, in no particular order.
func (s *State) expiredOffsets(now time.Time, g *group) []offsetKey {
	if g.phase != Empty && (g.phase != Stable || g.protocolType != consumerProtocolType) {
		// There is no telling which offsets the members use.
		return nil
	}
	var expired []offsetKey
	for partition, offset := range g.offsets {
		// The tombstone would take the staged offset with it.
		if g.isPastRetention(&offset, now.UnixMilli(), s.settings.OffsetsRetention.Milliseconds()) && !g.isStaged(partition) {
			expired = append(expired, offsetKey{g, partition})
		}
	}
	if len(expired) == 0 {
		return nil
	}
	subscribed, known := g.subscribedTopics()
	return slices.DeleteFunc(expired, func(key offsetKey) bool { return !known || subscribed[key.partition.Topic] })
}

// isPastRetention goes by stored times alone, so a restart or a new coordinator
// changes no verdict.
func (g *group) isPastRetention(offset *Offset, nowMs, retentionMs int64) bool {
	if offset.ExpireTimeMs != kafka.NoTimestamp {
		return offset.ExpireTimeMs <= nowMs
	}
	sinceMs := offset.CommitTimeMs
	// A group has a protocol type once it has had members.
	if g.phase == Empty && g.protocolType != "" && g.phaseSince.UnixMilli() != kafka.NoTimestamp {
		sinceMs = g.phaseSince.UnixMilli()
	}
	return sinceMs <= nowMs-retentionMs
}
