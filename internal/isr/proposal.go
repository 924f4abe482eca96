package isr

import "github.com/tidemark-broker/tidemark/internal/kafka"

// Proposal asks the controller for a new ISR. It is granted only while the
// partition is still at PartitionEpoch, so it is safe to send any number of times.
type Proposal struct {
	PartitionEpoch int32
	Members        []Member
	// Growth is by how many members the ISR would change.
	Growth int
}

// Member is a replica with the process in which it proved to be in sync.
type Member struct {
	ID          int32
	BrokerEpoch int64
}

// Proposal returns what the controller should be asked for, if anything.
func (t *Tracker) Proposal() (Proposal, bool) {
	if t.proposed == nil {
		return Proposal{}, false
	}
	ids := t.proposed
	if t.withdrawn {
		ids = t.isr
	}
	p := Proposal{PartitionEpoch: t.partitionEpoch, Growth: len(ids) - len(t.isr)}
	for _, id := range ids {
		member := Member{ID: id, BrokerEpoch: kafka.NoEpoch}
		if f := t.find(id); f != nil {
			member.BrokerEpoch = f.BrokerEpoch
		} else if id == t.leader.ID {
			member.BrokerEpoch = t.leader.BrokerEpoch
		}
		p.Members = append(p.Members, member)
	}
	return p, true
}

// Refused notes that the controller turned a proposal down. An earlier copy may
// still be on its way to a controller that would grant it, so the tracker goes
// on waiting for its members, and asks for the present ISR instead. Granting
// that moves the partition epoch, which voids every copy.
func (t *Tracker) Refused(p Proposal) {
	if t.proposed != nil && p.PartitionEpoch == t.partitionEpoch {
		t.withdrawn = true
	}
}
