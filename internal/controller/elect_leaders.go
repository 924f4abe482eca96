package controller

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// The election types, numbered as on the wire.
const (
	preferredElection = 0
	uncleanElection   = 1
)

// RefuseElectLeaders answers a request, and every partition that it names, with err.
func RefuseElectLeaders(r *kmsg.ElectLeadersRequest, err error) *kmsg.ElectLeadersResponse {
	response := &kmsg.ElectLeadersResponse{Version: r.Version, ErrorCode: kafka.WireCode(err)}
	for _, t := range r.Topics {
		results := kmsg.ElectLeadersResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			results.Partitions = append(results.Partitions, electionResult(index, err))
		}
		response.Topics = append(response.Topics, results)
	}
	return response
}

func electionResult(index int32, err error) kmsg.ElectLeadersResponseTopicPartition {
	return kmsg.ElectLeadersResponseTopicPartition{Partition: index, ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)}
}

// electLeaders takes a null list for every partition, and then leaves those
// that needed no election out of the answer.
func (c *Controller) electLeaders(d *draft, r *kmsg.ElectLeadersRequest) kmsg.Response {
	if r.ElectionType != preferredElection && r.ElectionType != uncleanElection {
		return RefuseElectLeaders(r, kafka.InvalidRequest.Errorf("The election type is %d; give 0 for preferred or 1 for unclean.", r.ElectionType))
	}
	asked := r.Topics
	if asked == nil {
		for topic := range d.image.Topics() {
			all := kmsg.ElectLeadersRequestTopic{Topic: topic.Name}
			for i := range topic.Partitions {
				all.Partitions = append(all.Partitions, int32(i))
			}
			asked = append(asked, all)
		}
	}
	response := kmsg.NewPtrElectLeadersResponse()
	for _, t := range asked {
		results := kmsg.ElectLeadersResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			p, err := d.openByName(t.Topic, index)
			if err == nil {
				err = c.electOnRequest(p, r.ElectionType)
				d.save(p)
			}
			if r.Topics != nil || !errors.Is(err, kafka.ElectionNotNeeded) {
				results.Partitions = append(results.Partitions, electionResult(index, err))
			}
		}
		response.Topics = append(response.Topics, results)
	}
	return response
}

func (c *Controller) electOnRequest(p *partition, electionType int8) error {
	if electionType == preferredElection {
		switch preferred := p.Replicas[0]; {
		case p.Leader == preferred:
			return kafka.ElectionNotNeeded
		case !p.electPreferred():
			return kafka.PreferredLeaderNotAvailable.Errorf("The preferred leader, broker %d, is not in sync.", preferred)
		}
		return nil
	}
	switch {
	case p.Leader != kafka.NoNode:
		return kafka.ElectionNotNeeded
	case !c.electUncleanly(p):
		return kafka.EligibleLeadersNotAvailable.Errorf("None of the replicas %v is live.", p.Replicas)
	}
	c.settle(p)
	return nil
}
