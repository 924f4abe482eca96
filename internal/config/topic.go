package config

import (
	"maps"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Topic holds the honoured settings in force for one topic. It is comparable.
// Times stay in milliseconds, as "never" is the largest int64.
type Topic struct {
	SegmentBytes       int   // segment.bytes, or internal.segment.bytes
	SegmentMs          int64 // segment.ms, or a compacted topic's max.compaction.lag.ms if that is less
	SegmentJitterMs    int64 // segment.jitter.ms
	SegmentIndexBytes  int   // segment.index.bytes
	IndexIntervalBytes int   // index.interval.bytes
	FlushMessages      int64 // flush.messages
	FlushMs            int64 // flush.ms

	MaxMessageBytes             int // max.message.bytes
	MaxDecompressedMessageBytes int // max.decompressed.message.bytes

	Codec     kafka.Codec // compression.type
	GzipLevel int         // compression.gzip.level
	LZ4Level  int         // compression.lz4.level
	ZstdLevel int         // compression.zstd.level

	MinCompactionLagMs int64   // min.compaction.lag.ms
	MaxCompactionLagMs int64   // max.compaction.lag.ms
	DeleteRetentionMs  int64   // delete.retention.ms
	MinDirtyRatio      float64 // min.cleanable.dirty.ratio

	Delete         bool  // cleanup.policy holds "delete"
	RetentionMs    int64 // retention.ms
	RetentionBytes int64 // retention.bytes

	TimestampType        kafka.TimestampType // message.timestamp.type
	TimestampBeforeMaxMs int64               // message.timestamp.before.max.ms
	TimestampAfterMaxMs  int64               // message.timestamp.after.max.ms

	Compact           bool // cleanup.policy holds "compact"
	MinInsyncReplicas int  // min.insync.replicas
	UncleanElections  bool // unclean.leader.election.enable

	LeaderThrottled   ReplicaList // leader.replication.throttled.replicas
	FollowerThrottled ReplicaList // follower.replication.throttled.replicas
}

// ResolveTopic gives the settings in force for the topic whose own settings are
// layers.Topic.
func (n *Node) ResolveTopic(layers Layers) Topic {
	value := func(key string) string { return n.topicValue(topicTable[key], layers) }
	number := func(key string) int64 { return wholeNumber(value(key)) }

	t := Topic{
		SegmentBytes:                int(number("segment.bytes")),
		SegmentMs:                   number("segment.ms"),
		SegmentJitterMs:             number("segment.jitter.ms"),
		SegmentIndexBytes:           int(number("segment.index.bytes")),
		IndexIntervalBytes:          int(number("index.interval.bytes")),
		FlushMessages:               number("flush.messages"),
		FlushMs:                     number("flush.ms"),
		MaxMessageBytes:             int(number("max.message.bytes")),
		MaxDecompressedMessageBytes: int(number("max.decompressed.message.bytes")),
		Codec:                       codecNamed(value("compression.type")),
		GzipLevel:                   int(number("compression.gzip.level")),
		LZ4Level:                    int(number("compression.lz4.level")),
		ZstdLevel:                   int(number("compression.zstd.level")),
		MinCompactionLagMs:          number("min.compaction.lag.ms"),
		MaxCompactionLagMs:          number("max.compaction.lag.ms"),
		DeleteRetentionMs:           number("delete.retention.ms"),
		MinDirtyRatio:               fraction(value("min.cleanable.dirty.ratio")),
		TimestampBeforeMaxMs:        number("message.timestamp.before.max.ms"),
		TimestampAfterMaxMs:         number("message.timestamp.after.max.ms"),
		Compact:                     slices.Contains(splitList(value("cleanup.policy")), "compact"),
		Delete:                      slices.Contains(splitList(value("cleanup.policy")), "delete"),
		RetentionMs:                 number("retention.ms"),
		RetentionBytes:              number("retention.bytes"),
		LeaderThrottled:             ReplicaList(value(LeaderThrottledKey)),
		FollowerThrottled:           ReplicaList(value(FollowerThrottledKey)),
		MinInsyncReplicas:           int(number("min.insync.replicas")),
		UncleanElections:            n.topicValue(topicTable["unclean.leader.election.enable"], layers) == "true",
	}
	if value("message.timestamp.type") == "LogAppendTime" {
		t.TimestampType = kafka.LogAppendTime
	}
	if t.Compact {
		// The active segment is never cleaned, so it must roll in time.
		t.SegmentMs = min(t.SegmentMs, t.MaxCompactionLagMs)
	}
	if small := value("internal.segment.bytes"); small != none {
		t.SegmentBytes = int(wholeNumber(small))
	}
	return t
}

func codecNamed(name string) kafka.Codec {
	for codec := kafka.Uncompressed; codec <= kafka.Zstd; codec++ {
		if codec.String() == name {
			return codec
		}
	}
	return kafka.ProducerCodec
}

// ValidateTopic checks the settings that a client asks for on a topic, and
// returns them in normal form. It refuses with kafka.InvalidConfig.
func ValidateTopic(settings map[string]*string) (map[string]string, error) {
	changes := make([]Change, 0, len(settings))
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if settings[key] == nil {
			if _, err := findTopicSetting(key); err != nil {
				return nil, err
			}
			return nil, kafka.InvalidConfig.Errorf("%s is null: give it a value or leave it out", key)
		}
		changes = append(changes, Change{Key: key, Value: settings[key]})
	}
	return AlterTopic(nil, changes)
}
