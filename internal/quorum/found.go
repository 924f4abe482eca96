package quorum

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	mathrand "math/rand/v2"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/raftlog"
)

func openLog(options Options) (*raftlog.Log, error) {
	log, err := raftlog.Open(options.Disk, options.Dir, options.Config.ID)
	if errors.Is(err, fs.ErrNotExist) {
		return found(options)
	}
	if err == nil && log.TornBytes() > 0 {
		options.Log.Warn("cut an unfinished write from the end of the metadata log",
			zap.String("path", log.Path()), zap.Int64("bytes", log.TornBytes()))
	}
	return log, err
}

// found stores the snapshot that a cluster starts from. Every voter has to be
// known as blank first, and a sole voter knows that of itself.
func found(options Options) (*raftlog.Log, error) {
	// Raft reserves 0 and the two highest ids.
	self := raftlog.Identity{NodeID: options.Config.ID, RaftID: 1 + mathrand.Uint64N(math.MaxInt64)}
	quorum := metadata.Quorum{ClusterID: options.ClusterID, Voters: []metadata.Voter{metadata.Voter(self)}}
	var err error
	if quorum.ID, err = kafka.NewUUID(rand.Reader); err != nil {
		return nil, err
	}
	if quorum.ClusterID == "" {
		id, err := kafka.NewUUID(rand.Reader)
		if err != nil {
			return nil, err
		}
		quorum.ClusterID = id.String()
	}
	image, err := controller.Found(controllerSettings(options.Config), quorum)
	if err != nil {
		return nil, err
	}
	meta := &pb.SnapshotMetadata{Index: new(image.Index()), Term: new(uint64(1)), ConfState: &pb.ConfState{Voters: []uint64{self.RaftID}}}
	return raftlog.Create(options.Disk, options.Dir, self, &pb.Snapshot{Metadata: meta, Data: image.Snapshot().Data})
}

// checkQuorum refuses a log that this node, as configured, must not drive.
func checkQuorum(stored metadata.Quorum, self raftlog.Identity, clusterID string) error {
	if !slices.Equal(stored.Voters, []metadata.Voter{metadata.Voter(self)}) {
		return fmt.Errorf("it belongs to a quorum of %d voters, and this node can only be a cluster's sole voter", len(stored.Voters))
	}
	if clusterID != "" && clusterID != stored.ClusterID {
		return fmt.Errorf("it belongs to cluster %q, but the node's settings or data directories say %q; correct them or use another directory",
			stored.ClusterID, clusterID)
	}
	return nil
}
