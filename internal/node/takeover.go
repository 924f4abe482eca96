package node

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/adopt"
	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// quietReading is how long a takeover reads before it says why the start is slow.
const quietReading = 5 * time.Second

// beginTakeover readies a stopped Kafka's directories, and returns the records
// to found the quorum with. For any other directories it returns none.
func (n *Node) beginTakeover(ctx context.Context, p *parts) ([]metadata.Record, error) {
	if !p.dirs.NeedsTakeover() {
		return nil, nil
	}
	source := adopt.Source{Disk: n.Disk, Codecs: p.codecs, NodeID: n.Config.ID, MetadataDir: n.Config.MetadataDir, DirIDs: p.dirs.IDs()}
	source.HasAuthorizer, source.LacksLoginSetting = n.Config.Authorization().Enabled, n.Config.LacksLoginSetting
	p.dirs.EachStored(func(name kafka.TopicPartition, path string, recorded commitlog.Checkpoint) {
		source.Partitions = append(source.Partitions, adopt.Partition{Name: name, Path: path, Checkpoint: recorded})
	})
	slow := time.AfterFunc(quietReading, func() {
		n.Log.Info("reading Kafka's partitions before taking over", zap.Int("partitions", len(source.Partitions)))
	})
	plan, err := adopt.Read(ctx, source)
	slow.Stop()
	if err != nil {
		p.dirs.Withdraw()
		return nil, err
	}

	n.Log.Info("taking over from Kafka", zap.Int("topics", plan.Topics), zap.Int("partitions", plan.Partitions))
	for _, notice := range plan.Notices {
		n.Log.Warn("note on the takeover", zap.String("detail", notice))
	}
	if err := p.dirs.BeginTakeover(plan.RecoveryPoints); err != nil {
		return nil, err
	}
	return plan.Records, plan.Tidy()
}
