package partition

import (
	"math"

	"github.com/tidemark-broker/tidemark/internal/cleaner"
)

// Logs describes the hosted partitions to the cleaner.
func (m *Manager) Logs() []cleaner.Log {
	hosted := m.Hosted()
	logs := make([]cleaner.Log, 0, len(hosted))
	for _, p := range hosted {
		if log, open := p.describe(); open {
			logs = append(logs, log)
		}
	}
	return logs
}

func (p *Partition) describe() (log cleaner.Log, open bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// This is where a leader notices its own cleaner's progress.
	p.advanceCleanedByAll()
	cuts := p.cuts
	log = cleaner.Log{
		Name: p.name, Log: p.log, Policy: p.settings.Load().policy,
		HighWatermark: p.highWatermark, CleanedByAll: p.cleanedByAll,
		AdvanceStart: func(offset int64) {
			p.appendMu.Lock()
			defer p.appendMu.Unlock()
			// After a truncation, offset may name records that the cleaner never judged.
			if p.cuts == cuts {
				p.advanceStart(offset)
			}
		},
	}
	switch {
	case p.replays > 0:
		// A replay that has read a value must get to read its tombstone.
		log.CleanedByAll = 0
	case p.role.lead != nil && p.role.lead.IsSole():
		log.CleanedByAll = math.MaxInt64
	}
	return log, !p.role.closed
}

// advanceCleanedByAll needs mu, and does nothing unless this broker leads.
func (p *Partition) advanceCleanedByAll() {
	if p.role.lead == nil {
		return
	}
	if offset := p.role.lead.CleanedByAll(p.log.CleanedTo()); offset > p.cleanedByAll {
		p.cleanedByAll = offset
		p.notifyCommitted()
	}
}
