package partition

import (
	"sync/atomic"
	"time"

	"github.com/tidemark-broker/tidemark/internal/insight"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// maxMeasuringMs caps what one MeasureLag may spend on reading logs.
const maxMeasuringMs = 1000

// Traffic counts what has passed through this broker's replicas of one topic.
// It outlives a replica that moves away, so the counts never fall.
type Traffic struct {
	// WrittenRecords and WrittenBytes are appends as leader, without retries.
	WrittenRecords, WrittenBytes atomic.Int64
	// ConsumedBytes went to consumers, and ReplicatedBytes to followers.
	ConsumedBytes, ReplicatedBytes atomic.Int64
}

// CountRead adds the bytes of a fetch to the topic's Traffic.
func (p *Partition) CountRead(bytes int, byFollower bool) {
	if byFollower {
		p.traffic.ReplicatedBytes.Add(int64(bytes))
	} else {
		p.traffic.ConsumedBytes.Add(int64(bytes))
	}
}

// Traffic is nil for a topic that the manager does not know.
func (m *Manager) Traffic(topicID kafka.UUID) *Traffic {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if t := m.byID[topicID]; t != nil {
		return t.traffic
	}
	return nil
}

// Elections counts the times that this broker took the lead of a partition that was not new.
func (m *Manager) Elections() int64 { return m.host.elections.Load() }

// Extent gives where the replica's log ends, and the size of its files.
func (p *Partition) Extent() (end, bytes int64) { return p.log.End().Offset, p.log.Size() }

// MeasureLag says what lies ahead of positions in the partitions that this broker leads.
func (m *Manager) MeasureLag(question insight.MeasureLag) insight.Backlogs {
	deadline := time.Now().Add(time.Duration(min(question.ReadMs, maxMeasuringMs)) * time.Millisecond)
	backlogs := make([]insight.Backlog, len(question.Positions))
	for i, position := range question.Positions {
		if p, err := m.ByName(position.Topic, position.Partition); err == nil {
			backlogs[i] = p.backlog(position.Offset, !position.Timed && time.Now().Before(deadline))
		}
	}
	return insight.Backlogs{Backlogs: backlogs}
}

func (p *Partition) backlog(offset int64, readTime bool) insight.Backlog {
	view, err := p.View(kafka.NoEpoch)
	if err != nil {
		return insight.Backlog{}
	}
	latest, err := view.FindOffset(LatestOffset, kafka.ReadUncommitted)
	if err != nil {
		return insight.Backlog{}
	}
	backlog := insight.Backlog{Known: true, HighWatermark: latest.Offset, Drained: max(offset, view.start) >= latest.Offset}
	if readTime && !backlog.Drained {
		if timestamp, found, err := p.log.FirstBatchTime(offset, latest.Offset); err == nil {
			backlog.Drained, backlog.OldestMs = !found, max(timestamp, 0)
		}
	}
	return backlog
}
