package quorum

import (
	"context"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// MaxVoters bounds the quorum, and so the addresses that a node learns from another.
const MaxVoters = 32

// links returns those to the listed addresses, and then those to learnt ones.
// A sole voter has none. Only the quorum's own goroutine changes the list.
func (q *Quorum) links() []*link { return *q.roster.Load() }

// listedLinks makes the links that the node's settings ask for.
func (q *Quorum) listedLinks() (links []*link) {
	if len(q.Config.Voters) > 1 || q.Config.MayJoinLoneServer() {
		for _, voter := range q.Config.Voters {
			l := q.newLink(voter)
			l.listed, links = true, append(links, l)
		}
	}
	return links
}

func (q *Quorum) startLink(l *link) {
	var ctx context.Context
	ctx, l.stop = context.WithCancel(q.life)
	q.workers.Go(func() { q.probe(ctx, l) })
	q.workers.Go(func() { q.transmit(ctx, l) })
	q.reporting.Do(func() { q.workers.Go(q.reportWaiting) })
}

// relink keeps a link to each listed address and each wanted one, and to no other.
func (q *Quorum) relink(wanted []config.Voter) {
	var links []*link
	for _, l := range q.links() {
		if l.listed || slices.Contains(wanted, l.Voter) {
			links = append(links, l)
		} else {
			l.stop()
		}
	}
	for _, voter := range wanted {
		linked := func(l *link) bool { return l.Address == voter.Address }
		if voter.ID != q.self.NodeID && !slices.ContainsFunc(links, linked) {
			l := q.newLink(voter)
			links = append(links, l)
			q.startLink(l)
		}
	}
	q.roster.Store(&links)
}

// RecordedAddresses lists the voters whose addresses are in an image, in order of id.
func RecordedAddresses(image *metadata.Image) (voters []config.Voter) {
	for _, voter := range image.Quorum().Voters {
		if address, found := image.VoterAddresses().Get(voter.NodeID); found {
			voters = append(voters, config.Voter{ID: voter.NodeID, Address: address})
		}
	}
	return voters
}

// Referrals returns the addresses of controllers that a node's settings need not list.
func (s *Status) Referrals(node *config.Node) []config.Voter {
	referrals := s.addresses
	if len(referrals) == 0 && len(s.Quorum.Voters) > 1 && s.isObservedBy(node) {
		referrals = s.Configured
	}
	return referrals[:min(len(referrals), MaxVoters)]
}

// referrals is what the leader says of where the voters are, or else what anyone has said.
func (q *Quorum) referrals() (voters []config.Voter) {
	if _, s := q.sightedLeader(); s != nil {
		return s.Referrals(q.Config)
	}
	for _, l := range q.links() {
		if s := l.last.Load(); q.isOurs(s) {
			voters = append(voters, s.Referrals(q.Config)...)
		}
	}
	return voters
}

// isOurs reports whether a node is in this one's quorum or, while this one has
// none, in that of a node at a listed address.
func (q *Quorum) isOurs(s *sighting) bool {
	if own := q.Known().ID; !own.IsZero() {
		return s.Quorum.ID == own
	}
	return s.hasQuorum() && slices.ContainsFunc(q.links(), func(l *link) bool { return l.listed && l.last.Load().Quorum.ID == s.Quorum.ID })
}

// sightedLeader finds the newest leader that answers a probe, if any does.
func (q *Quorum) sightedLeader() (at *link, leader *sighting) {
	for _, l := range q.links() {
		if s := l.last.Load(); s.err == nil && s.Leading && s.process != q.self && q.isOurs(s) && (leader == nil || s.Term > leader.Term) {
			at, leader = l, s
		}
	}
	return at, leader
}

// followRoster links a node that has Raft state to all whom it may have to
// talk to. Its own image may be too old to name them.
func (d *driver) followRoster() {
	wanted := RecordedAddresses(d.image)
	if len(wanted) > 1 && len(d.Config.Voters) <= 1 && !d.Config.MayJoinLoneServer() && !d.warnedOfSettings {
		d.warnedOfSettings = true
		d.Log.Warn("this node's settings name no other controller, so it could not rejoin if it lost its disk",
			zap.String("remedy", "list every controller in controller.quorum.bootstrap.servers"))
	}
	if !d.isLeader() {
		wanted = append(wanted, d.referrals()...)
	}
	if change := d.change; change != nil && change.adding {
		wanted = append(wanted, change.Voter)
	}
	d.relink(wanted)
	maps.DeleteFunc(d.watch.seen, func(l *link, _ *sighting) bool { return !slices.Contains(d.links(), l) })
}

// Controllers returns the voters whose addresses this node knows.
func (q *Quorum) Controllers() (voters []config.Voter) {
	state := q.feed.load()
	quorum, recorded := q.Known(), RecordedAddresses(state.image)
	if _, s := q.sightedLeader(); s != nil && state.observing {
		quorum, recorded = s.Quorum, s.addresses
	}
	for _, voter := range quorum.Voters {
		if address := q.addressOf(voter.NodeID, recorded); address != "" {
			voters = append(voters, config.Voter{ID: voter.NodeID, Address: address})
		}
	}
	return voters
}

// addressOf is empty for a node that is neither recorded, listed by id, nor has ever answered.
func (q *Quorum) addressOf(nodeID int32, recorded []config.Voter) string {
	if i := slices.IndexFunc(recorded, func(v config.Voter) bool { return v.ID == nodeID }); i >= 0 {
		return recorded[i].Address
	}
	for _, l := range q.links() {
		if l.last.Load().NodeID == nodeID {
			return l.Address
		}
	}
	if nodeID == q.self.NodeID {
		return q.Address
	}
	return ""
}

// directoryOf is the id of a voter's metadata directory, or zero if it has not answered.
func (q *Quorum) directoryOf(voter metadata.Voter) kafka.UUID {
	if voter.RaftID == q.self.RaftID {
		return q.Directory
	}
	if l := q.linkTo(voter.RaftID); l != nil {
		return l.last.Load().directory
	}
	return kafka.UUID{}
}
