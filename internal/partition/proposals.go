package partition

import (
	"sync"
	"time"

	"github.com/tidemark-broker/tidemark/internal/isr"
)

// Proposal is an ISR that the leader of a partition wants from the controller.
type Proposal struct {
	isr.Proposal
	Partition   *Partition
	LeaderEpoch int32
}

// proposalQueue holds the partitions that may have a proposal to send. Its lock
// is taken under a partition's.
type proposalQueue struct {
	mu      sync.Mutex
	waiting map[*Partition]struct{}
	added   signal
}

func (q *proposalQueue) add(p *Partition) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting == nil {
		q.waiting = map[*Partition]struct{}{}
	}
	q.waiting[p] = struct{}{}
	q.added.Changed()
}

// take removes up to limit partitions, and signals again if more remain.
func (q *proposalQueue) take(limit int) (taken []*Partition) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for p := range q.waiting {
		if len(taken) == limit {
			q.added.Changed()
			break
		}
		taken = append(taken, p)
		delete(q.waiting, p)
	}
	return taken
}

// Proposed signals that TakeProposals may have something to return.
func (m *Manager) Proposed() <-chan struct{} { return m.host.proposals.added }

// TakeProposals returns up to limit proposals. The caller has each granted, or
// else hands it back through Retry or Refused.
func (m *Manager) TakeProposals(limit int) (proposals []Proposal) {
	for _, p := range m.host.proposals.take(limit) {
		p.mu.Lock()
		if p.role.lead != nil {
			if proposal, open := p.role.lead.Proposal(); open {
				proposals = append(proposals, Proposal{Proposal: proposal, Partition: p, LeaderEpoch: p.role.epoch})
			}
		}
		p.mu.Unlock()
	}
	return proposals
}

// Retry queues a proposal whose outcome is unknown.
func (proposal Proposal) Retry() { proposal.Partition.proposals.add(proposal.Partition) }

// Refused tells the partition that the controller turned the proposal down.
func (proposal Proposal) Refused() {
	p := proposal.Partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.role.leadsIn(proposal.LeaderEpoch) {
		p.role.lead.Refused(proposal.Proposal)
		p.proposals.add(p)
	}
}

// DropLaggards proposes, for each partition that this broker leads, an ISR
// without the followers that have been behind for replica.lag.time.max.ms.
func (m *Manager) DropLaggards() {
	now := time.Now()
	for _, p := range m.Hosted() {
		p.dropLaggards(now)
	}
}
