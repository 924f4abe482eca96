package partition

import (
	"maps"
	"runtime"
	"slices"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-broker/tidemark/internal/config"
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
	codecs *record.Codecs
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
		codecs:   codecs,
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

// Apply opens, deletes and gives roles to partitions as image says. A replica
// whose files fail is reported and refuses requests, and the others go on.
func (m *Manager) Apply(image *metadata.Image) error {
	before := m.applied
	if before == nil {
		before = metadata.Empty()
		if err := m.dirs.SetAsideStrays(m.assignedIn(image)); err != nil {
			return err
		}
	}
	m.applied = image

	// Deletions come first, because a new topic may reuse a deleted one's name.
	stale := m.troubled
	m.troubled = map[kafka.UUID]bool{}
	for old, current := range metadata.ChangedTopics(before, image) {
		if current == nil {
			m.remove(old)
			delete(stale, old.ID)
		} else {
			stale[current.ID] = true
		}
	}
	if !maps.Equal(before.ClusterConfigs(), image.ClusterConfigs()) ||
		!maps.Equal(before.BrokerConfigs(m.config.ID), image.BrokerConfigs(m.config.ID)) {
		for t := range image.Topics() {
			stale[t.ID] = true
		}
	}
	m.update(image, stale)
	return nil
}

func (m *Manager) assignedIn(image *metadata.Image) func(kafka.TopicPartition, kafka.UUID) bool {
	return func(name kafka.TopicPartition, id kafka.UUID) bool {
		t := image.Topic(name.Topic)
		return t != nil && t.ID == id && int(name.Partition) < len(t.Partitions) &&
			slices.Contains(t.Partitions[name.Partition].Replicas, m.config.ID)
	}
}

// update brings the given topics up to image. Opening a log waits on the
// disk, so several open at once.
func (m *Manager) update(image *metadata.Image, ids map[kafka.UUID]bool) {
	var workers errgroup.Group
	workers.SetLimit(2 * runtime.GOMAXPROCS(0))
	updated := make(map[*metadata.Topic]*topic, len(ids))
	for id := range ids {
		state := image.TopicByID(id)
		next := &topic{settings: resolveSettings(m.config, image, state), replicas: make([]replica, len(state.Partitions))}
		if old := m.byID[id]; old != nil {
			copy(next.replicas, old.replicas)
			if *old.settings == *next.settings {
				next.settings = old.settings
			}
		}
		updated[state] = next
		for index := range next.replicas {
			slot := &next.replicas[index]
			if slot.partition != nil {
				*slot = m.updateReplica(state, int32(index), next.settings, slot.partition)
				continue
			}
			workers.Go(func() error {
				*slot = m.updateReplica(state, int32(index), next.settings, nil)
				return nil
			})
		}
	}
	_ = workers.Wait() // each worker leaves its error in its slot

	m.mu.Lock()
	defer m.mu.Unlock()
	for state, t := range updated {
		m.byName[state.Name], m.byID[state.ID] = t, t
		if slices.ContainsFunc(t.replicas, func(r replica) bool { return kafka.CodeOf(r.err) == kafka.StorageError }) {
			m.troubled[state.ID] = true
		}
	}
}

// updateReplica gives one replica its settings and role. p is nil if it is not open.
func (m *Manager) updateReplica(t *metadata.Topic, index int32, s *settings, p *Partition) replica {
	state := &t.Partitions[index]
	if !slices.Contains(state.Replicas, m.config.ID) {
		m.discard(p)
		return replica{err: kafka.NotLeaderOrFollower}
	}
	name := kafka.TopicPartition{Topic: t.Name, Partition: index}
	var err error
	if p == nil {
		p, err = m.open(name, t.ID, s)
	} else if p.settings.Load() != s {
		p.configure(s)
	}
	if err == nil {
		err = p.assume(m.config.ID, state, m.applied.MinISR(t, index))
	}
	if err != nil {
		m.log.Error("partition is offline", zap.Stringer("partition", name), zap.Error(err))
		return replica{partition: p, err: kafka.StorageError.Errorf("%v is offline; see the broker's log.", name)}
	}
	return replica{partition: p}
}

func (m *Manager) open(name kafka.TopicPartition, id kafka.UUID, s *settings) (*Partition, error) {
	log, err := m.dirs.Open(name, id, s.log)
	if err != nil {
		return nil, err
	}
	return newPartition(name, log, m.codecs, s)
}

func (m *Manager) remove(state *metadata.Topic) {
	m.mu.Lock()
	t := m.byID[state.ID]
	delete(m.byID, state.ID)
	delete(m.byName, state.Name)
	m.mu.Unlock()
	for _, r := range t.replicas {
		m.discard(r.partition)
	}
}

func (m *Manager) discard(p *Partition) {
	if p == nil {
		return
	}
	p.close()
	if err := m.dirs.Delete(p.name); err != nil {
		m.log.Error("could not delete a partition's files", zap.Stringer("partition", p.name), zap.Error(err))
	}
}

// Close stops every partition from serving. The logs belong to the data
// directories, and close with them.
func (m *Manager) Close() {
	for _, t := range m.byID {
		for _, r := range t.replicas {
			if r.partition != nil {
				r.partition.close()
			}
		}
	}
}
