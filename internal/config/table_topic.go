package config

import (
	"slices"
	"strings"
)

func topicSettings() []*setting {
	const throttled = "* or a list of partition:broker"
	return slices.Concat(
		[]*setting{
			inherited("cleanup.policy", "log.cleanup.policy"),
			inherited("compression.gzip.level", "compression.gzip.level"),
			inherited("compression.lz4.level", "compression.lz4.level"),
			inherited("compression.type", "compression.type"),
			inherited("compression.zstd.level", "compression.zstd.level"),
			inherited("delete.retention.ms", "log.cleaner.delete.retention.ms"),
			inherited("file.delete.delay.ms", "log.segment.delete.delay.ms"),
			inherited("flush.messages", "log.flush.interval.messages"),
			inherited("flush.ms", "log.flush.interval.ms"),
			inherited("index.interval.bytes", "log.index.interval.bytes"),
			inherited("local.retention.bytes", "log.local.retention.bytes"),
			inherited("local.retention.ms", "log.local.retention.ms"),
			inherited("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"),
			inherited("max.decompressed.message.bytes", "max.decompressed.message.bytes"),
			inherited("max.message.bytes", "message.max.bytes"),
			inherited("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms"),
			inherited("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms"),
			inherited("message.timestamp.type", "log.message.timestamp.type"),
			inherited("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio"),
			inherited("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms"),
			inherited("min.insync.replicas", "min.insync.replicas"),
			inherited("preallocate", "log.preallocate"),
			inherited("remote.copy.lag.bytes", "log.remote.copy.lag.bytes"),
			inherited("remote.copy.lag.ms", "log.remote.copy.lag.ms"),
			inherited("retention.bytes", "log.retention.bytes"),
			inherited("segment.bytes", "log.segment.bytes"),
			inherited("segment.index.bytes", "log.index.size.max.bytes"),
			inherited("segment.jitter.ms", "log.roll.jitter.ms"),
			inherited("segment.ms", "log.roll.ms"),
			inherited("unclean.leader.election.enable", "unclean.leader.election.enable"),
		},
		honoured(
			integer("internal.segment.bytes", none).atLeast(1).internal().
				means("Replaces segment.bytes, without its lower limit. Meant for tests."),
			long("retention.ms", none).atLeast(-1).orElse("log.retention.ms").
				means("A segment is deleted once its newest record is this old. -1 means never."),
		),
		honoured(
			list(FollowerThrottledKey, "").shaped(isReplicaList, throttled).
				means("The replicas that follower.replication.throttled.rate applies to."),
			list(LeaderThrottledKey, "").shaped(isReplicaList, throttled).
				means("The replicas that leader.replication.throttled.rate applies to while they lead."),
		),
		notBuilt("share groups",
			boolean("errors.deadletterqueue.group.enable", "false"),
		),
		noEffect(
			boolean("remote.log.copy.disable", "false"),
			boolean("remote.log.delete.on.disable", "false"),
		),
		unsupported("tiered storage",
			boolean("remote.storage.enable", "false"),
		),
	)
}

// inherited defines a topic setting that has the type, range and status of the
// broker setting which supplies its default.
func inherited(key, brokerKey string) *setting {
	s := *brokerTable[brokerKey]
	s.key, s.next = key, brokerKey
	return &s
}

func isReplicaList(value string) bool {
	isNumber := func(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
	return value == "*" || !slices.ContainsFunc(splitList(value), func(item string) bool {
		partition, broker, _ := strings.Cut(item, ":")
		return item != "" && (!isNumber(partition) || !isNumber(broker))
	})
}
