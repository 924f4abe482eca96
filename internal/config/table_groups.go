package config

import "slices"

func groupSettings() []*setting {
	return slices.Concat(
		honoured(
			integer("group.initial.rebalance.delay.ms", "3000").atLeast(0).
				means("How long an empty group's first rebalance waits for more members."),
			integer("group.min.session.timeout.ms", "6000").atLeast(0).
				means("The shortest session that a member may ask for."),
			integer("group.max.session.timeout.ms", "1800000").atLeast(0).
				means("The longest session that a member may ask for."),
			integer("group.max.size", maxInt).atLeast(1).
				means("The most members in a group."),
			long("tidemark.group.members.max.bytes", "134217728").atLeast(1).
				means("Memory for the metadata and assignments of all groups' members. A join or an assignment that needs more is told to try again."),
			integer("offset.metadata.max.bytes", "4096").atLeast(0).
				means("The longest text that may be committed with an offset."),
			integer("offsets.commit.timeout.ms", "5000").atLeast(1).
				means("How long a commit, or any other write of a group's, waits to be replicated."),
			integer("offsets.retention.minutes", "10080").atLeast(1).
				means("How long offsets are kept after their group became empty, or after their commit if no member subscribes to their topic."),
			long("offsets.retention.check.interval.ms", "600000").atLeast(1).
				means("How often expired offsets, and groups with neither members nor offsets, are deleted."),
			integer("offsets.topic.num.partitions", "50").atLeast(1).
				means("Partitions of __consumer_offsets, when it is created."),
			short("offsets.topic.replication.factor", "1").inKafka("3").atLeast(1).
				means("Replicas of __consumer_offsets, when it is created."),
			integer("offsets.topic.segment.bytes", "104857600").atLeast(1048576).
				means("The segment.bytes of __consumer_offsets, when it is created."),
			integer("offsets.topic.compression.codec", "0").between(0, 4).
				means("The codec for groups' records: 0 none, 1 gzip, 2 snappy, 3 lz4, 4 zstd."),
		),
		noEffect(
			integer("group.coordinator.append.linger.ms", "-1").atLeast(-1),
			integer("group.coordinator.background.threads", "2").atLeast(1),
			integer("group.coordinator.cached.buffer.max.bytes", "1048588").atLeast(524288).dynamic(),
			integer("group.coordinator.threads", "4").atLeast(1),
			integer("offsets.load.buffer.size", "5242880").atLeast(1),
		),
		consumerGroupSettings(),
	)
}

func shareGroupSettings() []*setting {
	return slices.Concat(
		unsupported("Java plug-in classes",
			text("group.share.dlq.manager.class.name", "org.apache.kafka.server.share.dlq.DefaultShareGroupDLQManager").internal(),
			text("group.share.persister.class.name", "org.apache.kafka.server.share.persister.DefaultStatePersister").internal(),
		),
		notBuilt("share groups",
			short("share.coordinator.state.topic.replication.factor", "1").inKafka("3").atLeast(1),
			short("share.coordinator.state.topic.min.isr", "1").inKafka("2").atLeast(1),
			boolean("errors.deadletterqueue.auto.create.topics.enable", "false").dynamic(),
			text("errors.deadletterqueue.topic.name.prefix", "dlq.").dynamic(),
			integer("group.share.assignment.interval.ms", "1000").atLeast(0).dynamic(),
			boolean("group.share.assignor.offload.enable", "true").internal(),
			list("group.share.assignors", "simple"),
			integer("group.share.delivery.count.limit", "5").between(2, 10),
			integer("group.share.heartbeat.interval.ms", "5000").atLeast(1),
			integer("group.share.initialize.retry.interval.ms", "30000").atLeast(1).internal(),
			integer("group.share.max.assignment.interval.ms", "15000").atLeast(0),
			integer("group.share.max.delivery.count.limit", "10").between(5, 25),
			integer("group.share.max.heartbeat.interval.ms", "15000").atLeast(1),
			integer("group.share.max.partition.max.record.locks", "4000").between(2000, 10000),
			integer("group.share.max.record.lock.duration.ms", "60000").between(30000, 3600000),
			integer("group.share.max.session.timeout.ms", "60000").atLeast(1),
			integer("group.share.max.share.sessions", "2000").atLeast(1),
			integer("group.share.max.size", "200").between(1, 1000),
			integer("group.share.min.assignment.interval.ms", "0").atLeast(0),
			integer("group.share.min.delivery.count.limit", "2").between(2, 5),
			integer("group.share.min.heartbeat.interval.ms", "5000").atLeast(1),
			integer("group.share.min.partition.max.record.locks", "100").between(100, 2000),
			integer("group.share.min.record.lock.duration.ms", "15000").between(1000, 30000),
			integer("group.share.min.session.timeout.ms", "45000").atLeast(1),
			integer("group.share.partition.max.record.locks", "2000").between(100, 10000),
			integer("group.share.record.lock.duration.ms", "30000").between(1000, 3600000),
			integer("group.share.session.timeout.ms", "45000").atLeast(1),
			integer("share.coordinator.append.linger.ms", "-1").atLeast(-1),
			integer("share.coordinator.cached.buffer.max.bytes", "1048588").atLeast(524288).dynamic(),
			integer("share.coordinator.cold.partition.snapshot.interval.ms", "300000").atLeast(1).internal(),
			integer("share.coordinator.load.buffer.size", "5242880").atLeast(1),
			integer("share.coordinator.snapshot.update.records.per.snapshot", "500").between(0, 500),
			integer("share.coordinator.state.topic.compression.codec", "0"),
			integer("share.coordinator.state.topic.num.partitions", "50").atLeast(1),
			integer("share.coordinator.state.topic.prune.interval.ms", "300000").atLeast(1).internal(),
			integer("share.coordinator.state.topic.segment.bytes", "104857600").atLeast(1),
			integer("share.coordinator.threads", "1").atLeast(1),
			integer("share.coordinator.write.timeout.ms", "5000").atLeast(1),
		),
	)
}

func streamsGroupSettings() []*setting {
	return slices.Concat(
		unsupported("Java plug-in classes",
			class("group.streams.topology.description.plugin.class", none),
		),
		notBuilt("streams groups",
			long("group.streams.acceptable.recovery.lag", "10000").atLeast(0).internal(),
			integer("group.streams.assignment.interval.ms", "1000").atLeast(0).dynamic(),
			boolean("group.streams.assignor.offload.enable", "true").internal(),
			list("group.streams.assignors", "sticky"),
			integer("group.streams.heartbeat.interval.ms", "5000").atLeast(1),
			integer("group.streams.initial.rebalance.delay.ms", "3000").atLeast(0),
			integer("group.streams.max.assignment.interval.ms", "15000").atLeast(0),
			integer("group.streams.max.heartbeat.interval.ms", "15000").atLeast(1),
			integer("group.streams.max.session.timeout.ms", "60000").atLeast(1),
			integer("group.streams.max.size", maxInt).atLeast(1),
			integer("group.streams.max.standby.replicas", "2").atLeast(0),
			integer("group.streams.max.warmup.replicas", "20").atLeast(0).internal(),
			integer("group.streams.min.assignment.interval.ms", "0").atLeast(0),
			integer("group.streams.min.heartbeat.interval.ms", "5000").atLeast(1),
			integer("group.streams.min.session.timeout.ms", "45000").atLeast(1),
			integer("group.streams.min.task.offset.interval.ms", "15000").atLeast(1).internal(),
			integer("group.streams.num.standby.replicas", "0").atLeast(0),
			integer("group.streams.num.warmup.replicas", "2").atLeast(0).internal(),
			list("group.streams.rack.aware.assignment.tags", ""),
			integer("group.streams.session.timeout.ms", "45000").atLeast(1),
			integer("group.streams.task.offset.interval.ms", "60000").atLeast(1).internal(),
		),
	)
}
