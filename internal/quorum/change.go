package quorum

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// removalTimeout stands in for the timeout that RemoveRaftVoter lacks.
const removalTimeout = 20 * time.Second

// voterChange is an operator's request to add or remove a voter. There is one
// at a time. Once the image lists a new voter, any leader finishes the job.
type voterChange struct {
	call
	config.Voter
	adding          bool
	clusterID       *string
	directory       kafka.UUID
	began, deadline time.Time
	// recorded is set once the log has the change, which may then outlive this controller.
	recorded bool
	// doneAt is an index by which the change was complete, or 0.
	doneAt uint64
	// awaited is the reason to give if the time runs out.
	awaited error
}

// RefuseAddVoter answers a request with err, which may be nil.
func RefuseAddVoter(r *kmsg.AddRaftVoterRequest, err error) *kmsg.AddRaftVoterResponse {
	return &kmsg.AddRaftVoterResponse{Version: r.Version, ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)}
}

// RefuseRemoveVoter answers a request with err, which may be nil.
func RefuseRemoveVoter(r *kmsg.RemoveRaftVoterRequest, err error) *kmsg.RemoveRaftVoterResponse {
	return &kmsg.RemoveRaftVoterResponse{Version: r.Version, ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)}
}

func (d *driver) beginChange(c call) {
	now := time.Now()
	change := &voterChange{call: c, began: now, deadline: now.Add(removalTimeout), awaited: errors.New("the quorum is busy")}
	switch r := c.request.(type) {
	case *kmsg.AddRaftVoterRequest:
		change.adding, change.ID, change.directory, change.clusterID = true, r.VoterID, r.VoterDirectoryID, r.ClusterID
		// The reason must reach the client before it gives up.
		change.deadline = now.Add(time.Duration(r.TimeoutMillis) * time.Millisecond * 9 / 10)
		for _, l := range r.Listeners {
			if strings.EqualFold(l.Name, d.listenerName()) && l.Host != "" && l.Port != 0 {
				change.Address = net.JoinHostPort(l.Host, strconv.Itoa(int(l.Port)))
			}
		}
	case *kmsg.RemoveRaftVoterRequest:
		change.ID, change.directory, change.clusterID = r.VoterID, r.VoterDirectoryID, r.ClusterID
	}
	if err := d.checkChange(change); err != nil {
		d.answerChange(change, err)
		return
	}
	d.change = change
	d.followRoster()
}

// listenerName is empty on a sole node that has no controller listener.
func (q *Quorum) listenerName() string {
	if len(q.Config.ControllerListeners) == 0 {
		return ""
	}
	return q.Config.ControllerListeners[0].Name
}

func (d *driver) checkChange(change *voterChange) error {
	const maxAddress = 300
	quorum := d.controller.Image().Quorum()
	i := indexOfNode(quorum, change.ID)
	switch {
	case change.clusterID != nil && *change.clusterID != quorum.ClusterID:
		return kafka.InconsistentClusterID.Errorf("This is cluster %q, not %.40q.", quorum.ClusterID, *change.clusterID)
	case change.ID < 0 || change.adding && change.directory.IsZero():
		return kafka.InvalidRequest.Errorf("Name the controller by its node.id and the directory.id in its meta.properties.")
	case d.change != nil:
		return kafka.RequestTimedOut.Errorf("Controller %d is being added or removed; try again after that.", d.change.ID)
	case !change.adding:
		return d.checkRemoval(change, quorum)
	case d.listenerName() == "":
		return kafka.InvalidRequest.Errorf("Node %d has no controller listener for other nodes to reach; add one, and restart it.", d.self.NodeID)
	case change.Address == "" || len(change.Address) > maxAddress:
		return kafka.InvalidRequest.Errorf("Give the host and port of the controller's listener named %s.", d.listenerName())
	case i >= 0 && slices.Contains(d.members.GetVoters(), quorum.Voters[i].RaftID):
		return kafka.DuplicateVoter.Errorf("Controller %d is a voter already.", change.ID)
	case i < 0 && len(quorum.Voters) >= MaxVoters:
		return kafka.InvalidRequest.Errorf("A quorum may have %d voters.", MaxVoters)
	}
	return nil
}

func (d *driver) checkRemoval(change *voterChange, quorum metadata.Quorum) error {
	i := indexOfNode(quorum, change.ID)
	if i < 0 {
		return kafka.VoterNotFound.Errorf("Controller %d is none of the voters, which are %s.", change.ID, spellVoters(recordedVoters(quorum)))
	}
	leaving := quorum.Voters[i]
	if known := d.directoryOf(leaving); !known.IsZero() && known != change.directory {
		return kafka.VoterNotFound.Errorf("Controller %d has the directory id %s, not %s.", change.ID, known, change.directory)
	}
	var staying, live int
	for _, id := range d.members.GetVoters() {
		if id == leaving.RaftID {
			continue
		}
		if staying++; id == d.self.RaftID || !d.isLost(id) {
			live++
		}
	}
	switch {
	case staying == 0:
		return kafka.InvalidRequest.Errorf("Controller %d is the last voter.", change.ID)
	case live <= staying/2:
		return kafka.InvalidRequest.Errorf("Without controller %d, only %d of %d voters would be running, which is no majority.", change.ID, live, staying)
	}
	return nil
}

func (d *driver) answerChange(change *voterChange, err error) {
	var response kmsg.Response
	switch r := change.request.(type) {
	case *kmsg.AddRaftVoterRequest:
		response = RefuseAddVoter(r, err)
	case *kmsg.RemoveRaftVoterRequest:
		response = RefuseRemoveVoter(r, err)
	}
	d.held = append(d.held, heldAnswer{answer{response, d.controller.Image().Index(), nil}, change.reply, change.recorded})
}

func (d *driver) endChange(err error) {
	d.answerChange(d.change, err)
	d.change = nil
	d.followRoster()
}

func (d *driver) expireChange() {
	if change := d.change; change != nil && (change.ctx.Err() != nil || time.Now().After(change.deadline)) {
		outcome := "nothing has changed"
		if change.recorded {
			outcome = "the change goes on"
		}
		d.endChange(kafka.RequestTimedOut.Errorf("The time ran out, as %v; %s.", change.awaited, outcome))
	}
}

// isRemoving holds back other entries while a removal is under way. A voter
// that left with a longer log could deny its vote to one that has yet to learn of that.
func (d *driver) isRemoving() bool {
	return d.change != nil && !d.change.adding && d.image.Index() < d.reconfigured
}

// advanceChange takes the next step. No other change of Raft's members is pending.
func (d *driver) advanceChange(quorum metadata.Quorum) {
	change := d.change
	i := indexOfNode(quorum, change.ID)
	switch {
	case change.adding && i < 0:
		d.admit(quorum)
	case change.adding && !slices.Contains(d.members.GetVoters(), quorum.Voters[i].RaftID):
		change.recorded, change.awaited = true, fmt.Errorf("controller %d has yet to catch up", change.ID)
	case !change.adding && i >= 0:
		d.dismiss(quorum, quorum.Voters[i])
	default:
		// Only a snapshot makes sure that this node, restarted, does not wait for a voter that has left.
		change.doneAt = cmp.Or(change.doneAt, d.image.Index())
		if first, _ := d.wal.Storage().FirstIndex(); first > change.doneAt {
			d.endChange(nil)
		} else {
			d.store.wantsSnapshot, change.awaited = true, errors.New("the metadata disk is slow")
		}
	}
}

// admit lists the node that answers at the given address, if it is the one that was named.
func (d *driver) admit(quorum metadata.Quorum) {
	change, links := d.change, d.links()
	i := slices.IndexFunc(links, func(l *link) bool { return l.Address == change.Address })
	if i < 0 {
		return
	}
	s := links[i].last.Load()
	switch {
	case s.process == d.self: // it is probed only once
	case s.err != nil:
		change.awaited = fmt.Errorf("nobody answers at %s (%w)", change.Address, s.err)
		return
	case s.askedAt.Before(change.began):
		return
	}
	if err := d.checkCandidate(s, quorum); err != nil {
		d.endChange(kafka.InvalidRequest.Errorf("The node at %s %v.", change.Address, err))
		return
	}
	if !s.Led {
		change.awaited = fmt.Errorf("controller %d has not found the quorum through its controller.quorum.bootstrap.servers", change.ID)
		return
	}
	quorum.Voters = append(slices.Clone(quorum.Voters), metadata.Voter{NodeID: s.NodeID, RaftID: s.RaftID})
	slices.SortFunc(quorum.Voters, func(a, b metadata.Voter) int { return cmp.Compare(a.NodeID, b.NodeID) })
	d.controller.NoteVoterLevel(s.NodeID, s.maxLevel)
	if entry := d.recordVoters(quorum); entry != nil {
		d.Log.Info("adding a voter", zap.Int32("node", change.ID), zap.String("address", change.Address))
		d.propose(entry)
	}
}

func (d *driver) checkCandidate(s *sighting, quorum metadata.Quorum) error {
	switch change := d.change; {
	case s.NodeID != change.ID:
		return fmt.Errorf("has node.id %d, not %d", s.NodeID, change.ID)
	case s.directory != change.directory:
		return fmt.Errorf("has the directory id %s, not %s", s.directory, change.directory)
	case s.Quorum.ClusterID != "" && s.Quorum.ClusterID != quorum.ClusterID, s.hasQuorum() && s.Quorum.ID != quorum.ID:
		return errors.New("belongs to another cluster; start it with empty directories, and this cluster's controllers in controller.quorum.bootstrap.servers")
	case !s.isBroker && d.controller.Image().Broker(s.NodeID) != nil:
		return fmt.Errorf("is no broker, and a broker has its node.id %d; give each node its own", s.NodeID)
	}
	return nil
}

// dismiss takes a voter out of the image and out of Raft, in one entry.
func (d *driver) dismiss(quorum metadata.Quorum, leaving metadata.Voter) {
	if err := d.checkRemoval(d.change, quorum); err != nil {
		d.endChange(err)
		return
	}
	if leaving.RaftID == d.self.RaftID {
		// The request is asked again of the successor. Decisions that are under way get their answers first.
		if heir := d.heir(); heir != raft.None && len(d.held) == 0 {
			d.raft.TransferLeader(heir)
			d.failHeld()
		}
		return
	}
	quorum.Voters = slices.DeleteFunc(slices.Clone(quorum.Voters), func(v metadata.Voter) bool { return v == leaving })
	entry := d.recordVoters(quorum)
	if entry == nil {
		return
	}
	d.Log.Info("removing a voter", zap.Int32("node", leaving.NodeID))
	if !isMember(d.members, leaving.RaftID) {
		d.propose(entry)
		return
	}
	d.noteProposal(entry, d.raft.ProposeConfChange(&pb.ConfChange{Type: pb.ConfChangeRemoveNode.Enum(), NodeId: new(leaving.RaftID), Context: entry.Data}))
}

// recordVoters gives the entry for a new list of voters, with every address, as
// the nodes' settings cannot be relied on for them from here on. If there can
// be no such entry, it ends the change.
func (d *driver) recordVoters(quorum metadata.Quorum) *metadata.Entry {
	known, addresses := append(RecordedAddresses(d.image), d.change.Voter), map[int32]string{}
	for _, voter := range quorum.Voters {
		if addresses[voter.NodeID] = d.addressOf(voter.NodeID, known); addresses[voter.NodeID] == "" {
			d.endChange(kafka.InvalidRequest.Errorf("The address of controller %d is not known. Start it.", voter.NodeID))
			return nil
		}
	}
	d.noteVoterLevels()
	entry, err := d.controller.ChangeVoters(quorum, addresses)
	if err != nil {
		d.endChange(err)
		return nil
	}
	d.change.recorded, d.reconfigured = true, entry.Index
	d.change.awaited = errors.New("no majority has stored the change yet")
	return entry
}
