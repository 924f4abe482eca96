package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// listPartitionReassignments answers from this broker's image. A null list
// asks for every topic. What does not exist is left out, like what is not moving.
func (a *API) listPartitionReassignments(c call, request *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	return reassignmentsIn(a.imageFor(c), request.Topics)
}

func reassignmentsIn(image *metadata.Image, asked []kmsg.ListPartitionReassignmentsRequestTopic) kmsg.Response {
	wanted := make(map[string]map[int32]bool, len(asked))
	for _, t := range asked {
		if wanted[t.Topic] == nil {
			wanted[t.Topic] = make(map[int32]bool)
		}
		for _, index := range t.Partitions {
			wanted[t.Topic][index] = true
		}
	}
	response := kmsg.NewPtrListPartitionReassignmentsResponse()
	for topic := range image.Topics() {
		result := kmsg.ListPartitionReassignmentsResponseTopic{Topic: topic.Name}
		for i, p := range topic.Partitions {
			if p.Reassigning() && (asked == nil || wanted[topic.Name][int32(i)]) {
				result.Partitions = append(result.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: int32(i), Replicas: p.Replicas, AddingReplicas: p.Adding, RemovingReplicas: p.Removing,
				})
			}
		}
		if len(result.Partitions) > 0 {
			response.Topics = append(response.Topics, result)
		}
	}
	return response
}
