package controller

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// target is a topic as a DeleteTopics request names it.
type target struct {
	name  string
	named bool
	id    kafka.UUID
}

func targetsOf(r *kmsg.DeleteTopicsRequest) (targets []target) {
	const firstWithIDs = 6
	if r.Version < firstWithIDs {
		for _, name := range r.TopicNames {
			targets = append(targets, target{name: name, named: true})
		}
		return targets
	}
	for _, t := range r.Topics {
		if t.Topic == nil {
			targets = append(targets, target{id: t.TopicID})
		} else {
			targets = append(targets, target{name: *t.Topic, named: true, id: t.TopicID})
		}
	}
	return targets
}

func (t target) result(err error) kmsg.DeleteTopicsResponseTopic {
	result := kmsg.DeleteTopicsResponseTopic{TopicID: t.id, ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)}
	if t.named {
		result.Topic = &t.name
	}
	return result
}

// RefuseDeleteTopics answers every topic of a request with err.
func RefuseDeleteTopics(r *kmsg.DeleteTopicsRequest, err error) *kmsg.DeleteTopicsResponse {
	response := &kmsg.DeleteTopicsResponse{Version: r.Version}
	for _, t := range targetsOf(r) {
		response.Topics = append(response.Topics, t.result(err))
	}
	return response
}

func (c *Controller) deleteTopics(d *draft, r *kmsg.DeleteTopicsRequest) kmsg.Response {
	if !c.settings.DeleteTopics {
		const firstWithOwnCode = 3
		code := kafka.TopicDeletionDisabled
		if r.Version < firstWithOwnCode {
			code = kafka.InvalidRequest
		}
		return RefuseDeleteTopics(r, code.Errorf("The controller runs with delete.topic.enable=false."))
	}
	targets := targetsOf(r)
	if err := checkSize(len(targets), 0); err != nil {
		return RefuseDeleteTopics(r, err)
	}
	response := kmsg.NewPtrDeleteTopicsResponse()
	answer := func(t target, err error) { response.Topics = append(response.Topics, t.result(err)) }
	itself := func(t target) target { return t }

	var wellFormed, found []target
	for _, t := range targets {
		if t.named == t.id.IsZero() {
			wellFormed = append(wellFormed, t)
		} else {
			answer(t, kafka.InvalidRequest.Errorf("Give either a topic's name or its id."))
		}
	}
	eachOnce(wellFormed, itself, func(t target, err error) {
		if err == nil {
			t, err = resolve(d.image, t)
		}
		if err == nil {
			found = append(found, t)
		} else {
			answer(t, err)
		}
	})
	// A name and an id can turn out to be the same topic.
	eachOnce(found, itself, func(t target, err error) {
		if err == nil {
			d.add(&metadata.DeleteTopic{ID: t.id})
		}
		answer(t, err)
	})
	return response
}

// resolve fills in the id of a name, or the name of an id.
func resolve(image *metadata.Image, t target) (target, error) {
	topic, missing := image.TopicByID(t.id), kafka.UnknownTopicID.Errorf("No topic has this id.")
	if t.named {
		topic, missing = image.Topic(t.name), kafka.UnknownTopicOrPartition.Errorf("No topic has this name.")
	}
	if topic == nil {
		return t, missing
	}
	return target{name: topic.Name, named: true, id: topic.ID}, nil
}
