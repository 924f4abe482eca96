package group

import "github.com/tidemark-broker/tidemark/internal/kafka"

// Progress is how far a group has read.
type Progress struct {
	Group   string
	Members int
	// Positions are in no order.
	Positions []Position
}

// Position is an offset that a group has committed.
type Position struct {
	kafka.TopicPartition
	TopicID kafka.UUID
	Offset  int64
}

// AppendProgress adds every group to list. Offsets of deleted topics may be among their positions.
func (s *State) AppendProgress(list []Progress) []Progress {
	for _, g := range s.groups {
		progress := Progress{Group: g.id, Members: len(g.members), Positions: make([]Position, 0, len(g.offsets))}
		if g.consumer != nil {
			progress.Members = len(g.consumer.members)
		}
		for partition, offset := range g.offsets {
			if offset.Offset >= 0 {
				progress.Positions = append(progress.Positions, Position{TopicPartition: partition, TopicID: offset.TopicID, Offset: offset.Offset})
			}
		}
		list = append(list, progress)
	}
	return list
}
