package adopt

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// recordType numbers the records of Kafka's metadata log.
type recordType uint64

const (
	registerBroker        recordType = 0
	unregisterBroker      recordType = 1
	createTopic           recordType = 2
	createPartition       recordType = 3
	setConfig             recordType = 4
	changePartition       recordType = 5
	fenceBroker           recordType = 7
	unfenceBroker         recordType = 8
	removeTopic           recordType = 9
	addDelegationToken    recordType = 10
	addCredential         recordType = 11
	setFeatureLevel       recordType = 12
	setQuota              recordType = 14
	reserveProducerIDs    recordType = 15
	changeBroker          recordType = 17
	addACL                recordType = 18
	removeACL             recordType = 19
	noOperation           recordType = 20
	setMigrationState     recordType = 21
	removeCredential      recordType = 22
	beginTransaction      recordType = 23
	endTransaction        recordType = 24
	abortTransaction      recordType = 25
	removeDelegationToken recordType = 26
	registerController    recordType = 27
	clearEligibleReplicas recordType = 28
	unregisterController  recordType = 29
)

// newestVersion is that of Kafka 4.4.
func (t recordType) newestVersion() uint64 {
	switch t {
	case registerBroker:
		return 4
	case changeBroker:
		return 3
	case createPartition, changePartition:
		return 2
	}
	return 0
}

var errTooNew = errors.New("unknown to this version of Tidemark, which reads the metadata of Kafka up to 4.4")

// openRecord reads what comes before a record's fields.
func openRecord(value []byte) (kind recordType, version uint64, fields *decoder, err error) {
	const knownFrame = 1
	d := &decoder{rest: value}
	frame, kind, version := d.uvarint(), recordType(d.uvarint()), d.uvarint()
	switch {
	case d.err != nil:
		err = d.err
	case frame != knownFrame:
		err = fmt.Errorf("frame version %d is %w", frame, errTooNew)
	case version > kind.newestVersion():
		err = fmt.Errorf("version %d of type %d is %w", version, kind, errTooNew)
	}
	return kind, version, d, err
}

// apply reads a record only as far as its last field that matters here.
func (c *cluster) apply(value []byte) error {
	kind, version, d, err := openRecord(value)
	if err != nil {
		return err
	}
	switch kind {
	case registerBroker:
		c.registerBroker(d, version)
	case unregisterBroker:
		delete(c.brokers, d.int32())
	case registerController:
		c.controllers[d.int32()] = true
	case unregisterController:
		delete(c.controllers, d.int32())
	case createTopic:
		name := d.string()
		c.topics[d.uuid()] = &topic{name: name, partitions: map[int32]*partition{}}
	case removeTopic:
		err = c.removeTopic(d.uuid())
	case createPartition:
		err = c.createPartition(d)
	case changePartition:
		err = c.changePartition(d)
	case setConfig:
		c.setConfig(d)
	case reserveProducerIDs:
		d.take(4 + 8) // the broker and its epoch
		c.nextProducerID = max(c.nextProducerID, d.int64())
	case setMigrationState:
		const none, finished = 0, 3
		state := d.int8()
		c.migrating = state != none && state != finished
	case addACL:
		c.addACL(d)
	case removeACL:
		delete(c.acls, d.uuid())
	case addCredential:
		c.addCredential(d)
	case removeCredential:
		delete(c.credentials, scramKey(d))
	case setFeatureLevel:
		name := d.string()
		c.features[name] = d.int16()
	case addDelegationToken:
		d.string() // the owner,
		d.string() // the requester,
		array(d, d.string)
		d.take(3 * 8) // the renewers and three times
		c.tokens[d.string()] = true
	case removeDelegationToken:
		delete(c.tokens, d.string())
	case setQuota:
		err = c.setQuota(d)
	case fenceBroker, unfenceBroker, changeBroker, clearEligibleReplicas, noOperation:
		// The broker registers anew, and a sole replica is always the one to lead.
	default:
		return fmt.Errorf("type %d is %w", kind, errTooNew)
	}
	return cmp.Or(d.err, err)
}

func (c *cluster) registerBroker(d *decoder, version uint64) {
	const logDirsTag = 0
	id := d.int32()
	if version >= 2 {
		d.int8() // whether it is migrating from ZooKeeper
	}
	d.take(16 + 8)                                              // its incarnation and epoch
	d.structs(func() { d.string(); d.string(); d.take(2 + 2) }) // listeners
	d.structs(func() { d.string(); d.take(2 + 2) })             // features
	d.string()                                                  // its rack
	d.int8()                                                    // whether it is fenced
	if version >= 1 {
		d.int8() // whether it is shutting down
	}
	c.brokers[id] = nil
	d.tags(func(tag uint64, field *decoder) {
		if tag == logDirsTag {
			c.brokers[id] = array(field, field.uuid)
		}
	})
}

func (c *cluster) topic(id kafka.UUID) (*topic, error) {
	if t := c.topics[id]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("no topic has the id %s", id)
}

func (c *cluster) removeTopic(id kafka.UUID) error {
	t, err := c.topic(id)
	if err == nil {
		delete(c.topics, id)
		delete(c.configs, resource{topicResource, t.name})
	}
	return err
}

func (c *cluster) createPartition(d *decoder) error {
	index := d.int32()
	t, err := c.topic(d.uuid())
	if err != nil {
		return err
	}
	p := &partition{replicas: array(d, d.int32)}
	for range 3 { // the ISR, and the replicas being removed and added
		array(d, d.int32)
	}
	d.int32() // the leader
	p.leaderEpoch, p.partitionEpoch = d.int32(), d.int32()
	t.partitions[index] = p
	return nil
}

func (c *cluster) changePartition(d *decoder) error {
	const leaderTag, replicasTag, sameLeader = 1, 2, -2
	index := d.int32()
	t, err := c.topic(d.uuid())
	if err != nil {
		return err
	}
	p := t.partitions[index]
	if p == nil {
		return fmt.Errorf("topic %q has no partition %d", t.name, index)
	}
	// The record carries no epochs: each reader counts.
	p.partitionEpoch++
	d.tags(func(tag uint64, field *decoder) {
		switch tag {
		case leaderTag:
			if field.int32() != sameLeader {
				p.leaderEpoch++
			}
		case replicasTag:
			if replicas := array(field, field.int32); replicas != nil {
				p.replicas = replicas
			}
		}
	})
	return nil
}

func (c *cluster) setConfig(d *decoder) {
	owner, key := resource{d.int8(), d.string()}, d.string()
	value, removed := d.nullableString()
	if c.configs[owner] == nil {
		c.configs[owner] = map[string]string{}
	}
	if c.configs[owner][key] = value; removed {
		delete(c.configs[owner], key)
	}
}
