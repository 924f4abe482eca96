package config

import "slices"

func quorumSettings() []*setting {
	return slices.Concat(
		honoured(
			list("controller.quorum.voters", "").
				means("The controllers, as id@host:port. Without them, a node is a cluster of its own."),
			list("controller.quorum.bootstrap.servers", "").
				means("The controllers, as host:port, if controller.quorum.voters is not set. A new cluster needs them all; a node that joins one needs any."),
			integer("controller.quorum.election.timeout.ms", "1000").atLeast(0).
				means("How long the active controller's heartbeat may be overdue before the others elect a new one. Less than 400 counts as 400."),
			boolean("controlled.shutdown.enable", "true").
				means("Whether a broker that is told to stop first hands its partitions to others."),
			text("metadata.log.dir", none).shaped(isPrintable, pathForm).
				means("The directory for the cluster's metadata. By default the first of log.dirs."),
			long("metadata.log.max.record.bytes.between.snapshots", "20971520").atLeast(1).
				means("Bytes of metadata changes after which a snapshot replaces them."),
			integer("broker.session.timeout.ms", "2000").inKafka("9000").atLeast(4).
				means("How long a broker may be silent before the controller fences it."),
			integer("broker.heartbeat.interval.ms", "500").inKafka("2000").atLeast(1).
				means("How often a broker reports to the controller."),
		),
		noEffect(
			long("controller.performance.always.log.threshold.ms", "2000").atLeast(0).internal(),
			long("controller.performance.sample.period.ms", "60000").atLeast(100).internal(),
			integer("controller.quorum.append.linger.ms", "25").atLeast(0),
			integer("controller.quorum.fetch.max.bytes", "1048576").atLeast(1),
			integer("controller.quorum.fetch.snapshot.max.bytes", "1048576").atLeast(1),
			integer("controller.socket.timeout.ms", "30000"),
			long("internal.metadata.delete.delay.millis", "60000").internal(),
			integer("internal.metadata.log.segment.bytes", none).internal(),
			integer("internal.metadata.max.batch.size.in.bytes", "8388608").internal(),
			long("metadata.log.max.snapshot.interval.ms", "3600000").atLeast(0),
			integer("metadata.log.segment.bytes", "1073741824").atLeast(8388608),
			long("metadata.log.segment.ms", "604800000"),
			integer("metadata.max.idle.interval.ms", "500").atLeast(0),
			long("metadata.max.retention.bytes", "104857600"),
			long("metadata.max.retention.ms", "604800000"),
			integer("controller.quorum.election.backoff.max.ms", "1000").atLeast(0),
			integer("controller.quorum.fetch.timeout.ms", "2000").atLeast(0),
			integer("controller.quorum.request.timeout.ms", "2000").atLeast(0),
			integer("controller.quorum.retry.backoff.ms", "20").atLeast(0),
			integer("request.timeout.ms", "30000"),
			long("socket.connection.setup.timeout.max.ms", "30000"),
			long("socket.connection.setup.timeout.ms", "10000"),
		),
		notBuilt("controllers that join by themselves",
			boolean("controller.quorum.auto.join.enable", "false"),
		),
	)
}

func replicationSettings() []*setting {
	return slices.Concat(
		honoured(
			integer("min.insync.replicas", "1").atLeast(1).dynamic().
				means("In-sync replicas that a write with acks=all needs, up to the partition's replica count."),
			boolean("auto.leader.rebalance.enable", "true").
				means("Whether a partition's first replica gets the lead back once it is in sync."),
			long("leader.imbalance.check.interval.seconds", "300").atLeast(1).
				means("How often the controller gives partitions back to their first replicas."),
			boolean("unclean.leader.election.enable", "false").dynamic().
				means("Whether a replica that is out of sync may lead when no other can, which loses records."),
			long("replica.lag.time.max.ms", "30000").atLeast(1).
				means("How long a follower may be behind before it leaves the in-sync replicas."),
			integer("num.replica.fetchers", "1").atLeast(1).dynamic().
				means("Connections over which this broker copies from each leader."),
			integer("replica.fetch.backoff.ms", "1000").atLeast(0).
				means("The longest pause before a follower tries again after a failure."),
			integer("replica.fetch.max.bytes", "1048576").atLeast(0).
				means("Bytes that a follower asks for from one partition. A larger batch still comes."),
			integer("replica.fetch.min.bytes", "1").
				means("Bytes that a follower's fetch waits for."),
			integer("replica.fetch.response.max.bytes", "10485760").atLeast(0).
				means("Bytes that a follower asks for in one fetch."),
			integer("replica.fetch.wait.max.ms", "500").
				means("How long a follower's fetch waits for data."),
			integer("replica.socket.timeout.ms", "30000").
				means("How long a follower waits for an answer before it connects again."),
			text("replica.selector.class", none).oneOf("org.apache.kafka.common.replica.RackAwareReplicaSelector").
				means("If set, a consumer with client.rack is sent to an in-sync replica in that rack."),
		),
		noEffect(
			long("unclean.leader.election.interval.ms", "300000").atLeast(1).internal(),
			integer("num.replica.alter.log.dirs.threads", none),
			integer("replica.socket.receive.buffer.bytes", "65536"),
		),
	)
}
