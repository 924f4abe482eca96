package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// cluster is as much of Kafka's metadata as is carried over, or stands in the way.
type cluster struct {
	// voters counts the controllers and leader names one. They are 0 and
	// kafka.NoNode if the quorum has not changed since a snapshot that omits it.
	voters      int
	leader      int32
	controllers map[int32]bool
	// brokers has the ids of each one's directories, if it registered them.
	brokers   map[int32][]kafka.UUID
	migrating bool // from ZooKeeper

	topics         map[kafka.UUID]*topic
	configs        map[resource]map[string]string
	nextProducerID int64

	rules
	tokens map[string]bool
}

type topic struct {
	name       string
	partitions map[int32]*partition
}

type partition struct {
	replicas                    []int32
	leaderEpoch, partitionEpoch int32
}

// resource is what settings belong to. A broker's name is its id, or empty for all brokers.
type resource struct {
	kind int8
	name string
}

const (
	topicResource         = 2
	brokerResource        = 4
	clientMetricsResource = 16
	groupResource         = 32
)

func newCluster() *cluster {
	return &cluster{
		leader: kafka.NoNode, controllers: map[int32]bool{}, brokers: map[int32][]kafka.UUID{},
		topics: map[kafka.UUID]*topic{}, configs: map[resource]map[string]string{},
		rules: newRules(), tokens: map[string]bool{},
	}
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

// check refuses a cluster that is more than this node, or that relies on rules which Tidemark would not enforce.
func (c *cluster) check(nodeID int32) error {
	if err := c.checkAlone(nodeID); err != nil {
		return err
	}
	switch {
	case c.migrating:
		return errors.New("its migration from ZooKeeper is not finished; finish it with Kafka first")
	case len(c.tokens) > 0:
		return fmt.Errorf("it has delegation tokens (%d), which Tidemark would not ask for; expire them with kafka-delegation-tokens while Kafka runs", len(c.tokens))
	}
	return nil
}

func (c *cluster) checkAlone(nodeID int32) error {
	const onlyOne = "only a single node that is both broker and controller can be taken over"
	if c.voters > 1 {
		return fmt.Errorf("its cluster has %d controllers, and %s", c.voters, onlyOne)
	}
	controllers := []int32{c.leader}
	if c.leader == kafka.NoNode {
		// Second best, as a controller that has left the quorum may stay registered.
		controllers = sortedKeys(c.controllers)
	}
	for _, id := range controllers {
		if id != nodeID {
			return fmt.Errorf("node %d is a controller of its cluster, this is node %d, and %s", id, nodeID, onlyOne)
		}
	}
	for _, id := range sortedKeys(c.brokers) {
		if id != nodeID {
			return fmt.Errorf("node %d is a broker of its cluster, this is node %d, and %s; if that broker is gone for good, run kafka-cluster unregister",
				id, nodeID, onlyOne)
		}
	}
	return nil
}
