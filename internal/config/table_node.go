package config

import "slices"

func nodeSettings() []*setting {
	return slices.Concat(
		honoured(
			integer("node.id", "1").inKafka("required").atLeast(0).
				means("This node's id. It must match the one in the data directories."),
			integer("broker.id", "-1").atLeast(-1).
				means("An older name for node.id."),
			text("broker.rack", none).
				means("The rack or zone that clients are told this broker is in."),
			list("process.roles", "broker,controller").inKafka("required").oneOf("broker", "controller").
				means("What the node does: a broker holds partitions, and a controller the metadata."),
			boolean("auto.create.topics.enable", "true").
				means("Whether asking for the metadata of a missing topic may create it."),
			boolean("delete.topic.enable", "true").
				means("Whether topics may be deleted."),
			integer("num.partitions", "1").atLeast(1).
				means("Partitions of a topic whose creator names no count."),
			integer("default.replication.factor", "1").between(1, 32767).
				means("Replicas of a topic whose creator names no count."),
			integer("tidemark.max.broker.partitions", "50000").atLeast(1).
				means("The most replicas that this controller gives to one broker. Those that it has already stay."),
			text("tidemark.cluster.id", none).shaped(isClusterID, "letters, digits, - and _").
				means("The id that a new cluster takes and an existing one must have. Random when unset."),
			text("tidemark.http.address", none).shaped(isAddress, "host:port, or nothing").
				means("Where /metrics, /healthz and /readyz are served. Off when unset or empty."),
			boolean("tidemark.http.pprof.enable", "false").
				means("Whether the HTTP address serves Go's profiles under /debug/pprof/, to anyone who can reach it."),
			integer("tidemark.metrics.max.series", "60000").atLeast(0).
				means("The most series in a scrape of each kind: for topics, partitions, groups, and groups' partitions."),
			text("tidemark.log.level", "info").oneOf("debug", "info", "warn", "error").anyCase().
				means("The least severe messages that the node prints."),
			text("tidemark.log.format", "console").oneOf("console", "json").anyCase().
				means("Whether messages are printed for people or as JSON lines."),
		),
		noEffect(
			integer("background.threads", "10").atLeast(1).dynamic(),
			integer("delete.records.purgatory.purge.interval.requests", "1"),
			integer("fetch.purgatory.purge.interval.requests", "1000"),
			integer("initial.broker.registration.timeout.ms", "60000"),
			integer("kafka.metrics.polling.interval.secs", "10").atLeast(1),
			integer("metrics.num.samples", "2").atLeast(1),
			text("metrics.recording.level", "INFO"),
			long("metrics.sample.window.ms", "30000").atLeast(1),
			integer("producer.purgatory.purge.interval.requests", "1000"),
			long("server.max.startup.time.ms", maxLong).atLeast(0).internal(),
			integer("share.fetch.purgatory.purge.interval.requests", "1000"),
		),
		notBuilt("client telemetry",
			integer("telemetry.max.bytes", "1048576").atLeast(1),
		),
		unsupported("Java plug-in classes",
			class("alter.config.policy.class.name", none),
			class("create.topic.policy.class.name", none),
			list("kafka.metrics.reporters", ""),
			list("metric.reporters", "org.apache.kafka.common.metrics.JmxReporter").dynamic(),
		),
		unsupported("unstable features",
			boolean("unstable.api.versions.enable", "false").internal(),
			boolean("unstable.feature.versions.enable", "false").internal(),
		),
	)
}

func networkSettings() []*setting {
	return slices.Concat(
		honoured(
			list("listeners", "PLAINTEXT://:9092").
				means("Addresses to serve, as NAME://host:port. An empty host is every interface, and port 0 any free port."),
			list("advertised.listeners", none).
				means("The address that each listener's clients are sent to. By default the listener's own."),
			text("listener.security.protocol.map", "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT").
				means("Each listener's protocol, as NAME:PROTOCOL."),
			list("controller.listener.names", none).inKafka("required").
				means("The listeners that are for the controller and not for clients."),
			text("inter.broker.listener.name", none).
				means("The listener for other brokers. By default PLAINTEXT, or else the first."),
			integer("socket.request.max.bytes", "104857600").atLeast(1).
				means("The largest request. A larger one closes its connection."),
			long("queued.max.request.bytes", "-1").
				means("Memory for the requests of all connections. Unless positive, 64 MiB. One request may always finish."),
			integer("socket.send.buffer.bytes", "-1").inKafka("102400").atLeast(-1).
				means("Each connection's send buffer. At -1 the system sizes it."),
			integer("socket.receive.buffer.bytes", "-1").inKafka("102400").atLeast(-1).
				means("Each connection's receive buffer. At -1 the system sizes it."),
			long("connections.max.idle.ms", "600000").
				means("How long a connection may be silent before it is closed. Unless positive, for ever."),
			integer("fetch.max.bytes", "57671680").atLeast(1024).
				means("The most record bytes in one fetch response, except that its first batch always fits."),
			integer("max.incremental.fetch.session.cache.slots", "1000").atLeast(0).
				means("How many fetch sessions are kept."),
			integer("max.request.partition.size.limit", "2000").atLeast(1).
				means("The most partitions in one page of DescribeTopicPartitions."),
			long("tidemark.max.inflated.batch.bytes", "268435456").atLeast(1).
				means("The most that a compressed batch from a producer may inflate to."),
		),
		noEffect(
			list("early.start.listeners", none),
			integer("num.io.threads", "8").atLeast(1).dynamic(),
			integer("num.network.threads", "3").atLeast(1).dynamic(),
			integer("queued.max.requests", "500").atLeast(1),
			integer("socket.listen.backlog.size", "50").atLeast(1),
		),
	)
}

func isClusterID(value string) bool { return isName(value, "") }

func isAddress(value string) bool {
	_, _, ok := parseAddress(value)
	return ok || value == ""
}
