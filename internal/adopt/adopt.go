// Package adopt reads what a stopped single-node KRaft Kafka left on its disk,
// and gives the metadata records from which a Tidemark node carries on.
//
// Read changes nothing, and refuses in one line whatever the node could not
// serve as Kafka did. Nothing here ever writes to Kafka's metadata log.
package adopt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	// producerIDGap is left to Kafka, should someone go back to it. If it gave
	// out an id that we had, it would drop that producer's batches as retries.
	producerIDGap = 1 << 32
	// A client can put any producer id in a batch. None this high was given out.
	implausibleProducerID = 1 << 62
)

// Source is a Kafka node's directories, which the caller has locked.
type Source struct {
	Disk   vfs.FS
	Codecs *record.Codecs
	NodeID int32
	// HasAuthorizer is set if the node will enforce ACLs.
	HasAuthorizer bool
	// LacksLoginSetting, if set, reports whether leaving a dynamic setting behind would change who gets in.
	LacksLoginSetting func(key, value string) bool
	// MetadataDir holds __cluster_metadata-0.
	MetadataDir string
	// DirIDs are those of the directories in log.dirs.
	DirIDs []kafka.UUID
	// Partitions are the directories in those that are named like one.
	Partitions []Partition
}

// Partition is a partition's directory, and what Kafka's checkpoints say of it.
type Partition struct {
	Name kafka.TopicPartition
	Path string
	commitlog.Checkpoint
}

// Plan is how to carry on from a Source.
type Plan struct {
	// Records add Kafka's topics, settings, rules and producer ids to a new cluster's image.
	Records            []metadata.Record
	Topics, Partitions int
	// Notices say, a line each, what is left behind or will not work as it did.
	Notices []string
	// RecoveryPoints, by a partition's path, must be recorded before it is
	// opened. Recovery would take the gaps that compaction left below them for damage.
	RecoveryPoints map[string]int64

	disk vfs.FS
	// litter is files that Kafka would remove at its next start.
	litter []string
	// padded has the true size of each segment that ends in preallocated zeros.
	padded map[string]int64
}

// Read looks at the metadata log and at the header of every batch in the partitions.
func Read(ctx context.Context, source Source) (*Plan, error) {
	plan, err := read(ctx, source)
	if err != nil {
		return nil, fmt.Errorf("cannot take over from Kafka in %q: %w", source.MetadataDir, err)
	}
	return plan, nil
}

func read(ctx context.Context, source Source) (*Plan, error) {
	c, err := readMetadata(source)
	if err != nil {
		return nil, err
	}
	if err := c.check(source.NodeID); err != nil {
		return nil, err
	}
	p := &planner{
		Source: source, cluster: c, nextProducerID: c.nextProducerID,
		plan: &Plan{disk: source.Disk, RecoveryPoints: map[string]int64{}, padded: map[string]int64{}},
	}
	return p.plan, p.run(ctx)
}

// Tidy does what Kafka's next start would have: it removes the files that
// Kafka had done with, and trims preallocated segments.
func (p *Plan) Tidy() error {
	for _, path := range p.litter {
		if err := p.disk.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for path, size := range p.padded {
		file, err := p.disk.OpenFile(path, os.O_WRONLY)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Truncate(size), file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}
