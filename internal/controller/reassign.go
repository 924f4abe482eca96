package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// RefuseAlterReassignments answers a request, and every partition that it names, with err.
func RefuseAlterReassignments(r *kmsg.AlterPartitionAssignmentsRequest, err error) *kmsg.AlterPartitionAssignmentsResponse {
	response := answerReassignments(r, func(string, int32, []int32) error { return err })
	response.ErrorCode, response.ErrorMessage = kafka.WireCode(err), kafka.WireMessage(err)
	return response
}

func answerReassignments(
	r *kmsg.AlterPartitionAssignmentsRequest, decide func(topic string, index int32, target []int32) error,
) *kmsg.AlterPartitionAssignmentsResponse {
	response := &kmsg.AlterPartitionAssignmentsResponse{Version: r.Version, AllowReplicationFactorChange: r.AllowReplicationFactorChange}
	for _, t := range r.Topics {
		results := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic}
		for _, asked := range t.Partitions {
			err := decide(t.Topic, asked.Partition, asked.Replicas)
			results.Partitions = append(results.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{
				Partition: asked.Partition, ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err),
			})
		}
		response.Topics = append(response.Topics, results)
	}
	return response
}

// alterReassignments takes a null list of replicas for a cancellation.
func (c *Controller) alterReassignments(d *draft, r *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	mayResize := r.Version == 0 || r.AllowReplicationFactorChange
	promised := map[int32]int{}
	return answerReassignments(r, func(topic string, index int32, target []int32) error {
		p, err := d.openByName(topic, index)
		switch {
		case err != nil:
		case target == nil:
			err = p.cancelReassignment(c.allowsUnclean(p))
		default:
			gained := without(target, p.Replicas...)
			if err = p.reassign(target, mayResize); err == nil {
				err = c.checkRoom(d.image, promised, gained)
			}
			if err == nil {
				for _, id := range gained {
					promised[id]++
				}
			}
		}
		if err == nil {
			c.settle(p)
			d.save(p)
		}
		return err
	})
}

// reassign starts a reassignment, or gives a new target to the one under way.
// Either way, cancelling goes back to the replicas from before the first.
func (p *partition) reassign(target []int32, mayResize bool) error {
	if err := checkReplicas(p.draft.image, target); err != nil {
		return err
	}
	if factor := len(p.Replicas) - len(p.Removing); !mayResize && len(target) != factor {
		return kafka.InvalidReplicationFactor.Errorf("The request forbids changing the replication factor, and would take it from %d to %d.", factor, len(target))
	}
	original := without(p.Replicas, p.Adding...)
	p.drop(without(p.Adding, slices.Concat(target, p.reliedOn())...))
	p.Removing = without(p.Replicas, target...)
	p.Replicas = slices.Concat(target, p.Removing)
	p.Adding = without(p.Replicas, original...)
	return nil
}

// reliedOn lists the replicas that committed records may rest on.
func (p *partition) reliedOn() []int32 { return slices.Concat(p.ISR, p.ELR, p.LastKnownELR) }

// completeReassignment waits until every new replica is in sync, and until those
// that stay make up the minimum ISR by themselves. As in Kafka, a lower
// replication factor waits for all that stay.
func (p *partition) completeReassignment() bool {
	if !p.Reassigning() {
		return false
	}
	target, inSync := without(p.Replicas, p.Removing...), without(p.ISR, p.Removing...)
	awaited := without(p.Adding, p.Removing...)
	if len(p.Adding) < len(p.Removing) {
		awaited = target
	}
	if !subset(awaited, inSync) || len(inSync) < min(p.configuredMinISR(), len(target)) {
		return false
	}
	minimum := p.minISR()
	p.drop(p.Removing)
	p.Adding = nil
	p.minISRChangedFrom(minimum)
	return true
}

func (p *partition) cancelReassignment(mayLoseRecords bool) error {
	if !p.Reassigning() {
		return kafka.NoReassignmentInProgress
	}
	inSync, minimum := without(p.ISR, p.Adding...), p.minISR()
	if len(inSync) < minimum && overlap(p.Adding, p.reliedOn()) && !mayLoseRecords {
		return kafka.InvalidReplicaAssignment.Errorf(
			"Committed records rest on the new replicas: of the original ones, %v, %d are in sync and %d must be. Wait for them, or reassign the partition to them.",
			without(p.Replicas, p.Adding...), len(inSync), minimum)
	}
	p.drop(p.Adding)
	p.Removing = nil
	return nil
}
