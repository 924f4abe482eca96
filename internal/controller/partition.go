package controller

import (
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// partition is a partition's next state. Its slices are shared with images, so
// they are replaced and never written to.
//
// Every change keeps two things true. Each member of the ISR and the ELR has
// every committed record. And the ISR holds only active brokers, except for a
// leader that is shutting down with nobody to hand over to.
type partition struct {
	metadata.Partition
	before *metadata.Partition
	draft  *draft
	topic  *metadata.Topic
	index  int32
	// These ask for a new epoch even if nothing else would bring one.
	needsLeaderEpoch, needsPartitionEpoch bool
}

func (p *partition) id() partitionID { return partitionID{p.topic.ID, p.index} }

func (p *partition) configuredMinISR() int { return p.draft.image.ConfiguredMinISR(p.topic) }
func (p *partition) minISR() int           { return p.MinISR(p.configuredMinISR()) }

func (p *partition) announce(kind EventKind) {
	name := kafka.TopicPartition{Topic: p.topic.Name, Partition: p.index}
	p.draft.events = append(p.draft.events, Event{Kind: kind, Broker: p.Leader, Partition: name})
}

// setISR keeps the ELR in step. Below the minimum the high watermark stands
// still, so whoever leaves then misses nothing; at the minimum it moves again.
func (p *partition) setISR(isr []int32) {
	if len(isr) >= p.minISR() {
		p.ELR, p.LastKnownELR, p.Wiped = nil, nil, nil
	} else {
		p.ELR = without(union(p.ELR, p.ISR), isr...)
		p.LastKnownELR, p.Wiped = without(p.LastKnownELR, isr...), without(p.Wiped, isr...)
	}
	if p.ISR = isr; !slices.Contains(isr, p.Leader) {
		p.Leader = kafka.NoNode
	}
}

func (p *partition) leaveISR(ids ...int32) {
	if overlap(p.ISR, ids) {
		p.setISR(without(p.ISR, ids...))
	}
}

// distrust takes a broker that may have lost records out of the ELR.
func (p *partition) distrust(id int32, wiped bool) {
	if slices.Contains(p.ELR, id) {
		p.ELR, p.LastKnownELR = without(p.ELR, id), union(p.LastKnownELR, []int32{id})
	}
	if wiped && slices.Contains(p.LastKnownELR, id) {
		p.Wiped = union(p.Wiped, []int32{id})
	}
}

// minISRChangedFrom ends the ELR, which means something only under the minimum
// that it formed under.
func (p *partition) minISRChangedFrom(old int) {
	minimum := p.minISR()
	if minimum == old {
		return
	}
	p.ELR, p.LastKnownELR = nil, union(p.LastKnownELR, p.ELR)
	p.setISR(p.ISR)
	// A leader that has yet to see the new minimum must not shrink the ISR: it
	// would go on committing while those who left are taken to miss nothing.
	if minimum > old {
		p.needsLeaderEpoch = true
	}
}

// drop ends the replicas on some brokers. The new leader epoch shuts out their fetches.
func (p *partition) drop(ids []int32) {
	if len(ids) == 0 {
		return
	}
	for _, list := range [...]*[]int32{&p.Replicas, &p.ISR, &p.ELR, &p.LastKnownELR, &p.Wiped, &p.Adding, &p.Removing} {
		*list = without(*list, ids...)
	}
	if p.needsLeaderEpoch = true; slices.Contains(ids, p.Leader) {
		p.Leader = kafka.NoNode
	}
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

func overlap(a, b []int32) bool {
	return slices.ContainsFunc(a, func(id int32) bool { return slices.Contains(b, id) })
}

func subset(part, whole []int32) bool { return len(without(part, whole...)) == 0 }

func intersection(a, b []int32) []int32 { return without(a, without(a, b...)...) }
