package controller

import "github.com/tidemark-broker/tidemark/internal/kafka"

// maxPerRequest bounds the topics that a request names and the partitions that
// it adds, and so the size of an entry and the time for which heartbeats wait.
const maxPerRequest = 10_000

func checkSize(topics int, newPartitions int64) error {
	switch {
	case topics > maxPerRequest:
		return kafka.PolicyViolation.Errorf("One request may name %d topics, and this one names %d.", maxPerRequest, topics)
	case newPartitions > maxPerRequest:
		return kafka.PolicyViolation.Errorf("One request may add %d partitions, and this one would add %d.", maxPerRequest, newPartitions)
	}
	return nil
}

// eachOnce visits the first item with each key, in order. If others have that
// key too it passes a refusal, since the client could mean any of them.
func eachOnce[T any, K comparable](items []T, key func(T) K, visit func(item T, refusal error)) {
	counts := make(map[K]int, len(items))
	for _, item := range items {
		counts[key(item)]++
	}
	for _, item := range items {
		k := key(item)
		if counts[k] == 1 {
			visit(item, nil)
		} else if counts[k] > 1 {
			visit(item, errRepeated())
		}
		delete(counts, k)
	}
}

func errRepeated() error {
	return kafka.InvalidRequest.Errorf("The request names this topic more than once.")
}
