package partition

import (
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/isr"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/logdir"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// Manager keeps the hosted partitions in step with the metadata. Apply and
// Close belong to one goroutine; lookups may come from any.
type Manager struct {
	config *config.Node
	dirs   *logdir.Dirs
	host   *host
	log    *zap.Logger

	// applied is nil before the first image.
	applied *metadata.Image
	// troubled holds the topics with a replica that could not be opened or
	// could not take its role. Each later image tries them again.
	troubled map[kafka.UUID]bool

	mu     sync.RWMutex
	byName map[string]*topic
	byID   map[kafka.UUID]*topic
}

// topic is replaced as a whole, never changed, once lookups can see it.
type topic struct {
	settings *settings
	traffic  *Traffic
	replicas []replica
}

// replica is an open partition, or the error that requests for it get.
type replica struct {
	partition *Partition
	err       error
}

// NewManager returns a manager with no partitions.
func NewManager(node *config.Node, dirs *logdir.Dirs, codecs *record.Codecs, log *zap.Logger) *Manager {
	return &Manager{
		config:   node,
		dirs:     dirs,
		host:     &host{self: node.ID, maxLag: node.ReplicaLagTime, codecs: codecs, proposals: proposalQueue{added: make(signal, 1)}},
		log:      log,
		troubled: map[kafka.UUID]bool{},
		byName:   map[string]*topic{},
		byID:     map[kafka.UUID]*topic{},
	}
}

// ByName finds a hosted partition, or gives the error that a client should get.
func (m *Manager) ByName(name string, index int32) (*Partition, error) {
	m.mu.RLock()
	t := m.byName[name]
	m.mu.RUnlock()
	if t == nil {
		return nil, kafka.UnknownTopicOrPartition
	}
	return t.find(index)
}

// ByID is ByName for requests that carry topic ids.
func (m *Manager) ByID(id kafka.UUID, index int32) (*Partition, error) {
	m.mu.RLock()
	t := m.byID[id]
	m.mu.RUnlock()
	if t == nil {
		return nil, kafka.UnknownTopicID
	}
	return t.find(index)
}

func (t *topic) find(index int32) (*Partition, error) {
	if index < 0 || int(index) >= len(t.replicas) {
		return nil, kafka.UnknownTopicOrPartition
	}
	return t.replicas[index].partition, t.replicas[index].err
}

// Hosted lists the open partitions.
func (m *Manager) Hosted() (hosted []*Partition) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, t := range m.byID {
		for _, r := range t.replicas {
			if r.partition != nil {
				hosted = append(hosted, r.partition)
			}
		}
	}
	return hosted
}

// Usage says how full each data directory is, and with what.
func (m *Manager) Usage() []logdir.Usage { return m.dirs.Usage() }

// Apply opens, deletes and gives roles to partitions as image says. A replica
// whose files fail is reported and refuses requests, and the others go on.
// It returns the partitions that may have changed, the closed ones included.
func (m *Manager) Apply(image *metadata.Image) (changed []*Partition, err error) {
	before := m.applied
	if before == nil {
		before = metadata.Empty()
		if err := m.dirs.SetAsideStrays(m.assignedIn(image)); err != nil {
			return nil, err
		}
	}
	m.applied = image
	defer m.dirs.AwaitDeletions(deletionPatience)

	// Deletions come first, because a new topic may reuse a deleted one's name.
	stale := m.troubled
	m.troubled = map[kafka.UUID]bool{}
	for old, current := range metadata.ChangedTopics(before, image) {
		if current == nil {
			changed = append(changed, m.remove(old)...)
			delete(stale, old.ID)
		} else {
			stale[current.ID] = true
		}
	}
	if !slices.Equal(before.Brokers(), image.Brokers()) || !maps.Equal(before.ClusterConfigs(), image.ClusterConfigs()) ||
		!maps.Equal(before.BrokerConfigs(m.config.ID), image.BrokerConfigs(m.config.ID)) {
		for t := range image.Topics() {
			stale[t.ID] = true
		}
	}
	return append(changed, m.update(image, stale)...), nil
}

func (m *Manager) assignedIn(image *metadata.Image) func(kafka.TopicPartition, kafka.UUID) bool {
	return func(name kafka.TopicPartition, id kafka.UUID) bool {
		t := image.Topic(name.Topic)
		return t != nil && t.ID == id && int(name.Partition) < len(t.Partitions) &&
			slices.Contains(t.Partitions[name.Partition].Replicas, m.config.ID)
	}
}

// opening is a replica that is assigned to this broker, and not open yet.
type opening struct {
	state  *metadata.Topic
	hosted *topic
	index  int32
	finish func() (*commitlog.Log, error)
}

func (o *opening) name() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: o.state.Name, Partition: o.index}
}

// update brings the given topics up to image.
func (m *Manager) update(image *metadata.Image, ids map[kafka.UUID]bool) (changed []*Partition) {
	updated := make(map[*metadata.Topic]*topic, len(ids))
	var openings []opening
	for id := range ids {
		state := image.TopicByID(id)
		next := &topic{settings: resolveSettings(m.config, image, state), replicas: make([]replica, len(state.Partitions))}
		if old := m.byID[id]; old != nil {
			copy(next.replicas, old.replicas)
			next.traffic = old.traffic
			if *old.settings == *next.settings {
				next.settings = old.settings
			}
		} else {
			next.traffic = new(Traffic)
		}
		updated[state] = next
		for index := range next.replicas {
			slot := &next.replicas[index]
			if slot.partition != nil {
				changed = append(changed, slot.partition)
			}
			switch p := slot.partition; {
			case !slices.Contains(state.Partitions[index].Replicas, m.config.ID):
				m.discard(p)
				*slot = replica{err: kafka.NotLeaderOrFollower}
			case p == nil:
				openings = append(openings, opening{state: state, hosted: next, index: int32(index)})
			default:
				if p.settings.Load() != next.settings {
					p.configure(next.settings)
				}
				*slot = m.giveRole(state, p)
			}
		}
	}
	changed = append(changed, m.openAll(openings)...)

	m.mu.Lock()
	defer m.mu.Unlock()
	for state, t := range updated {
		m.byName[state.Name], m.byID[state.ID] = t, t
		if slices.ContainsFunc(t.replicas, func(r replica) bool { return kafka.CodeOf(r.err) == kafka.StorageError }) {
			m.troubled[state.ID] = true
		}
	}
	return changed
}

// openAll fills the replicas' slots, and returns the partitions that it has opened.
func (m *Manager) openAll(openings []opening) (opened []*Partition) {
	inParallel(openings, func(o *opening) { o.finish = m.dirs.BeginOpen(o.name(), o.state.ID, o.hosted.settings.log) })
	inParallel(openings, func(o *opening) {
		if log, err := o.finish(); err != nil {
			o.hosted.replicas[o.index] = replica{err: m.offline(o.name(), err)}
		} else {
			o.hosted.replicas[o.index] = m.giveRole(o.state, newPartition(m.host, o.name(), o.state.ID, log, o.hosted))
		}
	})
	for _, o := range openings {
		if p := o.hosted.replicas[o.index].partition; p != nil {
			opened = append(opened, p)
		}
	}
	return opened
}

// inParallel is for work that waits on the disk.
func inParallel(openings []opening, work func(*opening)) {
	var workers sync.WaitGroup
	var taken atomic.Int64
	for range min(2*runtime.GOMAXPROCS(0), len(openings)) {
		workers.Go(func() {
			for n := taken.Add(1); n <= int64(len(openings)); n = taken.Add(1) {
				work(&openings[n-1])
			}
		})
	}
	workers.Wait()
}

func (m *Manager) giveRole(t *metadata.Topic, p *Partition) replica {
	index := p.name.Partition
	if err := p.assume(&t.Partitions[index], m.assignment(t, index)); err != nil {
		return replica{partition: p, err: m.offline(p.name, err)}
	}
	return replica{partition: p}
}

// offline logs why a replica cannot serve, and returns what requests for it get.
func (m *Manager) offline(name kafka.TopicPartition, cause error) error {
	m.log.Error("partition is offline", zap.Stringer("partition", name), zap.Error(cause))
	return kafka.StorageError.Errorf("%v is offline; see the broker's log.", name)
}

// assignment is empty unless this broker leads.
func (m *Manager) assignment(t *metadata.Topic, index int32) isr.Assignment {
	state := &t.Partitions[index]
	if state.Leader != m.config.ID {
		return isr.Assignment{}
	}
	a := isr.Assignment{ISR: state.ISR, PartitionEpoch: state.PartitionEpoch, MinISR: m.applied.MinISR(t, index)}
	for _, id := range state.Replicas {
		replica := isr.Replica{ID: id, BrokerEpoch: kafka.NoEpoch}
		if b := m.applied.Broker(id); b != nil {
			replica.BrokerEpoch, replica.Rack, replica.Active = b.Epoch, b.Rack, b.Active()
		}
		a.Replicas = append(a.Replicas, replica)
	}
	return a
}

func (m *Manager) remove(state *metadata.Topic) (removed []*Partition) {
	m.mu.Lock()
	t := m.byID[state.ID]
	delete(m.byID, state.ID)
	delete(m.byName, state.Name)
	m.mu.Unlock()
	for _, r := range t.replicas {
		if r.partition != nil {
			m.discard(r.partition)
			removed = append(removed, r.partition)
		}
	}
	return removed
}

func (m *Manager) discard(p *Partition) {
	if p == nil {
		return
	}
	p.close()
	m.dirs.DeleteSoon(p.name)
}

// Close stops every partition from serving. The logs belong to the data
// directories, and close with them.
func (m *Manager) Close() {
	for _, p := range m.Hosted() {
		p.close()
	}
}
