package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxGroupRepeats is how many times one request about groups may ask again for
// what it has already asked. Further repeats are left out of the answer, which
// therefore stays in proportion to the stored state, whatever the request.
const maxGroupRepeats = 8

// groupRepeats counts one request's repeats.
type groupRepeats int

// repeatedTooOften notes that key is asked for, and reports whether to leave it out.
func repeatedTooOften[K comparable](repeats *groupRepeats, seen map[K]bool, key K) bool {
	if !seen[key] {
		seen[key] = true
		return false
	}
	*repeats++
	return *repeats > maxGroupRepeats
}

// withFewRepeats drops, in place, the repeats that a list of group ids is not allowed.
func withFewRepeats(ids []string) []string {
	var repeats groupRepeats
	seen := map[string]bool{}
	return slices.DeleteFunc(ids, func(id string) bool { return repeatedTooOften(&repeats, seen, id) })
}

// withFewRepeatedOffsets is withFewRepeats for partitions, and for groups whose every offset is wanted.
func withFewRepeatedOffsets(groups []kmsg.OffsetFetchRequestGroup) []kmsg.OffsetFetchRequestGroup {
	// Numbers stand for names, so that a long name is not hashed for each partition.
	type topicKey struct {
		group int
		name  string
		id    [16]byte
	}
	type partitionKey struct{ topic, partition int }
	groupNumbers, topicNumbers := map[string]int{}, map[topicKey]int{}
	seenWhole, seenPartitions := map[int]bool{}, map[partitionKey]bool{}

	var repeats groupRepeats
	return slices.DeleteFunc(groups, func(asked kmsg.OffsetFetchRequestGroup) bool {
		group := numberOf(groupNumbers, asked.Group)
		for i := range asked.Topics {
			t := &asked.Topics[i]
			topic := numberOf(topicNumbers, topicKey{group, t.Topic, t.TopicID})
			t.Partitions = slices.DeleteFunc(t.Partitions, func(partition int32) bool {
				return repeatedTooOften(&repeats, seenPartitions, partitionKey{topic, int(partition)})
			})
		}
		return asked.Topics == nil && repeatedTooOften(&repeats, seenWhole, group)
	})
}

func numberOf[K comparable](numbers map[K]int, key K) int {
	number, known := numbers[key]
	if !known {
		number = len(numbers)
		numbers[key] = number
	}
	return number
}
