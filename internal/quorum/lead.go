package quorum

import (
	"crypto/rand"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

const (
	// shortSession is what a live broker needs to reconnect on a busy machine.
	shortSession = 300 * time.Millisecond
	// recoveryWait is how long a longest-log election waits for the less likely replicas.
	recoveryWait = 5 * time.Second
	// maxHeldAnswers is where the controller stops deciding until more commits.
	maxHeldAnswers = 4096
)

// heldAnswer waits for its index to commit.
type heldAnswer struct {
	answer
	reply chan<- answer
	// proposed is set if the decision made an entry, which may outlive this controller.
	proposed bool
}

func controllerSettings(node *config.Node) controller.Settings {
	session := ticksIn(node.BrokerSessionTimeout)
	return controller.Settings{
		NumPartitions: node.NumPartitions, ReplicationFactor: node.DefaultReplicationFactor,
		MinInsyncReplicas: node.MinInsyncReplicas, DeleteTopics: node.DeleteTopics, UncleanElections: node.UncleanElections,
		SessionTicks: session, ShortSessionTicks: min(session, ticksIn(shortSession)),
		PreferredCheckTicks: ticksIn(node.PreferredLeaderInterval), RecoveryWaitTicks: ticksIn(recoveryWait),
		GroupBounds: node.GroupBounds(), MaxBrokerPartitions: node.MaxBrokerPartitions,
	}
}

// followLeadership ends the controller with its term, and starts one when this
// node leads and has applied its whole log, up to an entry of its own term.
// Only then is the index that a decision expects the one that its entry gets.
func (d *driver) followLeadership() error {
	status := d.raft.BasicStatus()
	leading, term := status.RaftState == raft.StateLeader, status.GetTerm()
	if term != d.activeTerm {
		d.proposed, d.reconfigured = 0, 0
	}
	if d.controller != nil && (!leading || term != d.activeTerm) {
		d.resign()
	}
	if d.controller != nil || !leading || d.appliedTerm != term || d.image.Index() < d.proposed || !d.mayDecide() {
		return nil
	}
	active, entry, err := controller.Activate(controllerSettings(d.Config), d.image, rand.Reader)
	if err != nil {
		return err
	}
	d.controller, d.activeTerm = active, term
	clear(d.watch.brokers)
	d.suspectLostVoters()
	d.propose(entry)
	return nil
}

// mayDecide is false while the node leads only until it has found a successor.
func (d *driver) mayDecide() bool {
	return d.mayLead() && d.raft.BasicStatus().LeadTransferee == raft.None
}

// resign drops the working image, whose entries another leader may overwrite.
func (d *driver) resign() {
	d.controller = nil
	d.failHeld()
}

func (d *driver) failHeld() {
	if change := d.change; change != nil {
		d.held, d.change = append(d.held, heldAnswer{reply: change.reply, proposed: change.recorded}), nil
	}
	for _, h := range d.held {
		if h.proposed {
			h.reply <- answer{err: ErrUndecided}
		} else {
			h.reply <- answer{err: kafka.NotController}
		}
	}
	d.held = nil
}

func (d *driver) propose(entry *metadata.Entry) {
	d.reportEvents(d.controller.Events())
	if entry != nil {
		d.noteProposal(entry, d.raft.Propose(entry.Data))
	}
}

func (d *driver) noteProposal(entry *metadata.Entry, err error) {
	if err != nil {
		d.Log.Warn("the controller resigns because Raft refused an entry", zap.Error(err))
		d.resign()
		return
	}
	d.proposed = entry.Index
}

func (d *driver) isBacklogged() bool {
	return len(d.held) >= maxHeldAnswers || len(d.store.queue) >= maxQueuedWrites || d.isRemoving()
}

// admittedCalls is nil while calls are better off waiting than refused, as in
// the moment between winning an election and becoming active.
func (d *driver) admittedCalls() <-chan call {
	if d.isLeader() && d.mayDecide() && (d.controller == nil || d.isBacklogged()) {
		return nil
	}
	return d.calls
}

func (d *driver) decide(c call) {
	switch {
	case c.ctx.Err() != nil: // nobody is waiting
		return
	case d.store.full && len(d.image.Quorum().Voters) == 1:
		c.reply <- answer{err: kafka.StorageError.Errorf("The controller's disk is full.")}
		return
	case d.controller == nil || !d.mayDecide():
		c.reply <- answer{err: kafka.NotController}
		return
	}
	switch request := c.request.(type) {
	case *kmsg.DescribeQuorumRequest:
		c.reply <- answer{response: d.describe(request)}
		return
	case *kmsg.AddRaftVoterRequest, *kmsg.RemoveRaftVoterRequest:
		d.beginChange(c)
		return
	}
	d.noteVoterLevels()
	response, entry, err := d.controller.Handle(c.request)
	if kafka.CodeOf(err) == kafka.UnknownServerError {
		d.Log.Error("the controller could not decide on a request", zap.Int16("api", c.request.Key()), zap.Error(err))
	}
	d.noteBroker(c)
	d.held = append(d.held, heldAnswer{answer{response, d.controller.Image().Index(), err}, c.reply, entry != nil})
	d.propose(entry)
}

// noteVoterLevels tells the controller what it needs to raise the format level.
func (d *driver) noteVoterLevels() {
	if d.image.Level() == metadata.MaxLevel {
		return
	}
	for _, l := range d.links() {
		if s := l.last.Load(); s.maxLevel > 0 {
			d.controller.NoteVoterLevel(s.NodeID, s.maxLevel)
		}
	}
	d.controller.NoteVoterLevel(d.self.NodeID, metadata.MaxLevel)
}

// stepAside passes on the lead of a node that is retiring or has a full disk.
func (d *driver) stepAside() {
	if d.mayLead() {
		return
	}
	status := d.raft.BasicStatus()
	// Until a successor has won, it may lack this node's vote.
	needed := status.Lead == raft.None && d.announced.NodeID == d.self.NodeID && slices.ContainsFunc(d.members.GetVoters(), d.isLiveOther)
	if status.RaftState == raft.StateLeader {
		heir := d.heir()
		// Decisions that are under way get their answers first.
		if heir != raft.None && status.LeadTransferee == raft.None && len(d.held) == 0 {
			d.raft.TransferLeader(heir)
		}
		needed = heir != raft.None || len(d.held) > 0
	}
	if d.retired != nil && !needed {
		close(d.retired)
		d.retired = nil
	}
}

func (d *driver) isLiveOther(raftID uint64) bool { return raftID != d.self.RaftID && !d.isLost(raftID) }

// heir is the live voter with the longest log, or none.
func (d *driver) heir() (heir uint64) {
	var longest uint64
	d.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if slices.Contains(d.members.GetVoters(), id) && d.isLiveOther(id) && progress.Match > longest {
			heir, longest = id, progress.Match
		}
	})
	return heir
}
