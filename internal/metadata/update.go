package metadata

import (
	"fmt"
	"maps"
	"slices"
)

// Entry is a batch of encoded records at its place in the metadata log. It is
// applied wholly or not at all.
type Entry struct {
	Index uint64
	Data  []byte
}

// Update takes an image forward.
type Update struct {
	// Snapshot, if there is one, replaces the image before Entries are applied.
	Snapshot *Entry
	Entries  []Entry
}

// Advance returns the image that follows from an update. It refuses one that
// would skip an entry or go back.
func (m *Image) Advance(update Update) (*Image, error) {
	var err error
	if snapshot := update.Snapshot; snapshot != nil {
		if snapshot.Index < m.index {
			return nil, fmt.Errorf("the metadata snapshot at %d is older than the image at %d", snapshot.Index, m.index)
		}
		if m, err = Empty().replay(*snapshot); err != nil {
			return nil, err
		}
	}
	for _, entry := range update.Entries {
		if entry.Index != m.index+1 {
			return nil, fmt.Errorf("metadata entry %d does not follow entry %d", entry.Index, m.index)
		}
		if m, err = m.replay(entry); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (m *Image) replay(entry Entry) (*Image, error) {
	records, err := Decode(entry.Data)
	if err != nil {
		return nil, fmt.Errorf("metadata entry %d: %w", entry.Index, err)
	}
	return m.Apply(entry.Index, records...)
}

// Snapshot returns the records that build this image from the empty one. Equal
// images give equal bytes.
func (m *Image) Snapshot() Entry {
	var c codec
	if m.level != 0 {
		c.write(&FormatLevel{m.level})
	}
	c.write(&m.quorum)
	c.write(&ProducerIDs{m.nextProducerID})
	for _, broker := range m.brokers {
		c.write(broker)
	}
	c.writeConfigs(SetConfig{Scope: ControllerScope}, m.controllerConfigs)
	c.writeConfigs(SetConfig{Scope: ClusterScope}, m.operatorConfigs)
	for _, id := range slices.Sorted(maps.Keys(m.brokerConfigs)) {
		c.writeConfigs(SetConfig{Scope: BrokerScope, BrokerID: id}, m.brokerConfigs[id])
	}
	for _, group := range slices.Sorted(maps.Keys(m.groupConfigs.view())) {
		c.writeConfigs(SetConfig{Scope: GroupScope, Group: group}, m.groupConfigs.rows[group])
	}
	for _, name := range slices.Sorted(maps.Keys(m.features.view())) {
		c.write(&SetFeature{name, m.features.rows[name]})
	}
	for _, id := range slices.Sorted(maps.Keys(m.voterAddresses.view())) {
		c.write(&SetVoterAddress{id, m.voterAddresses.rows[id]})
	}
	c.writeAccess(m)
	c.writeQuotas(m)
	var partition SetPartition
	for topic := range m.Topics() {
		c.write(&CreateTopic{ID: topic.ID, Name: topic.Name})
		c.writeConfigs(SetConfig{Scope: TopicScope, TopicID: topic.ID}, topic.Configs)
		for i, state := range topic.Partitions {
			partition = SetPartition{TopicID: topic.ID, Index: int32(i), State: state}
			c.write(&partition)
		}
	}
	return Entry{Index: m.index, Data: c.data}
}

func (c *codec) writeConfigs(record SetConfig, configs map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		record.Key, record.Value = key, configs[key]
		c.write(&record)
	}
}
