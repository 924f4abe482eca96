package coordinator

import (
	"crypto/rand"
	"iter"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// Options are what a coordinator needs from its node.
type Options struct {
	Config  *config.Node
	Codecs  *record.Codecs
	Log     *zap.Logger
	Metrics prometheus.Registerer
}

type groupShard = shard[*group.State, group.Reply]

// Groups is the group coordinator. Load, Drop and ApplyImage belong to one
// goroutine; the other methods may be called from any.
type Groups struct {
	runtime  *runtime[*group.State, group.Reply]
	config   *config.Node
	settings group.Settings
	memory   *group.Memory
	topics   newestTopics
	// arriving holds the shards whose load begins with the next image.
	arriving map[int32]leadership

	log        *zap.Logger
	rebalances prometheus.Counter

	commits, failedCommits prometheus.Counter

	expiredOffsets, expiredGroups prometheus.Counter
}

type leadership struct {
	log   Log
	epoch int32
}

// newestTopics looks topics up in the last image that was applied. Shards consult
// it under their locks, so a commit cannot slip in behind a topic's deletion.
type newestTopics struct {
	image atomic.Pointer[metadata.Image]
	// version is stored after the image, so that it never claims more than that has.
	version atomic.Uint64
}

func (t *newestTopics) Topic(name string) *metadata.Topic { return t.image.Load().Topic(name) }

func (t *newestTopics) TopicByID(id kafka.UUID) *metadata.Topic { return t.image.Load().TopicByID(id) }

func (t *newestTopics) Topics() iter.Seq[*metadata.Topic] { return t.image.Load().Topics() }

func (t *newestTopics) Version() uint64 { return t.version.Load() }

// NewGroups returns a coordinator without shards.
func NewGroups(options Options) *Groups {
	metrics := promauto.With(options.Metrics)
	c := &Groups{
		settings: group.Settings{
			InitialRebalanceDelay:  options.Config.GroupInitialRebalanceDelay,
			MinSessionTimeout:      options.Config.GroupMinSessionTimeout,
			MaxSessionTimeout:      options.Config.GroupMaxSessionTimeout,
			MaxMembers:             options.Config.GroupMaxSize,
			MaxOffsetMetadataChars: options.Config.OffsetMetadataMaxBytes,
			OffsetsRetention:       options.Config.OffsetsRetention,
			RetentionCheckInterval: options.Config.OffsetsRetentionCheckInterval,
			Consumer:               group.ConsumerSettings(options.Config.ConsumerGroups),
		},
		config:   options.Config,
		memory:   group.NewMemory(options.Config.GroupMembersMaxBytes),
		arriving: map[int32]leadership{},
		log:      options.Log,
		rebalances: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tidemark_group_rebalances_total", Help: "Generations that classic groups have begun, and assignments computed for consumer groups.",
		}),
		commits: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tidemark_group_offset_commits_total", Help: "Offset commit requests that were accepted.",
		}),
		failedCommits: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tidemark_group_offset_commit_failures_total", Help: "Offset commit requests that the coordinator refused as a whole, or could not replicate.",
		}),
		expiredOffsets: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tidemark_group_offsets_expired_total", Help: "Committed offsets that were deleted for their age.",
		}),
		expiredGroups: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tidemark_groups_expired_total", Help: "Groups that were deleted for having neither members nor offsets.",
		}),
	}
	c.topics.image.Store(metadata.Empty())
	c.runtime = newRuntime(options, "group", options.Config.OffsetsTopicCodec, options.Config.OffsetsCommitTimeout, c.newState)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tidemark_groups", Help: "Groups that this broker coordinates.",
	}, c.countGroups)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tidemark_group_member_bytes", Help: "Memory that counts towards tidemark.group.members.max.bytes.",
	}, func() float64 { return float64(c.memory.Used()) })
	return c
}

func (c *Groups) newState(s *groupShard) *group.State {
	return group.NewState(group.Options{
		Settings: c.settings, Topics: &c.topics, Sink: s, Memory: c.memory, Random: rand.Reader,
		Timing: c.timing, Rebalanced: c.rebalanced, Expired: c.expired,
	})
}

func (c *Groups) timing(groupID string) group.Timing {
	image := c.topics.image.Load()
	own, _ := image.GroupConfigs().Get(groupID)
	return group.Timing(c.config.GroupTiming(own, config.Layers{Broker: image.BrokerConfigs(c.config.ID), Cluster: image.ClusterConfigs()}))
}

func (c *Groups) rebalanced(r group.Rebalance) {
	c.rebalances.Inc()
	fields := []zap.Field{
		zap.String("group", r.Group), zap.Int32("generation", r.Generation), zap.Int("members", r.Members),
		zap.Duration("took", r.Took), zap.String("cause", r.Cause.Event),
	}
	for _, optional := range [][2]string{{"member", r.Cause.Member}, {"reason", r.Cause.Reason}, {"protocol", r.Protocol}} {
		if optional[1] != "" {
			fields = append(fields, zap.String(optional[0], optional[1]))
		}
	}
	c.log.Info("group rebalanced", fields...)
}

func (c *Groups) expired(e group.Expiry) {
	if e.GroupDeleted {
		c.expiredGroups.Inc()
	}
	if e.Offsets > 0 {
		c.expiredOffsets.Add(float64(e.Offsets))
		c.log.Info("offsets expired", zap.String("group", e.Group), zap.Int("offsets", e.Offsets), zap.Bool("group_deleted", e.GroupDeleted))
	}
}

func (c *Groups) countGroups() float64 {
	var count int
	c.visitServing(func(state *group.State, _ time.Time) { count += state.Len() })
	return float64(count)
}

// visitServing runs an operation whose outcome no client waits for on every
// shard that has loaded.
func (c *Groups) visitServing(operation func(*group.State, time.Time)) {
	for _, s := range c.runtime.allShards() {
		_, _, _ = s.try(operation)
	}
}

// Load makes this broker the coordinator of a partition of the offsets topic. The
// replay begins with the next ApplyImage, because an older image would make the
// offsets of newer topics look stale.
func (c *Groups) Load(index int32, log Log, leaderEpoch int32) {
	c.arriving[index] = leadership{log: log, epoch: leaderEpoch}
}

// Drop gives up a partition. Its parked requests get kafka.NotCoordinator.
func (c *Groups) Drop(index int32) {
	delete(c.arriving, index)
	c.runtime.drop(index)
}

// ApplyImage deletes the offsets of the topics that were deleted between two
// images, and begins the loads that the second one asked for.
func (c *Groups) ApplyImage(before, after *metadata.Image) {
	c.topics.image.Store(after)
	var deleted []string
	for was, is := range metadata.ChangedTopics(before, after) {
		if was != nil && is != nil && len(was.Partitions) == len(is.Partitions) {
			continue
		}
		c.topics.version.Add(1)
		if is != nil {
			break // deletions come first
		}
		deleted = append(deleted, was.Name)
	}
	// A shard that is loading sees to them when it starts.
	if len(deleted) > 0 {
		c.visitServing(func(state *group.State, now time.Time) { state.TopicsDeleted(now, deleted) })
	}
	for index, lead := range c.arriving {
		c.runtime.load(index, lead.log, lead.epoch)
	}
	clear(c.arriving)
}

// Close drops every shard, and waits for their loads to end.
func (c *Groups) Close() { c.runtime.close() }

func (c *Groups) shardOf(groupID string) (*groupShard, error) {
	offsets := c.topics.Topic(kafka.OffsetsTopic)
	if offsets == nil {
		return nil, kafka.NotCoordinator
	}
	return c.runtime.shard(kafka.CoordinatorPartition(groupID, len(offsets.Partitions)))
}
