package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) offsetFetch(c call, request *kmsg.OffsetFetchRequest) kmsg.Response {
	single := request.Version < 8
	if single {
		request.Groups = []kmsg.OffsetFetchRequestGroup{soleGroupOf(request)}
	}
	request.Groups = withFewRepeatedOffsets(request.Groups)
	fetches := make([]group.Fetch, len(request.Groups))
	for i, asked := range request.Groups {
		fetches[i] = group.Fetch{
			Group: asked.Group, All: asked.Topics == nil, ByTopicID: request.Version >= 10,
			RequireStable: request.RequireStable, Offsets: askedOffsets(asked.Topics),
		}
		if request.Version >= 9 && (asked.MemberID != nil || asked.MemberEpoch >= 0) {
			fetches[i].Member = &group.MemberAtEpoch{ID: *cmp.Or(asked.MemberID, new("")), Epoch: asked.MemberEpoch}
		}
	}

	response := kmsg.NewPtrOffsetFetchResponse()
	for i, err := range a.Groups.Fetch(c.ctx, fetches) {
		a.logGroupRefusal(c, "refused to fetch offsets", fetches[i].Group, err)
		result := kmsg.OffsetFetchResponseGroup{Group: fetches[i].Group, ErrorCode: kafka.WireCode(err)}
		switch {
		case err == nil && fetches[i].All:
			result.Topics = allFetchedTopics(fetches[i].Offsets)
		case err == nil:
			result.Topics = askedFetchedTopics(request.Groups[i].Topics, fetches[i].Offsets)
		case request.Version < 2:
			// These versions have no error but the partitions'.
			for j := range fetches[i].Offsets {
				o := &fetches[i].Offsets[j]
				o.Offset, o.Code = group.Offset{Offset: kafka.NoOffset}, kafka.CodeOf(err)
			}
			result.Topics = askedFetchedTopics(request.Groups[i].Topics, fetches[i].Offsets)
		}
		response.Groups = append(response.Groups, result)
	}
	if single {
		liftSoleGroup(response)
	}
	return response
}

// askedOffsets lists the partitions of one group's topics, in their order.
func askedOffsets(topics []kmsg.OffsetFetchRequestGroupTopic) []group.PartitionOffset {
	var count int
	for _, topic := range topics {
		count += len(topic.Partitions)
	}
	offsets := make([]group.PartitionOffset, 0, count)
	for _, topic := range topics {
		for _, partition := range topic.Partitions {
			offsets = append(offsets, group.PartitionOffset{
				TopicPartition: kafka.TopicPartition{Topic: topic.Topic, Partition: partition},
				Offset:         group.Offset{TopicID: topic.TopicID},
			})
		}
	}
	return offsets
}

// soleGroupOf restates a request from before version 8 in the later form.
func soleGroupOf(request *kmsg.OffsetFetchRequest) kmsg.OffsetFetchRequestGroup {
	asked := kmsg.OffsetFetchRequestGroup{Group: request.Group}
	if request.Topics != nil || request.Version < 2 {
		asked.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(request.Topics))
	}
	for i, topic := range request.Topics {
		asked.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions}
	}
	return asked
}

// liftSoleGroup moves the answer to where versions before 8 have it.
func liftSoleGroup(response *kmsg.OffsetFetchResponse) {
	response.ErrorCode = response.Groups[0].ErrorCode
	for _, topic := range response.Groups[0].Topics {
		lifted := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			lifted.Partitions = append(lifted.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		response.Topics = append(response.Topics, lifted)
	}
}

// askedFetchedTopics gives offsets the shape of the request that they are in the order of.
func askedFetchedTopics(asked []kmsg.OffsetFetchRequestGroupTopic, offsets []group.PartitionOffset) []kmsg.OffsetFetchResponseGroupTopic {
	topics := make([]kmsg.OffsetFetchResponseGroupTopic, len(asked))
	for i, topic := range asked {
		count := len(topic.Partitions)
		topics[i] = fetchedTopic(topic.Topic, topic.TopicID, offsets[:count])
		offsets = offsets[count:]
	}
	return topics
}

// allFetchedTopics gathers offsets that are sorted by topic.
func allFetchedTopics(offsets []group.PartitionOffset) []kmsg.OffsetFetchResponseGroupTopic {
	var topics []kmsg.OffsetFetchResponseGroupTopic
	for len(offsets) > 0 {
		count := 1
		for count < len(offsets) && offsets[count].Topic == offsets[0].Topic {
			count++
		}
		topics = append(topics, fetchedTopic(offsets[0].Topic, offsets[0].TopicID, offsets[:count]))
		offsets = offsets[count:]
	}
	return topics
}

func fetchedTopic(name string, id kafka.UUID, offsets []group.PartitionOffset) kmsg.OffsetFetchResponseGroupTopic {
	partitions := make([]kmsg.OffsetFetchResponseGroupTopicPartition, len(offsets))
	for i := range offsets {
		o := &offsets[i]
		partitions[i] = kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition: o.Partition, Offset: o.Offset.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: &o.Metadata, ErrorCode: int16(o.Code),
		}
	}
	return kmsg.OffsetFetchResponseGroupTopic{Topic: name, TopicID: id, Partitions: partitions}
}
