package config

import (
	"slices"
	"strings"
	"unicode"
)

const (
	minuteMs = 60 * 1000
	hourMs   = 60 * minuteMs

	pathForm = "a path without control characters (in a file, write / for a backslash)"
)

func logSettings() []*setting {
	return slices.Concat(
		honoured(
			list("log.dirs", none).shaped(isPrintable, pathForm).
				means("The directories that hold partitions."),
			list("log.dir", "/tmp/kafka-logs").shaped(isPrintable, pathForm).
				means("Used when log.dirs is unset."),
			integer("log.segment.bytes", "1073741824").atLeast(1048576).dynamic().
				means("The size at which a new segment starts."),
			long("log.roll.ms", none).atLeast(1).orElse("log.roll.hours").dynamic().
				means("The age at which a new segment starts."),
			integer("log.roll.hours", "168").atLeast(1).inUnitsOf(hourMs).
				means("Used when log.roll.ms is unset."),
			long("log.roll.jitter.ms", none).atLeast(0).orElse("log.roll.jitter.hours").dynamic().
				means("Up to this much is taken off that age at random, so that partitions roll apart."),
			integer("log.roll.jitter.hours", "0").atLeast(0).inUnitsOf(hourMs).
				means("Used when log.roll.jitter.ms is unset."),
			integer("log.index.interval.bytes", "4096").atLeast(0).dynamic().
				means("Bytes of batches between two index entries."),
			integer("log.index.size.max.bytes", "10485760").atLeast(4).dynamic().
				means("The index size at which a new segment starts."),
			long("log.flush.interval.messages", maxLong).atLeast(1).dynamic().
				means("A partition is synced to disk once this many records are unsynced."),
			long("log.flush.interval.ms", none).atLeast(0).orElse("log.flush.scheduler.interval.ms").dynamic().
				means("A partition is synced to disk once records have been unsynced for this long."),
			long("log.flush.scheduler.interval.ms", maxLong).atLeast(0).
				means("Used when log.flush.interval.ms is unset."),
			integer("log.flush.offset.checkpoint.interval.ms", "60000").atLeast(1).
				means("How often checkpoints are saved. The shortest of the three checkpoint intervals applies to all."),
			integer("log.flush.start.offset.checkpoint.interval.ms", "60000").atLeast(1).
				means("See log.flush.offset.checkpoint.interval.ms."),
			long("replica.high.watermark.checkpoint.interval.ms", "5000").atLeast(1).
				means("See log.flush.offset.checkpoint.interval.ms."),
			integer("message.max.bytes", "1048588").atLeast(0).dynamic().
				means("The largest batch, as sent and as stored."),
			integer("max.decompressed.message.bytes", "2147483639").between(1, 2147483639).dynamic().
				means("The largest record inside a compressed batch."),
			text("compression.type", "producer").oneOf("uncompressed", "zstd", "lz4", "snappy", "gzip", "producer").dynamic().
				means("The codec that batches are stored in. With producer, each stays as it came."),
			integer("compression.gzip.level", "-1").between(-1, 9).nonZero().dynamic().
				means("The level when the broker compresses with gzip. -1 is the codec's default."),
			integer("compression.lz4.level", "9").between(1, 17).dynamic().
				means("The level when the broker compresses with lz4."),
			integer("compression.zstd.level", "3").between(-131072, 22).dynamic().
				means("The level when the broker compresses with zstd."),
			text("log.message.timestamp.type", "CreateTime").oneOf("CreateTime", "LogAppendTime").dynamic().
				means("Whether records keep the producer's timestamp or take the broker's."),
			long("log.message.timestamp.before.max.ms", maxLong).atLeast(0).dynamic().
				means("How far in the past a producer's timestamp may lie."),
			long("log.message.timestamp.after.max.ms", "3600000").atLeast(0).dynamic().
				means("How far in the future a producer's timestamp may lie."),
		),
		noEffect(
			long("log.dir.failure.timeout.ms", "30000").atLeast(1),
			long("log.initial.task.delay.ms", "30000").atLeast(0).internal(),
			long("log.segment.delete.delay.ms", "60000").atLeast(0).dynamic(),
			boolean("log.preallocate", "false").dynamic(),
			integer("num.recovery.threads.per.data.dir", "2").atLeast(1).dynamic(),
		),
		unsupported("cordoned directories",
			list("cordoned.log.dirs", "").dynamic(),
		),
	)
}

func compactionSettings() []*setting {
	return honoured(
		boolean("log.cleaner.enable", "true").
			means("With false nothing is compacted, and __consumer_offsets grows without end."),
		integer("log.cleaner.threads", "1").atLeast(0).dynamic().
			means("How many partitions are compacted at once, up to 64."),
		long("log.cleaner.backoff.ms", "15000").atLeast(0).dynamic().
			means("How long an idle cleaner waits before it looks for work again."),
		long("log.cleaner.dedupe.buffer.size", "134217728").dynamic().
			means("The most memory for maps of keys, shared among the threads. It is taken as needed, in slots of 20 bytes. 0 or less stands for the default."),
		double("log.cleaner.io.buffer.load.factor", "0.9").dynamic().
			means("The share of those slots that may hold keys, up to 0.95."),
		integer("log.cleaner.io.buffer.size", "524288").atLeast(0).dynamic().
			means("The memory for reading segments, shared among the threads, from 4 KiB to 16 MiB each. A larger batch is still read whole."),
		double("log.cleaner.io.max.bytes.per.second", "1.7976931348623157E308").dynamic().
			means("The limit on compaction's reads and writes together."),
		double("log.cleaner.min.cleanable.ratio", "0.5").between(0, 1).dynamic().
			means("A partition is compacted once more than this share of it has never been."),
		long("log.cleaner.min.compaction.lag.ms", "0").atLeast(0).dynamic().
			means("A segment is not compacted while it has a record younger than this."),
		long("log.cleaner.max.compaction.lag.ms", maxLong).atLeast(1).dynamic().
			means("A record this old makes its partition due for compaction, and the next write rolls its segment."),
		long("log.cleaner.delete.retention.ms", "86400000").atLeast(0).dynamic().
			means("How long a tombstone stays after its first compaction."),
	)
}

func retentionSettings() []*setting {
	return honoured(
		list("log.cleanup.policy", "delete").oneOf("compact", "delete").dynamic().
			means("With delete, old segments go. With compact, each key's older records go, and records without a key are refused."),
		long("log.retention.ms", none).nonZero().inUnitsOf(1).orElse("log.retention.minutes").dynamic().
			means("A segment is deleted once its newest record is this old. -1 means never."),
		integer("log.retention.minutes", none).nonZero().inUnitsOf(minuteMs).orElse("log.retention.hours").
			means("Used when log.retention.ms is unset."),
		integer("log.retention.hours", "168").nonZero().inUnitsOf(hourMs).
			means("Used when log.retention.minutes is unset too."),
		long("log.retention.bytes", "-1").dynamic().
			means("A partition's oldest segment is deleted if the rest still reach this size. -1 means never."),
		long("log.retention.check.interval.ms", "300000").atLeast(1).
			means("How often old segments are deleted. The first time is within 30 s of the start."),
		integer("producer.id.expiration.check.interval.ms", "600000").atLeast(1).internal().
			means("How often idle producers are forgotten."),
		integer("producer.id.expiration.ms", "86400000").atLeast(1).dynamic().
			means("A partition forgets an idempotent producer whose last batch is this old."),
	)
}

func tieredStorageSettings() []*setting {
	return slices.Concat(
		unsupported("tiered storage",
			boolean("remote.log.storage.system.enable", "false"),
		),
		// As in Kafka, the rest do nothing while tiered storage is off.
		noEffect(
			boolean("follower.fetch.last.tiered.offset.enable", "false").dynamic(),
			long("log.local.retention.bytes", "-2").atLeast(-2).dynamic(),
			long("log.local.retention.ms", "-2").atLeast(-2).dynamic(),
			long("log.remote.copy.lag.bytes", "-1").atLeast(-1).dynamic(),
			long("log.remote.copy.lag.ms", "0").atLeast(-1).dynamic(),
			integer("remote.fetch.max.wait.ms", "500").atLeast(1).dynamic(),
			long("remote.list.offsets.request.timeout.ms", "30000").atLeast(1).dynamic(),
			long("remote.log.index.file.cache.total.size.bytes", "1073741824").atLeast(1).dynamic(),
			long("remote.log.index.file.cache.ttl.ms", "900000").atLeast(-1).internal(),
			integer("remote.log.manager.copier.thread.pool.size", "10").atLeast(1).dynamic(),
			long("remote.log.manager.copy.max.bytes.per.second", maxLong).atLeast(1).dynamic(),
			integer("remote.log.manager.copy.quota.window.num", "11").atLeast(1),
			integer("remote.log.manager.copy.quota.window.size.seconds", "1").atLeast(1),
			integer("remote.log.manager.expiration.thread.pool.size", "10").atLeast(1).dynamic(),
			long("remote.log.manager.fetch.max.bytes.per.second", maxLong).atLeast(1).dynamic(),
			integer("remote.log.manager.fetch.quota.window.num", "11").atLeast(1),
			integer("remote.log.manager.fetch.quota.window.size.seconds", "1").atLeast(1),
			integer("remote.log.manager.follower.thread.pool.size", "2").atLeast(1).dynamic(),
			long("remote.log.manager.task.interval.ms", "30000").atLeast(1),
			long("remote.log.manager.task.retry.backoff.max.ms", "30000").atLeast(1).internal(),
			long("remote.log.manager.task.retry.backoff.ms", "500").atLeast(1).internal(),
			double("remote.log.manager.task.retry.jitter", "0.2").between(0, 0.5).internal(),
			integer("remote.log.manager.thread.pool.size", "2").atLeast(1),
			integer("remote.log.metadata.custom.metadata.max.bytes", "128").atLeast(0),
			text("remote.log.metadata.manager.class.name", "org.apache.kafka.server.log.remote.metadata.storage.TopicBasedRemoteLogMetadataManager"),
			text("remote.log.metadata.manager.class.path", none),
			text("remote.log.metadata.manager.impl.prefix", "rlmm.config."),
			text("remote.log.metadata.manager.listener.name", none),
			integer("remote.log.reader.max.pending.tasks", "100").atLeast(1),
			integer("remote.log.reader.threads", "10").atLeast(1).dynamic(),
			text("remote.log.storage.manager.class.name", none),
			text("remote.log.storage.manager.class.path", none),
			text("remote.log.storage.manager.impl.prefix", "rsm.config."),
		),
	)
}

// isPrintable catches a Windows path whose \t or \n was read as an escape.
func isPrintable(value string) bool { return !strings.ContainsFunc(value, unicode.IsControl) }
