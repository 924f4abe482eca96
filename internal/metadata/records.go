package metadata

import "github.com/tidemark-broker/tidemark/internal/kafka"

// The format levels that this release reads and writes. A new record type, or
// a new version of one, takes a new level, and is written only once every
// node has registered that level and the controller has finalized it.
const (
	MinLevel = 1
	MaxLevel = 2
)

// LevelFeature names the format level among the features of a registration.
const LevelFeature = "tidemark.metadata.level"

// Record is one change to the image. An image keeps parts of the records that
// it was built from, so a record must not change once applied.
type Record interface {
	recordType() recordType
	// fields passes each field to c, in stored order.
	fields(c *codec)
	apply(b *builder) error
}

// recordType is stored, so a number is never changed or used again.
type recordType uint64

const (
	typeFormatLevel      recordType = 1
	typeQuorum           recordType = 2
	typeBroker           recordType = 3
	typeCreateTopic      recordType = 4
	typeDeleteTopic      recordType = 5
	typePartition        recordType = 6
	typeConfig           recordType = 7
	typeProducerIDs      recordType = 8
	typeUnregisterBroker recordType = 9

	// Format level 2 has these, and GroupScope.
	typeACL                   recordType = 10
	typeDeleteACL             recordType = 11
	typeScramCredential       recordType = 12
	typeDeleteScramCredential recordType = 13
	typeQuota                 recordType = 14
	typeFeature               recordType = 15
	typeVoterAddress          recordType = 16
)

// LevelOf is the lowest format level that has all of these records.
func LevelOf(records ...Record) int16 {
	for _, record := range records {
		if setting, ok := record.(*SetConfig); ok && setting.Scope == GroupScope || record.recordType() >= typeACL {
			return 2
		}
	}
	return MinLevel
}

func newRecord(t recordType) Record {
	switch t {
	case typeFormatLevel:
		return new(FormatLevel)
	case typeQuorum:
		return new(Quorum)
	case typeBroker:
		return new(Broker)
	case typeCreateTopic:
		return new(CreateTopic)
	case typeDeleteTopic:
		return new(DeleteTopic)
	case typePartition:
		return new(SetPartition)
	case typeConfig:
		return new(SetConfig)
	case typeProducerIDs:
		return new(ProducerIDs)
	case typeUnregisterBroker:
		return new(UnregisterBroker)
	case typeACL:
		return new(ACL)
	case typeDeleteACL:
		return new(DeleteACL)
	case typeScramCredential:
		return new(ScramCredential)
	case typeDeleteScramCredential:
		return new(DeleteScramCredential)
	case typeQuota:
		return new(SetQuota)
	case typeFeature:
		return new(SetFeature)
	case typeVoterAddress:
		return new(SetVoterAddress)
	}
	return nil
}

// FormatLevel finalizes a format level.
type FormatLevel struct{ Level int16 }

func (*FormatLevel) recordType() recordType { return typeFormatLevel }
func (r *FormatLevel) fields(c *codec)      { integer(c, &r.Level) }

// Quorum names the cluster and the nodes that keep its metadata log.
type Quorum struct {
	ClusterID string
	// ID tells apart quorums that were founded with the same configured cluster id.
	ID     kafka.UUID
	Voters []Voter
}

// Voter ties a node to the Raft id of its present disk.
type Voter struct {
	NodeID int32
	RaftID uint64
}

func (*Quorum) recordType() recordType { return typeQuorum }
func (r *Quorum) fields(c *codec) {
	text(c, &r.ClusterID)
	uuid(c, &r.ID)
	list(c, &r.Voters, func(c *codec, v *Voter) {
		integer(c, &v.NodeID)
		unsigned(c, &v.RaftID)
	})
}

// SetVoterAddress says where a voter's controller listener is, as host:port.
// An empty address removes it.
type SetVoterAddress struct {
	NodeID  int32
	Address string
}

func (*SetVoterAddress) recordType() recordType { return typeVoterAddress }
func (r *SetVoterAddress) fields(c *codec) {
	integer(c, &r.NodeID)
	text(c, &r.Address)
}

func (*Broker) recordType() recordType { return typeBroker }
func (b *Broker) fields(c *codec) {
	integer(c, &b.ID)
	integer(c, &b.Epoch)
	uuid(c, &b.Incarnation)
	text(c, &b.Rack)
	list(c, &b.Endpoints, func(c *codec, e *Endpoint) {
		text(c, &e.Listener)
		text(c, &e.Host)
		integer(c, &e.Port)
		integer(c, &e.SecurityProtocol)
	})
	list(c, &b.Dirs, uuid)
	integer(c, &b.MinLevel)
	integer(c, &b.MaxLevel)
	flag(c, &b.Fenced)
	flag(c, &b.ShuttingDown)
}

// UnregisterBroker removes a registration. Partitions may still name the broker as a replica.
type UnregisterBroker struct{ ID int32 }

func (*UnregisterBroker) recordType() recordType { return typeUnregisterBroker }
func (r *UnregisterBroker) fields(c *codec)      { integer(c, &r.ID) }

// CreateTopic adds a topic. Its settings and partitions follow in the same entry.
type CreateTopic struct {
	ID   kafka.UUID
	Name string
}

func (*CreateTopic) recordType() recordType { return typeCreateTopic }
func (r *CreateTopic) fields(c *codec) {
	uuid(c, &r.ID)
	text(c, &r.Name)
}

// DeleteTopic removes a topic with its settings and partitions.
type DeleteTopic struct{ ID kafka.UUID }

func (*DeleteTopic) recordType() recordType { return typeDeleteTopic }
func (r *DeleteTopic) fields(c *codec)      { uuid(c, &r.ID) }

// SetPartition replaces the state of a partition, or adds a topic's next one.
type SetPartition struct {
	TopicID kafka.UUID
	Index   int32
	State   Partition
}

func (*SetPartition) recordType() recordType { return typePartition }
func (r *SetPartition) fields(c *codec) {
	uuid(c, &r.TopicID)
	integer(c, &r.Index)
	p := &r.State
	integer(c, &p.Leader)
	integer(c, &p.LeaderEpoch)
	integer(c, &p.PartitionEpoch)
	for _, nodes := range [...]*[]int32{&p.Replicas, &p.ISR, &p.ELR, &p.LastKnownELR, &p.Wiped, &p.Adding, &p.Removing} {
		list(c, nodes, integer)
	}
}

// Scope says what a setting applies to.
type Scope int8

// The scopes, numbered as stored.
const (
	TopicScope   Scope = 1
	BrokerScope  Scope = 2
	ClusterScope Scope = 3
	// ControllerScope holds what the controller publishes from its own file,
	// so that all brokers agree on it. ClusterScope overrides it.
	ControllerScope Scope = 4
	GroupScope      Scope = 5
)

// SetConfig sets or removes one dynamic setting.
type SetConfig struct {
	Scope    Scope
	TopicID  kafka.UUID // only in TopicScope
	BrokerID int32      // only in BrokerScope
	Group    string     // only in GroupScope
	Key      string
	Value    string
	Remove   bool
}

func (*SetConfig) recordType() recordType { return typeConfig }
func (r *SetConfig) fields(c *codec) {
	integer(c, &r.Scope)
	switch r.Scope {
	case TopicScope:
		uuid(c, &r.TopicID)
	case BrokerScope:
		integer(c, &r.BrokerID)
	case GroupScope:
		text(c, &r.Group)
	}
	text(c, &r.Key)
	text(c, &r.Value)
	flag(c, &r.Remove)
}

// ProducerIDs says that every producer id below Next has been given out.
type ProducerIDs struct{ Next int64 }

func (*ProducerIDs) recordType() recordType { return typeProducerIDs }
func (r *ProducerIDs) fields(c *codec)      { integer(c, &r.Next) }
