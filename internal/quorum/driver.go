package quorum

import (
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// driver is the state of the quorum's goroutine.
type driver struct {
	*Quorum
	raft                          *raft.RawNode
	electionTicks, heartbeatTicks int
	store                         store
	watch                         watch
	// sinceHeartbeat counts the ticks since this node, as the leader, last sent one.
	sinceHeartbeat int

	image            *metadata.Image // committed
	members          *pb.ConfState
	appliedTerm      uint64
	joined           bool
	observing        bool
	announced        Leader
	warnedOfSettings bool

	// controller is nil unless this node leads in activeTerm.
	controller *controller.Controller
	activeTerm uint64
	// proposed is the index of the last entry from activeTerm's controller, and
	// reconfigured that of the last which changes Raft's members.
	proposed, reconfigured uint64
	held                   []heldAnswer // in order of index
	change                 *voterChange

	retiring bool
	retired  chan struct{} // to be closed once a retiring node is not needed
}

func newDriver(q *Quorum) (*driver, error) {
	raftLog, err := zap.NewStdLogAt(q.Log.Named("raft"), zap.DebugLevel)
	if err != nil {
		return nil, err
	}
	state := q.feed.load()
	d := &driver{
		Quorum: q, image: state.image, members: state.members,
		store: store{done: make(chan *job, 1)}, watch: newWatch(), observing: state.observing,
	}
	// The timeout runs from when a heartbeat was due, so that a shorter stall never starts an election.
	timeoutTicks := ticksIn(q.Config.ElectionTimeout)
	d.heartbeatTicks = heartbeatTicksFor(timeoutTicks)
	d.electionTicks = d.heartbeatTicks + timeoutTicks
	if d.appliedTerm, err = q.wal.Storage().Term(d.image.Index()); err != nil {
		return nil, err
	}
	d.raft, err = raft.NewRawNode(&raft.Config{
		ID: q.self.RaftID, Storage: q.wal.Storage(), Applied: d.image.Index(),
		ElectionTick: d.electionTicks, HeartbeatTick: d.heartbeatTicks,
		PreVote: true, CheckQuorum: true, DisableProposalForwarding: true, StepDownOnRemoval: true,
		// Heartbeats must flow while a sync takes its time.
		AsyncStorageWrites: true,
		MaxSizePerMsg:      batchBytes, MaxInflightMsgs: 64,
		Logger: &raft.DefaultLogger{Logger: raftLog},
	})
	return d, err
}

// run returns nil when the quorum is closed, and otherwise why the node must stop.
func (d *driver) run() (err error) {
	d.followRoster()
	if slices.Equal(d.members.GetVoters(), []uint64{d.self.RaftID}) {
		err = d.raft.Campaign()
	}
	clock := newMetronome()
	defer clock.alarm.Stop()
	for err == nil {
		if err = d.settle(); err != nil {
			break
		}
		clock.sleepFor(d.stride())
		var next event
		select {
		case <-d.life.Done():
			return nil
		case <-clock.alarm.C:
		case <-d.sighted:
			next = (*driver).reviewSightings
		case finished := <-d.store.done:
			next = func(d *driver) error { return d.stored(finished) }
		case next = <-d.events:
		case c := <-d.admittedCalls():
			next = func(d *driver) error { d.decideWithWaiting(c); return nil }
		}
		if err = d.catchUp(clock.due()); err == nil && next != nil {
			err = next(d)
		}
	}
	return err
}

// decideWithWaiting lets the calls that have queued up share a sync.
func (d *driver) decideWithWaiting(first call) {
	if d.admittedCalls() == nil { // a tick has come between; the caller asks again
		first.reply <- answer{err: kafka.NotController}
		return
	}
	d.decide(first)
	for range len(d.calls) {
		d.decide(<-d.calls)
	}
}

func (d *driver) isLeader() bool { return d.raft.BasicStatus().RaftState == raft.StateLeader }

func (d *driver) mayLead() bool { return !d.retiring && !d.store.full }

// settle does all that Raft has to do, and sends the answers which that frees.
func (d *driver) settle() error {
	for first := true; first || d.raft.HasReady(); first = false {
		for d.raft.HasReady() {
			if err := d.dispatch(d.raft.Ready().Messages); err != nil {
				return err
			}
		}
		if err := d.followLeadership(); err != nil {
			return err
		}
		if err := d.mendVoters(); err != nil {
			return err
		}
		d.stepAside()
	}
	d.startJob()
	d.release()
	return nil
}

// dispatch takes each of Raft's messages where it belongs.
func (d *driver) dispatch(messages []*pb.Message) error {
	for _, m := range messages {
		var err error
		switch m.GetTo() {
		case raft.LocalAppendThread:
			d.store.queue = append(d.store.queue, m)
		case raft.LocalApplyThread:
			if err = d.apply(m.GetEntries()); err == nil {
				err = d.dispatch(m.GetResponses())
			}
		case d.self.RaftID:
			_ = d.raft.Step(m) // refused only if this node has left the quorum since
		default:
			d.send(m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) send(m *pb.Message) {
	if m.GetType() == pb.MsgHeartbeat {
		d.sinceHeartbeat = 0
	}
	if l := d.linkTo(m.GetTo()); l != nil && len(l.outbox) < cap(l.outbox) {
		l.outbox <- m
	} else {
		d.undelivered(m.GetTo())
	}
}

func (d *driver) undelivered(to uint64) {
	d.raft.ReportUnreachable(to)
	d.raft.ReportSnapshot(to, raft.SnapshotFailure)
}

// receive takes a message from another voter.
func (d *driver) receive(from *Caller, m *pb.Message) error {
	d.heard(from, m)
	switch m.GetType() {
	case pb.MsgAppResp, pb.MsgHeartbeatResp, pb.MsgVoteResp, pb.MsgPreVoteResp:
	case pb.MsgHeartbeat:
		// A leader names only what this node has vouched for.
		if last, _ := d.wal.Storage().LastIndex(); m.GetCommit() > last && m.GetTerm() >= d.raft.BasicStatus().GetTerm() {
			return fmt.Errorf("%s ends at entry %d, but this node once stored entry %d; remove %s, and the node will get the metadata from the others",
				d.wal.Path(), last, m.GetCommit(), d.Dir)
		}
	case pb.MsgApp, pb.MsgSnap, pb.MsgVote, pb.MsgPreVote:
		if d.store.full || len(d.store.queue) >= maxQueuedWrites {
			return nil
		}
	case pb.MsgTimeoutNow:
		if !d.mayLead() {
			return nil
		}
	default:
		return nil // no voter sends it
	}
	_ = d.raft.Step(m) // refused only if it answers for a voter that has been removed
	return nil
}

// unpackEntry gives an entry's metadata records. A change of Raft's members has some too.
func unpackEntry(stored *pb.Entry) (metadata.Entry, *pb.ConfChange, error) {
	entry := metadata.Entry{Index: stored.GetIndex(), Data: stored.GetData()}
	if stored.GetType() == pb.EntryNormal {
		return entry, nil, nil
	}
	change := new(pb.ConfChange)
	if stored.GetType() != pb.EntryConfChange || proto.Unmarshal(stored.GetData(), change) != nil {
		return entry, nil, fmt.Errorf("metadata entry %d: %w", entry.Index, metadata.ErrTooNew)
	}
	entry.Data = change.GetContext()
	return entry, change, nil
}

func (d *driver) apply(committed []*pb.Entry) error {
	for _, stored := range committed {
		entry, change, err := unpackEntry(stored)
		var image *metadata.Image
		if err == nil {
			image, err = d.image.Advance(metadata.Update{Entries: []metadata.Entry{entry}})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", d.wal.Path(), err)
		}
		if change != nil {
			// A new member can start only from a snapshot that lists it.
			d.members, d.store.wantsSnapshot = d.raft.ApplyConfChange(change), true
		}
		if d.controller != nil { // the active controller speaks for the quorum
			logChanges(d.Log, d.image, image)
		}
		moved := d.image.VoterAddresses() != image.VoterAddresses()
		if d.image, d.appliedTerm = image, stored.GetTerm(); moved {
			d.followRoster()
		}
		d.feed.add(entry)
	}
	return nil
}

// install takes over the state in a snapshot from the leader.
func (d *driver) install(snapshot *pb.Snapshot) error {
	meta := snapshot.GetMetadata()
	d.Log.Info("caught up from a metadata snapshot", zap.Uint64("from", d.image.Index()), zap.Uint64("to", meta.GetIndex()))
	image, err := imageOf(snapshot)
	if err != nil {
		return fmt.Errorf("%s: %w", d.wal.Path(), err)
	}
	d.image, d.members, d.appliedTerm = image, meta.GetConfState(), meta.GetTerm()
	d.feed.forget()
	d.followRoster()
	return nil
}

// leader is none until this node knows where to find it.
func (d *driver) leader() Leader {
	status := d.raft.BasicStatus()
	if status.RaftState == raft.StateLeader {
		return Leader{NodeID: d.self.NodeID, Term: status.GetTerm(), Session: d.Config.BrokerSessionTimeout}
	}
	if l := d.linkTo(status.Lead); l != nil {
		s := l.last.Load()
		return Leader{NodeID: s.NodeID, Address: l.Address, Term: status.GetTerm(), Session: s.Session}
	}
	if d.observing {
		return leaderAt(d.sightedLeader())
	}
	return Leader{}
}

// release publishes the committed image, and then the answers that rest on it.
func (d *driver) release() {
	now := standing{image: d.image, members: d.members, leader: d.leader(), leading: d.isLeader(), observing: d.observing}
	if now.leader != (Leader{}) {
		if now.leader != d.announced && len(d.links()) > 0 {
			d.Log.Info("the metadata quorum has a leader", zap.Int32("node", now.leader.NodeID), zap.Uint64("term", now.leader.Term))
		}
		d.announced = now.leader
		d.joined = d.joined || d.appliedTerm == now.leader.Term && slices.Contains(d.members.GetVoters(), d.self.RaftID)
	}
	now.joined = d.joined
	if d.controller != nil {
		d.controller.Committed(d.image)
		now.appliedByAll = d.controller.AppliedByAll()
	}
	if d.feed.publish(now) {
		d.metrics.observe(now, d.controller != nil)
	}
	n := 0
	for ; n < len(d.held) && d.held[n].index <= d.image.Index(); n++ {
		d.held[n].reply <- d.held[n].answer
	}
	d.held = slices.Delete(d.held, 0, n)
}
