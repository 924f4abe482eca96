// Package partition owns the replicas that this broker hosts: their roles,
// appends, reads and high watermarks.
//
// It promises that a write names the leader epoch that it was prepared under
// and lands only in that epoch, that readers see nothing at or above the high
// watermark, and that a change of epoch fails everyone who waits.
package partition

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/isr"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// Partition is this broker's replica of one partition.
type Partition struct {
	*host
	name     kafka.TopicPartition
	topicID  kafka.UUID
	log      *commitlog.Log
	settings atomic.Pointer[settings]
	traffic  *Traffic

	// appendMu is held across a write, so that the role cannot change under
	// it. It comes before mu. Readers never take it.
	appendMu sync.Mutex
	// savedStart is a log start that this replica, as a follower, has made durable.
	savedStart int64
	// heardCleanedByAll is the most that a leader has told this process with its batches.
	heardCleanedByAll int64
	// partitionEpoch is that of the last state that this process has seen.
	partitionEpoch int32
	// mayBeLeftover says that the log may date from an earlier assignment to this broker.
	mayBeLeftover bool

	// mu is never held across I/O.
	mu sync.Mutex
	// role is written under both locks and may be read under either. What its
	// lead points to needs mu.
	role role
	// highWatermark is written under both locks too, except by a leader.
	// It is never below the log's start.
	highWatermark int64
	// cleanedByAll is how far every replica is known to have compacted. Too low is safe.
	cleanedByAll int64
	// cuts counts the truncations. It is written under both locks.
	cuts int
	// replays counts those under way.
	replays  int
	watchers []Watcher
	tailers  []Tailer
}

// host is what all of a broker's partitions share.
type host struct {
	self      int32
	maxLag    time.Duration
	codecs    *record.Codecs
	proposals proposalQueue
	elections atomic.Int64
}

// role is what the controller last decided about the partition.
type role struct {
	leader, epoch int32
	// lead is nil unless this broker leads.
	lead *leadership
	// closed means that the partition was deleted or moved, or that the broker is stopping.
	closed bool
}

func (r role) leadsIn(epoch int32) bool { return r.lead != nil && r.epoch == epoch }

// Watcher hears of every change to a partition's high watermark, log start or role.
type Watcher interface {
	// Changed is called under the partition's lock. It must not block or call back.
	Changed()
}

// Tailer reads to the end of the log, as a follower does. The rules of Watcher
// apply to both methods.
type Tailer interface {
	// Changed reports an append, or a change of log start or role.
	Changed()
	// Committed reports that the high watermark, or how far all replicas have compacted, has moved.
	Committed()
}

func newPartition(h *host, name kafka.TopicPartition, topicID kafka.UUID, log *commitlog.Log, t *topic) *Partition {
	p := &Partition{
		host:          h,
		name:          name,
		topicID:       topicID,
		log:           log,
		traffic:       t.traffic,
		savedStart:    log.StartOffset(),
		role:          role{leader: kafka.NoNode, epoch: kafka.NoEpoch},
		highWatermark: min(max(log.RememberedHighWatermark(), log.StartOffset()), log.End().Offset),
	}
	p.settings.Store(t.settings)
	return p
}

// Name gives the topic and the partition's number.
func (p *Partition) Name() kafka.TopicPartition { return p.name }

// TopicID tells the partition from an earlier or later one of the same name.
func (p *Partition) TopicID() kafka.UUID { return p.topicID }

// LeaderEpoch gives the current epoch, and whether this broker leads in it.
func (p *Partition) LeaderEpoch() (epoch int32, leading bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.role.epoch, p.role.lead != nil
}

// Watch tells w of changes until Unwatch.
func (p *Partition) Watch(w Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers = append(p.watchers, w)
}

// Tail tells t of changes until Unwatch.
func (p *Partition) Tail(t Tailer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tailers = append(p.tailers, t)
}

// Unwatch undoes Watch or Tail.
func (p *Partition) Unwatch(w Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.watchers, w); i >= 0 {
		p.watchers = slices.Delete(p.watchers, i, i+1)
	} else {
		p.tailers = slices.DeleteFunc(p.tailers, func(t Tailer) bool { return t == w })
	}
}

// assume takes the role that state gives to this broker.
func (p *Partition) assume(state *metadata.Partition, assignment isr.Assignment) (err error) {
	p.appendMu.Lock()
	defer p.appendMu.Unlock()

	p.noteAssignment(state)
	next := role{leader: state.Leader, epoch: state.LeaderEpoch}
	switch {
	case state.Leader != p.self:
	case p.role.leadsIn(next.epoch):
		next.lead = p.role.lead
	default:
		next.lead, err = p.takeLead(next.epoch, assignment)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if next.lead != nil && p.role.lead != nil {
		next.lead.committed = p.role.lead.committed
	} else if next.lead != nil && next.epoch > 0 {
		p.elections.Add(1)
	}
	p.role = next
	if next.lead != nil {
		next.lead.Assign(assignment, time.Now())
		p.advanceHighWatermark()
	}
	p.notifyAll()
	return err
}

func (p *Partition) configure(s *settings) {
	p.settings.Store(s)
	p.log.Configure(s.log)
}

// close ends the partition's service. No append is under way once it returns.
func (p *Partition) close() {
	p.appendMu.Lock()
	defer p.appendMu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.role = role{closed: true, leader: kafka.NoNode, epoch: p.role.epoch}
	p.notifyAll()
}

// setHighWatermark needs mu, as do the methods below.
func (p *Partition) setHighWatermark(offset int64) {
	p.highWatermark = offset
	p.log.RememberHighWatermark(offset)
	p.notifyWatchers()
	p.notifyCommitted()
}

func (p *Partition) notifyCommitted() {
	for _, t := range p.tailers {
		t.Committed()
	}
}

func (p *Partition) notifyAll() {
	p.notifyWatchers()
	p.notifyTailers()
}

func (p *Partition) notifyWatchers() {
	for _, w := range p.watchers {
		w.Changed()
	}
}

func (p *Partition) notifyTailers() {
	for _, t := range p.tailers {
		t.Changed()
	}
}
