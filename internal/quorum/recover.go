package quorum

import (
	"errors"
	"fmt"
	"io/fs"
	"math"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/raftlog"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// Survivor is the metadata on the disk of a stopped voter.
type Survivor struct {
	// Image includes the entries that were not known to have committed, as they may have.
	Image *metadata.Image
	// Term is that of the last entry. The best survivor has the highest, and then the highest index.
	Term uint64

	disk     vfs.FS
	dir      string
	identity raftlog.Identity
}

// ReadSurvivor reads a voter's log. The caller holds the lock on its directories.
func ReadSurvivor(disk vfs.FS, dir string, nodeID int32) (*Survivor, error) {
	errNone := fmt.Errorf("%s holds no metadata; run this on a controller that kept its disk", dir)
	wal, err := raftlog.Open(disk, dir, nodeID)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNone
	} else if err != nil {
		return nil, err
	}
	defer wal.Close()
	if wal.IsBlank() {
		return nil, errNone
	}
	snapshot, err := wal.Storage().Snapshot()
	if err != nil {
		return nil, err
	}
	s := &Survivor{Term: snapshot.GetMetadata().GetTerm(), disk: disk, dir: dir, identity: wal.Identity()}
	if s.Image, err = imageOf(snapshot); err != nil {
		return nil, err
	}
	var entries []*pb.Entry
	if last, _ := wal.Storage().LastIndex(); last > s.Image.Index() {
		if entries, err = wal.Storage().Entries(s.Image.Index()+1, last+1, math.MaxUint64); err != nil {
			return nil, err
		}
	}
	for _, stored := range entries {
		entry, _, err := unpackEntry(stored)
		if err != nil {
			return nil, err
		}
		if s.Image, err = s.Image.Advance(metadata.Update{Entries: []metadata.Entry{entry}}); err != nil {
			return nil, err
		}
		s.Term = stored.GetTerm()
	}
	return s, nil
}

// Recover makes the survivor the only voter of a new quorum, which the others
// then join as wiped voters do. The old quorum's nodes cannot talk to it.
func (s *Survivor) Recover(fresh kafka.UUID) error {
	old := s.Image.Quorum()
	quorum := metadata.Quorum{ClusterID: old.ClusterID, ID: fresh}
	copy(quorum.ID[:lineageBytes], old.ID[:])
	for _, voter := range old.Voters {
		vacant := metadata.Voter{NodeID: voter.NodeID}
		if voter.NodeID == s.identity.NodeID {
			vacant.RaftID = s.identity.RaftID
		}
		quorum.Voters = append(quorum.Voters, vacant)
	}
	image, err := controller.RecoverImage(s.Image, quorum)
	if err != nil {
		return err
	}
	wal, err := raftlog.Create(s.disk, s.dir, s.identity, firstSnapshot(image, s.Term+1))
	if err != nil {
		return err
	}
	return wal.Close()
}
