package metadata

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Apply returns the image that follows from the records of the entry at index.
// It fails on a record that does not fit, such as a partition without a topic.
func (m *Image) Apply(index uint64, records ...Record) (*Image, error) {
	b := builder{Image: new(*m), base: m}
	b.index = index
	for _, record := range records {
		if err := record.apply(&b); err != nil {
			return nil, fmt.Errorf("metadata entry %d: %w", index, err)
		}
	}
	for _, topic := range b.drafts {
		b.partitionCount += len(topic.Partitions)
	}
	return b.Image, nil
}

// builder changes a shallow copy of an image, and copies whatever it writes to.
type builder struct {
	*Image
	// base is the image that was copied.
	base *Image
	// drafts are the topics that no other image holds, so that a thousand
	// changes to one topic copy it once. partitionCount leaves them out.
	drafts map[kafka.UUID]*Topic
	// ownLoads is set once loads has been copied.
	ownLoads bool
}

// count adds a partition's replicas to their brokers' loads, or with a step of -1 takes them off.
func (b *builder) count(replicas []int32, step int) {
	if !b.ownLoads {
		b.loads, b.ownLoads = overlay(b.loads, nil), true
	}
	for i, id := range replicas {
		load := b.loads[id]
		if load.Replicas += step; i == 0 {
			load.Preferred += step
		}
		b.loads[id] = load
	}
}

func (b *builder) putDraft(topic *Topic) {
	if b.drafts == nil {
		b.drafts = make(map[kafka.UUID]*Topic)
	}
	b.drafts[topic.ID] = topic
	b.byName = b.byName.put(topic.Name, topic)
	b.byID = b.byID.put(string(topic.ID[:]), topic)
	if strings.ContainsAny(topic.Name, "._") {
		b.byFoldedName = b.byFoldedName.put(foldName(topic.Name)+topic.Name, topic)
	}
}

func (b *builder) draft(id kafka.UUID) (*Topic, error) {
	if topic := b.drafts[id]; topic != nil {
		return topic, nil
	}
	shared := b.TopicByID(id)
	if shared == nil {
		return nil, fmt.Errorf("no topic has the id %s", id)
	}
	topic := &Topic{Name: shared.Name, ID: id, Configs: shared.Configs, Partitions: slices.Clone(shared.Partitions)}
	b.partitionCount -= len(topic.Partitions)
	b.putDraft(topic)
	return topic, nil
}

func (r *FormatLevel) apply(b *builder) error {
	switch {
	case r.Level > MaxLevel:
		return fmt.Errorf("format level %d is above this release's %d: %w", r.Level, MaxLevel, ErrTooNew)
	case r.Level < MinLevel:
		return fmt.Errorf("format level %d is below this release's %d", r.Level, MinLevel)
	}
	b.level = r.Level
	return nil
}

func (r *Quorum) apply(b *builder) error {
	b.quorum = *r
	return nil
}

func (r *SetVoterAddress) apply(b *builder) error {
	setRow(&b.voterAddresses, b.base.voterAddresses, r.NodeID, r.Address, r.Address == "")
	return nil
}

func (b *Broker) apply(to *builder) error {
	at, found := to.findBroker(b.ID)
	to.brokers = slices.Clone(to.brokers)
	if found {
		to.brokers[at] = b
	} else {
		to.brokers = slices.Insert(to.brokers, at, b)
	}
	return nil
}

func (r *UnregisterBroker) apply(b *builder) error {
	at, found := b.findBroker(r.ID)
	if !found {
		return fmt.Errorf("broker %d is not registered", r.ID)
	}
	b.brokers = slices.Concat(b.brokers[:at], b.brokers[at+1:])
	return nil
}

func (r *CreateTopic) apply(b *builder) error {
	if b.Topic(r.Name) != nil || b.TopicByID(r.ID) != nil {
		return fmt.Errorf("the name %q or the id %s belongs to another topic", r.Name, r.ID)
	}
	b.putDraft(&Topic{Name: r.Name, ID: r.ID})
	b.topicCount++
	return nil
}

func (r *DeleteTopic) apply(b *builder) error {
	topic := b.TopicByID(r.ID)
	if topic == nil {
		return fmt.Errorf("no topic has the id %s", r.ID)
	}
	if b.drafts[r.ID] == nil {
		b.partitionCount -= len(topic.Partitions)
	}
	for _, p := range topic.Partitions {
		b.count(p.Replicas, -1)
	}
	delete(b.drafts, r.ID)
	b.byName = b.byName.remove(topic.Name)
	b.byID = b.byID.remove(string(r.ID[:]))
	b.byFoldedName = b.byFoldedName.remove(foldName(topic.Name) + topic.Name)
	b.topicCount--
	return nil
}

func (r *SetPartition) apply(b *builder) error {
	topic, err := b.draft(r.TopicID)
	switch {
	case err != nil:
		return err
	case r.Index < 0 || int(r.Index) > len(topic.Partitions):
		return fmt.Errorf("topic %q has %d partitions, so it cannot take number %d", topic.Name, len(topic.Partitions), r.Index)
	case int(r.Index) == len(topic.Partitions):
		topic.Partitions = append(topic.Partitions, Partition{})
	}
	if was := topic.Partitions[r.Index].Replicas; !slices.Equal(was, r.State.Replicas) {
		b.count(was, -1)
		b.count(r.State.Replicas, 1)
	}
	topic.Partitions[r.Index] = r.State
	return nil
}

func (r *SetConfig) apply(b *builder) error {
	switch r.Scope {
	case TopicScope:
		topic, err := b.draft(r.TopicID)
		if err != nil {
			return err
		}
		topic.Configs = r.appliedTo(topic.Configs)
		return nil
	case BrokerScope:
		b.brokerConfigs = overlay(b.brokerConfigs, map[int32]map[string]string{r.BrokerID: r.appliedTo(b.brokerConfigs[r.BrokerID])})
		return nil
	case GroupScope:
		setCell(&b.groupConfigs, b.base.groupConfigs, r.Group, r.Key, r.Value, r.Remove)
		return nil
	case ClusterScope:
		b.operatorConfigs = r.appliedTo(b.operatorConfigs)
	case ControllerScope:
		b.controllerConfigs = r.appliedTo(b.controllerConfigs)
	default:
		return fmt.Errorf("scope %d of setting %q is unknown: %w", r.Scope, r.Key, ErrTooNew)
	}
	b.clusterConfigs = overlay(b.controllerConfigs, b.operatorConfigs)
	return nil
}

func (r *SetConfig) appliedTo(configs map[string]string) map[string]string {
	configs = overlay(configs, map[string]string{r.Key: r.Value})
	if r.Remove {
		delete(configs, r.Key)
	}
	return configs
}

// overlay returns a new map with the entries of both, those of top winning.
func overlay[K comparable, V any](bottom, top map[K]V) map[K]V {
	merged := make(map[K]V, len(bottom)+len(top))
	maps.Copy(merged, bottom)
	maps.Copy(merged, top)
	return merged
}

func (r *ProducerIDs) apply(b *builder) error {
	if r.Next < b.nextProducerID {
		return fmt.Errorf("the next producer id falls from %d to %d", b.nextProducerID, r.Next)
	}
	b.nextProducerID = r.Next
	return nil
}
