package group

import (
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/assignor"
	"github.com/tidemark-broker/tidemark/internal/insight"
)

// Activities describes those of the groups that exist, or every group if none is named.
func (s *State) Activities(groupIDs []string) (activities []insight.Activity) {
	if len(groupIDs) == 0 {
		for _, g := range s.groups {
			activities = append(activities, g.activity())
		}
	}
	for _, id := range groupIDs {
		if g := s.groups[id]; g != nil {
			activities = append(activities, g.activity())
		}
	}
	return activities
}

func (g *group) activity() insight.Activity {
	a := insight.Activity{Group: g.id, Members: len(g.members)}
	for _, offset := range g.offsets {
		a.LastCommitMs = max(a.LastCommitMs, offset.CommitTimeMs)
	}
	switch {
	case g.consumer != nil:
		a.Members, a.Holdups = len(g.consumer.members), g.consumer.holdups()
	case g.phase != Empty:
		a.Holdups = g.holdups()
	case g.protocolType != "":
		a.EmptySinceMs = unixMs(g.phaseSince)
	}
	return a
}

func (g *group) holdups() (holdups []insight.Holdup) {
	for _, m := range g.members {
		holdup := insight.Holdup{MemberID: m.id, ClientID: m.clientID, Host: m.clientHost, DeadlineMs: unixMs(g.deadline)}
		switch {
		case g.phase == PreparingRebalance && m.joinTicket == 0:
			holdup.Owes = insight.OwesJoin
		case g.phase == CompletingRebalance && m.id == g.leader:
			holdup.Owes = insight.OwesAssignment
		default:
			continue
		}
		holdups = append(holdups, holdup)
	}
	return holdups
}

// holdups counts a member that has yet to hear of what it must give up, too.
func (c *consumerGroup) holdups() (holdups []insight.Holdup) {
	for _, m := range c.ordered() {
		if len(m.Revoked) > 0 || m.holdsBeyondTarget() {
			holdups = append(holdups, insight.Holdup{
				MemberID: m.id, ClientID: m.ClientID, Host: m.ClientHost, Owes: insight.OwesRevocation, DeadlineMs: unixMs(m.deadline),
			})
		}
	}
	return holdups
}

func (m *consumer) holdsBeyondTarget() bool {
	kept := make(map[assignor.Partition]bool, len(m.target))
	for _, partition := range m.target {
		kept[partition] = true
	}
	return slices.ContainsFunc(m.Assigned, func(c Claim) bool { return !kept[c.Partition] })
}

func unixMs(t time.Time) int64 { return max(t.UnixMilli(), 0) }
