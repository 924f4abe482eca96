package controller

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// recovery gathers the reports on one leaderless state of a partition. It is
// not stored: brokers repeat their reports until there is a leader.
type recovery struct {
	leaderEpoch int32
	logs        map[int32]replicaLog
	// deadline is the tick at which the wait for the other replicas ends. It is
	// 0 until the last eligible ones have reported.
	deadline int
}

// replicaLog is a report, which holds for as long as the process that made it.
type replicaLog struct {
	wire.LogReport
	broker      int32
	brokerEpoch int64
}

func (c *Controller) reportLogs(d *draft, r *wire.ReportLogsRequest) kmsg.Response {
	if _, err := registration(d.image, r.BrokerID, r.BrokerEpoch); err != nil {
		return &wire.ReportLogsResponse{ErrorCode: kafka.WireCode(err)}
	}
	for _, log := range r.Logs {
		topic := d.image.TopicByID(log.TopicID)
		if topic == nil {
			continue
		}
		p, err := d.open(topic, log.Partition)
		if err != nil || p.Leader != kafka.NoNode || p.LeaderEpoch != log.LeaderEpoch || !slices.Contains(p.Replicas, r.BrokerID) {
			continue
		}
		if c.recoveryOf(p) == nil {
			c.recoveries[p.id()] = &recovery{leaderEpoch: p.LeaderEpoch, logs: make(map[int32]replicaLog)}
		}
		c.recoveryOf(p).logs[r.BrokerID] = replicaLog{log, r.BrokerID, r.BrokerEpoch}
		c.settle(p)
		d.save(p)
	}
	return new(wire.ReportLogsResponse)
}

func (c *Controller) recoveryOf(p *partition) *recovery {
	if r := c.recoveries[p.id()]; r != nil && r.leaderEpoch == p.LeaderEpoch {
		return r
	}
	return nil
}

// reportedLogs returns the logs of the replicas that could lead, in order of preference.
func (c *Controller) reportedLogs(p *partition) (logs []replicaLog) {
	r := c.recoveryOf(p)
	if r == nil {
		return nil
	}
	for _, id := range p.Replicas {
		log, reported := r.logs[id]
		if broker := p.draft.image.Broker(id); reported && broker.Active() && broker.Epoch == log.brokerEpoch {
			logs = append(logs, log)
		}
	}
	return logs
}

// electLongestLog is for a partition in which every replica may have lost records.
func (c *Controller) electLongestLog(p *partition) bool {
	if len(p.ISR)+len(p.ELR) > 0 {
		return false
	}
	if len(p.Replicas) == 1 && slices.Equal(p.LastKnownELR, p.Replicas) {
		return p.electFrom(p.Replicas) // it has whatever is left
	}
	logs := c.reportedLogs(p)
	if len(logs) == 0 || !c.heardEnough(p, logs) {
		return false
	}
	p.electFrom([]int32{longestLog(logs, p.LastKnownELR).broker})
	p.announce(LongestLogElection)
	return true
}

// heardEnough waits for every registered replica. The wait has an end only if
// the last eligible ones have all reported, and from the directories they had.
func (c *Controller) heardEnough(p *partition, logs []replicaLog) bool {
	silent := slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool {
		return p.draft.image.Broker(id) == nil || slices.ContainsFunc(logs, func(log replicaLog) bool { return log.broker == id })
	})
	if len(silent) == 0 {
		return true
	}
	r := c.recoveryOf(p)
	if len(p.LastKnownELR) == 0 || len(p.Wiped) > 0 || overlap(p.LastKnownELR, silent) {
		r.deadline = 0
		return false
	}
	if r.deadline == 0 {
		r.deadline = c.ticks + max(c.settings.RecoveryWaitTicks, 1)
		if !slices.Contains(c.recoveryDeadlines, r.deadline) {
			c.recoveryDeadlines = append(c.recoveryDeadlines, r.deadline)
		}
	}
	return c.ticks >= r.deadline
}

// longestLog picks the highest epoch and then the furthest end, but passes over
// a log that has parted from that of a last eligible replica. Its high epoch
// comes from a leader whose records never committed, while a later leader may
// have committed older ones without writing any of its own.
func longestLog(logs []replicaLog, lastEligible []int32) replicaLog {
	logs = withoutOutdated(logs)
	candidates := slices.DeleteFunc(slices.Clone(logs), func(log replicaLog) bool {
		return !slices.Contains(lastEligible, log.broker) && slices.ContainsFunc(logs, func(other replicaLog) bool {
			return slices.Contains(lastEligible, other.broker) && log.partedFrom(other)
		})
	})
	return slices.MaxFunc(candidates, func(a, b replicaLog) int {
		return cmp.Or(cmp.Compare(a.LastEpoch, b.LastEpoch), cmp.Compare(a.EndOffset, b.EndOffset))
	})
}

// withoutOutdated drops the logs that end before an empty one. That has no epoch
// to be ranked by, but only committed records are deleted.
func withoutOutdated(logs []replicaLog) []replicaLog {
	return slices.DeleteFunc(slices.Clone(logs), func(log replicaLog) bool {
		return slices.ContainsFunc(logs, func(other replicaLog) bool {
			return other.LastEpoch == kafka.NoEpoch && other.EndOffset > log.EndOffset
		})
	})
}

// partedFrom reports whether a log with a later epoch than other's is known to lack other's last record.
func (l replicaLog) partedFrom(other replicaLog) bool {
	if other.LastEpoch == kafka.NoEpoch || l.LastEpoch <= other.LastEpoch {
		return false
	}
	for _, start := range slices.Backward(l.Epochs) {
		if start.Offset < other.EndOffset {
			return start.Epoch != other.LastEpoch
		}
	}
	return l.EndOffset <= other.EndOffset
}

func (c *Controller) endRecoveryWaits(d *draft) {
	if len(c.recoveryDeadlines) > 0 && c.recoveryDeadlines[0] <= c.ticks {
		c.recoveryDeadlines = c.recoveryDeadlines[1:]
		d.changePartitions(c.settle)
	}
}

func (c *Controller) forgetEndedRecoveries() {
	maps.DeleteFunc(c.recoveries, func(id partitionID, r *recovery) bool {
		return !inLeaderEpoch(c.working.TopicByID(id.topic), id.index, r.leaderEpoch)
	})
}

func inLeaderEpoch(topic *metadata.Topic, index, epoch int32) bool {
	return topic != nil && topic.Partitions[index].LeaderEpoch == epoch
}
