package monitor

import (
	"cmp"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// How many series each thing has, at most.
const (
	seriesOfGroup    = 3
	seriesOfPosition = 3
)

// groupFamilies are the metrics of the groups that a broker coordinates.
type groupFamilies struct {
	members, records, seconds, unknown         family
	offset, partitionRecords, partitionSeconds family
}

func newGroupFamilies(c *catalog) groupFamilies {
	position := []string{"group", "partition", "topic"}
	return groupFamilies{
		members: c.gauge("group_members", "Members of a group.", "group"),
		records: c.gauge("group_lag_records", "A group's lag in records, summed over its partitions.", "group"),
		seconds: c.gauge("group_lag_seconds", "A group's greatest lag in seconds in any partition.", "group"),
		unknown: c.gauge("group_lag_unknown_partitions", "Committed offsets whose lag, in records or in seconds, this scrape could not find out."),

		offset:           c.gauge("group_partition_committed_offset", "Offset that a group has committed.", position...),
		partitionRecords: c.gauge("group_partition_lag_records", "The high watermark less the committed offset.", position...),
		partitionSeconds: c.gauge("group_partition_lag_seconds", "Age of the first batch from the committed offset on, or 0 if there is none.", position...),
	}
}

func (b *Broker) collectGroups(s *scrape, image *metadata.Image) {
	// Offsets are read before high watermarks, so that a group which keeps up is never ahead of them.
	groups := b.options.Groups()
	slices.SortFunc(groups, func(a, b group.Progress) int { return cmp.Compare(a.Group, b.Group) })
	var shown, hiddenPositions int
	for i := range groups {
		g := &groups[i]
		g.Positions = slices.DeleteFunc(g.Positions, func(p group.Position) bool {
			topic := image.Topic(p.Topic)
			return topic == nil || topic.ID != p.TopicID || int(p.Partition) >= len(topic.Partitions)
		})
		if s.groups.take(seriesOfGroup) {
			shown++
		} else {
			hiddenPositions += len(g.Positions)
		}
	}

	backlogs, now := b.lag.measure(image, groups[:shown]), time.Now()
	var unknown int64
	for i := range groups[:shown] {
		unknown += b.collectGroup(s, &groups[i], backlogs, now)
	}
	s.groupPartitions.omitted += seriesOfPosition * hiddenPositions
	s.add(b.groups.unknown, unknown)
}

// collectGroup leaves out a total of which a part is unknown, as too low a lag would end an alert.
func (b *Broker) collectGroup(s *scrape, g *group.Progress, backlogs backlogs, now time.Time) (unknown int64) {
	slices.SortFunc(g.Positions, func(a, b group.Position) int { return a.Compare(b.TopicPartition) })
	var (
		f, name      = &b.groups, label("group", g.Group)
		totalRecords int64
		mostSeconds  float64
		allCounted   = true
		allTimed     = true
	)
	for _, position := range g.Positions {
		backlog := backlogs[position]
		records := backlog.HighWatermark - position.Offset
		seconds, timed := age(backlog, now)
		totalRecords, mostSeconds = totalRecords+max(records, 0), max(mostSeconds, seconds)
		allCounted, allTimed = allCounted && backlog.Known, allTimed && timed
		unknown += oneIf(!backlog.Known || !timed)
		if !s.groupPartitions.take(seriesOfPosition) {
			continue
		}
		labels := []*dto.LabelPair{name, s.partitionLabel(position.Partition), label("topic", position.Topic)}
		s.add(f.offset, position.Offset, labels...)
		if backlog.Known {
			s.add(f.partitionRecords, records, labels...)
		}
		if timed {
			s.addFloat(f.partitionSeconds, seconds, labels...)
		}
	}
	s.add(f.members, int64(g.Members), name)
	if allCounted {
		s.add(f.records, totalRecords, name)
	}
	if allTimed {
		s.addFloat(f.seconds, mostSeconds, name)
	}
	return unknown
}
