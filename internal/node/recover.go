package node

import (
	"crypto/rand"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/logdir"
	"github.com/tidemark-broker/tidemark/internal/quorum"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// Recover makes a stopped controller the only voter of a new quorum, and
// returns the metadata that it had. With dryRun it only reads.
func Recover(settings *config.Node, disk vfs.FS, dryRun bool) (_ *quorum.Survivor, err error) {
	if !settings.IsController {
		return nil, errors.New("this node is no controller; run this on a controller that kept its disk")
	}
	if _, err := disk.Stat(settings.MetadataDir); err != nil { // locking would create it
		return nil, fmt.Errorf("%w; run this on a controller that kept its disk", err)
	}
	options := logdir.Options{
		Disk: disk, Paths: settings.LogDirs, MetadataDir: settings.MetadataDir,
		NodeID: settings.ID, ClusterID: settings.ClusterID, MayRejoin: true, Log: zap.NewNop(),
	}
	dirs, err := logdir.Lock(options)
	if err != nil {
		if path, running := logdir.Running(options); running {
			return nil, fmt.Errorf("node %d is running, and has locked %q; stop the node, then run this again", settings.ID, path)
		}
		return nil, err
	}
	defer func() { err = errors.Join(err, dirs.Close(kafka.NoEpoch)) }()
	survivor, err := quorum.ReadSurvivor(disk, dirs.MetadataPath(), settings.ID)
	if err != nil || dryRun {
		return survivor, err
	}
	id, err := kafka.NewUUID(rand.Reader)
	if err != nil {
		return nil, err
	}
	return survivor, survivor.Recover(id)
}
