package group

import (
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Producer is the one whose transaction a Commit belongs to.
type Producer struct {
	ID    int64
	Epoch int16
}

// stagedOffset is an offset that waits for the marker of its transaction.
type stagedOffset struct {
	Offset
	producerID int64
	// overtaken is set once a later record of the partition counts. The later
	// record wins, not the later marker, because that is the one compaction keeps.
	overtaken bool
}

// transaction names what one producer has staged since its last marker, and
// perhaps offsets that were deleted since.
type transaction map[offsetKey]struct{}

// applyStaged is the effect of an offset's record in a transactional batch.
func (s *State) applyStaged(p Producer, g *group, partition kafka.TopicPartition, offset *Offset) {
	if s.transactions[p.ID] == nil {
		s.transactions[p.ID] = transaction{}
	}
	s.transactions[p.ID][offsetKey{g, partition}] = struct{}{}

	if g.staged == nil {
		g.staged = map[kafka.TopicPartition][]stagedOffset{}
	}
	others := slices.DeleteFunc(g.staged[partition], func(o stagedOffset) bool { return o.producerID == p.ID })
	g.staged[partition] = append(others, stagedOffset{Offset: *offset, producerID: p.ID})
	g.stored = true
}

// ApplyMarker is the effect of a marker, live and on replay: the producer's staged
// offsets count if it commits, and are dropped otherwise.
func (s *State) ApplyMarker(producerID int64, commit bool) {
	for key := range s.transactions[producerID] {
		key.group.unstage(key.partition, producerID, commit)
	}
	delete(s.transactions, producerID)
}

func (g *group) unstage(partition kafka.TopicPartition, producerID int64, commit bool) {
	rivals := g.staged[partition]
	place := slices.IndexFunc(rivals, func(o stagedOffset) bool { return o.producerID == producerID })
	if place < 0 {
		return
	}
	if commit && !rivals[place].overtaken {
		g.setOffset(partition, &rivals[place].Offset, rivals[:place])
	}
	if len(rivals) == 1 {
		delete(g.staged, partition)
	} else {
		g.staged[partition] = slices.Delete(rivals, place, place+1)
	}
}

// setOffset makes an offset count, in place of those that were staged before it.
func (g *group) setOffset(partition kafka.TopicPartition, offset *Offset, earlier []stagedOffset) {
	if g.offsets == nil {
		g.offsets = map[kafka.TopicPartition]Offset{}
	}
	g.offsets[partition] = *offset
	g.stored = true
	for i := range earlier {
		earlier[i].overtaken = true
	}
}

func (g *group) isStaged(partition kafka.TopicPartition) bool { return len(g.staged[partition]) > 0 }

// holdsOffsets reports whether the group has any offset, committed or staged.
func (g *group) holdsOffsets() bool { return len(g.offsets) > 0 || len(g.staged) > 0 }

// partitions gives, in order, those that have a committed or a staged offset.
func (g *group) partitions() []kafka.TopicPartition {
	all := make([]kafka.TopicPartition, 0, len(g.offsets))
	for partition := range g.offsets {
		all = append(all, partition)
	}
	for partition := range g.staged {
		all = append(all, partition)
	}
	slices.SortFunc(all, kafka.TopicPartition.Compare)
	return slices.Compact(all)
}
