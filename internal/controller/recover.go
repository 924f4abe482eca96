package controller

import (
	"fmt"
	"math"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// How far RecoverImage leaps. Each is more than a survivor can plausibly have
// missed, and leaves room for two thousand recoveries.
const (
	epochLeap      = 1 << 20
	indexLeap      = 1 << 32
	producerIDLeap = 1 << 40
)

// SetQuorum records a changed list of voters.
func (c *Controller) SetQuorum(quorum metadata.Quorum) (*metadata.Entry, error) {
	d := newDraft(c.working)
	d.add(&quorum)
	return c.adopt(d)
}

// ChangeVoters is SetQuorum for a voter that is added or removed. It records
// the addresses of those that remain, or returns a refusal for the client.
func (c *Controller) ChangeVoters(quorum metadata.Quorum, addresses map[int32]string) (*metadata.Entry, error) {
	d := newDraft(c.working)
	var records []metadata.Record
	for _, voter := range slices.Concat(d.image.Quorum().Voters, quorum.Voters) {
		records = append(records, &metadata.SetVoterAddress{NodeID: voter.NodeID, Address: addresses[voter.NodeID]})
	}
	d.add(&quorum) // first, so that a voter which leaves need not read the rest
	if err := c.write(d, records...); err != nil {
		return nil, err
	}
	return c.adopt(d)
}

// RecoverImage returns the image from which a new quorum goes on, given one
// that may lack the end of the metadata log. No epoch or producer id of the
// lost part is used again.
//
// The image's ISRs may be out of date, so none is trusted: every broker must
// register again, and each partition goes to its longest log.
func RecoverImage(survivor *metadata.Image, quorum metadata.Quorum) (*metadata.Image, error) {
	index := survivor.Index() + indexLeap
	records := []metadata.Record{&quorum, &metadata.ProducerIDs{Next: survivor.NextProducerID() + producerIDLeap}}
	for _, broker := range survivor.Brokers() {
		stale := *broker
		stale.Epoch, stale.Incarnation, stale.Fenced, stale.ShuttingDown = int64(index), kafka.UUID{}, true, false
		records = append(records, &stale)
	}
	for topic := range survivor.Topics() {
		for i, p := range topic.Partitions {
			if max(p.LeaderEpoch, p.PartitionEpoch) > math.MaxInt32-2*epochLeap {
				return nil, fmt.Errorf("the epochs of partition %d of topic %q are too high to raise", i, topic.Name)
			}
			p.LeaderEpoch, p.PartitionEpoch = p.LeaderEpoch+epochLeap, p.PartitionEpoch+epochLeap
			p.Leader, p.ISR, p.ELR, p.LastKnownELR, p.Wiped = kafka.NoNode, nil, nil, p.Replicas, nil
			records = append(records, &metadata.SetPartition{TopicID: topic.ID, Index: int32(i), State: p})
		}
	}
	return survivor.Apply(index, records...)
}
