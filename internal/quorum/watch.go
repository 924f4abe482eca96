package quorum

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

const (
	// rankTicks staggers the voters' campaigns, so that they do not split the vote.
	rankTicks = 2
	// firstRoundTicks is the time that a campaign gets. It doubles with each
	// further one, as a vote takes a sync and a disk may be slow.
	firstRoundTicks = 4
)

// watch is what the driver knows of who is alive. Evidence comes first: a dead
// process closes its connections. Silence comes second. Safety rests on neither.
type watch struct {
	voters  map[uint64]*voterContact // by Raft id
	brokers map[int32]*brokerContact // those that the present controller has heard from
	seen    map[*link]*sighting      // the probes that have been taken into account

	// leaderSilence counts the ticks since the leader's last message.
	leaderSilence int
	// campaignIn counts down to this node's next campaign; 0 is none.
	campaignIn, roundTicks int
	campaignTerm           uint64
}

type voterContact struct {
	caller      *Caller // brought its last message
	silentTicks int
	// broken is set from a broken connection until the next sign of life.
	broken              bool
	heardAt, caughtUpAt time.Time
}

type brokerContact struct {
	// caller brought its newest heartbeat.
	caller              *Caller
	epoch               int64
	sequence, applied   uint64
	heardAt, caughtUpAt time.Time
}

func newWatch() watch {
	return watch{voters: map[uint64]*voterContact{}, brokers: map[int32]*brokerContact{}, seen: map[*link]*sighting{}}
}

func (d *driver) contact(raftID uint64) *voterContact {
	if d.watch.voters[raftID] == nil {
		d.watch.voters[raftID] = new(voterContact)
	}
	return d.watch.voters[raftID]
}

// isLost reports whether a voter's link has broken or fallen silent. The
// silence is shorter than the one that deposes a leader, so that it holds of a
// deposed leader by the time that there is a new one.
func (d *driver) isLost(raftID uint64) bool {
	c := d.contact(raftID)
	return c.broken || c.silentTicks >= d.electionTicks*3/4
}

func (d *driver) lostVoters() (lost int) {
	for _, id := range d.members.GetVoters() {
		if id != d.self.RaftID && d.isLost(id) {
			lost++
		}
	}
	return lost
}

// isCutOff reports whether this node hears no majority. Raft takes up to two election timeouts to tell.
func (d *driver) isCutOff() bool { return 2*d.lostVoters() >= len(d.members.GetVoters()) }

func (d *driver) heard(from *Caller, m *pb.Message) {
	c := d.contact(m.GetFrom())
	c.caller, c.silentTicks, c.broken, c.heardAt = from, 0, false, time.Now()
	switch m.GetType() {
	case pb.MsgHeartbeat, pb.MsgApp, pb.MsgSnap:
		if m.GetTerm() >= d.raft.BasicStatus().GetTerm() {
			d.watch.leaderSilence = 0
		}
	case pb.MsgHeartbeatResp, pb.MsgAppResp:
		if d.matchOf(m.GetFrom()) >= d.image.Index() {
			c.caughtUpAt = c.heardAt
		}
	default:
	}
}

// hungUp takes the end of an inbound connection as evidence against whoever last used it.
func (d *driver) hungUp(caller *Caller) error {
	for id, c := range d.watch.brokers {
		if c.caller == caller && d.controller != nil {
			d.controller.Suspect(id)
		}
	}
	for id, c := range d.watch.voters {
		if c.caller != caller {
			continue
		}
		if c.caller, c.broken = nil, true; id == d.raft.BasicStatus().Lead {
			return d.seekLeader(id)
		}
	}
	return nil
}

// noteBroker remembers which connection stands for a broker's life.
func (d *driver) noteBroker(c call) {
	r, ok := c.request.(*kmsg.BrokerHeartbeatRequest)
	if !ok {
		return
	}
	if broker := d.controller.Image().Broker(r.BrokerID); broker == nil || broker.Epoch != r.BrokerEpoch {
		return
	}
	contact := d.watch.brokers[r.BrokerID]
	if contact == nil || contact.epoch != r.BrokerEpoch {
		contact = &brokerContact{epoch: r.BrokerEpoch}
		d.watch.brokers[r.BrokerID] = contact
	}
	if c.sequence >= contact.sequence {
		contact.caller, contact.sequence = c.caller, c.sequence
		contact.applied, contact.heardAt = uint64(max(r.CurrentMetadataOffset, 0)), time.Now()
		if contact.applied >= d.image.Index() {
			contact.caughtUpAt = contact.heardAt
		}
	}
}

// suspectLostVoters gives the short session to the broker on a lost voter,
// unless it has a heartbeat connection to this controller to be judged by.
func (d *driver) suspectLostVoters() {
	for _, voter := range d.image.Quorum().Voters {
		broker := d.controller.Image().Broker(voter.NodeID)
		// One that is fenced may be a newcomer, about to send its first heartbeat.
		if broker != nil && !broker.Fenced && d.watch.brokers[broker.ID] == nil && broker.ID != d.self.NodeID && d.isLost(voter.RaftID) {
			d.controller.Suspect(broker.ID)
		}
	}
}

// reviewSightings takes in the latest probes.
func (d *driver) reviewSightings() error {
	own, arrival := d.image.Quorum(), false
	for _, l := range d.links() {
		s, before := l.last.Load(), d.watch.seen[l]
		if d.watch.seen[l] = s; s == before || s.Quorum.ID != own.ID {
			continue
		}
		c := d.contact(s.RaftID)
		if s.err == nil {
			c.silentTicks, c.broken = 0, false
			arrival = arrival || before == nil || before.err != nil || before.Quorum.ID != own.ID
		} else if s.askedAt.After(c.heardAt) {
			c.broken = true
		}
	}
	d.followRoster()
	if d.reviewObserving(); !d.joined && !d.observing {
		if err := d.checkRivals(true); err != nil {
			return err
		}
		if err := d.checkOtherQuorums(d.image); err != nil {
			return err
		}
	}
	if arrival && d.raft.BasicStatus().Lead == raft.None {
		return d.seekLeader(raft.None)
	}
	return nil
}

// seekLeader gives up on the leader, and schedules this node's campaigns.
// While the others still hear that leader, PreVote makes them harmless.
func (d *driver) seekLeader(lost uint64) error {
	rank := 0
	for _, id := range d.members.GetVoters() {
		if id != lost && id < d.self.RaftID {
			rank++
		}
	}
	w, delay := &d.watch, 1+rank*rankTicks
	if lost == raft.None && w.campaignIn > 0 {
		delay = min(delay, w.campaignIn) // a voter's arrival is no reason to put a campaign off
	}
	w.campaignIn, w.roundTicks, w.campaignTerm = delay, firstRoundTicks, d.raft.BasicStatus().GetTerm()
	return d.raft.ForgetLeader()
}

func (d *driver) tickWatch() error {
	w, status := &d.watch, d.raft.BasicStatus()
	for id, c := range w.voters {
		if c.silentTicks++; c.silentTicks > d.electionTicks && !isMember(d.members, id) {
			delete(w.voters, id)
		}
	}
	if status.Lead != raft.None {
		w.campaignIn = 0
		if w.leaderSilence++; status.Lead != d.self.RaftID && w.leaderSilence >= d.electionTicks {
			return d.seekLeader(status.Lead)
		}
		return nil
	}
	if w.campaignIn == 0 {
		return nil
	}
	if status.GetTerm() != w.campaignTerm { // a vote is under way
		w.campaignTerm, w.campaignIn = status.GetTerm(), w.campaignIn+w.roundTicks
	}
	if w.campaignIn--; w.campaignIn > 0 || !d.mayLead() || !slices.Contains(d.members.GetVoters(), d.self.RaftID) {
		return nil
	}
	// From the election timeout on, Raft's own timer does the campaigning.
	if w.roundTicks < d.electionTicks {
		w.campaignIn, w.roundTicks = w.roundTicks, 2*w.roundTicks
	}
	return d.raft.Campaign()
}
