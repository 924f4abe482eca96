package controller

import (
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// place chooses replicas for count more partitions of a topic that has the
// existing ones. First replicas, which lead, go round the active brokers. On
// each lap the followers move one broker on, so that a failed broker's
// partitions fall to all the others.
func place(image *metadata.Image, existing []metadata.Partition, count int32, factor int) ([][]int32, error) {
	var brokers []int32
	for _, broker := range image.Brokers() {
		if broker.Active() {
			brokers = append(brokers, broker.ID)
		}
	}
	n := len(brokers)
	if factor > n {
		return nil, kafka.InvalidReplicationFactor.Errorf("A replication factor of %d needs as many live brokers, and the cluster has %d.", factor, n)
	}
	// A new topic starts where the ones before it stopped, which evens out small topics too.
	turn := image.PartitionCount()
	if len(existing) > 0 {
		last, _ := slices.BinarySearch(brokers, existing[len(existing)-1].Replicas[0])
		turn = (len(existing)-1)/n*n + last + 1
	}
	assignment := make([][]int32, count)
	for i := range assignment {
		lap, first := (turn+i)/n, (turn+i)%n
		replicas := append(make([]int32, 0, factor), brokers[first])
		for follower := range factor - 1 {
			replicas = append(replicas, brokers[(first+1+(lap+follower)%(n-1))%n])
		}
		assignment[i] = replicas
	}
	return assignment, nil
}

// checkAssignment judges replicas that a client chose. A fenced broker may be
// among them, as long as some other can lead.
func checkAssignment(image *metadata.Image, assignment [][]int32, factor int) error {
	refuse := kafka.InvalidReplicaAssignment.Errorf
	for _, replicas := range assignment {
		if len(replicas) == 0 {
			return refuse("The assignment leaves a partition without replicas.")
		}
		for i, id := range replicas {
			if image.Broker(id) == nil {
				return refuse("The assignment names broker %d, which is not registered.", id)
			}
			if slices.Contains(replicas[:i], id) {
				return refuse("The assignment puts a partition on broker %d twice.", id)
			}
		}
		if len(replicas) != factor {
			return refuse("The assignment gives a partition %d replicas, while the topic's first has %d.", len(replicas), factor)
		}
		if len(activeOf(image, replicas)) == 0 {
			return refuse("The assignment puts a partition on brokers %v, and none of them is live.", replicas)
		}
	}
	return nil
}

func activeOf(image *metadata.Image, ids []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return !image.Broker(id).Active() })
}

// newPartitions returns the records for partitions numbered from first.
func newPartitions(image *metadata.Image, topic kafka.UUID, first int, assignment [][]int32) []metadata.Record {
	records := make([]metadata.Record, len(assignment))
	for i, replicas := range assignment {
		isr := activeOf(image, replicas)
		state := metadata.Partition{Replicas: slices.Clone(replicas), ISR: isr, Leader: isr[0]}
		records[i] = &metadata.SetPartition{TopicID: topic, Index: int32(first + i), State: state}
	}
	return records
}
