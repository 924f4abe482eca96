package quorum

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// promotionLag is how many entries a learner may lack and still count as caught up.
const promotionLag = 16

// mendVoters takes the next step in adding, removing or replacing a voter.
// The image says which Raft id each node should have, and Raft's members are
// brought in line with it, so any leader can carry on where another stopped.
func (d *driver) mendVoters() error {
	if len(d.links()) == 0 && d.change == nil || d.controller == nil || !d.mayDecide() || d.image.Index() < d.reconfigured {
		return nil
	}
	quorum := d.image.Quorum()
	change := d.nextMemberChange(quorum)
	if change == nil {
		newcomer := d.findNewcomer(quorum)
		if newcomer == nil {
			if d.change != nil {
				d.advanceChange(quorum)
			}
			return nil
		}
		d.Log.Warn("replacing a voter that has lost its metadata", zap.Int32("node", newcomer.NodeID))
		quorum.Voters = slices.Clone(quorum.Voters)
		quorum.Voters[indexOfNode(quorum, newcomer.NodeID)].RaftID = newcomer.RaftID
	}
	// Each of Raft's entries is one of the controller's, or their indexes would drift apart.
	entry, err := d.controller.SetQuorum(quorum)
	if err != nil {
		return err
	}
	d.reconfigured = entry.Index
	if change == nil {
		d.propose(entry)
		return nil
	}
	change.Context = entry.Data
	d.noteProposal(entry, d.raft.ProposeConfChange(change))
	return nil
}

// nextMemberChange removes first, since a lost voter only makes a majority harder to reach.
func (d *driver) nextMemberChange(quorum metadata.Quorum) *pb.ConfChange {
	for _, members := range [][]uint64{d.members.GetVoters(), d.members.GetLearners()} {
		for _, id := range members {
			if !slices.ContainsFunc(quorum.Voters, func(v metadata.Voter) bool { return v.RaftID == id }) {
				return &pb.ConfChange{Type: pb.ConfChangeRemoveNode.Enum(), NodeId: new(id)}
			}
		}
	}
	for _, voter := range quorum.Voters {
		switch id := voter.RaftID; {
		case id == raft.None || slices.Contains(d.members.GetVoters(), id):
		case !isMember(d.members, id):
			return &pb.ConfChange{Type: pb.ConfChangeAddLearnerNode.Enum(), NodeId: new(id)}
		case d.matchOf(id) > 0 && d.matchOf(id)+promotionLag >= d.image.Index() && !d.isLost(id):
			d.Log.Info("a voter has caught up and gets its vote", zap.Int32("node", voter.NodeID))
			return &pb.ConfChange{Type: pb.ConfChangeAddNode.Enum(), NodeId: new(id)}
		}
	}
	return nil
}

// findNewcomer returns a node that answers at a voter's address from another
// disk than the recorded one, of which there is no sign of life.
func (d *driver) findNewcomer(quorum metadata.Quorum) *sighting {
	for _, l := range d.links() {
		s := l.last.Load()
		i := indexOfNode(quorum, s.NodeID)
		if s.err != nil || i < 0 || s.NodeID == d.self.NodeID || s.RaftID == quorum.Voters[i].RaftID {
			continue
		}
		belongs := s.disagreement(d.Config, quorum.ClusterID, l.Voter, d.image.VoterAddresses().Len() == 0) == nil &&
			(!s.hasQuorum() || s.Quorum.ID == quorum.ID)
		if recorded := quorum.Voters[i].RaftID; belongs && (recorded == raft.None || d.isLost(recorded)) {
			return s
		}
	}
	return nil
}

// matchOf is how far a member's log is known to agree with that of this node, its leader.
func (d *driver) matchOf(raftID uint64) (match uint64) {
	d.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if id == raftID {
			match = progress.Match
		}
	})
	return match
}
