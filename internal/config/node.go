package config

import (
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Node holds what one node was started with. Load builds it, and nothing
// changes it afterwards, so any goroutine may read it.
type Node struct {
	ID        int32  // node.id, or broker.id
	Rack      string // broker.rack; "" for none
	ClusterID string // tidemark.cluster.id; "" unless configured

	IsBroker, IsController bool // process.roles
	// Voters are the controllers, in order of id if that is known. A sole controller need not be listed.
	Voters          []Voter
	ElectionTimeout time.Duration // controller.quorum.election.timeout.ms

	ControlledShutdown bool // controlled.shutdown.enable
	UncleanElections   bool // unclean.leader.election.enable
	// PreferredLeaderInterval is leader.imbalance.check.interval.seconds, or 0 without auto.leader.rebalance.enable.
	PreferredLeaderInterval time.Duration

	// Listeners serve clients and other brokers. A broker has at least one, and other nodes none.
	Listeners []Listener
	// ControllerListeners are those in controller.listener.names. A sole node needs none.
	ControllerListeners []Listener
	// Advertised[i] is the address that clients of Listeners[i] are sent to.
	// An empty Host stands for the machine's name, and Port 0 for the bound port.
	Advertised []Listener
	// InterBrokerListener is the name of one of Listeners.
	InterBrokerListener string

	LogDirs     []string // log.dirs, or log.dir; cleaned paths, none twice
	MetadataDir string   // metadata.log.dir, or the first of LogDirs

	HTTPAddress string // tidemark.http.address; "" for no HTTP server
	LogLevel    string // tidemark.log.level: debug, info, warn or error
	LogFormat   string // tidemark.log.format: console or json

	ServeProfiles    bool // tidemark.http.pprof.enable
	MetricsMaxSeries int  // tidemark.metrics.max.series

	MetadataBytesBetweenSnapshots int64         // metadata.log.max.record.bytes.between.snapshots
	BrokerSessionTimeout          time.Duration // broker.session.timeout.ms
	BrokerHeartbeatInterval       time.Duration // broker.heartbeat.interval.ms

	AutoCreateTopics         bool  // auto.create.topics.enable
	DeleteTopics             bool  // delete.topic.enable
	NumPartitions            int32 // num.partitions
	DefaultReplicationFactor int16 // default.replication.factor
	MinInsyncReplicas        int   // min.insync.replicas
	MaxBrokerPartitions      int   // tidemark.max.broker.partitions

	MaxRequestBytes     int           // socket.request.max.bytes
	RequestMemoryBudget int64         // queued.max.request.bytes; 0 unless set
	SendBufferBytes     int           // socket.send.buffer.bytes; 0 unless set
	ReceiveBufferBytes  int           // socket.receive.buffer.bytes; 0 unless set
	ConnectionsMaxIdle  time.Duration // connections.max.idle.ms; 0 for no limit

	FetchMaxBytes         int   // fetch.max.bytes
	FetchSessionSlots     int   // max.incremental.fetch.session.cache.slots
	MaxRequestPartitions  int   // max.request.partition.size.limit
	MaxInflatedBatchBytes int64 // tidemark.max.inflated.batch.bytes

	ReplicaLagTime               time.Duration // replica.lag.time.max.ms
	ReplicaFetchers              int           // num.replica.fetchers
	ReplicaFetchWait             time.Duration // replica.fetch.wait.max.ms
	ReplicaFetchBackoff          time.Duration // replica.fetch.backoff.ms
	ReplicaSocketTimeout         time.Duration // replica.socket.timeout.ms
	ReplicaFetchMinBytes         int32         // replica.fetch.min.bytes
	ReplicaFetchMaxBytes         int32         // replica.fetch.max.bytes
	ReplicaFetchResponseMaxBytes int32         // replica.fetch.response.max.bytes
	ReadFromNearestRack          bool          // replica.selector.class is set

	RecoveryPointCheckpointInterval time.Duration // log.flush.offset.checkpoint.interval.ms
	LogStartCheckpointInterval      time.Duration // log.flush.start.offset.checkpoint.interval.ms
	HighWatermarkCheckpointInterval time.Duration // replica.high.watermark.checkpoint.interval.ms

	Cleaner Cleaner // log.cleaner.*

	Transactions Transactions // transaction.*
	Limits       Limits

	RetentionCheckInterval          time.Duration // log.retention.check.interval.ms
	ProducerExpiration              time.Duration // producer.id.expiration.ms
	ProducerExpirationCheckInterval time.Duration // producer.id.expiration.check.interval.ms

	GroupInitialRebalanceDelay time.Duration // group.initial.rebalance.delay.ms
	GroupMinSessionTimeout     time.Duration // group.min.session.timeout.ms
	GroupMaxSessionTimeout     time.Duration // group.max.session.timeout.ms
	GroupMaxSize               int           // group.max.size
	GroupMembersMaxBytes       int64         // tidemark.group.members.max.bytes
	OffsetMetadataMaxBytes     int           // offset.metadata.max.bytes
	OffsetsCommitTimeout       time.Duration // offsets.commit.timeout.ms

	// ConsumerProtocol says whether group.coordinator.rebalance.protocols has consumer.
	ConsumerProtocol bool
	ConsumerGroups   ConsumerGroups // group.consumer.*

	OffsetsRetention              time.Duration // offsets.retention.minutes
	OffsetsRetentionCheckInterval time.Duration // offsets.retention.check.interval.ms

	OffsetsTopicPartitions        int32       // offsets.topic.num.partitions
	OffsetsTopicReplicationFactor int16       // offsets.topic.replication.factor
	OffsetsTopicSegmentBytes      int         // offsets.topic.segment.bytes
	OffsetsTopicCodec             kafka.Codec // offsets.topic.compression.codec

	// Warnings are about likely mistakes, and Notices about settings that do
	// less here than in Kafka. Each is one line, to be logged at start.
	Warnings, Notices []string

	given     map[string]property // the file with the overrides on top
	defaults  map[string]string   // those that differ from the table's for this node
	written   map[string]string   // the given values that name providers, before those were asked
	providers map[string]provider // nil unless written has something
	protocols map[string]Protocol // of the listeners that the node serves or dials
	dynamic   Layers              // what Live has put on top
}
