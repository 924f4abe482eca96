package config

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// readPlainFields fills the fields that need no check beyond their row in the table.
// It runs again for each Live node, so every dynamic setting is read here.
func (n *Node) readPlainFields() {
	n.Rack = n.text("broker.rack")
	n.ClusterID = n.text("tidemark.cluster.id")
	n.HTTPAddress = n.text("tidemark.http.address")
	n.ServeProfiles = n.flag("tidemark.http.pprof.enable")
	n.MetricsMaxSeries = int(n.number("tidemark.metrics.max.series"))
	n.LogLevel = strings.ToLower(n.text("tidemark.log.level"))
	n.LogFormat = strings.ToLower(n.text("tidemark.log.format"))

	n.MetadataBytesBetweenSnapshots = n.number("metadata.log.max.record.bytes.between.snapshots")
	n.BrokerSessionTimeout = n.duration("broker.session.timeout.ms")
	n.BrokerHeartbeatInterval = n.duration("broker.heartbeat.interval.ms")

	n.AutoCreateTopics = n.flag("auto.create.topics.enable")
	n.DeleteTopics = n.flag("delete.topic.enable")
	n.MaxBrokerPartitions = int(n.number("tidemark.max.broker.partitions"))
	n.NumPartitions = int32(n.number("num.partitions"))
	n.DefaultReplicationFactor = int16(n.number("default.replication.factor"))
	n.MinInsyncReplicas = int(n.number("min.insync.replicas"))

	n.MaxRequestBytes = int(n.number("socket.request.max.bytes"))
	n.RequestMemoryBudget = max(n.number("queued.max.request.bytes"), 0)
	n.SendBufferBytes = int(max(n.number("socket.send.buffer.bytes"), 0))
	n.ReceiveBufferBytes = int(max(n.number("socket.receive.buffer.bytes"), 0))
	n.ConnectionsMaxIdle = n.duration("connections.max.idle.ms")

	n.FetchMaxBytes = int(n.number("fetch.max.bytes"))
	n.FetchSessionSlots = int(n.number("max.incremental.fetch.session.cache.slots"))
	n.MaxRequestPartitions = int(n.number("max.request.partition.size.limit"))
	n.MaxInflatedBatchBytes = n.number("tidemark.max.inflated.batch.bytes")

	n.ReplicaLagTime = n.duration("replica.lag.time.max.ms")
	n.ReplicaFetchers = int(n.number("num.replica.fetchers"))
	n.ReplicaFetchWait = n.duration("replica.fetch.wait.max.ms")
	n.ReplicaFetchBackoff = n.duration("replica.fetch.backoff.ms")
	n.ReplicaSocketTimeout = n.duration("replica.socket.timeout.ms")
	n.ReplicaFetchMinBytes = int32(n.number("replica.fetch.min.bytes"))
	n.ReplicaFetchMaxBytes = int32(n.number("replica.fetch.max.bytes"))
	n.ReplicaFetchResponseMaxBytes = int32(n.number("replica.fetch.response.max.bytes"))
	n.ReadFromNearestRack = n.text("replica.selector.class") != ""

	n.RecoveryPointCheckpointInterval = n.duration("log.flush.offset.checkpoint.interval.ms")
	n.LogStartCheckpointInterval = n.duration("log.flush.start.offset.checkpoint.interval.ms")
	n.HighWatermarkCheckpointInterval = n.duration("replica.high.watermark.checkpoint.interval.ms")

	n.Cleaner = n.readCleaner()
	n.Limits = n.readLimits()

	n.RetentionCheckInterval = n.duration("log.retention.check.interval.ms")
	n.ProducerExpiration = n.duration("producer.id.expiration.ms")
	n.ProducerExpirationCheckInterval = n.duration("producer.id.expiration.check.interval.ms")

	n.GroupInitialRebalanceDelay = n.duration("group.initial.rebalance.delay.ms")
	n.GroupMinSessionTimeout = n.duration("group.min.session.timeout.ms")
	n.GroupMaxSessionTimeout = n.duration("group.max.session.timeout.ms")
	n.GroupMaxSize = int(n.number("group.max.size"))
	n.GroupMembersMaxBytes = n.number("tidemark.group.members.max.bytes")
	n.readConsumerGroups()
	n.OffsetMetadataMaxBytes = int(n.number("offset.metadata.max.bytes"))
	n.OffsetsCommitTimeout = n.duration("offsets.commit.timeout.ms")
	n.OffsetsRetention = time.Duration(min(n.number("offsets.retention.minutes"), math.MaxInt64/int64(time.Minute))) * time.Minute
	n.OffsetsRetentionCheckInterval = n.duration("offsets.retention.check.interval.ms")

	n.Transactions = n.readTransactions()
	n.OffsetsTopicPartitions = int32(n.number("offsets.topic.num.partitions"))
	n.OffsetsTopicReplicationFactor = int16(n.number("offsets.topic.replication.factor"))
	n.OffsetsTopicSegmentBytes = int(n.number("offsets.topic.segment.bytes"))
	n.OffsetsTopicCodec = kafka.Codec(n.number("offsets.topic.compression.codec"))
}

func (n *Node) isGiven(key string) bool {
	_, given := n.given[key]
	return given
}

// text gives a broker setting's value in normal form; "" for none.
func (n *Node) text(key string) string {
	for c := range n.candidates(brokerTable[key], n.dynamic) {
		return c.setting.tidy(c.raw)
	}
	return ""
}

// items forgives a stray comma.
func (n *Node) items(key string) []string {
	return slices.DeleteFunc(splitList(n.text(key)), func(item string) bool { return item == "" })
}

func (n *Node) flag(key string) bool { return n.text(key) == "true" }

func (n *Node) number(key string) int64 { return wholeNumber(n.text(key)) }

// duration stops at a century, so that a "never" of the largest int64 can
// still be added to a time.
func (n *Node) duration(key string) time.Duration {
	const centuryMs = 100 * 365 * 24 * hourMs
	return time.Duration(min(max(n.number(key), 0), centuryMs)) * time.Millisecond
}
