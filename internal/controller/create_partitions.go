package controller

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// RefuseCreatePartitions answers every topic of a request with err.
func RefuseCreatePartitions(r *kmsg.CreatePartitionsRequest, err error) *kmsg.CreatePartitionsResponse {
	response := &kmsg.CreatePartitionsResponse{Version: r.Version}
	code, message := kafka.WireCode(err), kafka.WireMessage(err)
	for _, t := range r.Topics {
		response.Topics = append(response.Topics, kmsg.CreatePartitionsResponseTopic{Topic: t.Topic, ErrorCode: code, ErrorMessage: message})
	}
	return response
}

func (c *Controller) createPartitions(d *draft, r *kmsg.CreatePartitionsRequest) kmsg.Response {
	var added int64
	for _, t := range r.Topics {
		if topic := d.image.Topic(t.Topic); topic != nil {
			added += max(int64(t.Count)-int64(len(topic.Partitions)), 0)
		}
	}
	if err := checkSize(len(r.Topics), added); err != nil {
		return RefuseCreatePartitions(r, err)
	}
	d.trial = r.ValidateOnly
	response := kmsg.NewPtrCreatePartitionsResponse()
	name := func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }
	eachOnce(r.Topics, name, func(t kmsg.CreatePartitionsRequestTopic, err error) {
		if err == nil {
			err = c.growTopic(d, t)
		}
		response.Topics = append(response.Topics, kmsg.CreatePartitionsResponseTopic{
			Topic: t.Topic, ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err),
		})
	})
	return response
}

func (c *Controller) growTopic(d *draft, t kmsg.CreatePartitionsRequestTopic) (err error) {
	topic := d.image.Topic(t.Topic)
	if topic == nil {
		return kafka.UnknownTopicOrPartition
	}
	have := len(topic.Partitions)
	if int(t.Count) <= have {
		return kafka.InvalidPartitions.Errorf("The count is the new total, so it must be above the topic's present %d, and it is %d.", have, t.Count)
	}
	if kafka.IsInternalTopic(topic.Name) {
		return kafka.InvalidRequest.Errorf("%s cannot grow: its keys are placed by the partition count, so what is stored could not be found again.", topic.Name)
	}
	if t.Count > maxPerTopic {
		return kafka.PolicyViolation.Errorf("A topic may have %d partitions, and this one would have %d.", maxPerTopic, t.Count)
	}
	// A partition that is being reassigned has both its old and its new replicas.
	first := &topic.Partitions[0]
	count, factor := t.Count-int32(have), len(first.Replicas)-len(first.Removing)
	var assignment [][]int32
	switch {
	case t.Assignment == nil:
		assignment, err = c.place(d.image, topic.Partitions, count, factor)
	case len(t.Assignment) != int(count):
		err = kafka.InvalidReplicaAssignment.Errorf("The assignment covers %d partitions, and the request adds %d.", len(t.Assignment), count)
	default:
		for _, a := range t.Assignment {
			assignment = append(assignment, a.Replicas)
		}
		err = checkAssignment(d.image, assignment, factor)
	}
	if err == nil {
		err = c.checkRoom(d.image, nil, assignment...)
	}
	if err == nil {
		d.add(newPartitions(d.image, topic.ID, have, assignment)...)
	}
	return err
}
