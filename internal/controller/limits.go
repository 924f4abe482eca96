package controller

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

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

// maxPerTopic bounds the cost of changing one partition, which copies its topic.
const maxPerTopic = 100_000

// checkRoom refuses new replicas that would take a broker past its limit. What
// a broker has is never refused. promised counts those that image does not show yet.
func (c *Controller) checkRoom(image *metadata.Image, promised map[int32]int, assignment ...[]int32) error {
	added := map[int32]int{}
	for _, replicas := range assignment {
		for _, id := range replicas {
			added[id]++
		}
	}
	for _, id := range slices.Sorted(maps.Keys(added)) {
		if total := image.Load(id).Replicas + promised[id] + added[id]; total > c.brokerLimit() {
			return kafka.PolicyViolation.Errorf("A broker may have %d partitions, and broker %d would have %d; add brokers, or raise tidemark.max.broker.partitions.",
				c.brokerLimit(), id, total)
		}
	}
	return nil
}

func (c *Controller) brokerLimit() int { return cmp.Or(c.settings.MaxBrokerPartitions, math.MaxInt) }

// checkNamedPartitions lets a request name every partition of the cluster, and
// not many more. Even a refusal for each would take too long here, so that is
// left to the broker that was asked.
func checkNamedPartitions(image *metadata.Image, request kmsg.Request) error {
	var named int
	switch r := request.(type) {
	case *kmsg.ElectLeadersRequest:
		for _, t := range r.Topics {
			named += max(len(t.Partitions), 1)
		}
	case *kmsg.AlterPartitionAssignmentsRequest:
		for _, t := range r.Topics {
			named += max(len(t.Partitions), 1)
		}
	}
	if limit := max(maxPerRequest, image.PartitionCount()); named > limit {
		return kafka.PolicyViolation.Errorf("One request may name %d partitions, and this one names %d.", limit, named)
	}
	return nil
}

// maxAlteredBytes bounds the settings that one request reads and writes. The
// request's own size does not, as a few bytes can edit a long list.
const maxAlteredBytes = 2 << 20

func checkAlterations(image *metadata.Image, asked []alteration) error {
	if len(asked) > maxPerRequest {
		return kafka.PolicyViolation.Errorf("One request may name %d resources, and this one names %d.", maxPerRequest, len(asked))
	}
	var size int
	for _, a := range asked {
		stored := a.stored(image)
		for _, change := range a.changes {
			if size += len(change.Key); change.Value != nil {
				size += len(*change.Value)
			}
			if change.Operation == config.Append || change.Operation == config.Subtract {
				size += len(stored[change.Key])
			}
		}
		if a.replaces {
			for key := range stored {
				size += len(key)
			}
		}
	}
	if size > maxAlteredBytes {
		return kafka.PolicyViolation.Errorf("One request may change %d bytes of settings, and this one would change %d; split it.", maxAlteredBytes, size)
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
