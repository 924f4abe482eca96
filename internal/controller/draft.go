package controller

import (
	"fmt"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// draft is one entry in the making. Each step of a decision sees the earlier ones in image.
type draft struct {
	index   uint64
	image   *metadata.Image
	records []metadata.Record
	events  []Event
	// staged holds changes to partitions that image does not show yet. Applying
	// one copies its topic, so they are applied together.
	staged      []metadata.Record
	stagedState map[partitionID]*metadata.Partition
	// trial is set for a request that only asks what would happen.
	trial bool
	// err is set by a record that does not fit, which must never reach the log.
	err error
}

type partitionID struct {
	topic kafka.UUID
	index int32
}

func newDraft(image *metadata.Image) *draft { return &draft{index: image.Index() + 1, image: image} }

func (d *draft) add(records ...metadata.Record) {
	if len(d.staged) > 0 {
		records, d.staged, d.stagedState = append(d.staged, records...), nil, nil
	}
	if len(records) == 0 {
		return
	}
	image, err := d.image.Apply(d.index, records...)
	if level := metadata.LevelOf(records...); err == nil && level > max(image.Level(), metadata.MinLevel) {
		err = fmt.Errorf("a record of format level %d may not be written at level %d", level, image.Level())
	}
	if err != nil {
		d.err = err
		return
	}
	d.image, d.records = image, append(d.records, records...)
}

// flush brings image up to date with what is staged.
func (d *draft) flush() { d.add() }

func (d *draft) announce(kind EventKind, broker int32) {
	d.events = append(d.events, Event{Kind: kind, Broker: broker})
}

// open returns a partition to change and then save.
func (d *draft) open(topic *metadata.Topic, index int32) (*partition, error) {
	if index < 0 || int(index) >= len(topic.Partitions) {
		return nil, kafka.UnknownTopicOrPartition.Errorf("Topic %q has no partition %d.", topic.Name, index)
	}
	before := d.stagedState[partitionID{topic.ID, index}]
	if before == nil {
		before = &topic.Partitions[index]
	}
	return &partition{Partition: *before, before: before, draft: d, topic: topic, index: index}, nil
}

func (d *draft) openByName(name string, index int32) (*partition, error) {
	topic := d.image.Topic(name)
	if topic == nil {
		return nil, kafka.UnknownTopicOrPartition.Errorf("No topic is named %q.", name)
	}
	return d.open(topic, index)
}

// save stages a partition, with its epochs raised, if anything has changed.
func (d *draft) save(p *partition) {
	newLeaderEpoch := p.needsLeaderEpoch || p.Leader != p.before.Leader
	if !newLeaderEpoch && !p.needsPartitionEpoch && p.Equal(*p.before) {
		return
	}
	if p.PartitionEpoch++; newLeaderEpoch {
		p.LeaderEpoch++
	}
	record := &metadata.SetPartition{TopicID: p.topic.ID, Index: p.index, State: p.Partition}
	if d.stagedState == nil {
		d.stagedState = make(map[partitionID]*metadata.Partition)
	}
	d.staged, d.stagedState[p.id()] = append(d.staged, record), &record.State
}

// changePartitions offers every partition to change, and saves it.
func (d *draft) changePartitions(change func(*partition)) {
	d.flush()
	var p partition
	for topic := range d.image.Topics() {
		for i := range topic.Partitions {
			p = partition{Partition: topic.Partitions[i], before: &topic.Partitions[i], draft: d, topic: topic, index: int32(i)}
			change(&p)
			d.save(&p)
		}
	}
	d.flush()
}

// setConfigs changes settings that existing partitions may depend on.
func (d *draft) setConfigs(records ...metadata.Record) {
	before := d.image
	d.add(records...)
	d.changePartitions(func(p *partition) {
		p.minISRChangedFrom(p.MinISR(before.ConfiguredMinISR(before.TopicByID(p.topic.ID))))
	})
}
