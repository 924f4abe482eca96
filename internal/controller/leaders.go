package controller

import (
	"slices"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// settle does whatever a partition's state allows and calls for: it finds a
// leader, and completes a reassignment.
func (c *Controller) settle(p *partition) {
	c.elect(p)
	if p.completeReassignment() {
		c.elect(p) // the leader may have been among the replicas that went
		p.announce(ReassignmentCompleted)
	}
}

// elect tries the ways to find a leader, from the safest down.
func (c *Controller) elect(p *partition) {
	if p.Leader != kafka.NoNode {
		p.handOver()
		return
	}
	if !p.electFrom(p.ISR) && !p.electFrom(p.ELR) && !c.electLongestLog(p) && c.allowsUnclean(p) {
		c.electUncleanly(p)
	}
}

// handOver replaces a leader that is shutting down, if the ISR has another member.
func (p *partition) handOver() {
	if leaving := p.Leader; !p.draft.image.Broker(leaving).Active() && p.electFrom(p.ISR) {
		p.leaveISR(leaving)
	}
}

// electFrom makes the most preferred active one of the candidates the leader.
func (p *partition) electFrom(candidates []int32) bool {
	for _, id := range p.Replicas {
		if slices.Contains(candidates, id) && p.draft.image.Broker(id).Active() {
			if !slices.Contains(p.ISR, id) {
				p.setISR([]int32{id})
			}
			p.Leader = id
			return true
		}
	}
	return false
}

func (p *partition) electPreferred() bool {
	return slices.Contains(p.ISR, p.Replicas[0]) && p.electFrom(p.Replicas[:1])
}

func (c *Controller) allowsUnclean(p *partition) bool {
	if value, set := p.draft.image.TopicSetting(p.topic, metadata.UncleanElectionsKey); set {
		return strings.EqualFold(value, "true")
	}
	return c.settings.UncleanElections
}

// electUncleanly takes the active replica that is likely to lack the least.
func (c *Controller) electUncleanly(p *partition) bool {
	active := activeOf(p.draft.image, p.Replicas)
	if len(active) == 0 {
		return false
	}
	if logs := c.reportedLogs(p); len(logs) == len(active) {
		active = []int32{longestLog(logs, p.LastKnownELR).broker}
	}
	kept := without(active, p.Wiped...)
	if !p.electFrom(intersection(p.LastKnownELR, kept)) && !p.electFrom(kept) {
		p.electFrom(active)
	}
	// The new leader's log is the truth, and no other is known to match it.
	p.ELR, p.LastKnownELR, p.Wiped = nil, nil, nil
	p.announce(UncleanElection)
	return true
}
