package quorum

import (
	"slices"

	"go.etcd.io/raft/v3"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// An observer is a controller that the quorum does not list: one that is yet to
// be added, or has been removed. Raft sends it nothing, so it finds the leader
// by probing, for the sake of its broker and of admin clients.

// IsObserver reports whether the node runs beside its quorum, without a vote.
func (q *Quorum) IsObserver() bool { return q.feed.load().observing }

// isObservedBy reports whether a node may use this one's quorum without being in it or listing all of it.
func (s *Status) isObservedBy(node *config.Node) bool {
	return s.hasQuorum() && indexOfNode(s.Quorum, node.ID) < 0 && (node.UsesBootstrapServers() || len(s.addresses) > 0)
}

func leaderAt(l *link, s *sighting) Leader {
	if s == nil {
		return Leader{}
	}
	return Leader{NodeID: s.NodeID, Address: l.Address, Term: s.Term, Session: s.Session}
}

// observeFromOutside is for a node without Raft state. Once it has seen a
// leader that does not list it, it stays with that quorum and founds none.
func (q *Quorum) observeFromOutside() {
	now := q.feed.load().standing
	l, s := q.sightedLeader()
	if !now.observing {
		if s == nil || !s.isObservedBy(q.Config) {
			return
		}
		now.observing, now.observed = true, &s.Quorum
		q.announceObserving(s)
	}
	now.leader = leaderAt(l, s)
	q.feed.publish(now)
}

// reviewObserving is for a node with Raft state, which may never get the entry that removed it.
func (d *driver) reviewObserving() {
	was := d.observing
	if _, s := d.sightedLeader(); s != nil && s.Term >= d.appliedTerm && indexOfNode(s.Quorum, d.self.NodeID) < 0 && !d.isLeader() {
		if d.observing = true; !was {
			d.announceObserving(s)
		}
	} else if was && d.raft.BasicStatus().Lead != raft.None && slices.Contains(d.members.GetVoters(), d.self.RaftID) {
		d.observing = false
		d.Log.Info("this controller has become a voter")
	}
}

func (q *Quorum) announceObserving(leader *sighting) {
	q.Log.Info("this controller has no vote; kafka-metadata-quorum add-controller gives it one",
		zap.String("voters", spellVoters(recordedVoters(leader.Quorum))), zap.Stringer("directory", q.Directory))
}
