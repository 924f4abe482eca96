package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// isrChange is what a leader asks for one partition.
type isrChange = kmsg.AlterPartitionRequestTopicPartition

// alterPartitions serves version 2 and later. The answer for a partition that
// exists has its state, also with an error.
func (c *Controller) alterPartitions(d *draft, r *kmsg.AlterPartitionRequest) kmsg.Response {
	response := kmsg.NewPtrAlterPartitionResponse()
	if _, err := registration(d.image, r.BrokerID, r.BrokerEpoch); err != nil {
		response.ErrorCode = int16(kafka.StaleBrokerEpoch)
		return response
	}
	for _, t := range r.Topics {
		results := kmsg.AlterPartitionResponseTopic{TopidID: t.TopicID}
		for _, change := range t.Partitions {
			result := kmsg.AlterPartitionResponseTopicPartition{
				Partition: change.Partition, LeaderID: kafka.NoNode, LeaderEpoch: kafka.NoEpoch, PartitionEpoch: kafka.NoEpoch,
			}
			var p *partition
			err := error(kafka.UnknownTopicID)
			if topic := d.image.TopicByID(t.TopicID); topic != nil {
				p, err = d.open(topic, change.Partition)
			}
			if err == nil {
				err = c.alterPartition(p, r.BrokerID, withEpochs(change, r.Version))
				result.LeaderID, result.LeaderEpoch, result.PartitionEpoch = p.Leader, p.LeaderEpoch, p.PartitionEpoch
				result.ISR = slices.Clone(p.ISR)
			}
			result.ErrorCode = kafka.WireCode(err)
			results.Partitions = append(results.Partitions, result)
		}
		response.Topics = append(response.Topics, results)
	}
	return response
}

// withEpochs fills in whichever form of the ISR the version lacks.
func withEpochs(change isrChange, version int16) isrChange {
	const firstWithEpochs = 3
	if version >= firstWithEpochs {
		change.NewISR = nil
		for _, member := range change.NewEpochISR {
			change.NewISR = append(change.NewISR, member.BrokerID)
		}
		return change
	}
	change.NewEpochISR = nil
	for _, id := range change.NewISR {
		member := kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: id, BrokerEpoch: kafka.NoEpoch}
		change.NewEpochISR = append(change.NewEpochISR, member)
	}
	return change
}

// alterPartition raises the partition epoch even if the ISR stays the same. A
// leader relies on that to rule out an earlier request whose answer it never got.
func (c *Controller) alterPartition(p *partition, leader int32, change isrChange) error {
	if err := p.checkISRChange(leader, change); err != nil {
		return err
	}
	p.needsPartitionEpoch = true
	p.setISR(slices.Clone(change.NewISR))
	c.settle(p)
	p.draft.save(p)
	if p.Leader == leader {
		return nil
	}
	if s := c.sessions[leader]; s != nil && s.handedOver != 0 {
		s.handedOver = p.draft.index
	}
	return kafka.NewLeaderElected
}

// checkISRChange checks in Kafka's order.
func (p *partition) checkISRChange(leader int32, change isrChange) error {
	switch isr := change.NewISR; {
	case change.LeaderEpoch > p.LeaderEpoch, change.PartitionEpoch > p.PartitionEpoch:
		return kafka.NotController // the leader has heard from a later one
	case change.LeaderEpoch < p.LeaderEpoch:
		return kafka.FencedLeaderEpoch
	case leader != p.Leader:
		return kafka.InvalidRequest
	case change.PartitionEpoch < p.PartitionEpoch:
		return kafka.InvalidUpdateVersion
	case len(intersection(p.Replicas, isr)) != len(isr), !slices.Contains(isr, leader):
		return kafka.InvalidRequest // a stranger, a repeat, or no leader
	case change.LeaderRecoveryState != 0:
		return kafka.InvalidRequest // no election leaves a leader recovering
	}
	for _, member := range change.NewEpochISR {
		// Those in the ISR already have been taken out if they lost the right to
		// it, save a leader that is shutting down, which may bring in its successor.
		if slices.Contains(p.ISR, member.BrokerID) {
			continue
		}
		broker := p.draft.image.Broker(member.BrokerID)
		if !broker.Active() || member.BrokerEpoch != kafka.NoEpoch && member.BrokerEpoch != broker.Epoch {
			return kafka.IneligibleReplica
		}
	}
	return nil
}
