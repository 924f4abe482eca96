package quorum

import (
	"fmt"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// A stray is a voter that has lost its disk and founded a cluster of its own,
// because its settings date from before the quorum grew. It cannot know that, and
// would take clients' writes at its old address. So its old quorum tells it.

// hasAlwaysBeenAlone reports whether the node is the one voter that its quorum has ever had.
func (s *Status) hasAlwaysBeenAlone() bool { return len(s.Quorum.Voters) == 1 && len(s.addresses) == 0 }

// claimOn gives this node's cluster id if a link leads to a stray. Only a leader
// claims, as any other node may be a leftover of a cluster that is gone.
func claimOn(l *link, state *feedState) string {
	s, own := l.last.Load(), state.image.Quorum()
	if state.leading && s.hasAlwaysBeenAlone() && !SameLineage(s.Quorum.ID, own.ID) &&
		slices.Contains(RecordedAddresses(state.image), config.Voter{ID: s.NodeID, Address: l.Address}) {
		return own.ClusterID
	}
	return ""
}

// checkClaim tells why this node must stop, if it is the stray that a greeting takes it for.
func checkClaim(greeting *hello, own *Status) error {
	if greeting.claim == "" || !own.hasAlwaysBeenAlone() {
		return nil
	}
	return fmt.Errorf("this node has founded a cluster of its own, but node %d leads cluster %.40q, which has a voter %d at this address; "+
		"to rejoin, empty the data directories and list every controller in controller.quorum.bootstrap.servers, "+
		"or else remove this voter there with kafka-metadata-quorum", greeting.from.NodeID, greeting.claim, own.NodeID)
}
