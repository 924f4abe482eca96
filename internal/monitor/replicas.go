package monitor

import (
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition"
)

// How many series each thing has.
const (
	seriesOfTopic   = 4
	seriesOfReplica = 2
	seriesOfLeader  = 5
)

// replicaFamilies are the metrics of what a broker stores.
type replicaFamilies struct {
	replicas, offlineReplicas, led, unpreferred, elections   family
	underReplicated, underMinimum, offline, offsetsBytes     family
	writtenRecords, writtenBytes, consumedBytes, copiedBytes family
	end, size, start, highWatermark, inSync                  family
}

func newReplicaFamilies(c *catalog) replicaFamilies {
	return replicaFamilies{
		replicas:        c.gauge("replicas", "Replicas that are assigned to this broker."),
		offlineReplicas: c.gauge("offline_replicas", "Replicas of this broker whose files it could not use."),
		led:             c.gauge("leader_partitions", "Partitions that this broker leads."),
		unpreferred:     c.gauge("unpreferred_leader_partitions", "Partitions that this broker leads in place of their first replica."),
		elections:       c.counter("leader_elections_total", "Times that this broker became the leader of a partition that was not new."),
		underReplicated: c.gauge("under_replicated_partitions", "Partitions that this broker leads with a replica out of sync."),
		underMinimum:    c.gauge("under_min_isr_partitions", "Partitions that this broker leads with fewer replicas in sync than their minimum."),
		offline:         c.gauge("cluster_offline_partitions", "Partitions of the cluster that have no leader."),
		offsetsBytes:    c.gauge("offsets_topic_bytes", "Size of the partitions of __consumer_offsets that this broker leads."),

		writtenRecords: c.counter("topic_written_records_total", "Records that this broker appended as leader.", "topic"),
		writtenBytes:   c.counter("topic_written_bytes_total", "Bytes of batches that this broker appended as leader.", "topic"),
		consumedBytes:  c.counter("topic_consumed_bytes_total", "Bytes of batches that this broker gave to consumers.", "topic"),
		copiedBytes:    c.counter("topic_replicated_bytes_total", "Bytes of batches that this broker gave to followers.", "topic"),

		end:           c.gauge("partition_log_end_offset", "Offset after the last record of this broker's replica.", "partition", "topic"),
		size:          c.gauge("partition_size_bytes", "Size of the segments of this broker's replica.", "partition", "topic"),
		start:         c.gauge("partition_log_start_offset", "First offset that can be read. Only the leader has it.", "partition", "topic"),
		highWatermark: c.gauge("partition_high_watermark", "Offset after the last record that consumers may read. Only the leader has it.", "partition", "topic"),
		inSync:        c.gauge("partition_in_sync_replicas", "Size of the in-sync replica set. Only the leader has it.", "partition", "topic"),
	}
}

// census counts over all partitions, whichever of them have series of their own.
type census struct {
	replicas, offlineReplicas, led, unpreferred          int64
	underReplicated, underMinimum, offline, offsetsBytes int64
}

func (b *Broker) collectReplicas(s *scrape, image *metadata.Image) {
	var c census
	for topic := range image.Topics() {
		b.collectTopic(s, &c, topic, image.ConfiguredMinISR(topic))
	}
	f := &b.replicas
	s.add(f.replicas, c.replicas)
	s.add(f.offlineReplicas, c.offlineReplicas)
	s.add(f.led, c.led)
	s.add(f.unpreferred, c.unpreferred)
	s.add(f.elections, b.options.Partitions.Elections())
	s.add(f.underReplicated, c.underReplicated)
	s.add(f.underMinimum, c.underMinimum)
	s.add(f.offline, c.offline)
	s.add(f.offsetsBytes, c.offsetsBytes)
}

func (b *Broker) collectTopic(s *scrape, c *census, topic *metadata.Topic, minISR int) {
	self, name, elsewhere := b.options.Config.ID, label("topic", topic.Name), c.replicas
	for index := range topic.Partitions {
		state := &topic.Partitions[index]
		c.offline += oneIf(state.Leader == kafka.NoNode)
		if !slices.Contains(state.Replicas, self) {
			continue
		}
		c.replicas++
		if state.Leader == self {
			c.countLed(state, minISR)
		}
		p, err := b.options.Partitions.ByID(topic.ID, int32(index))
		if err != nil {
			c.offlineReplicas += oneIf(kafka.CodeOf(err) == kafka.StorageError)
			continue
		}
		b.collectPartition(s, p, state, name)
		if state.Leader == self && topic.Name == kafka.OffsetsTopic {
			_, bytes := p.Extent()
			c.offsetsBytes += bytes
		}
	}
	if traffic := b.options.Partitions.Traffic(topic.ID); traffic != nil && c.replicas > elsewhere && s.topics.take(seriesOfTopic) {
		f := &b.replicas
		s.add(f.writtenRecords, traffic.WrittenRecords.Load(), name)
		s.add(f.writtenBytes, traffic.WrittenBytes.Load(), name)
		s.add(f.consumedBytes, traffic.ConsumedBytes.Load(), name)
		s.add(f.copiedBytes, traffic.ReplicatedBytes.Load(), name)
	}
}

func (c *census) countLed(state *metadata.Partition, minISR int) {
	c.led++
	c.unpreferred += oneIf(state.Replicas[0] != state.Leader)
	// A replica that a reassignment is adding is not missing.
	c.underReplicated += oneIf(len(state.ISR) < len(state.Replicas)-len(state.Adding))
	c.underMinimum += oneIf(len(state.ISR) < state.MinISR(minISR))
}

func (b *Broker) collectPartition(s *scrape, p *partition.Partition, state *metadata.Partition, topic *dto.LabelPair) {
	// The view comes first, so that the high watermark is not past the end.
	view, notLeading := p.View(kafka.NoEpoch)
	series := seriesOfLeader
	if notLeading != nil {
		series = seriesOfReplica
	}
	if !s.partitions.take(series) {
		return
	}
	f, labels := &b.replicas, []*dto.LabelPair{s.partitionLabel(p.Name().Partition), topic}
	end, bytes := p.Extent()
	s.add(f.end, end, labels...)
	s.add(f.size, bytes, labels...)
	if notLeading == nil {
		s.add(f.start, view.StartOffset(), labels...)
		s.add(f.highWatermark, view.HighWatermark(), labels...)
		s.add(f.inSync, int64(len(state.ISR)), labels...)
	}
}
