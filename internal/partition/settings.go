package partition

import (
	"github.com/tidemark-broker/tidemark/internal/cleaner"
	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// settings is a topic's configuration in the forms that its partitions use.
// They share one, and it is replaced, never changed.
type settings struct {
	rules  record.Rules
	log    commitlog.Settings
	policy cleaner.Policy
}

func resolveSettings(node *config.Node, image *metadata.Image, topic *metadata.Topic) *settings {
	t := node.ResolveTopic(config.Layers{
		Topic:   topic.Configs,
		Broker:  image.BrokerConfigs(node.ID),
		Cluster: image.ClusterConfigs(),
	})
	return &settings{
		rules: record.Rules{
			Codec:                t.Codec,
			GzipLevel:            t.GzipLevel,
			LZ4Level:             t.LZ4Level,
			ZstdLevel:            t.ZstdLevel,
			TimestampType:        t.TimestampType,
			TimestampBeforeMaxMs: t.TimestampBeforeMaxMs,
			TimestampAfterMaxMs:  t.TimestampAfterMaxMs,
			RequireKeys:          t.Compact,
			MaxBatchBytes:        t.MaxMessageBytes,
			MaxRecordBytes:       t.MaxDecompressedMessageBytes,
			MaxInflatedBytes:     node.MaxInflatedBatchBytes,
		},
		log: commitlog.Settings{
			SegmentBytes:       t.SegmentBytes,
			SegmentIndexBytes:  t.SegmentIndexBytes,
			IndexIntervalBytes: t.IndexIntervalBytes,
			SegmentMs:          t.SegmentMs,
			SegmentJitterMs:    t.SegmentJitterMs,
			FlushMessages:      t.FlushMessages,
			FlushMs:            t.FlushMs,
			Compacted:          t.Compact,
		},
		policy: cleaner.Policy{
			Delete:             t.Delete,
			Compact:            t.Compact,
			RetentionMs:        t.RetentionMs,
			RetentionBytes:     t.RetentionBytes,
			MinCompactionLagMs: t.MinCompactionLagMs,
			MaxCompactionLagMs: t.MaxCompactionLagMs,
			DeleteRetentionMs:  t.DeleteRetentionMs,
			MinDirtyRatio:      t.MinDirtyRatio,
			SegmentBytes:       t.SegmentBytes,
		},
	}
}
