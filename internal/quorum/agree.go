package quorum

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// lineageBytes is the part of a quorum id that a recovery keeps.
const lineageBytes = 8

// SameLineage reports whether two quorums go back to the same founding.
func SameLineage(a, b kafka.UUID) bool { return [lineageBytes]byte(a[:]) == [lineageBytes]byte(b[:]) }

// configuredVoters spells out the sole voter that a node without the setting is.
func configuredVoters(node *config.Node) []config.Voter {
	switch {
	case !node.IsController || len(node.Voters) > 1 || node.MayJoinLoneServer():
		return node.Voters
	case len(node.Voters) == 1:
		return []config.Voter{{ID: node.ID, Address: node.Voters[0].Address}}
	}
	return []config.Voter{{ID: node.ID}}
}

// sameVoters ignores addresses, since nodes may know each other by different names.
func sameVoters(a, b []config.Voter) bool {
	return slices.EqualFunc(a, b, func(a, b config.Voter) bool {
		return a.ID == b.ID || a.ID == kafka.NoNode || b.ID == kafka.NoNode
	})
}

func recordedVoters(quorum metadata.Quorum) (voters []config.Voter) {
	for _, voter := range quorum.Voters {
		voters = append(voters, config.Voter{ID: voter.NodeID})
	}
	return voters
}

func spellVoters(voters []config.Voter) string {
	var words []string
	for _, voter := range voters {
		words = append(words, voter.String())
	}
	return strings.Join(words, ",")
}

func indexOfNode(quorum metadata.Quorum, nodeID int32) int {
	return slices.IndexFunc(quorum.Voters, func(v metadata.Voter) bool { return v.NodeID == nodeID })
}

// Disagreement tells why a node, which expects clusterID unless that is empty,
// cannot be in one cluster with the controller that answered at an address.
func (s *Status) Disagreement(node *config.Node, clusterID string, at config.Voter) error {
	return s.disagreement(node, clusterID, at, len(s.addresses) == 0 && !s.isObservedBy(node))
}

// disagreement compares the lists of controllers only while the settings are what defines the quorum.
func (s *Status) disagreement(node *config.Node, clusterID string, at config.Voter, bySettings bool) error {
	switch own := configuredVoters(node); {
	case at.ID != kafka.NoNode && at.ID != s.NodeID:
		return fmt.Errorf("%s has %s, but the node at that address has node.id %d; correct one of them", node.VotersKey(), at, s.NodeID)
	case bySettings && !sameVoters(own, s.Configured):
		return fmt.Errorf("this node has %s=%s, but node %d at %s has the controllers %s; list the same ones, and all of them, on every node",
			node.VotersKey(), spellVoters(own), s.NodeID, at.Address, spellVoters(s.Configured))
	case clusterID != "" && s.Quorum.ClusterID != "" && clusterID != s.Quorum.ClusterID:
		return fmt.Errorf("this node belongs to cluster %q, but node %d at %s to cluster %q; correct tidemark.cluster.id, log.dirs or %s",
			clusterID, s.NodeID, at.Address, s.Quorum.ClusterID, node.VotersKey())
	case bySettings && s.hasQuorum() && node.IsController && indexOfNode(s.Quorum, node.ID) < 0:
		return fmt.Errorf("node.id is %d, but the quorum's voters are %s; to add this node, name them in controller.quorum.bootstrap.servers instead", node.ID, spellVoters(recordedVoters(s.Quorum)))
	case !node.IsController && indexOfNode(s.Quorum, node.ID) >= 0:
		return fmt.Errorf("node.id is %d, which is one of the controllers %s; give each node its own", node.ID, spellVoters(recordedVoters(s.Quorum)))
	}
	return nil
}

// checkStored refuses a log that this node, as configured, must not drive.
func (q *Quorum) checkStored(image *metadata.Image) error {
	stored := image.Quorum()
	own, recorded := configuredVoters(q.Config), recordedVoters(stored)
	mayGrow := q.Config.UsesBootstrapServers() && len(own) > len(recorded)
	if image.VoterAddresses().Len() == 0 && !mayGrow && !sameVoters(own, recorded) {
		return fmt.Errorf("it belongs to a quorum with the voters %s, but this node has %s=%s; list those, and change them with kafka-metadata-quorum",
			spellVoters(recorded), q.Config.VotersKey(), spellVoters(own))
	}
	if q.ClusterID != "" && q.ClusterID != stored.ClusterID {
		return fmt.Errorf("it belongs to cluster %q, but the node's settings or data directories say %q; correct them or use another directory",
			stored.ClusterID, q.ClusterID)
	}
	return nil
}

// checkRivals looks for proof that another process runs under this node's id.
// One that holds Raft state yields only to a copy of its own disk, so that a
// newcomer cannot drive it off.
func (q *Quorum) checkRivals(hasState bool) error {
	for _, l := range q.links() {
		s := l.last.Load()
		// One that was seen before this process began may have been its predecessor.
		other, overlaps := s.rival, s.askedAt.Sub(q.began) > s.rival.age
		if s.NodeID == q.self.NodeID && s.Incarnation != q.self.Incarnation {
			other, overlaps = rival{address: l.Address, raftID: s.RaftID}, true
		}
		if s.err == nil && other.address != "" && overlaps && (!hasState || other.raftID == q.self.RaftID) {
			return fmt.Errorf("another live node, at %s, has node.id %d; give each node its own", other.address, q.self.NodeID)
		}
	}
	return nil
}

// checkOtherQuorums refuses to wait for voters that have gone on without this one.
func (q *Quorum) checkOtherQuorums(image *metadata.Image) error {
	own := image.Quorum()
	for _, l := range q.links() {
		s := l.last.Load()
		// A voter that lost its disk and founded a cluster alone must not keep the others from starting.
		related := SameLineage(own.ID, s.Quorum.ID) || image.VoterAddresses().Len() == 0 && sameVoters(q.Config.Voters, s.Configured)
		if s.err != nil || !s.Led || !s.hasQuorum() || s.Quorum.ID == own.ID || !related {
			continue
		}
		if err := s.Disagreement(q.Config, own.ClusterID, l.Voter); err != nil {
			return err
		}
		remedy := "the cluster was founded twice, so empty the data directories of one side"
		if SameLineage(own.ID, s.Quorum.ID) {
			remedy = "one was recovered without the other, so remove " + q.Dir + " on the side that is to follow"
		}
		return fmt.Errorf("this node belongs to quorum %s, but node %d at %s to quorum %s; %s", own.ID, s.NodeID, l.Address, s.Quorum.ID, remedy)
	}
	return nil
}
