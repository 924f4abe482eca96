package controller

import (
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// changePartitions offers a copy of each partition to change, which must
// replace its slices and not write to them, and records those that differ.
func (d *draft) changePartitions(change func(topic *metadata.Topic, index int32, p *metadata.Partition)) {
	var records []metadata.Record
	var p metadata.Partition
	for topic := range d.image.Topics() {
		for i, before := range topic.Partitions {
			p = before
			if change(topic, int32(i), &p); p.Equal(before) {
				continue
			}
			p.PartitionEpoch++
			if p.Leader != before.Leader {
				p.LeaderEpoch++
			}
			records = append(records, &metadata.SetPartition{TopicID: topic.ID, Index: int32(i), State: p})
		}
	}
	d.add(records...)
}

// withdraw takes a fenced broker out of every ISR and finds other leaders. If
// its logs may not be intact, it leaves every ELR too.
func (d *draft) withdraw(id int32, intact bool) {
	d.changePartitions(func(topic *metadata.Topic, index int32, p *metadata.Partition) {
		if !slices.Contains(p.Replicas, id) {
			return
		}
		minISR := d.image.MinISR(topic, index)
		if slices.Contains(p.ISR, id) {
			setISR(p, without(p.ISR, id), minISR)
		}
		if !intact && slices.Contains(p.ELR, id) {
			p.ELR, p.LastKnownELR = without(p.ELR, id), union(p.LastKnownELR, []int32{id})
		}
		if p.Leader == id {
			d.elect(p, minISR)
		}
	})
}

func (d *draft) electWhereLeaderless() {
	d.changePartitions(func(topic *metadata.Topic, index int32, p *metadata.Partition) {
		if p.Leader == kafka.NoNode {
			d.elect(p, d.image.MinISR(topic, index))
		}
	})
}

// elect picks the most preferred active replica that has every committed
// record. A sole replica has whatever is left of them, so it needs no proof.
func (d *draft) elect(p *metadata.Partition, minISR int) {
	if p.Leader = d.firstActive(p.Replicas, p.ISR); p.Leader != kafka.NoNode || len(p.ISR) > 0 {
		return
	}
	eligible := p.ELR
	if len(p.Replicas) == 1 {
		eligible = p.Replicas
	}
	if p.Leader = d.firstActive(p.Replicas, eligible); p.Leader != kafka.NoNode {
		setISR(p, []int32{p.Leader}, minISR)
	}
}

func (d *draft) firstActive(replicas, eligible []int32) int32 {
	for _, id := range replicas {
		if slices.Contains(eligible, id) && d.image.Broker(id).Active() {
			return id
		}
	}
	return kafka.NoNode
}

// setISR keeps the ELR in step. Below the minimum the high watermark stands
// still, so whoever leaves then misses nothing; at the minimum it moves again.
func setISR(p *metadata.Partition, isr []int32, minISR int) {
	if len(isr) >= minISR {
		p.ELR, p.LastKnownELR = nil, nil
	} else {
		p.ELR, p.LastKnownELR = without(union(p.ELR, p.ISR), isr...), without(p.LastKnownELR, isr...)
	}
	p.ISR = isr
}

func without(ids []int32, unwanted ...int32) (kept []int32) {
	for _, id := range ids {
		if !slices.Contains(unwanted, id) {
			kept = append(kept, id)
		}
	}
	return kept
}

func union(a, b []int32) []int32 { return slices.Concat(a, without(b, a...)) }
