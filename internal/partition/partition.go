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

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// Partition is this broker's replica of one partition.
type Partition struct {
	name     kafka.TopicPartition
	log      *commitlog.Log
	codecs   *record.Codecs
	settings atomic.Pointer[settings]

	// appendMu is held across a write, so that the role cannot change under
	// it. It comes before mu. Readers never take it.
	appendMu sync.Mutex

	// mu is never held across I/O.
	mu sync.Mutex
	// role is written under both locks and may be read under either.
	role          role
	highWatermark commitlog.Position
	watchers      []Watcher
}

// role is what the controller last decided about the partition.
type role struct {
	leading bool
	// closed means that the partition was deleted or moved, or that the broker is stopping.
	closed bool
	epoch  int32
	minISR int
	inSync int
	// epochStart is where the log ended when this broker took the lead.
	epochStart int64
}

// Watcher hears of every change to a partition's high watermark or role.
type Watcher interface {
	// Changed is called under the partition's lock. It must not block or call back.
	Changed()
}

func newPartition(name kafka.TopicPartition, log *commitlog.Log, codecs *record.Codecs, s *settings) (*Partition, error) {
	remembered := min(max(log.RememberedHighWatermark(), log.StartOffset()), log.End().Offset)
	highWatermark, err := log.Locate(remembered)
	if err != nil {
		return nil, err
	}
	p := &Partition{
		name:          name,
		log:           log,
		codecs:        codecs,
		role:          role{epoch: kafka.NoEpoch},
		highWatermark: highWatermark,
	}
	p.settings.Store(s)
	return p, nil
}

// Name gives the topic and the partition's number.
func (p *Partition) Name() kafka.TopicPartition { return p.name }

// LeaderEpoch gives the current epoch, and whether this broker leads in it.
func (p *Partition) LeaderEpoch() (epoch int32, leading bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.role.epoch, p.role.leading
}

// Watch tells w of changes until Unwatch.
func (p *Partition) Watch(w Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers = append(p.watchers, w)
}

// Unwatch undoes Watch.
func (p *Partition) Unwatch(w Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.watchers, w); i >= 0 {
		p.watchers = slices.Delete(p.watchers, i, i+1)
	}
}

// assume takes the role that state gives to the broker self.
func (p *Partition) assume(self int32, state *metadata.Partition, minISR int) error {
	p.appendMu.Lock()
	defer p.appendMu.Unlock()

	next := role{
		leading:    state.Leader == self,
		epoch:      state.LeaderEpoch,
		minISR:     minISR,
		inSync:     len(state.ISR),
		epochStart: p.role.epochStart,
	}
	var err error
	if next.leading && (!p.role.leading || next.epoch != p.role.epoch) {
		next.epochStart = p.log.End().Offset
		err = p.log.BeginEpoch(next.epoch)
		next.leading = err == nil
	}
	p.setRole(next)
	p.advanceHighWatermark()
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
	p.setRole(role{closed: true, epoch: p.role.epoch})
}

func (p *Partition) setRole(next role) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if next != p.role {
		p.role = next
		p.notify()
	}
}

// advanceHighWatermark moves the high watermark to the least log end among
// the in-sync replicas. The leader knows only its own, so the mark moves only
// while it is alone in that set.
func (p *Partition) advanceHighWatermark() {
	settled := p.log.Settled()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.role.leading || p.role.inSync != 1 || p.underMinISR() || settled.Offset <= p.highWatermark.Offset {
		return
	}
	p.highWatermark = settled
	p.log.RememberHighWatermark(settled.Offset)
	p.notify()
}

func (p *Partition) underMinISR() bool {
	return p.role.inSync < p.role.minISR
}

func (p *Partition) notify() {
	for _, w := range p.watchers {
		w.Changed()
	}
}
