package quorum

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	mathrand "math/rand/v2"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/raftlog"
)

// randomID avoids 0 and the two highest numbers, which Raft reserves.
func randomID() uint64 { return 1 + mathrand.Uint64N(math.MaxInt64) }

// openLog settles this node's Raft id. It leaves q.wal nil unless the node has a quorum.
func (q *Quorum) openLog() error {
	wal, err := raftlog.Open(q.Disk, q.Dir, q.Config.ID)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		q.self.RaftID = randomID()
		if len(q.links()) == 0 || q.HasPartitions {
			return nil // no founder will count on this id
		}
		if wal, err = raftlog.Create(q.Disk, q.Dir, q.identity(), nil); err != nil {
			return err
		}
	case err != nil:
		return err
	case wal.TornBytes() > 0:
		q.Log.Warn("cut an unfinished write from the end of the metadata log",
			zap.String("path", wal.Path()), zap.Int64("bytes", wal.TornBytes()))
	}
	q.self.RaftID = wal.Identity().RaftID
	if wal.IsBlank() {
		return wal.Close()
	}
	q.wal = wal
	return nil
}

func (q *Quorum) identity() raftlog.Identity {
	return raftlog.Identity{NodeID: q.self.NodeID, RaftID: q.self.RaftID}
}

// awaitQuorum returns once a node without Raft state has some.
func (q *Quorum) awaitQuorum(ctx context.Context) error {
	for q.wal == nil {
		select {
		case <-q.sighted:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := q.seekQuorum(); err != nil {
			return err
		}
		q.relink(q.referrals())
		q.observeFromOutside()
	}
	return nil
}

// seekQuorum adopts the quorum that the other voters have, or founds one if
// that falls to this node. It does nothing while it is too early for either.
func (q *Quorum) seekQuorum() error {
	for _, l := range q.links() {
		if s := l.last.Load(); (q.IsObserver() || !l.listed) && s.err == nil && len(s.snapshot) > 0 && q.isOurs(s) {
			return q.adopt(s)
		}
	}
	if q.IsObserver() {
		return nil
	}
	if err := q.checkRivals(false); err != nil {
		return err
	}
	var others []*sighting
	var objection error
	exists, listed, everyone := false, len(q.links()) == 0, true
	for _, l := range q.links() {
		s := l.last.Load()
		if !l.listed {
			exists = true // only a quorum refers a node to others
			continue
		}
		if s.err != nil || s.process == q.self {
			listed, everyone = listed || q.isSelf(l), everyone && q.isSelf(l)
			continue
		}
		err := s.Disagreement(q.Config, q.ClusterID, l.Voter)
		switch {
		case err != nil && s.hasQuorum():
			return err
		case len(s.snapshot) > 0:
			return q.adopt(s)
		}
		others, objection, exists = append(others, s), cmp.Or(objection, err), exists || s.hasQuorum()
	}
	switch {
	case q.Config.UsesBootstrapServers() && (!listed || !everyone):
		return nil // the quorum may be elsewhere, or yet to be founded without this node
	case everyone && !listed:
		return fmt.Errorf("none of %s=%s leads to this node; list every controller there", q.Config.VotersKey(), spellVoters(q.Config.Voters))
	case exists:
		return nil // its leader will make room for this node
	case objection != nil || !everyone:
		return objection // silence never counts as blank
	}
	return q.found(others)
}

// adopt starts from another voter's snapshot. That is safe, as all of it has
// committed and this Raft id has never voted or vouched for an entry.
func (q *Quorum) adopt(s *sighting) (err error) {
	snapshot := new(pb.Snapshot)
	if err := proto.Unmarshal(s.snapshot, snapshot); err != nil || raft.IsEmptySnap(snapshot) {
		return fmt.Errorf("the snapshot of node %d: %w", s.NodeID, errMalformed)
	}
	q.wal, err = raftlog.Create(q.Disk, q.Dir, q.identity(), snapshot)
	return err
}

// found stores the snapshot that a cluster starts from, if this node has the
// lowest id. It is given every other voter, none of which has Raft state.
func (q *Quorum) found(others []*sighting) error {
	quorum := metadata.Quorum{ClusterID: q.ClusterID, Voters: []metadata.Voter{metadata.Voter(q.identity())}}
	if q.HasPartitions && len(q.Inherited) == 0 {
		return fmt.Errorf("this node holds partitions of cluster %q, but no controller has that cluster's metadata; restore %s, or empty log.dirs", q.ClusterID, q.Dir)
	}
	level := int16(metadata.MaxLevel)
	for _, s := range others {
		level = min(level, s.maxLevel)
		switch id := s.Quorum.ClusterID; {
		case indexOfNode(quorum, s.NodeID) >= 0:
			return fmt.Errorf("two of %s=%s lead to a node with node.id %d; list each controller once, and give each its own id",
				q.Config.VotersKey(), spellVoters(q.Config.Voters), s.NodeID)
		case s.HasPartitions, s.NodeID < q.self.NodeID, id != "" && quorum.ClusterID != "" && id != quorum.ClusterID:
			return nil // it is for that node to found, or to object
		}
		quorum.ClusterID = cmp.Or(quorum.ClusterID, s.Quorum.ClusterID)
		quorum.Voters = append(quorum.Voters, metadata.Voter{NodeID: s.NodeID, RaftID: s.RaftID})
	}
	slices.SortFunc(quorum.Voters, func(a, b metadata.Voter) int { return cmp.Compare(a.NodeID, b.NodeID) })

	var err error
	if quorum.ID, err = kafka.NewUUID(rand.Reader); err != nil {
		return err
	}
	if quorum.ClusterID == "" {
		id, err := kafka.NewUUID(rand.Reader)
		if err != nil {
			return err
		}
		quorum.ClusterID = id.String()
	}
	image, err := controller.Found(controllerSettings(q.Config), quorum)
	if err == nil {
		image, err = image.Apply(image.Index(), append([]metadata.Record{&metadata.FormatLevel{Level: level}}, q.Inherited...)...)
	}
	if err == nil && level > metadata.MinLevel && image.ScramCredentials().Len() == 0 {
		image, err = image.Apply(image.Index(), q.FirstUsers...)
	}
	if err != nil {
		return err
	}
	if q.wal, err = raftlog.Create(q.Disk, q.Dir, q.identity(), firstSnapshot(image, 1)); err == nil && len(others) > 0 {
		q.Log.Info("founded the cluster", zap.String("cluster", quorum.ClusterID), zap.String("voters", spellVoters(recordedVoters(quorum))))
	}
	return err
}

// firstSnapshot starts a quorum in which all of the image's voters that have a Raft id vote.
func firstSnapshot(image *metadata.Image, term uint64) *pb.Snapshot {
	members := new(pb.ConfState)
	for _, voter := range image.Quorum().Voters {
		if voter.RaftID != raft.None {
			members.Voters = append(members.Voters, voter.RaftID)
		}
	}
	return &pb.Snapshot{
		Metadata: &pb.SnapshotMetadata{Index: new(image.Index()), Term: &term, ConfState: members},
		Data:     image.Snapshot().Data,
	}
}

func imageOf(snapshot *pb.Snapshot) (*metadata.Image, error) {
	return metadata.Empty().Advance(metadata.Update{
		Snapshot: &metadata.Entry{Index: snapshot.GetMetadata().GetIndex(), Data: snapshot.GetData()},
	})
}
