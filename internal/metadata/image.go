// Package metadata defines the records that describe a cluster, their stored
// form, and the image that they add up to. It does no I/O.
//
// An image never changes, and neither does anything reachable from it, so any
// goroutine may read one without a lock. Callers must not write to the maps,
// slices and structs that it hands out.
package metadata

import (
	"cmp"
	"iter"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Image is the state of the cluster after one entry of the metadata log.
type Image struct {
	index          uint64
	level          int16
	quorum         Quorum
	nextProducerID int64
	brokers        []*Broker // by id

	byName, byID *tree
	// byFoldedName holds the topics whose names have a '.' or a '_'.
	byFoldedName   *tree
	topicCount     int
	partitionCount int
	loads          map[int32]Load

	controllerConfigs map[string]string
	operatorConfigs   map[string]string
	clusterConfigs    map[string]string // operatorConfigs over controllerConfigs
	brokerConfigs     map[int32]map[string]string
	groupConfigs      *Table[string, map[string]string]

	acls           *Table[kafka.UUID, *ACL]
	credentials    *Table[ScramKey, *ScramCredential]
	quotas         *Table[QuotaEntity, map[string]float64]
	features       *Table[string, int16]
	voterAddresses *Table[int32, string]
}

// Empty returns the image that comes before every record.
func Empty() *Image { return &Image{} }

// Index is the position in the metadata log of the last entry applied.
func (m *Image) Index() uint64 { return m.index }

// Level is the finalized format level: the newest that records may be written at.
func (m *Image) Level() int16 { return m.level }

// ClusterID is the id that clients see.
func (m *Image) ClusterID() string { return m.quorum.ClusterID }

// Quorum tells who keeps the metadata log.
func (m *Image) Quorum() Quorum { return m.quorum }

// VoterAddresses is empty until a voter is added or removed. Up to then, each
// node knows the voters from its own settings.
func (m *Image) VoterAddresses() *Table[int32, string] { return m.voterAddresses }

// NextProducerID is the lowest producer id that no broker has been given.
func (m *Image) NextProducerID() int64 { return m.nextProducerID }

// Topic returns the topic with this name, or nil.
func (m *Image) Topic(name string) *Topic { return m.byName.get(name) }

// TopicByID returns the topic with this id, or nil.
func (m *Image) TopicByID(id kafka.UUID) *Topic { return m.byID.get(string(id[:])) }

// Partition returns the partition with this name, or nil. It must not be changed.
func (m *Image) Partition(name kafka.TopicPartition) *Partition {
	topic := m.Topic(name.Topic)
	if topic == nil || name.Partition < 0 || int(name.Partition) >= len(topic.Partitions) {
		return nil
	}
	return &topic.Partitions[name.Partition]
}

// CollidingTopic returns a topic whose name equals this one when '.' and '_'
// count as one character, or nil. A name with neither collides with nothing.
func (m *Image) CollidingTopic(name string) *Topic {
	return m.byFoldedName.withPrefix(foldName(name))
}

// foldName starts a key of byFoldedName. The true name ends it, because a
// cluster that began on Kafka can hold topics that collide.
func foldName(name string) string { return strings.ReplaceAll(name, ".", "_") + "/" }

// The settings that all replicas of a partition must share, as the controller obeys them.
const (
	MinISRKey           = "min.insync.replicas"
	UncleanElectionsKey = "unclean.leader.election.enable"
)

// MinISR is the size below which a partition's ISR commits nothing.
func (m *Image) MinISR(topic *Topic, partition int32) int {
	return topic.Partitions[partition].MinISR(m.ConfiguredMinISR(topic))
}

// ConfiguredMinISR is the topic's min.insync.replicas, or else the cluster's.
func (m *Image) ConfiguredMinISR(topic *Topic) int {
	setting, _ := m.TopicSetting(topic, MinISRKey)
	minimum, err := strconv.Atoi(setting)
	if err != nil {
		return 1 // nothing is published yet
	}
	return minimum
}

// TopicSetting looks up a key that topics and brokers spell alike: in the
// topic's own settings, and then in the cluster's.
func (m *Image) TopicSetting(topic *Topic, key string) (value string, found bool) {
	if value, found = topic.Configs[key]; !found {
		value, found = m.clusterConfigs[key]
	}
	return strings.TrimSpace(value), found
}

// Load counts the partitions that are assigned to a broker.
type Load struct {
	Replicas int
	// Preferred counts those of them for which it is the preferred leader.
	Preferred int
}

// Load tells how much is assigned to a broker, whether or not it is registered.
func (m *Image) Load(brokerID int32) Load { return m.loads[brokerID] }

// Topics yields every topic, in name order.
func (m *Image) Topics() iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) { m.byName.each(yield) }
}

// TopicCount is the number of topics.
func (m *Image) TopicCount() int { return m.topicCount }

// PartitionCount is the number of partitions in all topics.
func (m *Image) PartitionCount() int { return m.partitionCount }

// Broker returns the latest registration under this id, or nil.
func (m *Image) Broker(id int32) *Broker {
	if at, found := m.findBroker(id); found {
		return m.brokers[at]
	}
	return nil
}

func (m *Image) findBroker(id int32) (at int, found bool) {
	return slices.BinarySearchFunc(m.brokers, id, func(b *Broker, id int32) int { return cmp.Compare(b.ID, id) })
}

// Brokers returns every registered broker, fenced ones too, in order of id.
func (m *Image) Brokers() []*Broker { return m.brokers }

// ClusterConfigs returns the dynamic defaults of all brokers: those that an
// operator set, over those that the controller published from its own file.
func (m *Image) ClusterConfigs() map[string]string { return m.clusterConfigs }

// OperatorConfigs returns the defaults that an operator set.
func (m *Image) OperatorConfigs() map[string]string { return m.operatorConfigs }

// ControllerConfigs returns the defaults that the controller published from its own file.
func (m *Image) ControllerConfigs() map[string]string { return m.controllerConfigs }

// BrokerConfigs returns the dynamic settings of one broker.
func (m *Image) BrokerConfigs(id int32) map[string]string { return m.brokerConfigs[id] }

// GroupConfigs returns the settings of each group that has any, by group id.
func (m *Image) GroupConfigs() *Table[string, map[string]string] { return m.groupConfigs }

// ChangedTopics yields the old and new state of each topic that differs
// between two images, matched by id. Old is nil for a created topic and new is
// nil for a deleted one. Deletions come first, so a name is free before it is
// used again. When one image descends from the other, the cost follows the
// number of changes, not of topics.
func ChangedTopics(before, after *Image) iter.Seq2[*Topic, *Topic] {
	return func(yield func(*Topic, *Topic) bool) {
		deleted := func(was, is *Topic) bool { return is != nil || yield(was, nil) }
		others := func(was, is *Topic) bool { return is == nil || was != nil && was.equal(is) || yield(was, is) }
		if diff(before.byID, after.byID, deleted) {
			diff(before.byID, after.byID, others)
		}
	}
}

// Topic is a topic with its own settings and its partitions.
type Topic struct {
	Name       string
	ID         kafka.UUID
	Configs    map[string]string
	Partitions []Partition
}

func (t *Topic) equal(other *Topic) bool {
	return t.Name == other.Name && maps.Equal(t.Configs, other.Configs) &&
		slices.EqualFunc(t.Partitions, other.Partitions, Partition.Equal)
}

// Partition tells where a partition lives and who leads it.
type Partition struct {
	// Replicas is in order of preference for leadership.
	Replicas []int32
	ISR      []int32
	// ELR holds the replicas that left the ISR while it was below its minimum.
	// The high watermark stood still, so they have every committed record.
	ELR []int32
	// LastKnownELR holds those that lost their place in the ELR by an unclean stop.
	LastKnownELR []int32
	// Wiped holds those of LastKnownELR that lost a whole directory as well.
	Wiped []int32
	// Adding and Removing are the parts of Replicas that a reassignment is
	// changing. One in both was added by a reassignment that another replaced.
	Adding, Removing []int32
	// Leader is kafka.NoNode when there is none.
	Leader int32
	// LeaderEpoch rises with each change of leader, when replicas are dropped and
	// when the minimum ISR rises. PartitionEpoch rises with any change.
	LeaderEpoch, PartitionEpoch int32
}

// MinISR caps the configured minimum at the number of replicas. Those that a
// reassignment is adding count only once it completes, so that writes go on
// while they catch up.
func (p Partition) MinISR(configured int) int { return min(configured, len(p.Replicas)-len(p.Adding)) }

// Reassigning reports whether a reassignment is under way.
func (p Partition) Reassigning() bool { return len(p.Adding)+len(p.Removing) > 0 }

// Equal reports whether two states are the same in every field.
func (p Partition) Equal(other Partition) bool {
	return p.Leader == other.Leader && p.LeaderEpoch == other.LeaderEpoch && p.PartitionEpoch == other.PartitionEpoch &&
		slices.Equal(p.Replicas, other.Replicas) && slices.Equal(p.ISR, other.ISR) &&
		slices.Equal(p.ELR, other.ELR) && slices.Equal(p.LastKnownELR, other.LastKnownELR) && slices.Equal(p.Wiped, other.Wiped) &&
		slices.Equal(p.Adding, other.Adding) && slices.Equal(p.Removing, other.Removing)
}

// Broker is one process's registration. As a record, it replaces whatever was
// registered under its id.
type Broker struct {
	ID int32
	// Epoch is the index of the entry that registered this process.
	Epoch int64
	// Incarnation is random for each process, so that a repeated request is recognized.
	Incarnation kafka.UUID
	Rack        string
	Endpoints   []Endpoint
	Dirs        []kafka.UUID
	// MinLevel and MaxLevel are the format levels that the process can read.
	MinLevel, MaxLevel int16
	// Fenced is set until the broker has caught up, and again when it falls silent.
	Fenced bool
	// ShuttingDown is set while the broker hands over its partitions.
	ShuttingDown bool
}

// Active reports whether the broker may be given replicas and leadership. It
// is false for nil.
func (b *Broker) Active() bool { return b != nil && !b.Fenced && !b.ShuttingDown }

// Endpoint returns the address that the broker advertises for a listener.
func (b *Broker) Endpoint(listener string) (Endpoint, bool) {
	for _, endpoint := range b.Endpoints {
		if endpoint.Listener == listener {
			return endpoint, true
		}
	}
	return Endpoint{}, false
}

// Endpoint is an advertised listener.
type Endpoint struct {
	Listener, Host string
	Port           int32
	// SecurityProtocol is numbered as on the wire, where 0 is PLAINTEXT.
	SecurityProtocol int16
}

// Address gives the host and port in the form that is dialled.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }
