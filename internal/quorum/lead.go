package quorum

import (
	"crypto/rand"
	"slices"

	"go.etcd.io/raft/v3"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// heldAnswer waits for its index to commit.
type heldAnswer struct {
	answer
	reply chan<- answer
}

func controllerSettings(node *config.Node) controller.Settings {
	return controller.Settings{
		NumPartitions: node.NumPartitions, ReplicationFactor: node.DefaultReplicationFactor,
		MinInsyncReplicas: node.MinInsyncReplicas, DeleteTopics: node.DeleteTopics, SessionTicks: ticksPerSession,
	}
}

// followLeadership ends the controller with its term, and starts one when this
// node leads and has applied its whole log, up to an entry of its own term.
// Only then is the index that a decision expects the one that its entry gets.
func (d *driver) followLeadership() error {
	status := d.raft.BasicStatus()
	leading, term := status.RaftState == raft.StateLeader, status.GetTerm()
	if d.controller != nil && (!leading || term != d.activeTerm) {
		d.resign()
	}
	last, err := d.wal.Storage().LastIndex()
	if err != nil || d.controller != nil || !leading || d.appliedTerm != term || d.image.Index() != last {
		return err
	}
	active, entry, err := controller.Activate(controllerSettings(d.config), d.image, rand.Reader)
	if err != nil {
		return err
	}
	d.controller, d.activeTerm = active, term
	d.propose(entry)
	return nil
}

// resign drops the working image, whose entries another leader may overwrite.
func (d *driver) resign() {
	d.controller = nil
	d.failHeld(kafka.NotController)
}

func (d *driver) propose(entry *metadata.Entry) {
	if entry == nil {
		return
	}
	if err := d.raft.Propose(entry.Data); err != nil {
		d.log.Warn("the controller resigns because Raft refused an entry", zap.Error(err))
		d.resign()
	}
}

func (d *driver) decide(c call) {
	switch {
	case c.ctx.Err() != nil: // nobody is waiting
	case d.controller == nil:
		c.reply <- answer{err: kafka.NotController}
	case d.unsaved != nil:
		c.reply <- answer{err: kafka.StorageError.Errorf("The controller's disk is full.")}
	default:
		response, entry, err := d.controller.Handle(c.request)
		if kafka.CodeOf(err) == kafka.UnknownServerError {
			d.log.Error("the controller could not decide on a request", zap.Int16("api", c.request.Key()), zap.Error(err))
		}
		d.held = append(d.held, heldAnswer{answer{response, d.controller.Image().Index(), err}, c.reply})
		d.propose(entry)
	}
}

func (d *driver) tick() error {
	if d.unsaved != nil {
		return nil // heartbeats are being refused, so silence proves nothing
	}
	d.raft.Tick()
	if d.controller == nil {
		return nil
	}
	entry, err := d.controller.Tick()
	d.propose(entry)
	return err
}

// release publishes the committed image, and then the answers that rest on it.
func (d *driver) release() {
	var appliedByAll uint64
	if d.controller != nil {
		d.controller.Committed(d.image)
		appliedByAll = d.controller.AppliedByAll()
	}
	d.feed.publish(d.image, appliedByAll)
	d.metrics.observe(d.image, d.controller != nil)
	n := 0
	for ; n < len(d.held) && d.held[n].index <= d.image.Index(); n++ {
		d.held[n].reply <- d.held[n].answer
	}
	d.held = slices.Delete(d.held, 0, n)
}

func (d *driver) failHeld(err error) {
	for _, h := range d.held {
		h.reply <- answer{err: err}
	}
	d.held = nil
}
